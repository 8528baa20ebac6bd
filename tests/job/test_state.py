"""The reducers, termination and time estimates, from journal events alone."""

import pytest

from archwright.core.states import FailureKind, RunState, TrialState
from archwright.job.events import (
    CoordinatorStarted,
    InputsRead,
    RetrainingRequest,
    RetrainingRequested,
    TrialFinished,
    TrialStarted,
    WorkerLost,
)
from archwright.job.journal import replay_journal
from archwright.job.termination import check_search_termination
from archwright.job.time_estimates import estimate_seconds_left
from tests.job.journals import Journal

TWO_LAYERS = [
    {"type": "conv", "size": [3, 3], "stride": [1, 1], "filters": 24, "inputs": inputs} for inputs in ([], [1])
]
POOL_LAYER = {"type": "max_pool", "size": [2, 2], "stride": [2, 2], "inputs": [2]}


def request_retraining(journal, finalist_ids, time=0, seed_count=1):
    request = RetrainingRequest(finalist_ids=finalist_ids, grid_points=[{"epochs": 5}], seed_count=seed_count)
    journal.record_event(RetrainingRequested(time=time, request=request))
    journal.record_event(CoordinatorStarted(time=time, gpus_per_worker=0))


@pytest.fixture
def journal():
    journal = Journal()
    journal.propose_samples([(0, 0), (1, 0)])
    return journal


@pytest.mark.parametrize(
    ("space", "layers", "expected_id"),
    [
        ({"layers": 2}, TWO_LAYERS, 1),
        ({"layers": 2, "grow": {"to": 6}}, TWO_LAYERS, 1),
        ({"layers": 2, "pool_after": [2]}, [*TWO_LAYERS, POOL_LAYER], 1),
        ({"layers": 6}, TWO_LAYERS, -1),
        ({"layers": 4, "pool_after": [2]}, TWO_LAYERS, -1),
        ({"layers": 2, "pool_after": [2]}, TWO_LAYERS, -1),
        ({"layers": 2, "learning_rates": [0.1]}, TWO_LAYERS, -1),
    ],
)
def test_baseline_has_a_search_id_only_if_the_search_could_propose_it(space, layers, expected_id):
    task = {"kind": "images", "data": "digits"}
    journal = Journal({"space": {"kind": "conv"} | space, "task": task, "baselines": [{"layers": layers}]})
    assert [baseline.id for baseline in journal.state.baselines] == [expected_id]


def test_replay_reads_architectures_without_loading_the_space(journal):
    settings = journal.stored_events[0]["settings"]
    settings["space"] = {"kind": "absent.py:Space"}
    settings["task"]["kind"] = "absent.py:Task"
    settings["search"]["strategy"] = "absent.py:Strategy"
    trial = replay_journal(journal.stored_events).trials[2]
    assert (trial.architecture, trial.description) == ({"a": 1, "b": 0}, "a=1 b=0")


def test_lost_trial_is_retried_first_from_its_latest_checkpoint(journal):
    journal.record_event(TrialStarted(trial_id=2, worker_id=1))
    journal.report_epoch(2, epoch=1, score=0.1, has_checkpoint=True)
    journal.report_epoch(2, epoch=2, score=0.2)
    journal.record_event(WorkerLost(trial_id=2, node_id="node"))
    assert [(trial.id, trial.curve) for trial in journal.state.queue] == [(2, [0.1]), (1, [])]


def test_running_time_excludes_the_time_between_coordinators(journal):
    journal.run_trial(1, start_time=1, end_time=4)
    journal.record_event(CoordinatorStarted(time=1000, gpus_per_worker=0.5))
    journal.run_trial(2, start_time=1000, end_time=1006)
    timeline = journal.state.timeline
    assert (timeline.total_seconds, timeline.training_seconds, timeline.gpu_seconds) == (10, 9, 3)


@pytest.mark.parametrize(
    ("failure_kind", "expected_count"), [(FailureKind.EXCEPTION, 8), (FailureKind.INVALID_RESULT, 25)]
)
def test_failure_limit_depends_on_the_failure_kind_and_not_on_the_message(failure_kind, expected_count):
    journal = Journal()
    journal.propose_samples([(a, b) for a in range(2) for b in range(20)])
    state = journal.state
    while not check_search_termination(state, now=0):
        trial_id = state.queue[0].id
        journal.record_event(TrialStarted(trial_id=trial_id, worker_id=1))
        journal.record_event(
            TrialFinished(trial_id=trial_id, state=TrialState.FAILED, error="Traceback", failure_kind=failure_kind)
        )
    assert (check_search_termination(state, now=0).state, state.finished_trial_count) == (
        RunState.FAILED,
        expected_count,
    )


def test_retraining_winner_is_the_best_run_of_the_finalist_with_the_best_mean(journal):
    journal.run_trial(1)
    journal.run_trial(2)
    request_retraining(journal, [1, 2], seed_count=2)
    for run_id, score in {-1: 0.9, -2: 0.1, -3: 0.6, -4: 0.7}.items():
        journal.run_trial(run_id, score=score)
    retraining = journal.state.active_retraining
    assert (retraining.winner.id, retraining.winner.source_trial_id) == (-4, 2)
    assert list(journal.state.queue) == [retraining.test_trial]


def test_finished_retraining_adopts_the_fingerprints_that_it_lacks_while_the_others_match(journal):
    journal.run_trial(1)
    request_retraining(journal, [1])
    journal.record_event(InputsRead(fingerprints={"the data": "a"}))
    journal.run_trial(-1)
    journal.run_trial(-2)
    for digest in ("b", "c"):
        journal.record_event(InputsRead(fingerprints={"the data": "a", "the data set": digest}))
    assert journal.state.retrainings[0].fingerprints == {"the data": "a", "the data set": "b"}


def test_time_estimate_of_a_retraining_follows_its_own_epochs(journal):
    state = journal.state
    journal.run_trial(1, start_time=0, end_time=1)
    journal.run_trial(2, start_time=1, end_time=3)  # Twice as slow as trial 1.
    request_retraining(journal, [1, 2], time=100)
    journal.record_event(TrialStarted(time=100, trial_id=-1, worker_id=1))
    assert estimate_seconds_left(state, 0, worker_count=1) is None
    journal.report_epoch(-1, epoch=1, time=130)
    first_run_seconds = 4 * 30 - 10  # 4 remaining epochs of 30 s, of which 10 s have elapsed.
    second_run_seconds = 5 * 60  # 5 epochs, each twice as long.
    assert estimate_seconds_left(state, 10, worker_count=1) == first_run_seconds + second_run_seconds
    assert estimate_seconds_left(state, 10, worker_count=8) == second_run_seconds
