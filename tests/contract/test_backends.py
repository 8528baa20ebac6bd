"""The behavior that a job has on every execution backend. The tests of a backend share two jobs."""

import json
from dataclasses import dataclass
from typing import Any

import pytest

import archwright
from archwright.core.states import FailureKind
from archwright.job.events import EpochReported
from archwright.job.state import JobState
from archwright.storage.base import open_store
from tests.helpers.audit import assert_job_invariants, read_state
from tests.helpers.waiting import wait_until
from tests.helpers.workspace import Workspace, count_finished_trials

pytestmark = pytest.mark.slow

TRIAL_BUDGET = 37
EPOCH_COUNT = 8
PARAMS_LIMIT = 2000
BLOCKED_SCORE = 1000  # Reported repeatedly by the trial that is running when the job is stopped.
BASELINES = [{"x": 19, "y": 19, "z": 0}, {"x": 0, "y": 0, "z": -1}]
"""The first is in the space and exceeds the limit. The second is outside the space."""


@dataclass(frozen=True)
class Fault:
    statement: str
    expected_kind: FailureKind
    expected_message: str


FAULTS = [
    Fault("raise RuntimeError('a bug in evaluate')", FailureKind.EXCEPTION, "RuntimeError: a bug in evaluate"),
    Fault("bytearray(2**60)", FailureKind.EXCEPTION, "MemoryError"),
    Fault("raise SystemExit(3)", FailureKind.EXCEPTION, "SystemExit"),
    Fault("return dict(score=9, text='x' * 100_000)", FailureKind.EXCEPTION, "65,536"),
    Fault("return float('nan')", FailureKind.INVALID_RESULT, "nan"),
    Fault("return float('inf')", FailureKind.INVALID_RESULT, "inf"),
    Fault("return None", FailureKind.EXCEPTION, "None"),
    Fault("return '0.9'", FailureKind.INVALID_RESULT, "'0.9'"),
]
# Indices among the trained trials. These differ from trial ids, since rejected trials have ids too.
FIRST_FAULT_INDEX = len(BASELINES)
STOPPED_TRIAL_INDEX = FIRST_FAULT_INDEX + len(FAULTS)

_FAULT_BRANCHES = "\n".join(
    f"if trial_index == {trial_index}: {fault.statement}" for trial_index, fault in enumerate(FAULTS, FIRST_FAULT_INDEX)
)
EVALUATE_BODY = f"""
log_lines = (DIRECTORY / "evaluations.log").read_text().splitlines()
trial_index = len({{json.loads(line)["id"] for line in log_lines}}) - 1
print("training trial at index", trial_index)
{_FAULT_BRANCHES}
slope = architecture["x"] + architecture["y"] + architecture["z"] / 32
score = float(trial.checkpoint or 0)
for epoch in range(trial.epoch + 1, {EPOCH_COUNT + 1}):
    score += slope
    trial.report(score, checkpoint=str(score).encode() if epoch == 2 else None)
    while trial_index == {STOPPED_TRIAL_INDEX} and epoch == 3 and is_blocked(trial.id):
        time.sleep(0.1)
        trial.report({BLOCKED_SCORE})
return dict(score=score, loss=float("nan"))
"""


@dataclass
class SearchObservations:
    """What was observed of a search that was stopped during a trial and then resumed until it finished."""

    status_when_stopped: dict[str, Any]
    checkpoint_when_stopped: bytes | None
    checkpoint_when_finished: bytes | None
    status: dict[str, Any]
    state: JobState
    trials: list[dict[str, Any]]
    """The output of `archwright trials`, in the order in which the trials started."""
    pareto_trials: list[dict[str, Any]]
    evaluations: list[dict[str, Any]]
    log_text: str
    store_url: str


@pytest.fixture(
    scope="module",
    params=[
        pytest.param([], id="ray", marks=pytest.mark.xdist_group("ray_backend")),
        pytest.param(["--debug"], id="in_process", marks=pytest.mark.xdist_group("in_process_backend")),
    ],
)
def backend_options(request):
    return request.param


def start_and_stop_search(workspace: Workspace, backend_options: list[str]) -> int:
    """Stop a search while a trial that has a checkpoint is running, and return that trial's id."""
    (workspace.directory / "costs.py").write_text(
        "def compute_costs(architecture): return dict(params=100 * (1 + architecture['x'] + architecture['y']))"
    )
    job_file = workspace.create_job(
        EVALUATE_BODY,
        task={"costs": "costs.py:compute_costs"},
        baselines=BASELINES,
        limits={"params": PARAMS_LIMIT},
        search={"strategy": "random", "trials": TRIAL_BUDGET},
        cluster={"workers": 1},
    )
    workspace.block_trials_after(0)
    process = workspace.start_cli("run", job_file, *backend_options)
    workspace.wait_for_evaluations(process, STOPPED_TRIAL_INDEX + 1)
    wait_until(lambda: any(event.score == BLOCKED_SCORE for event in workspace.read_events(EpochReported)))
    workspace.invoke_cli("stop", "job")
    workspace.wait_for_exit(process)
    workspace.unblock_trials()
    return workspace.read_evaluation_log()[-1]["id"]


