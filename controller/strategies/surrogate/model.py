"""The surrogate model, which predicts the objective and the feasibility of architectures that have no result."""

from bisect import insort
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.special import log_ndtr

from archwright.controller.messages import Observation
from archwright.controller.ranking import get_rank_key
from archwright.controller.strategies.surrogate.encoding import FeatureEncoder, FloatArray
from archwright.controller.strategies.surrogate.gaussian_process import GaussianProcess, Posterior
from archwright.controller.strategies.surrogate.targets import compute_normal_scores, impute_final_values
from archwright.core.states import TrialState
from archwright.search_spaces.base import Space, TokenBatch

# The training set is the best results and the most recent results, so the cost of a fit is bounded.
BEST_RESULT_COUNT = 96
RECENT_RESULT_COUNT = 64

# Noise variances, as fractions of the signal variance.
OBJECTIVE_NOISE = 0.02
IMPUTED_OBJECTIVE_NOISE = 0.08
CONSTRAINT_NOISE = 0.002


@dataclass(frozen=True)
class Prediction:
    """The surrogate's prediction for a batch of architectures."""

    posterior: Posterior | None
    """The posterior of the objective's normal score. None until a trial has been trained."""
    log_feasibility: FloatArray
    """The log-probability of satisfying the limits, shape (batch_size,). Zero in a job without limits."""


class Surrogate:
    """A Gaussian process on the objective's normal scores and, under limits, one on the log constraint ratio.

    Both are refitted by the first prediction after a new result.

    Args:
        space: The search space.

    Attributes:
        best_results: The best `BEST_RESULT_COUNT` results, in order from worst to best.
    """

    def __init__(self, space: Space) -> None:
        self._encoder = FeatureEncoder(space)
        self.best_results: list[Observation] = []
        self._recent_results: deque[Observation] = deque(maxlen=RECENT_RESULT_COUNT)
        self._constraint_results: deque[Observation] = deque(maxlen=BEST_RESULT_COUNT + RECENT_RESULT_COUNT)
        self._objective_model: GaussianProcess | None = None
        self._constraint_model: GaussianProcess | None = None
        self._is_stale = False

    def add_result(self, result: Observation) -> None:
        """Add a finished trial to the training data."""
        insort(self.best_results, result, key=get_rank_key)
        del self.best_results[:-BEST_RESULT_COUNT]
        if result.state != TrialState.REJECTED:
            self._recent_results.append(result)
        if result.constraint_ratio:
            self._constraint_results.append(result)
        self._is_stale = True

    def predict_batch(self, tokens: TokenBatch) -> Prediction:
        """Return the prediction for `tokens`, shape (batch_size, decision_count)."""
        if self._is_stale:
            self._fit_objective_model()
            self._fit_constraint_model()
            self._is_stale = False
        features = self._encoder.encode_tokens(tokens)
        log_feasibility = np.zeros(len(tokens))
        if self._constraint_model is not None:
            # An architecture is feasible if its log constraint ratio is at most 0.
            log_ratio = self._constraint_model.predict_posterior(features)
            log_feasibility = log_ndtr(-log_ratio.mean / log_ratio.std)
        if self._objective_model is None:
            return Prediction(None, log_feasibility)
        return Prediction(self._objective_model.predict_posterior(features), log_feasibility)

    def _fit_objective_model(self) -> None:
        result_by_tokens = {result.tokens: result for result in (*self.best_results, *self._recent_results)}
        results = [result for result in result_by_tokens.values() if result.state != TrialState.REJECTED]
        if not results:
            return
        targets = compute_normal_scores(impute_final_values(results))
        is_pruned = [result.state == TrialState.PRUNED for result in results]
        noise_variances = np.where(is_pruned, IMPUTED_OBJECTIVE_NOISE, OBJECTIVE_NOISE)
        self._objective_model = self._fit_gaussian_process(results, targets, noise_variances)

    def _fit_constraint_model(self) -> None:
        results = self._constraint_results
        if not results:
            return
        targets = np.log(np.array([result.constraint_ratio for result in results]))
        self._constraint_model = self._fit_gaussian_process(results, targets, np.full(len(results), CONSTRAINT_NOISE))

    def _fit_gaussian_process(
        self, results: Iterable[Observation], targets: FloatArray, noise_variances: FloatArray
    ) -> GaussianProcess:
        features = self._encoder.encode_tokens(np.array([result.tokens for result in results]))
        return GaussianProcess(features, targets, noise_variances, self._encoder.lengthscale_groups)
