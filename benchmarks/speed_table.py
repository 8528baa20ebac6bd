"""The rows of the Markdown table that `benchmarks.speed` prints."""

import statistics
from dataclasses import astuple, dataclass


@dataclass(frozen=True)
class Row:
    """Four formatted cells: what was measured, Archwright's value, the reference's value, and their ratio."""

    name: str
    archwright: str
    reference: str = ""
    speedup: str = ""

    def __str__(self):
        return f"| {' | '.join(astuple(self))} |"


def format_median_and_range(values, number_format=".1f"):
    """Return text such as `4.0 (2.1 to 16.8)`. An infinite duration is shown as `never`."""
    median = statistics.median(values)
    text = f"{median:{number_format}} ({min(values):{number_format}} to {max(values):{number_format}})"
    return text.replace("inf", "never")


def create_comparison_row(name, archwright_values, reference_values, number_format=".1f", *, higher_is_faster=False):
    """Return a row whose speedup is the ratio of the two medians.

    Args:
        name: What was measured, with its unit.
        archwright_values: Archwright's measurements.
        reference_values: The measurements of the reference implementation.
        number_format: The format specification of a measurement.
        higher_is_faster: True for rates, False for durations.
    """
    speedup = statistics.median(reference_values) / statistics.median(archwright_values)
    if higher_is_faster:
        speedup = 1 / speedup
    return Row(
        name,
        format_median_and_range(archwright_values, number_format),
        format_median_and_range(reference_values, number_format),
        f"{speedup:.2f}",
    )
