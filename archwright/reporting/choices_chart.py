"""The report's chart of how often each value of a decision was proposed as the search progressed."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from archwright.job.outlines import DecisionOutline, SpaceOutline
from archwright.reporting.formatting import escape_control_characters
from archwright.search_spaces.base import TokenBatch, Tokens

_MIN_TRIAL_COUNT = 4
_MAX_PANEL_COUNT = 12
_COLUMN_COUNT = 3
_MIN_TRIALS_PER_BIN = 2
_MAX_TRIAL_BINS = 12
_MAX_VALUE_BINS = 8
_MAX_LABEL_LENGTH = 24


def plot_choices(space: SpaceOutline, trial_tokens: Sequence[Tokens]) -> Figure | None:
    """Plot a stacked area panel for each of the space's chart groups.

    Args:
        space: The job's search space.
        trial_tokens: The tokens of the search trials, in the order of their ids.

    Returns:
        None if there are too few trials, or if no decision has more than one value.
    """
    # A group is a list of the indices of decisions that have the same values.
    variable_groups = [group for group in space.chart_groups if len(space.decisions[group[0]].values) > 1]
    groups = variable_groups[:_MAX_PANEL_COUNT]
    if len(trial_tokens) < _MIN_TRIAL_COUNT or not groups:
        return None
    tokens = np.array(trial_tokens)
    row_count = math.ceil(len(groups) / _COLUMN_COUNT)
    figure = Figure(figsize=(11, 2.2 * row_count), layout="constrained")
    for panel_number, group in enumerate(groups, 1):
        axes = figure.add_subplot(row_count, _COLUMN_COUNT, panel_number)
        decision = space.decisions[group[0]]
        title = decision.name if len(group) == 1 else decision.group
        axes.set_title(_format_label(title), fontsize=10, parse_math=False)
        _plot_value_fractions(axes, decision, tokens[:, group])
    return figure


def _plot_value_fractions(axes: Axes, decision: DecisionOutline, tokens: TokenBatch) -> None:
    """Plot `tokens`, with shape (trial_count, group_size), of a group whose values are those of `decision`."""
    trial_count = len(tokens)
    value_count = len(decision.values)
    trial_bin_count = min(trial_count // _MIN_TRIALS_PER_BIN, _MAX_TRIAL_BINS)
    trial_bins = np.array_split(np.arange(trial_count), trial_bin_count)
    value_bins = np.array_split(np.arange(value_count), min(value_count, _MAX_VALUE_BINS))
    # The shape is (value_bin_count, trial_bin_count).
    counts = np.array(
        [[np.isin(tokens[trial_bin], value_bin).sum() for trial_bin in trial_bins] for value_bin in value_bins]
    )
    fractions = counts / counts.sum(axis=0).clip(min=1)
    mean_trial_ids = [trial_bin.mean() + 1 for trial_bin in trial_bins]  # Trial ids start at 1.
    areas = axes.stackplot(mean_trial_ids, fractions, alpha=0.85)

    labels = [_format_value_bin(decision, value_bin) for value_bin in value_bins]
    # Reversed, so that the legend is in the order of the stacked areas.
    legend = axes.legend(areas[::-1], labels[::-1], fontsize=7, frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    for text in legend.get_texts():
        text.set_parse_math(False)
    axes.margins(0)
    axes.set(yticks=[], xlabel="trial")


def _format_value_bin(decision: DecisionOutline, value_bin: TokenBatch) -> str:
    first_label = _format_label(decision.values[value_bin[0]])
    last_label = _format_label(decision.values[value_bin[-1]])
    return first_label if first_label == last_label else f"{first_label} to {last_label}"


def _format_label(value: object) -> str:
    return escape_control_characters(str(value))[:_MAX_LABEL_LENGTH]
