"""The regression targets of the surrogate model."""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtri

from archwright.controller.messages import Observation
from archwright.controller.strategies.surrogate.encoding import FloatArray
from archwright.core.states import TrialState


def compute_normal_scores(values: FloatArray) -> FloatArray:
    """Return the normal quantile of each value's rank, which is invariant to monotonic transformations.

    Ties get their mean rank.
    """
    sorted_values = np.sort(values)
    mean_ranks = (sorted_values.searchsorted(values, "left") + sorted_values.searchsorted(values, "right")) / 2
    normal_scores: FloatArray = ndtri(mean_ranks / len(values))
    return normal_scores


def impute_final_values(results: Sequence[Observation]) -> FloatArray:
    """Return each result's final objective value: minus infinity for a failure, and an estimate for a pruned trial.

    The estimate is the pruned trial's last value, plus the difference between the done trials' final values and their
    values at that epoch, at the quantile of that last value.
    """
    values = np.array([_get_objective_value(result) for result in results], dtype=np.float64)
    done_results = [result for result in results if result.state == TrialState.DONE]
    pruned_indices_by_epoch: dict[int, list[int]] = {}
    for index, result in enumerate(results):
        if result.state == TrialState.PRUNED and result.curve:
            pruned_indices_by_epoch.setdefault(len(result.curve), []).append(index)

    for epoch, pruned_indices in pruned_indices_by_epoch.items():
        references = [result for result in done_results if len(result.curve) >= epoch]
        if references:
            epoch_quantiles = np.sort(np.array([result.curve[epoch - 1] for result in references]))
            final_quantiles = np.sort(np.array([result.objective_value for result in references]))
            gains = np.interp(values[pruned_indices], epoch_quantiles, final_quantiles - epoch_quantiles)
            values[pruned_indices] += gains
    return values


def _get_objective_value(result: Observation) -> float:
    return -np.inf if result.objective_value is None else result.objective_value
