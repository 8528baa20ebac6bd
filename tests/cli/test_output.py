"""The text and CSV that the commands print."""

import io
from dataclasses import replace

from archwright.cli.result_output import format_finalists, format_trials, write_trials_csv
from archwright.cli.status_output import format_job_list, format_status
from archwright.job.records import Finalist, Finalists, TrialRecord

STATUS = {
    "name": "job",
    "state": "running",
    "reason": "",
    "strategy": "guided",
    "space": "choices",
    "metric": "accuracy",
    "goal": "max",
    "address": "http://127.0.0.1:8265",
    "trials": {"budget": 10, "done": 3, "pruned": 1, "failed": 0, "rejected": 5, "running": 2, "queued": 0},
    "workers": {"wanted": 4, "ready": 3, "busy": 2},
    "controller": {"updates": 7, "entropy": 1.234, "staleness": None},
    "best": {"id": 2, "score": 0.9, "architecture": {"width": 8}, "description": "8 wide", "metrics": {"params": 1200}},
    "baselines": [],
    "train": None,
    "seconds": 30,
    "seconds_left": 600,
    "gpu_hours": 0.5,
}
TRIAL = TrialRecord(
    id=1,
    state="done",
    score=0.5,
    architecture={"width": 8, "layers": [1]},
    metrics={"params": 1200},
    seconds=2.0,
    error=None,
    curve=[0.5],
    baseline=True,
    description="8 wide",
)
FAILED_TRIAL = replace(TRIAL, id=2, state="failed", score=None, metrics={}, error="diverged\ndetails", baseline=False)


def test_status_of_a_running_job_shows_its_progress():
    assert format_status(STATUS).splitlines() == [
        "job is running",
        "trials      4 of 10 (3 done, 1 pruned, 2 running); 5 more were over the limits",
        "metric      accuracy (higher is better)",
        "best        0.9 (trial 2, 1,200 parameters)",
        "            8 wide",
        "workers     2 busy, 3 ready, 4 requested",
        "controller  guided, updates 7, entropy 1.23",
        "time        30 s, 0.50 GPU-hours, about 10 min left",
        "cluster     http://127.0.0.1:8265",
    ]


def test_status_of_a_failed_job_starts_with_the_reason():
    assert format_status(STATUS | {"state": "failed", "reason": "out of memory"}).startswith(
        "job failed: out of memory"
    )


def test_status_shows_the_architecture_of_a_format_1_summary():
    best_trial = {"id": 2, "score": 0.9, "architecture": {"width": 8}, "metrics": {}}

    assert "width=8" in format_status(STATUS | {"best": best_trial})


def test_job_list_has_one_row_for_each_job():
    assert format_job_list([STATUS, STATUS | {"name": "other job", "best": None}]).splitlines() == [
        "name       state    trials  best  metric                       time",
        "job        running  4/10    0.9   accuracy (higher is better)  30 s",
        "other job  running  4/10    -     accuracy (higher is better)  30 s",
    ]


def test_trials_table_shows_the_reported_costs_and_the_first_line_of_an_error():
    assert format_trials([TRIAL, FAILED_TRIAL]).splitlines() == [
        "id  state            score  params  seconds  architecture",
        "1   done (baseline)  0.5    1,200   2.0      8 wide",
        "2   failed           -      -       2.0      8 wide  [diverged]",
    ]


def test_trials_csv_has_a_column_for_each_decision_and_metric():
    output = io.StringIO()

    write_trials_csv([TRIAL], ["width"], output)

    assert output.getvalue().splitlines() == [
        "id,state,score,seconds,error,architecture,architecture.width,metrics.params",
        '1,done,0.5,2.0,,"{""width"": 8, ""layers"": [1]}",8,1200',
    ]


def test_trials_csv_without_trials_has_a_header():
    output = io.StringIO()

    write_trials_csv([], [], output)

    assert output.getvalue() == "id,state,score\n"


def test_finalists_table_notes_a_better_baseline():
    rows = [
        Finalist(1, {"epochs": 4}, search_score=0.7, retrained_scores=[0.8, 0.75], test_score=0.78, baseline=False),
        Finalist(-1, {"epochs": 4}, search_score=0.6, retrained_scores=[0.9], test_score=None, baseline=True),
    ]

    text = format_finalists(Finalists(rows, rank_correlation=None, test_scorings=1, baseline_ahead=True))

    assert text.splitlines() == [
        "trial          settings  search  retrained  test",
        "1              epochs=4  0.7     0.8 0.75   0.78",
        "-1 (baseline)  epochs=4  0.6     0.9        -",
        "rank correlation of search and retrained scores: requires three finalists whose scores differ",
        "evaluations on test data: 1",
        "your baseline retrained better than the winner, but is outside the space or the limits",
    ]
