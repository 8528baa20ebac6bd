"""The Gaussian process, checked against scikit-learn's."""

import numpy as np
import pytest
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel

from archwright.controller.strategies.surrogate import gaussian_process
from archwright.controller.strategies.surrogate.gaussian_process import GaussianProcess

RNG = np.random.default_rng(0)
FEATURES = RNG.normal(size=(30, 3))
TARGETS = 5 + 2 * np.sin(1.5 * FEATURES[:, 0]) + 0.3 * FEATURES[:, 1]  # The last feature is irrelevant.
NOISE_VARIANCES = RNG.choice([0.02, 0.08], size=30)
QUERY_FEATURES = RNG.normal(size=(10, 3))


@pytest.fixture
def model():
    return GaussianProcess(FEATURES, TARGETS, NOISE_VARIANCES, lengthscale_groups=np.arange(3))


def fit_reference(feature_scales, signal_std, features=FEATURES, targets=TARGETS, noise_variances=NOISE_VARIANCES):
    """Return scikit-learn's regressor with fixed hyperparameters, fitted to the targets minus the mean of TARGETS."""
    kernel = ConstantKernel(signal_std**2) * RBF(length_scale=1 / (np.sqrt(2) * feature_scales))
    regressor = GaussianProcessRegressor(kernel, alpha=signal_std**2 * noise_variances, optimizer=None)
    return regressor.fit(features, targets - TARGETS.mean())


def test_predict_posterior_equals_the_reference(model):
    reference = fit_reference(model.feature_scales, model.signal_std)
    expected_mean, expected_std = reference.predict(QUERY_FEATURES, return_std=True)
    posterior = model.predict_posterior(QUERY_FEATURES)
    np.testing.assert_allclose(posterior.mean, TARGETS.mean() + expected_mean, rtol=1e-8)
    np.testing.assert_allclose(posterior.std, expected_std, rtol=1e-8)


def test_condition_on_pending_gives_the_std_of_the_reference_with_those_points_observed(model):
    pending_indices = [2, 7]
    reference = fit_reference(
        model.feature_scales,
        model.signal_std,
        features=np.vstack([FEATURES, QUERY_FEATURES[pending_indices]]),
        targets=np.append(TARGETS, [0, 0]),
        noise_variances=np.append(NOISE_VARIANCES, [0.02, 0.02]),
    )
    posterior = model.predict_posterior(QUERY_FEATURES)
    for index in pending_indices:
        posterior.condition_on_pending(index)
    _, expected_std = reference.predict(QUERY_FEATURES, return_std=True)
    np.testing.assert_allclose(posterior.std, expected_std, rtol=1e-8)


def test_signal_std_maximizes_the_marginal_likelihood_of_the_reference(model):
    references = [fit_reference(model.feature_scales, factor * model.signal_std) for factor in (0.99, 1, 1.01)]
    assert np.argmax([reference.log_marginal_likelihood() for reference in references]) == 1


def test_feature_scales_converge_to_a_stationary_point_of_the_reference_posterior(monkeypatch):
    monkeypatch.setattr(gaussian_process, "_FITTING_STEP_COUNT", 200)
    model = GaussianProcess(FEATURES, TARGETS, NOISE_VARIANCES, lengthscale_groups=np.arange(3))
    reference = fit_reference(model.feature_scales, model.signal_std)
    _, gradient = reference.log_marginal_likelihood(reference.kernel_.theta, eval_gradient=True)
    # The reference differentiates by the log lengthscales, and log relevance = constant - 2 * log lengthscale.
    likelihood_gradient = -gradient[1:] / 2
    prior_gradient = -np.log(model.feature_scales**2 / gaussian_process.PRIOR_MEDIAN_RELEVANCE)
    np.testing.assert_allclose(likelihood_gradient, -prior_gradient, atol=1e-4)


def test_feature_scales_rank_the_features_by_their_effect(model):
    assert np.argsort(model.feature_scales).tolist() == [2, 1, 0]


def test_feature_scales_are_equal_within_a_lengthscale_group():
    scales = GaussianProcess(FEATURES, TARGETS, NOISE_VARIANCES, lengthscale_groups=np.array([0, 1, 1])).feature_scales
    assert scales[0] > scales[1] == scales[2]


def test_constant_targets_give_that_mean_and_a_positive_std():
    model = GaussianProcess(FEATURES, np.full(30, 2.0), NOISE_VARIANCES, lengthscale_groups=np.arange(3))
    posterior = model.predict_posterior(QUERY_FEATURES)
    assert posterior.mean.tolist() == [2.0] * 10
    assert (posterior.std > 0.01).all()
