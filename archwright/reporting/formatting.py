"""Numbers and results as text, for the terminal, the report and the model card.

`archwright status` loads this module, so it must not import pydantic or NumPy.
"""

import re

from archwright.controller.goals import GOAL_DESCRIPTIONS
from archwright.job.status import JobSummary
from archwright.search_spaces.formatting import format_mapping

__all__ = [
    "compare_with_baselines",
    "describe_job_metric",
    "describe_metric",
    "escape_control_characters",
    "format_duration",
    "format_mapping",
    "format_number",
]

# The C0 and C1 controls except tab and newline, and the controls of bidirectional text.
_CONTROL_CHARACTER_PATTERN = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_MINUTE_SECONDS = 60
_HOUR_SECONDS = 60 * _MINUTE_SECONDS
_DAY_SECONDS = 24 * _HOUR_SECONDS


def escape_control_characters(text: str) -> str:
    """Replace control characters with their escape sequences, so that user-supplied text can't control a terminal."""
    return _CONTROL_CHARACTER_PATTERN.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def format_number(value: float | None) -> str:
    """Format `value` with five significant digits, or as an integer if it is large. None becomes "-"."""
    if value is None:
        return "-"
    if 1e4 <= abs(value) < 1e15:
        return f"{value:,.0f}"
    return f"{value:,.5g}"


def format_duration(seconds: float) -> str:
    """Format a duration in seconds, minutes, hours or days, depending on its length."""
    if seconds < 90:
        return f"{seconds:.0f} s"
    if seconds < 90 * _MINUTE_SECONDS:
        return f"{seconds / _MINUTE_SECONDS:.0f} min"
    if seconds < 2 * _DAY_SECONDS:
        return f"{seconds / _HOUR_SECONDS:.1f} h"
    return f"{seconds / _DAY_SECONDS:,.1f} days"


def describe_metric(name: str, goal: str | None) -> str:
    """Return a metric's name and direction, for example "balanced accuracy (higher is better)".

    Args:
        name: The metric's name. Only the names of built-in metrics have their underscores replaced.
        goal: "max" or "min".
    """
    readable_name = name.replace("_", " ") if name in ("balanced_accuracy", "bits_per_character") else name
    return f"{readable_name} ({GOAL_DESCRIPTIONS[str(goal)]})"


def describe_job_metric(status: JobSummary) -> str:
    """Return the name and direction of the metric that a job optimizes."""
    return describe_metric(status["metric"], status["goal"])


def compare_with_baselines(status: JobSummary) -> list[str]:
    """Return a phrase for each scored baseline that compares the best trial with it.

    An example is "better than yours by 0.02 (your baseline, trial 1, scored 0.9)".
    """
    best = status["best"]
    if best is None or best["score"] is None:
        return []
    comparisons = []
    for baseline in status["baselines"]:
        if baseline["score"] is None:
            continue
        difference = best["score"] - baseline["score"]
        improvement = difference if status["goal"] == "max" else -difference
        baseline_text = f"your baseline, trial {baseline['id']}, scored {format_number(baseline['score'])}"
        comparisons.append(f"{_describe_improvement(improvement)} ({baseline_text})")
    return comparisons


def _describe_improvement(improvement: float) -> str:
    if improvement == 0:
        return "as good as yours"
    comparative = "better" if improvement > 0 else "worse"
    return f"{comparative} than yours by {format_number(abs(improvement))}"
