"""The public records of a job's trials and finalists, and their computation from its state."""

from collections import defaultdict
from dataclasses import dataclass
from statistics import StatisticsError, correlation, fmean
from typing import Any

from archwright.controller.history import Trial
from archwright.core.errors import InputError
from archwright.core.states import TrialState
from archwright.job.retraining import AuxiliaryTrial, Retraining
from archwright.job.state import JobState
from archwright.search_spaces.base import Architecture
from archwright.workers.config import COST_NAMES

_MIN_CORRELATION_SAMPLES = 3


@dataclass(frozen=True)
class TrialRecord:
    """The result of one trial.

    Attributes:
        id: The trial's id. It is negative for a baseline outside the search space.
        state: running, done, pruned or failed.
        score: The validation score, or None if the trial is running or has failed.
        architecture: The architecture that was trained.
        metrics: The costs and other metrics that the task reported.
        seconds: The training time, summed over all attempts.
        error: Why the trial failed, or None.
        curve: The validation score after each epoch.
        baseline: Whether the trial is one of the job's `baselines`.
        description: The architecture on one line.
    """

    id: int
    state: str
    score: float | None
    architecture: Architecture
    metrics: dict[str, Any]
    seconds: float
    error: str | None
    curve: list[float]
    baseline: bool
    description: str

    def to_dict(self) -> dict[str, Any]:
        """Return the documented fields, which `archwright trials --format json` prints."""
        return {
            "id": self.id,
            "state": self.state,
            "score": self.score,
            "architecture": self.architecture,
            "metrics": self.metrics,
            "seconds": self.seconds,
            "error": self.error,
            "curve": self.curve,
            "baseline": self.baseline,
        }


@dataclass(frozen=True)
class Finalist:
    """The result of retraining one trial at one grid point.

    Attributes:
        trial: The id of the search trial that was retrained.
        changes: The overrides of the task's settings, keyed by dotted path.
        search_score: The trial's validation score in the search.
        retrained_scores: The validation score of each seed that finished.
        test_score: The score on the test data, which only the winner has.
        baseline: Whether the trial is one of the job's `baselines`.
    """

    trial: int
    changes: dict[str, Any]
    search_score: float | None
    retrained_scores: list[float]
    test_score: float | None
    baseline: bool


@dataclass(frozen=True)
class Finalists:
    """The results of one `train` request.

    Attributes:
        rows: One entry for each finalist and grid point.
        rank_correlation: Spearman's correlation of the search and retrained scores. A value near 1 means that the
            search's short training ranks architectures correctly. None for fewer than 3 finalists or equal scores.
        test_scorings: The number of times that the job has evaluated a model on the test data.
        baseline_ahead: Whether the best retrained score belongs to a baseline that can't win, since it is outside
            the search space or the limits.
    """

    rows: list[Finalist]
    rank_correlation: float | None
    test_scorings: int
    baseline_ahead: bool


def to_trial_record(state: JobState, trial: Trial) -> TrialRecord:
    """Return the public record of one of the trials in `state`."""
    return TrialRecord(
        id=trial.id,
        state=trial.state.value,
        score=trial.score,
        architecture=trial.architecture,
        metrics=trial.metrics,
        seconds=round(trial.seconds, 4),
        error=trial.error,
        curve=trial.curve,
        baseline=trial in state.baselines,
        description=trial.description,
    )


def list_visible_trials(state: JobState, *, include_running: bool) -> list[Trial]:
    """Return the search trials and baselines that were trained, in order of proposal.

    Args:
        state: The job's state.
        include_running: Whether to include running trials. Pass False if the job has no live coordinator.
    """
    visible_states = {TrialState.DONE, TrialState.PRUNED, TrialState.FAILED}
    if include_running:
        visible_states.add(TrialState.RUNNING)
    return [
        trial
        for trial in state.trials.values()
        if trial.state in visible_states and (state.is_search_trial(trial) or trial in state.baselines)
    ]


