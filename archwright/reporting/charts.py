"""The report's charts of scores, costs, policy entropy and worker activity."""

import math
from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from archwright.controller.history import Trial
from archwright.core.states import TrialState
from archwright.job.records import compute_pareto_front
from archwright.job.state import JobState
from archwright.reporting.choices_chart import plot_choices
from archwright.reporting.formatting import format_number

_NEUTRAL_COLOR = "#a9b4c0"
_BEST_COLOR = "#e08a00"
_STATE_COLORS = {TrialState.DONE: "#2563a8", TrialState.PRUNED: _NEUTRAL_COLOR, TrialState.FAILED: "#c8402f"}
_COST_LABELS = {"params": "parameters", "latency_ms": "latency (ms)"}
_MAX_CURVE_COUNT = 300
_MAX_VECTOR_ELEMENTS = 1000
"""More points or lines than this are rasterized, to limit the size of the SVG."""
_LOG_SCALE_RATIO = 50
"""Scores get a logarithmic axis if the largest is more than this many times the smallest."""
_ATTEMPT_BAR_FRACTION = 0.97
"""Bars are shortened to this fraction of their length, so that consecutive trials are separated by a gap."""
_TOTAL_BAR_THICKNESS_POINTS = 120  # The timeline's workers share this height.
_MAX_BAR_THICKNESS_POINTS = 24


def plot_charts(state: JobState) -> dict[str, Figure]:
    """Return each chart for which the job has data, by title, in the order of the report."""
    charts = {}
    scored_trials = [trial for trial in state.history.trials.values() if state.is_eligible(trial)]
    if scored_trials:
        charts["Best so far"] = _plot_best_so_far(state, scored_trials)
        for cost_name, cost_label in _COST_LABELS.items():
            pareto_front = compute_pareto_front(state, [cost_name])
            if pareto_front:
                charts[f"Score against {cost_label}"] = _plot_score_against_cost(
                    state, scored_trials, pareto_front, cost_name
                )
    trials_with_curves = [trial for trial in state.rank_trials() if trial.curve]
    if trials_with_curves:
        charts["Learning curves"] = _plot_learning_curves(trials_with_curves)
    if len(state.entropies) > 1:
        charts["The controller's entropy"] = _plot_entropy(state.entropies)
    if state.timeline.finished_attempts:
        charts["Workers"] = _plot_timeline(state)
    choices_chart = plot_choices(state.space, list(state.history.trials))
    if choices_chart:
        charts["The controller's choices"] = choices_chart
    return charts


def _create_chart(x_label: str, y_label: str) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(5.4, 3.3), layout="constrained")
    axes = figure.subplots()
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.spines[["top", "right"]].set_visible(False)
    axes.xaxis.set_major_locator(MaxNLocator(nbins=8, integer=True))
    return figure, axes


def _add_legend(figure: Figure) -> None:
    figure.legend(frameon=False, loc="outside upper center", ncols=4)


def _get_score(trial: Trial) -> float:
    assert trial.score is not None
    return trial.score


def _scatter_scores(axes: Axes, x_by_trial: dict[Trial, float]) -> None:
    should_rasterize = len(x_by_trial) > _MAX_VECTOR_ELEMENTS
    for trial_state in (TrialState.PRUNED, TrialState.DONE):
        trials = [trial for trial in x_by_trial if trial.state == trial_state]
        if trials:
            x_values = [x_by_trial[trial] for trial in trials]
            scores = [_get_score(trial) for trial in trials]
            color = _STATE_COLORS[trial_state]
            axes.scatter(x_values, scores, s=14, color=color, label=trial_state.value, rasterized=should_rasterize)
    all_scores = [_get_score(trial) for trial in x_by_trial]
    if min(all_scores) > 0 and max(all_scores) > _LOG_SCALE_RATIO * min(all_scores):
        axes.set_yscale("log")


