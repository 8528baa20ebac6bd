"""The text and CSV output of `trials`, `train` and `check`."""

import csv
import json
import math
from collections.abc import Collection
from typing import TYPE_CHECKING, Any, TextIO

from archwright.cli.tables import Row, format_table
from archwright.core.tracebacks import summarize_error
from archwright.reporting.formatting import (
    describe_metric,
    escape_control_characters,
    format_duration,
    format_mapping,
    format_number,
)

if TYPE_CHECKING:
    from archwright.api.check import Check
    from archwright.job.records import Finalists, TrialRecord

_TABLE_COST_NAMES = ("params", "latency_ms")
_FORMULA_PREFIXES = ("=", "+", "-", "@")
_MAX_EXACT_SPACE_SIZE = 10**12


def format_trials(trials: list[TrialRecord]) -> str:
    """Return a table with one row for each trial, and a column for each main cost that any of them reports."""
    cost_names = [name for name in _TABLE_COST_NAMES if any(_get_cost(trial, name) is not None for trial in trials)]
    rows: list[Row] = [("id", "state", "score", *cost_names, "seconds", "architecture")]
    for trial in trials:
        state = f"{trial.state} (baseline)" if trial.baseline else trial.state
        costs = [format_number(_get_cost(trial, name)) for name in cost_names]
        description = trial.description
        if trial.error:
            description += f"  [{summarize_error(trial.error)}]"
        rows.append((trial.id, state, format_number(trial.score), *costs, f"{trial.seconds:.1f}", description))
    return format_table(rows)


def write_trials_csv(trials: list[TrialRecord], decision_names: Collection[str], output: TextIO) -> None:
    """Write one CSV row for each trial.

    Args:
        trials: The trials. Each of their metrics gets the column `metrics.NAME`.
        decision_names: The space's decisions. Each that is a key of an architecture gets a column `architecture.NAME`.
        output: The stream to write to.
    """
    rows = [_to_csv_row(trial, decision_names) for trial in trials]
    column_names = dict.fromkeys(["id", "state", "score"])  # An ordered set. These are present even with no trials.
    for row in rows:
        column_names |= dict.fromkeys(row)
    writer = csv.writer(output, lineterminator="\n")
    writer.writerow(column_names)
    for row in rows:
        writer.writerow([_to_csv_value(row.get(name)) for name in column_names])


def format_finalists(finalists: Finalists) -> str:
    """Return a table of the retrained trials, followed by notes on the reliability of their scores."""
    rows: list[Row] = [("trial", "settings", "search", "retrained", "test")]
    for finalist in finalists.rows:
        label = f"{finalist.trial} (baseline)" if finalist.baseline else finalist.trial
        search_score = format_number(finalist.search_score)
        retrained_scores = " ".join(format_number(score) for score in finalist.retrained_scores) or "-"
        test_score = format_number(finalist.test_score)
        rows.append((label, format_mapping(finalist.changes), search_score, retrained_scores, test_score))

    if finalists.rank_correlation is None:
        correlation = "requires three finalists whose scores differ"
    else:
        correlation = f"{finalists.rank_correlation:.2f}"
    lines = [
        format_table(rows),
        f"rank correlation of search and retrained scores: {correlation}",
        f"evaluations on test data: {finalists.test_scorings}",
    ]
    if finalists.baseline_ahead:
        lines.append("your baseline retrained better than the winner, but is outside the space or the limits")
    return "\n".join(lines)


def format_check(check: Check) -> str:
    """Return a table of the result of `check`. It omits the rows that don't apply to the job."""
    if check.architectures < _MAX_EXACT_SPACE_SIZE:
        space_size = f"{check.architectures:,}"
    else:
        space_size = f"about 1e{round(math.log10(check.architectures))}"
    rows = [
        ("data", check.data),
        ("metric", describe_metric(check.metric, check.goal)),
        ("space", f"{space_size} architectures, {check.decisions} decisions"),
        ("sample", check.sample_description),
        ("limits", check.limits),
        ("search", f"{check.trials:,} trials on {check.workers} workers"),
    ]
    if check.seconds:
        rows.append(("time", f"about {format_duration(check.seconds)} on this machine, less with early stopping"))
    return format_table((label, text) for label, text in rows if text)


def _get_cost(trial: TrialRecord, name: str) -> float | None:
    value = trial.metrics.get(name)
    return value if isinstance(value, int | float) else None


def _to_csv_row(trial: TrialRecord, decision_names: Collection[str]) -> dict[str, Any]:
    row = {
        "id": trial.id,
        "state": trial.state,
        "score": trial.score,
        "seconds": trial.seconds,
        "error": trial.error,
        "architecture": trial.architecture,
    }
    row |= {f"architecture.{name}": value for name, value in trial.architecture.items() if name in decision_names}
    row |= {f"metrics.{name}": value for name, value in trial.metrics.items()}
    return row


def _to_csv_value(value: Any) -> Any:
    if isinstance(value, dict | list):
        return json.dumps(value)
    if not isinstance(value, str):
        return value
    text = escape_control_characters(value)
    if value.lstrip().startswith(_FORMULA_PREFIXES):
        return f"'{text}"  # The apostrophe stops a spreadsheet from evaluating the text.
    return text