def compute_pareto_front(state: JobState, cost_names: list[str] | None = None) -> list[Trial]:
    """Return the completed trials that no other trial dominates in score and cost, best score first.

    Args:
        state: The job's state.
        cost_names: The metrics to minimize. Default: those in the job's `limits` and `search.cost`, or else the first
            of `COST_NAMES` that the trials report.

    Raises:
        InputError: If there is no cost to minimize.
    """
    completed_trials = [trial for trial in state.rank_trials() if trial.state is TrialState.DONE]
    cost_names = cost_names or _select_cost_names(state, completed_trials)
    if completed_trials and not cost_names:
        raise InputError(f"a Pareto front needs a cost, and these trials have none of {', '.join(COST_NAMES)}")

    # Every coordinate of a point is minimized.
    score_sign = -1 if state.settings.search.goal == "max" else 1
    points: dict[Trial, list[float]] = {}
    for trial in completed_trials:
        assert trial.score is not None
        if all(isinstance(trial.metrics.get(name), int | float) for name in cost_names):
            points[trial] = [score_sign * trial.score, *(trial.metrics[name] for name in cost_names)]

    # In lexicographic order, a point can be dominated only by an earlier one.
    front: list[Trial] = []
    for trial in sorted(points, key=lambda trial: points[trial]):
        if not any(_is_dominated(points[trial], points[front_trial]) for front_trial in front):
            front.append(trial)
    return front


def summarize_finalists(state: JobState) -> Finalists | None:
    """Return the results of the latest `train` request, or None if there has been none."""
    if not state.retrainings:
        return None
    retraining = state.retrainings[-1]
    finalists = [_to_finalist(state, retraining, runs) for runs in retraining.group_runs()]
    is_maximized = state.settings.search.goal == "max"
    return Finalists(
        rows=finalists,
        rank_correlation=_compute_rank_correlation(finalists, is_maximized=is_maximized),
        test_scorings=count_test_evaluations(state),
        baseline_ahead=_is_best_finalist_ineligible(retraining, finalists, is_maximized=is_maximized),
    )


def count_test_evaluations(state: JobState) -> int:
    """Return the number of times that the job has evaluated a model on the test data."""
    return len([retraining for retraining in state.retrainings if retraining.has_test_score])


def _select_cost_names(state: JobState, trials: list[Trial]) -> list[str]:
    cost_names = list(state.settings.limits.active_limits)
    if state.settings.search.cost:
        cost_names.append(state.settings.search.cost.metric)
    if cost_names:
        return cost_names
    reported_names = [name for name in COST_NAMES if any(name in trial.metrics for trial in trials)]
    return reported_names[:1]


def _is_dominated(point: list[float], other_point: list[float]) -> bool:
    return all(other_value <= value for value, other_value in zip(point, other_point, strict=True))


def _to_finalist(state: JobState, retraining: Retraining, runs: list[AuxiliaryTrial]) -> Finalist:
    """Return the record of `runs`, which differ only in their seed."""
    source_trial = state.trials[runs[0].source_trial_id]
    test_score = None
    if retraining.test_trial and retraining.winner in runs:
        test_score = retraining.test_trial.score
    return Finalist(
        trial=source_trial.id,
        changes=runs[0].overrides,
        search_score=source_trial.score,
        retrained_scores=[run.score for run in runs if run.score is not None],
        test_score=test_score,
        baseline=source_trial in state.baselines,
    )


def _compute_rank_correlation(finalists: list[Finalist], *, is_maximized: bool) -> float | None:
    """Return Spearman's correlation of each trial's search score and its mean score at its best grid point."""
    search_scores: dict[int, float] = {}
    grid_point_scores: dict[int, list[float]] = defaultdict(list)
    for finalist in finalists:
        if finalist.retrained_scores and finalist.search_score is not None:
            search_scores[finalist.trial] = finalist.search_score
            grid_point_scores[finalist.trial].append(fmean(finalist.retrained_scores))
    if len(search_scores) < _MIN_CORRELATION_SAMPLES:
        return None
    select_best = max if is_maximized else min
    retrained_scores = [select_best(grid_point_scores[trial_id]) for trial_id in search_scores]
    try:
        return correlation(list(search_scores.values()), retrained_scores, method="ranked")
    except StatisticsError:  # One of the two sequences is constant.
        return None


def _is_best_finalist_ineligible(retraining: Retraining, finalists: list[Finalist], *, is_maximized: bool) -> bool:
    if retraining.winner is None:
        return False
    select_best = max if is_maximized else min
    scored_finalists = [finalist for finalist in finalists if finalist.retrained_scores]
    best_finalist = select_best(scored_finalists, key=lambda finalist: fmean(finalist.retrained_scores))
    return best_finalist.trial not in retraining.eligible_trial_ids