def _plot_best_so_far(state: JobState, scored_trials: Sequence[Trial]) -> Figure:
    figure, axes = _create_chart("trial", "score")
    _scatter_scores(axes, {trial: trial.id for trial in scored_trials})
    best_trial = scored_trials[0]
    best_scores = []
    for trial in scored_trials:
        best_trial = max(best_trial, trial, key=state.history.get_rank_key)
        best_scores.append(_get_score(best_trial))
    trial_ids = [trial.id for trial in scored_trials]
    axes.step(trial_ids, best_scores, where="post", color=_BEST_COLOR, label="best so far")
    for baseline in state.baselines:
        if baseline.score is not None:
            axes.axhline(baseline.score, color="black", linestyle=":", label="baseline")
    _add_legend(figure)
    return figure


def _plot_score_against_cost(
    state: JobState, scored_trials: Sequence[Trial], pareto_front: Sequence[Trial], cost_name: str
) -> Figure:
    figure, axes = _create_chart(_COST_LABELS[cost_name], "score")
    cost_by_trial: dict[Trial, float] = {
        trial: trial.metrics[cost_name]
        for trial in scored_trials
        if isinstance(trial.metrics.get(cost_name), int | float)
    }
    _scatter_scores(axes, cost_by_trial)
    front_by_cost = sorted(pareto_front, key=lambda trial: trial.metrics[cost_name])
    costs = [trial.metrics[cost_name] for trial in front_by_cost]
    scores = [_get_score(trial) for trial in front_by_cost]
    axes.step(costs, scores, "o-", where="post", color=_BEST_COLOR, markersize=5, label="Pareto front")
    limit = state.settings.limits.active_limits.get(cost_name)
    if limit:
        axes.axvline(limit, color="black", linestyle=":", label="limit")
    axes.xaxis.set_major_locator(MaxNLocator(nbins=5))
    axes.xaxis.set_major_formatter(lambda value, _: format_number(value))
    _add_legend(figure)
    return figure


def _plot_learning_curves(ranked_trials: Sequence[Trial]) -> Figure:
    figure, axes = _create_chart("epoch", "score")

    def plot_curve(trial: Trial, color: str, line_width: float) -> None:
        epochs = range(1, len(trial.curve) + 1)
        axes.plot(epochs, trial.curve, color=color, linewidth=line_width, marker=".", markevery=[-1])

    stride = math.ceil(len(ranked_trials) / _MAX_CURVE_COUNT)
    best_trial, *other_trials = ranked_trials[::stride]
    for trial in reversed(other_trials):
        plot_curve(trial, _STATE_COLORS[trial.state], line_width=0.8)
    plot_curve(best_trial, _BEST_COLOR, line_width=2.5)
    return figure


def _plot_entropy(entropies: Sequence[tuple[int, float]]) -> Figure:
    figure, axes = _create_chart("architectures proposed", "entropy (nats)")
    trial_counts, entropy_values = zip(*entropies, strict=True)
    axes.plot(trial_counts, entropy_values, color=_STATE_COLORS[TrialState.DONE])
    return figure


def _plot_timeline(state: JobState) -> Figure:
    figure, axes = _create_chart("seconds since the first trial began", "worker")
    attempts = state.timeline.finished_attempts
    first_start_time = min(attempt.start_time for attempt in attempts)
    segments = []
    for attempt in attempts:
        start = attempt.start_time - first_start_time
        end = start + _ATTEMPT_BAR_FRACTION * attempt.seconds
        segments.append([(start, attempt.worker_id), (end, attempt.worker_id)])
    max_worker_id = max(attempt.worker_id for attempt in attempts)
    bars = LineCollection(
        segments,
        colors=[_STATE_COLORS.get(state.trials[attempt.trial_id].state, _NEUTRAL_COLOR) for attempt in attempts],
        linewidths=min(_TOTAL_BAR_THICKNESS_POINTS / max_worker_id, _MAX_BAR_THICKNESS_POINTS),
        rasterized=len(segments) > _MAX_VECTOR_ELEMENTS,
    )
    axes.add_collection(bars)
    axes.autoscale_view()
    axes.set_ylim(0.4, max_worker_id + 0.6)  # Worker ids start at 1, so the margin is 0.6 on each side.
    axes.yaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return figure
