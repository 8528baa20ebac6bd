"""The policy's sampler, probabilities and gradient, checked against enumeration of small spaces."""

from collections import Counter

import numpy as np
import pytest
import torch

from archwright.controller.config import SearchSettings
from archwright.controller.strategies.policy.lstm import LstmPolicy
from archwright.search_spaces.base import to_token_tuples
from tests.controller.helpers import build_space

SPACES = {
    "flat": build_space(choices={"a": [0, 1, 2], "b": ["x", "y", "z"]}),
    "skips": build_space(kind="conv", layers=3, heights=[1, 3], widths=[1], filters=[8]),
    "conditional": build_space(choices={"a": [0, 1], "b": {"values": [1, 2, 3], "when": {"a": 1}}, "c": [0, 1]}),
}
SAMPLE_COUNT = 20_000


@pytest.fixture(params=SPACES)
def space(request):
    return SPACES[request.param]


@pytest.fixture
def policy(space):
    policy = LstmPolicy(space, SearchSettings(controller={"hidden": 6}).controller)
    policy.flat_weights *= 12  # Makes the distribution far from uniform.
    return policy


@pytest.fixture
def all_tokens(space):
    return np.array(list(space.enumerate_tokens(len(space.decisions))))


@torch.no_grad()
def compute_probabilities(policy, tokens):
    return policy(tokens).log_prob.double().exp().numpy()


def test_policy_probabilities_sum_to_one(policy, all_tokens):
    assert compute_probabilities(policy, all_tokens).sum() == pytest.approx(1, abs=1e-5)


def test_sample_tokens_has_the_frequencies_that_forward_predicts(policy, all_tokens):
    # The two methods share no LSTM code: one runs step by step, and the other by teacher forcing.
    expected = compute_probabilities(policy, all_tokens)
    samples = policy.sample_tokens(SAMPLE_COUNT, all_tokens.shape[1], np.random.default_rng(0))
    count_by_tokens = Counter(to_token_tuples(samples))
    actual = np.array([count_by_tokens[tokens] for tokens in to_token_tuples(all_tokens)]) / SAMPLE_COUNT
    assert expected.max() > 1.5 * expected.min()
    standard_errors = np.sqrt(expected / SAMPLE_COUNT)
    assert (abs(actual - expected) < 4.5 * standard_errors).all()


def test_forward_of_one_row_is_independent_of_the_rest_of_its_batch(policy, all_tokens):
    actual = [compute_probabilities(policy, tokens[None])[0] for tokens in all_tokens]
    assert actual == pytest.approx(compute_probabilities(policy, all_tokens), rel=1e-4)


def test_forward_entropy_has_the_entropy_of_the_joint_distribution_as_its_mean(policy, all_tokens):
    probabilities = compute_probabilities(policy, all_tokens)
    expected = -probabilities @ np.log(probabilities)
    assert probabilities @ policy(all_tokens).entropy.detach().numpy() == pytest.approx(expected, rel=1e-4)


def differentiate_numerically(policy, compute_value, direction, step=1e-2):
    """Return the derivative of `compute_value()` along `direction` in weight space, by central differences."""
    original_weights = policy.flat_weights.copy()
    policy.flat_weights[:] = original_weights + step * direction
    upper_value = compute_value()
    policy.flat_weights[:] = original_weights - step * direction
    lower_value = compute_value()
    policy.flat_weights[:] = original_weights
    return (upper_value - lower_value) / (2 * step)


def assert_is_negative_gradient(loss_gradient, policy, compute_value):
    """Compare with finite differences, along the gradient itself and along random unit vectors."""
    gradient_norm = float(np.linalg.norm(loss_gradient))
    assert gradient_norm > 1e-3
    for direction in [loss_gradient, *np.random.default_rng(0).normal(size=(3, len(loss_gradient)))]:
        unit_direction = direction / np.linalg.norm(direction)
        expected = differentiate_numerically(policy, compute_value, unit_direction)
        assert -loss_gradient @ unit_direction == pytest.approx(expected, abs=0.005 * gradient_norm)


def test_compute_gradient_is_in_expectation_the_negative_gradient_of_the_expected_reward(policy, all_tokens):
    rewards = np.random.default_rng(1).normal(size=len(all_tokens))
    # These weights turn the mean over all architectures into the expectation under the policy.
    importance_weights = len(all_tokens) * compute_probabilities(policy, all_tokens)
    gradient = policy.compute_gradient(all_tokens, importance_weights * rewards, entropy_weight=0).numpy()
    assert_is_negative_gradient(gradient, policy, lambda: compute_probabilities(policy, all_tokens) @ rewards)


def test_compute_gradient_includes_the_weighted_entropy_bonus(policy, all_tokens):
    gradient = policy.compute_gradient(all_tokens, np.zeros(len(all_tokens)), entropy_weight=3).numpy()
    assert_is_negative_gradient(gradient, policy, lambda: 3 * policy(all_tokens).entropy.double().mean().item())


def test_policy_has_the_size_and_initialization_of_the_paper():
    policy = LstmPolicy(SPACES["skips"], SearchSettings().controller)
    assert (policy.lstm.num_layers, policy.lstm.hidden_size) == (2, 35)
    assert 0.079 < abs(policy.flat_weights).max() <= 0.08


def test_policy_has_the_stored_parameter_names_and_order():
    policy = LstmPolicy(SPACES["skips"], SearchSettings(controller={"layers": 1}).controller)
    assert [name for name, _ in policy.named_parameters()] == [
        "embeddings",
        "link_embeddings",
        "softmax_weights",
        "softmax_biases",
        "v",
        "lstm.weight_ih_l0",
        "lstm.weight_hh_l0",
        "lstm.bias_ih_l0",
        "lstm.bias_hh_l0",
        "w_prev.weight",
        "w_curr.weight",
    ]
