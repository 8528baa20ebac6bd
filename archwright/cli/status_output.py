"""The text output of `status` and `list`."""

from archwright.cli.tables import Row, format_table
from archwright.core.states import ACTIVE_STATES, RunState
from archwright.job.status import JobStatus, RetrainingSummary, TrialCounts, TrialSummary
from archwright.reporting.formatting import (
    compare_with_baselines,
    describe_job_metric,
    escape_control_characters,
    format_duration,
    format_number,
)


def format_status(status: JobStatus) -> str:
    """Return a headline with the job's state and its reason, followed by a table of its progress."""
    rows: list[Row] = [("trials", _format_trial_counts(status["trials"])), ("metric", describe_job_metric(status))]
    best_trial = status["best"]
    if best_trial:
        rows.append(("best", _format_best_score(best_trial)))
        rows.append(("", _describe_trial(best_trial, status["space"])))
        rows.extend(("", comparison) for comparison in compare_with_baselines(status))
    if status["train"]:
        rows.append(("finalists", _format_retraining(status["train"])))
    if status["state"] in ACTIVE_STATES:
        workers = status["workers"]
        rows.append(("workers", f"{workers['busy']} busy, {workers['ready']} ready, {workers['wanted']} requested"))
    rows.append(("controller", _format_controller(status)))
    rows.append(("time", _format_times(status)))
    if status["address"]:
        rows.append(("cluster", status["address"]))
    return f"{_format_headline(status)}\n{format_table(rows)}"


def format_job_list(statuses: list[JobStatus]) -> str:
    """Return a table with one row for each job."""
    rows: list[Row] = [("name", "state", "trials", "best", "metric", "time")]
    for status in statuses:
        progress = f"{_count_finished_trials(status['trials'])}/{status['trials']['budget']}"
        best_score = status["best"]["score"] if status["best"] else None
        duration = format_duration(status["seconds"])
        rows.append(
            (
                status["name"],
                status["state"],
                progress,
                format_number(best_score),
                describe_job_metric(status),
                duration,
            )
        )
    return format_table(rows)


def _format_headline(status: JobStatus) -> str:
    if status["state"] == RunState.FAILED:
        headline = f"{status['name']} failed"
    else:
        headline = f"{status['name']} is {status['state']}"
    if status["reason"]:
        headline += f": {status['reason']}"
    return escape_control_characters(headline)


def _count_finished_trials(counts: TrialCounts) -> int:
    return counts["done"] + counts["pruned"] + counts["failed"]


def _format_trial_counts(counts: TrialCounts) -> str:
    text = f"{_count_finished_trials(counts)} of {counts['budget']}"
    state_counts = [f"{counts[state]} {state}" for state in ("done", "pruned", "failed", "running") if counts[state]]
    if state_counts:
        text += f" ({', '.join(state_counts)})"
    if counts["rejected"]:
        text += f"; {counts['rejected']} more were over the limits"
    return text


def _describe_trial(trial: TrialSummary, space_kind: str) -> str:
    if "description" in trial:
        return trial["description"]
    from archwright.job.migrations import describe_format1_architecture  # Only format 1 needs these slow imports.

    return describe_format1_architecture(space_kind, trial["architecture"])


def _format_best_score(trial: TrialSummary) -> str:
    trial_label = f"trial {trial['id']}"
    parameter_count = trial["metrics"].get("params")
    if isinstance(parameter_count, int | float):
        trial_label += f", {format_number(parameter_count)} parameters"
    return f"{format_number(trial['score'])} ({trial_label})"


def _format_retraining(retraining: RetrainingSummary) -> str:
    if retraining["winner"] is None:
        return f"{retraining['ended']} of {retraining['runs']} runs finished"
    retrained_score = format_number(retraining["retrained_score"])
    test_score = format_number(retraining["test_score"])
    return f"trial {retraining['winner']} won: retrained {retrained_score}, test {test_score}"


def _format_controller(status: JobStatus) -> str:
    metrics = status["controller"]
    phrases = [status["strategy"], f"updates {metrics['updates']}"]
    for name in ("entropy", "staleness"):
        if metrics[name] is not None:
            phrases.append(f"{name} {metrics[name]:.2f}")
    return ", ".join(phrases)


def _format_times(status: JobStatus) -> str:
    phrases = [format_duration(status["seconds"])]
    if status["gpu_hours"]:
        phrases.append(f"{status['gpu_hours']:.2f} GPU-hours")
    if status["seconds_left"]:
        phrases.append(f"about {format_duration(status['seconds_left'])} left")
    return ", ".join(phrases)
