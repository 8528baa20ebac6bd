"""Compare whole jobs of Archwright and Ray Tune. `benchmarks.speed` calls the `measure_*` functions."""

import json
import math
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from archwright.core.states import ACTIVE_STATES
from archwright.job.events import TrialFinished
from archwright.job.journal import replay_journal
from archwright.storage.base import open_store
from benchmarks.conv_training import SMALL_SPACE
from benchmarks.reference_training import LEARNING_RATE
from benchmarks.speed_table import Row, create_comparison_row, format_median_and_range
from tests.helpers.workspace import Workspace

WIDE_SPACE = {f"d{index}": list(range(4)) for index in range(12)}
WORKER_COUNT = 2
WARMUP_FRACTION = 0.1
"""Throughput excludes this fraction of the trials, at the start."""

_EMPTY_TRIAL_SOURCE = "def evaluate(architecture, trial): return architecture['d0']"
_IMPORT_TRIAL_SOURCE = "import torch\ndef evaluate(architecture, trial): return 1"
_SLEEPING_TRIAL_BODY = """
    import random

    sleep_seconds = random.uniform(0.5, 1.5)
    time.sleep(sleep_seconds)
    return {"score": sum(architecture.values()), "sleep_seconds": sleep_seconds}
"""


@dataclass(frozen=True)
class TimedResult:
    """A trial's score, and the seconds from the start of the command to the end of the trial."""

    seconds: float
    score: float


def measure_throughput(args):
    """Yield the rate of trials that return immediately."""
    job = _create_custom_job(strategy="reinforce", trials=4000)
    archwright_rates = []
    tune_rates = []
    for _ in range(args.repeats):
        archwright_rates.append(_compute_throughput(_run_archwright(job, _EMPTY_TRIAL_SOURCE)))
        tune_rates.append(_compute_throughput(_run_tune("empty", trial_count=400)))
    name = "no-op trials per second, under `reinforce`"
    yield create_comparison_row(name, archwright_rates, tune_rates, ".0f", higher_is_faster=True)


def measure_startup(args):
    """Yield the time to the end of the first trial, which only imports torch."""
    archwright_seconds = []
    tune_seconds = []
    for _ in range(args.repeats):
        archwright_seconds.append(_run_archwright(_create_custom_job(trials=2), _IMPORT_TRIAL_SOURCE)[0].seconds)
        tune_seconds.append(_run_tune("import", trial_count=2)[0].seconds)
    yield create_comparison_row("seconds from the command to the first trial", archwright_seconds, tune_seconds)


def measure_utilization(args):
    """Yield the fraction of its time that a worker spends inside `evaluate`, under `guided`."""
    with _create_workspace() as workspace:
        job_file = workspace.create_job(
            _SLEEPING_TRIAL_BODY, WIDE_SPACE, search={"trials": 160}, cluster={"workers": 4}
        )
        workspace.run_cli("run", job_file)
        state = replay_journal(open_store().read_events("job"))
    attempts_by_worker = defaultdict(list)
    for attempt in state.timeline.finished_attempts:
        attempts_by_worker[attempt.worker_id].append(attempt)
    utilizations = []
    for attempts in attempts_by_worker.values():
        busy_seconds = sum(state.trials[attempt.trial_id].metrics["sleep_seconds"] for attempt in attempts)
        utilizations.append(busy_seconds / (attempts[-1].end_time - attempts[0].start_time))
    yield Row("utilization of four workers, trials of 0.5 to 1.5 s", format_median_and_range(utilizations, ".1%"))


def measure_accuracy(args):
    """Yield the time to reach the median of Tune's best accuracies, with each of two optimizers."""
    seeds = range(args.seeds)
    tune_runs = [_run_tune("training", args.trials, _create_image_job(args, seed)) for seed in seeds]
    target_score = statistics.median(max(result.score for result in results) for results in tune_runs)
    tune_seconds = [_find_seconds_to_reach(target_score, results) for results in tune_runs]
    task_overrides_by_row_name = {
        f"seconds to {target_score:.1%}, the peer's accuracy after {args.trials} trials": {},
        "the same, with the peer's optimizer in place of our default": {
            "optimizer": {"name": "nesterov", "lr": LEARNING_RATE}
        },
    }
    for name, task_overrides in task_overrides_by_row_name.items():
        archwright_seconds = []
        for seed in seeds:
            results = _run_archwright(_create_image_job(args, seed, **task_overrides), target_score=target_score)
            archwright_seconds.append(_find_seconds_to_reach(target_score, results))
        yield create_comparison_row(name, archwright_seconds, tune_seconds, ".0f")


@contextmanager
def _create_workspace():
    with tempfile.TemporaryDirectory() as directory, Workspace(Path(directory)).activate() as workspace:
        yield workspace


def _create_custom_job(**search_settings):
    return {
        "space": {"kind": "choices", "choices": WIDE_SPACE},
        "task": {"kind": "custom", "evaluate": "objective.py:evaluate"},
        "search": {"goal": "max", **search_settings},
        "cluster": {"workers": WORKER_COUNT},
    }


def _create_image_job(args, seed, **task_overrides):
    data_path = str(args.data.resolve() / "cifar10")
    task = {"kind": "images", "data": data_path, "train_size": 4000, "valid_size": 1000, "epochs": 4}
    return {
        "space": SMALL_SPACE,
        "task": task | task_overrides,
        "search": {"trials": args.trials, "seed": seed},
        "cluster": {"workers": WORKER_COUNT},
    }


def _run_tune(workload, trial_count, job=None):
    """Run `benchmarks.tune_peer`, and return its results in order of completion."""
    command = [sys.executable, "-m", "benchmarks.tune_peer", workload, str(trial_count), json.dumps(job)]
    start_time = time.time()
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True).stdout
    results = json.loads(output.splitlines()[-1])
    return [TimedResult(end_time - start_time, score) for end_time, score in results]


def _run_archwright(job, objective_source="", target_score=None):
    """Run `job` through the CLI, stopping at `target_score` if given, and return its results in order of completion."""

    def should_stop(status):
        if status["state"] not in ACTIVE_STATES:
            return True
        return status["best"] is not None and status["best"]["score"] >= target_score

    with _create_workspace() as workspace:
        (workspace.directory / "objective.py").write_text(objective_source)
        job_file = workspace.write_job_file(job)
        start_time = time.time()
        process = workspace.start_cli("run", job_file)
        if target_score is not None:
            workspace.wait_for_status(should_stop, timeout_seconds=3600)
            workspace.run_cli("stop", "job")
        workspace.wait_for_exit(process)
        events = workspace.read_events(TrialFinished)
    return [TimedResult(event.time - start_time, event.score or 0) for event in events]


def _compute_throughput(results):
    warmup_count = int(WARMUP_FRACTION * len(results))
    return (len(results) - warmup_count) / (results[-1].seconds - results[warmup_count].seconds)


def _find_seconds_to_reach(target_score, results):
    """Return the time of the first result with at least `target_score`, or infinity if there is none."""
    return next((result.seconds for result in results if result.score >= target_score), math.inf)
