"""The job state and real shards, under reordered, repeated and lost messages, and restarts."""

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from archwright.controller.messages import GradientSlice
from archwright.controller.strategies.policy.parameter_server import Shard
from archwright.core.states import TrialState
from archwright.job.events import CoordinatorStarted, TrialFinished, TrialStarted, WorkerLost
from archwright.job.journal import replay_journal
from tests.job.journals import CUSTOM_JOB, Journal

SHARD_COUNT = 2
ALL_SAMPLES = [(a, b) for a in range(3) for b in range(4)]
ANY_INDEX = st.integers(0, 999)


def select_message(messages, index, keep_in_queue):
    """Return one of `messages`. With `keep_in_queue` it stays in the list, to be delivered again."""
    index %= len(messages)
    return messages[index] if keep_in_queue else messages.pop(index)


class CoordinatorModel(RuleBasedStateMachine):
    journal = None

    @initialize(budget=st.integers(1, 14), gradients_per_update=st.integers(1, 3))
    def create_job(self, budget, gradients_per_update):
        controller = {"hidden": 2, "layers": 1, "optimizer": "sgd"}
        space = {"kind": "choices", "choices": {"a": [0, 1, 2], "b": [0, 1, 2, 3]}}
        search = {"strategy": "reinforce", "trials": budget, "goal": "max", "controller": controller}
        self.journal = Journal(CUSTOM_JOB | {"space": space, "search": search})
        self.gradients_per_update = gradients_per_update
        self.expected_trial_count = min(budget, len(ALL_SAMPLES))
        self.committed_event_count = 1
        self.committed_results = {}
        self.checkpoints = [None] * SHARD_COUNT
        self.shards = [self.start_shard(index) for index in range(SHARD_COUNT)]
        self.proposal_count = 0
        self.dispatched_update_count = 0
        self.undelivered_results = []
        self.undelivered_gradients = []

    @property
    def state(self):
        return self.journal.state

    def start_shard(self, index):
        shard = Shard(self.journal.space, self.journal.job.search, index, SHARD_COUNT, self.gradients_per_update)
        if self.checkpoints[index]:
            shard.restore_checkpoint(self.checkpoints[index])
        return shard

    def send_gradients(self, gradient_ids):
        self.undelivered_gradients += [
            (index, gradient_id) for gradient_id in gradient_ids for index in range(SHARD_COUNT)
        ]

    def dispatch_updates(self):
        update_count = len(self.state.history.policy_updates)
        self.send_gradients(range(self.dispatched_update_count, update_count))
        self.dispatched_update_count = update_count

    @rule(samples=st.lists(st.sampled_from(ALL_SAMPLES), min_size=1, max_size=4), delivery_count=st.integers(1, 2))
    def propose_batch(self, samples, delivery_count):
        self.proposal_count += 1
        for _ in range(delivery_count):
            self.journal.propose_samples(samples, self.proposal_count, requires_gradient=True)
        self.dispatch_updates()

    @precondition(lambda self: self.state.queue)
    @rule(score=st.none() | st.floats(-9, 9))
    def start_trial(self, score):
        trial = self.state.queue[0]
        assert trial.id not in self.committed_results, "a trial with a recorded result is trained again"
        self.journal.record_event(TrialStarted(trial_id=trial.id, worker_id=1))
        final_state = TrialState.FAILED if score is None else TrialState.DONE
        self.undelivered_results.append(TrialFinished(trial_id=trial.id, state=final_state, score=score))

    @precondition(lambda self: self.undelivered_results)
    @rule(index=ANY_INDEX, keep_in_queue=st.booleans())
    def deliver_result(self, index, keep_in_queue):
        self.journal.record_event(select_message(self.undelivered_results, index, keep_in_queue))
        self.dispatch_updates()

    @precondition(lambda self: self.undelivered_gradients)
    @rule(index=ANY_INDEX, keep_in_queue=st.booleans())
    def deliver_gradient(self, index, keep_in_queue):
        shard_index, gradient_id = select_message(self.undelivered_gradients, index, keep_in_queue)
        shard = self.shards[shard_index]
        shard.push_gradient(GradientSlice(np.ones_like(shard.pull_weights().weights), 0, gradient_id))

    @rule(includes_checkpoints=st.booleans())
    def commit_journal(self, includes_checkpoints):
        self.committed_event_count = len(self.journal.stored_events)
        for trial in self.state.trials.values():
            if trial.is_finished:
                self.committed_results[trial.id] = (trial.tokens, trial.score)
        if includes_checkpoints:
            self.checkpoints = [shard.create_snapshot().checkpoint for shard in self.shards]

    @precondition(lambda self: self.state.timeline.running_attempts)
    @rule(index=ANY_INDEX)
    def kill_worker(self, index):
        running_ids = list(self.state.timeline.running_attempts)
        self.journal.record_event(WorkerLost(trial_id=running_ids[index % len(running_ids)], node_id="node"))

    @rule(shard_indices=st.sets(st.integers(0, SHARD_COUNT - 1)))
    def kill_replica_and_shards(self, shard_indices):
        for index in shard_indices:
            self.shards[index] = self.start_shard(index)
        self.undelivered_gradients = []
        missing_ids = [shard.find_missing_gradient_ids(self.dispatched_update_count) for shard in self.shards]
        self.send_gradients(set().union(*missing_ids))

    @rule()
    def kill_coordinator(self):
        del self.journal.stored_events[self.committed_event_count :]
        self.journal.state = replay_journal(self.journal.stored_events)
        self.undelivered_results = []
        self.dispatched_update_count = len(self.state.history.policy_updates)
        self.journal.record_event(CoordinatorStarted(gpus_per_worker=0))
        self.kill_replica_and_shards(range(SHARD_COUNT))

    @invariant()
    def check_budget(self):
        unfinished_count = len(self.state.queue) + len(self.state.timeline.running_attempts)
        assert self.state.finished_trial_count + unfinished_count == len(self.state.trials) <= self.expected_trial_count

    @invariant()
    def check_committed_results(self):
        for trial_id, expected_result in self.committed_results.items():
            assert (self.state.trials[trial_id].tokens, self.state.trials[trial_id].score) == expected_result

    @invariant()
    def check_each_gradient_counts_once(self):
        for shard in self.shards:
            missing_count = len(shard.find_missing_gradient_ids(self.dispatched_update_count))
            assert shard.gradient_count == self.dispatched_update_count - missing_count

    def teardown(self):
        """Finish the job with no further faults, and check its totals."""
        if not self.journal:
            return
        self.propose_batch(ALL_SAMPLES, delivery_count=1)
        while self.state.queue:
            self.start_trial(score=0.0)
        while self.undelivered_results:
            self.deliver_result(0, keep_in_queue=False)
        while self.undelivered_gradients:
            self.deliver_gradient(0, keep_in_queue=False)
        policy_updates = self.state.history.policy_updates
        assert self.state.finished_trial_count == self.expected_trial_count
        assert [shard.gradient_count for shard in self.shards] == [len(policy_updates)] * SHARD_COUNT
        assert replay_journal(self.journal.stored_events).history.policy_updates == policy_updates


TestCoordinatorModel = pytest.mark.slow(CoordinatorModel.TestCase)
TestCoordinatorModel.settings = settings(max_examples=60, stateful_step_count=50)