@pytest.fixture(scope="module")
def search(backend_options, tmp_path_factory):
    with Workspace(tmp_path_factory.mktemp("search")).activate() as workspace:
        checkpoint_key = f"child/{start_and_stop_search(workspace, backend_options)}"
        status_when_stopped = workspace.get_status()
        checkpoint_when_stopped = open_store().read_blob("job", checkpoint_key)
        workspace.invoke_cli("resume", "job", *backend_options)
        evaluations = workspace.read_evaluation_log()
        trials_by_id = {trial["id"]: trial for trial in workspace.get_trials()}
        return SearchObservations(
            status_when_stopped=status_when_stopped,
            checkpoint_when_stopped=checkpoint_when_stopped,
            checkpoint_when_finished=open_store().read_blob("job", checkpoint_key),
            status=workspace.get_status(),
            state=read_state(),
            trials=[trials_by_id[trial_id] for trial_id in dict.fromkeys(entry["id"] for entry in evaluations)],
            pareto_trials=workspace.get_trials("job", "--pareto"),
            evaluations=evaluations,
            log_text=workspace.invoke_cli("logs", "job").stdout,
            store_url=workspace.sqlite_url,
        )


def compute_curve(architecture):
    slope = architecture["x"] + architecture["y"] + architecture["z"] / 32
    return [slope * epoch for epoch in range(1, EPOCH_COUNT + 1)]


def compute_params(architecture):
    return 100 * (1 + architecture["x"] + architecture["y"])


def test_budget_is_exact(search, monkeypatch):
    monkeypatch.setenv("ARCHWRIGHT_STORE", search.store_url)
    assert_job_invariants("job", search.evaluations)
    assert search.status["state"] == "finished"
    assert count_finished_trials(search.status) == TRIAL_BUDGET
    # The baseline outside the space is not part of the budget.
    assert len({json.dumps(entry["architecture"]) for entry in search.evaluations}) == TRIAL_BUDGET + 1


@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault.statement)
def test_failed_trial_records_its_cause(search, fault):
    trial = search.trials[FIRST_FAULT_INDEX + FAULTS.index(fault)]
    assert trial["state"] == "failed"
    assert fault.expected_message in trial["error"]
    assert search.state.trials[trial["id"]].failure_kind is fault.expected_kind


def test_failures_affect_no_other_trial(search):
    assert search.status["trials"]["failed"] == len(FAULTS)


def test_non_finite_metric_is_stored_as_null(search):
    assert search.status["best"]["metrics"]["loss"] is None


def test_pruned_trial_keeps_its_partial_curve(search):
    pruned_trials = [trial for trial in search.trials if trial["state"] == "pruned"]
    assert pruned_trials
    for trial in pruned_trials:
        epoch_count = len(trial["curve"])
        assert 0 < epoch_count < EPOCH_COUNT
        assert trial["curve"] == compute_curve(trial["architecture"])[:epoch_count]
        assert trial["score"] == trial["curve"][-1]


def test_architecture_over_the_limit_is_not_trained(search):
    assert search.status["trials"]["rejected"] > 0
    assert max(compute_params(trial["architecture"]) for trial in search.trials[len(BASELINES) :]) <= PARAMS_LIMIT


def test_baselines_train_first_and_in_full(search):
    baseline_trials = search.trials[: len(BASELINES)]
    assert [trial["id"] for trial in baseline_trials] == [1, -1]
    assert [trial["curve"] for trial in baseline_trials] == [compute_curve(baseline) for baseline in BASELINES]


def test_best_trial_is_the_highest_score_within_the_limit(search):
    scores = [trial["score"] for trial in search.trials[len(BASELINES) :] if trial["state"] == "done"]
    assert search.status["best"]["score"] == max(scores) < search.trials[0]["score"]


def test_pareto_front_has_the_trials_that_no_other_dominates(search):
    done_trials = [trial for trial in search.trials[len(BASELINES) :] if trial["state"] == "done"]
    points = {(trial["score"], compute_params(trial["architecture"])) for trial in done_trials}
    expected_points = set()
    for score, params in points:
        other_points = points - {(score, params)}
        if not any(other_score >= score and other_params <= params for other_score, other_params in other_points):
            expected_points.add((score, params))
    assert {(trial["score"], trial["metrics"]["params"]) for trial in search.pareto_trials} == expected_points


def test_stop_keeps_the_results_and_requeues_the_running_trial(search):
    status = search.status_when_stopped
    assert status["state"] == "stopped"
    assert count_finished_trials(status) == STOPPED_TRIAL_INDEX - 1  # Excludes the baseline outside the space.
    assert status["trials"]["running"] == 0


def test_resumed_trial_continues_from_its_checkpoint(search):
    trial = search.trials[STOPPED_TRIAL_INDEX]
    assert [entry["epoch"] for entry in search.evaluations if entry["id"] == trial["id"]] == [0, 2]
    assert trial["curve"] == compute_curve(trial["architecture"])


def test_checkpoint_is_stored_until_its_trial_finishes(search):
    expected_score = compute_curve(search.trials[STOPPED_TRIAL_INDEX]["architecture"])[1]
    assert search.checkpoint_when_stopped == str(expected_score).encode()
    assert search.checkpoint_when_finished is None


def test_log_has_a_line_for_each_trial(search):
    assert all(f"trial {trial['id']} {trial['state']}" in search.log_text for trial in search.trials[len(BASELINES) :])


def test_train_retrains_the_finalists_and_scores_the_winner(backend_options, workspace):
    settings = {
        "space": {"kind": "conv", "layers": 1, "heights": [3], "widths": [3], "filters": [8, 12]},
        "task": {"kind": "images", "data": "digits", "epochs": 1, "precision": "float32"},
        "search": {"strategy": "random"},
        "cluster": {"workers": 1, "cpus_per_worker": 1},
    }
    workspace.invoke_cli("run", workspace.write_job_file(settings), "--debug")
    workspace.invoke_cli("train", "job", "--top", 2, "--epochs", 4, *backend_options)
    summary = workspace.get_status()["train"]
    finalists = archwright.result("job").finalists
    assert summary["runs"] == summary["ended"] == 2
    assert summary["retrained_score"] == max(row.retrained_scores[0] for row in finalists.rows)
    assert summary["test_score"] > 0.25  # There are ten classes.
