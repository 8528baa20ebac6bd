"""Exact Gaussian-process regression, for up to a few hundred points.

The kernel is the squared exponential with automatic relevance determination:
k(x, x') = signal_std ** 2 * exp(-sum(relevance * (x - x') ** 2)), where relevance = 1 / (2 * lengthscale ** 2).
Covariances in this module are in units of signal_std ** 2.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cholesky, solve_triangular

from archwright.controller.strategies.surrogate.encoding import FloatArray

# A few points can't identify a lengthscale, so each relevance has a log-normal prior that favors a long lengthscale.
PRIOR_MEDIAN_RELEVANCE = 0.25
PRIOR_LOG_STD = 1.0
MIN_POINTS_FOR_FITTING = 8
_FITTING_STEP_COUNT = 6
_CURVATURE_DAMPING = 1
_MAX_LOG_RELEVANCE_STEP = 1
_MIN_VARIANCE = 1e-12


class GaussianProcess:
    """A Gaussian process with a constant mean, fitted to training data on construction.

    Args:
        features: The training inputs, shape (point_count, feature_count).
        targets: Shape (point_count,).
        noise_variances: Each target's noise variance as a fraction of the signal variance, shape (point_count,).
        lengthscale_groups: For each feature, the index of the lengthscale that it shares with others.

    Attributes:
        feature_scales: For each feature, the square root of its fitted relevance.
        signal_std: The maximum-likelihood estimate of the prior's standard deviation.
    """

    def __init__(
        self,
        features: FloatArray,
        targets: FloatArray,
        noise_variances: FloatArray,
        lengthscale_groups: NDArray[np.int64],
    ) -> None:
        self._prior_mean = targets.mean()
        centered_targets = targets - self._prior_mean
        self.feature_scales = _fit_feature_scales(features, centered_targets, noise_variances, lengthscale_groups)
        self._scaled_features = features * self.feature_scales
        self._min_noise_variance = float(noise_variances.min())
        covariance = _compute_kernel(self._scaled_features, self._scaled_features) + np.diag(noise_variances)
        self._inverse_cholesky = _compute_inverse_cholesky(covariance)
        self._whitened_targets = self._inverse_cholesky @ centered_targets
        self.signal_std = float(np.sqrt((self._whitened_targets**2).mean()))
        if self.signal_std == 0:  # The targets are constant.
            self.signal_std = 1.0

    def predict_posterior(self, features: FloatArray) -> Posterior:
        """Return the posterior of the noise-free function at `features`, shape (query_count, feature_count)."""
        scaled_features = features * self.feature_scales
        whitened_cross_covariance = self._inverse_cholesky @ _compute_kernel(self._scaled_features, scaled_features)
        mean = self._prior_mean + self._whitened_targets @ whitened_cross_covariance
        return Posterior(mean, scaled_features, whitened_cross_covariance, self.signal_std, self._min_noise_variance)


class Posterior:
    """The joint posterior of a `GaussianProcess` at a set of query points.

    Args:
        mean: The posterior mean, shape (query_count,).
        scaled_features: The query points, multiplied by the feature scales.
        whitened_cross_covariance: L^-1 K(training points, query points), where L is the Cholesky factor of the
            training covariance.
        signal_std: The prior's standard deviation.
        noise_variance: The relative noise variance that `condition_on_pending` assumes.
    """

    def __init__(
        self,
        mean: FloatArray,
        scaled_features: FloatArray,
        whitened_cross_covariance: FloatArray,
        signal_std: float,
        noise_variance: float,
    ) -> None:
        self.mean = mean
        self._scaled_features = scaled_features
        self._whitened_cross_covariance = whitened_cross_covariance
        self._signal_std = signal_std
        self._noise_variance = noise_variance
        self._variance = 1 - (whitened_cross_covariance**2).sum(axis=0)

    @property
    def std(self) -> FloatArray:
        """The posterior standard deviation, shape (query_count,)."""
        std: FloatArray = self._signal_std * np.sqrt(self._variance.clip(min=_MIN_VARIANCE))
        return std

    def condition_on_pending(self, index: int) -> None:
        """Condition on a future observation at query point `index`, by a rank-one update.

        The variance does not depend on the observed value, so it decreases now. The mean is unchanged.
        """
        whitened = self._whitened_cross_covariance
        prior_covariance = _compute_kernel(self._scaled_features[[index]], self._scaled_features)[0]
        posterior_covariance = prior_covariance - whitened[:, index] @ whitened
        new_row = posterior_covariance / np.sqrt(max(self._variance[index], 0) + self._noise_variance)
        self._whitened_cross_covariance = np.vstack([whitened, new_row])
        self._variance = self._variance - new_row**2


def _compute_kernel(left: FloatArray, right: FloatArray) -> FloatArray:
    """Return exp(-squared distance) between each row of `left` and each row of `right`."""
    # -|a - b| ** 2 = 2 * a . b - |a| ** 2 - |b| ** 2
    kernel: FloatArray = np.exp(2 * left @ right.T - (left**2).sum(axis=1)[:, None] - (right**2).sum(axis=1))
    return kernel


def _compute_inverse_cholesky(covariance: FloatArray) -> FloatArray:
    inverse: FloatArray = solve_triangular(cholesky(covariance, lower=True), np.eye(len(covariance)), lower=True)
    return inverse


def _fit_feature_scales(
    features: FloatArray, targets: FloatArray, noise_variances: FloatArray, lengthscale_groups: NDArray[np.int64]
) -> FloatArray:
    """Approximate the maximum a posteriori relevances by damped gradient ascent, and return their square roots."""
    point_count = len(features)
    group_count = lengthscale_groups.max(initial=0) + 1
    log_relevances = np.zeros(group_count)  # Relative to the prior's median.
    feature_scales = _compute_feature_scales(log_relevances, lengthscale_groups)
    if point_count < MIN_POINTS_FOR_FITTING or not targets.any():
        return feature_scales
    prior_curvature = 1 / PRIOR_LOG_STD**2
    estimated_likelihood_curvature = point_count / (2 * group_count)
    curvature = prior_curvature + _CURVATURE_DAMPING + estimated_likelihood_curvature
    for _ in range(_FITTING_STEP_COUNT):
        feature_gradient = _compute_likelihood_gradient(features * feature_scales, targets, noise_variances)
        likelihood_gradient = np.bincount(lengthscale_groups, weights=feature_gradient, minlength=group_count)
        posterior_gradient = likelihood_gradient - log_relevances / PRIOR_LOG_STD**2
        log_relevances += (posterior_gradient / curvature).clip(-_MAX_LOG_RELEVANCE_STEP, _MAX_LOG_RELEVANCE_STEP)
        feature_scales = _compute_feature_scales(log_relevances, lengthscale_groups)
    return feature_scales


def _compute_feature_scales(log_relevances: FloatArray, lengthscale_groups: NDArray[np.int64]) -> FloatArray:
    feature_scales: FloatArray = np.sqrt(PRIOR_MEDIAN_RELEVANCE * np.exp(log_relevances))[lengthscale_groups]
    return feature_scales


def _compute_likelihood_gradient(
    scaled_features: FloatArray, targets: FloatArray, noise_variances: FloatArray
) -> FloatArray:
    """Return the gradient of the log marginal likelihood with respect to each feature's log relevance.

    The signal variance is profiled out: it takes its maximum-likelihood value, targets @ alpha / point_count.
    """
    kernel = _compute_kernel(scaled_features, scaled_features)
    inverse_cholesky = _compute_inverse_cholesky(kernel + np.diag(noise_variances))
    precision = inverse_cholesky.T @ inverse_cholesky
    alpha = precision @ targets  # The notation of Rasmussen and Williams (2006), equation 5.9.
    # Twice the gradient with respect to the logarithm of each kernel entry.
    pair_weights = (np.outer(alpha, alpha) * len(targets) / (targets @ alpha) - precision) * kernel
    # cross_terms - square_terms = -sum(pair_weights[i, j] * (x[i] - x[j]) ** 2) / 2 for each feature x.
    cross_terms = (scaled_features * (pair_weights @ scaled_features)).sum(axis=0)
    square_terms = pair_weights.sum(axis=1) @ scaled_features**2
    gradient: FloatArray = cross_terms - square_terms
    return gradient
