"""The acquisition function, an upper confidence bound (UCB) with a feasibility term, and batch selection."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from archwright.controller.strategies.surrogate.encoding import FloatArray
from archwright.search_spaces.base import TokenBatch, Tokens

if TYPE_CHECKING:  # It imports SciPy.
    from archwright.controller.strategies.surrogate.model import Prediction, Surrogate

UCB_BETA = 1.5
"""The weight of the posterior standard deviation, which trades exploration against exploitation."""


def compute_acquisition(prediction: Prediction) -> FloatArray:
    """Return each architecture's upper confidence bound plus its log-probability of feasibility, as a new array."""
    posterior = prediction.posterior
    if posterior is None:
        return prediction.log_feasibility.copy()
    return posterior.mean + UCB_BETA * posterior.std + prediction.log_feasibility


def evaluate_acquisition(surrogate: Surrogate, tokens: TokenBatch) -> FloatArray:
    """Return the acquisition value of each row of `tokens`."""
    return compute_acquisition(surrogate.predict_batch(tokens))


def select_batch(
    surrogate: Surrogate, candidates: Sequence[Tokens], pending: Sequence[Tokens], count: int
) -> list[Tokens]:
    """Select candidates greedily by acquisition value, conditioning the posterior on each selection (GP-BUCB).

    Conditioning lowers the variance near pending and selected architectures, which diversifies concurrent trials.

    Args:
        surrogate: The surrogate model.
        candidates: Distinct architectures without a trial.
        pending: Architectures whose trials have not finished.
        count: The maximum number of candidates to select.
    """
    if not candidates:
        return []
    architectures = [*pending, *candidates]
    prediction = surrogate.predict_batch(np.array(architectures))
    excluded_indices = list(range(len(pending)))
    unconditioned_indices = list(excluded_indices)
    selected = []
    for _ in range(min(count, len(candidates))):
        if prediction.posterior is not None:
            for index in unconditioned_indices:
                prediction.posterior.condition_on_pending(index)
        acquisition_values = compute_acquisition(prediction)
        acquisition_values[excluded_indices] = -np.inf
        best_index = int(acquisition_values.argmax())
        selected.append(architectures[best_index])
        excluded_indices.append(best_index)
        unconditioned_indices = [best_index]
    return selected
