"""Early stopping as the coordinator applies it: a function of the journal."""

import pytest

from archwright.config.job import parse_job
from archwright.core.states import TrialState
from archwright.job.decoding import create_initial_event, decode_samples
from archwright.job.events import BatchProposed, EpochReported, TrialFinished, TrialStarted
from archwright.job.journal import replay_journal
from archwright.job.reducers import apply_event, create_state

EPOCH_COUNT = 8


class SimulatedJob:
    """The journal and state of a job over the widths from 1 to `width_count`, with no coordinator."""

    def __init__(self, width_count=16, **search):
        job = parse_job(
            {
                "space": {"kind": "choices", "choices": {"width": list(range(1, width_count + 1))}},
                "task": {"kind": "custom", "evaluate": "train.py:evaluate"},
                "search": {"goal": "max"} | search,
            }
        )
        self.space = job.space.build_space()
        self.events = [create_initial_event(job)]
        self.state = create_state(self.events[0])

    def record_event(self, event):
        self.events.append(event)
        apply_event(self.state, event)

    def start_trial(self):
        index = len(self.state.trials)
        samples = [(index,)]
        self.record_event(
            BatchProposed(
                proposal_id=index,
                replica_index=0,
                samples=samples,
                requires_gradient=False,
                fallback_samples=[],
                entropy=None,
                architectures=decode_samples(self.space, samples),
            )
        )
        trial = self.state.queue[0]
        self.record_event(TrialStarted(trial_id=trial.id, worker_id=0))
        return trial

    def report_epochs(self, trial, score):
        """Report `score` for each epoch until the trial should be pruned, and return whether it should."""
        for epoch in range(1, EPOCH_COUNT + 1):
            self.record_event(
                EpochReported(trial_id=trial.id, epoch=epoch, score=score, has_checkpoint=False, costs={})
            )
            if self.state.should_prune(trial):
                return True
        return False

    def run_trial(self, score, final_state=TrialState.DONE, metrics=None):
        trial = self.start_trial()
        if self.report_epochs(trial, score):
            final_state = TrialState.PRUNED
        final_score = None if final_state is TrialState.FAILED else score
        self.record_event(TrialFinished(trial_id=trial.id, state=final_state, score=final_score, metrics=metrics or {}))
        return trial

    def run_reference_trials(self, **result_fields):
        for score in (5, 6, 7, 8, 9):
            self.run_trial(score, **result_fields)


@pytest.mark.parametrize(
    ("settings", "expected_epoch_count"),
    [
        ({}, 2),
        ({"min_epochs": 1}, 1),
        ({"min_epochs": 5}, 5),
        ({"early_stopping": False}, EPOCH_COUNT),
        ({"goal": "min"}, EPOCH_COUNT),
        ({"trials": 7}, EPOCH_COUNT),
        ({"width_count": 7}, EPOCH_COUNT),
    ],
    ids=str,
)
def test_pruning_of_the_lowest_score_follows_the_settings(settings, expected_epoch_count):
    job = SimulatedJob(**settings)
    job.run_reference_trials()
    assert len(job.run_trial(score=1).curve) == expected_epoch_count


def test_pruning_stops_the_highest_loss():
    job = SimulatedJob(goal="min")
    job.run_reference_trials()
    assert job.run_trial(score=99).state is TrialState.PRUNED


def test_pruning_ignores_the_curves_of_failed_trials():
    job = SimulatedJob()
    job.run_reference_trials(final_state=TrialState.FAILED)
    assert job.run_trial(score=1).state is TrialState.DONE


def test_pruning_ignores_a_cost_that_only_finished_trials_report():
    job = SimulatedJob(cost={"metric": "size", "target": 100, "weight": -1})
    job.run_reference_trials(metrics={"size": 1})
    assert job.run_trial(score=10).state is TrialState.DONE


def test_pruning_decision_is_the_same_after_a_journal_replay():
    job = SimulatedJob()
    job.run_reference_trials()
    trial = job.start_trial()
    assert job.report_epochs(trial, score=1)
    replayed_state = replay_journal([event.to_stored() for event in job.events])
    assert replayed_state.should_prune(replayed_state.trials[trial.id])
