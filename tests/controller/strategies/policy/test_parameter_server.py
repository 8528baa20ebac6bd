import numpy as np
import pytest
import safetensors.numpy

from archwright.controller.config import SearchSettings
from archwright.controller.messages import GradientSlice
from archwright.controller.strategies.policy.parameter_server import Shard
from tests.controller.helpers import build_space

SPACE = build_space(kind="conv", layers=3)
UNIT_SGD_SEARCH = SearchSettings(strategy="reinforce", controller={"optimizer": {"name": "sgd", "lr": 1}})


def push_constant_gradient(shard, value, gradient_id=None, weights_version=0):
    gradient = np.full_like(shard.pull_weights().weights, value)
    return shard.push_gradient(GradientSlice(gradient, weights_version, gradient_id))


def test_shard_applies_the_mean_of_each_group_of_accumulated_gradients():
    shard = Shard(SPACE, UNIT_SGD_SEARCH, gradients_per_update=3)
    initial_weights = shard.pull_weights().weights
    for value, expected_decrease in [(1, 0), (2, 0), (6, 3), (10, 3), (20, 3), (30, 23)]:
        weights = push_constant_gradient(shard, value).weights
        np.testing.assert_allclose(initial_weights - weights, expected_decrease, atol=1e-5)


def test_flush_gradients_applies_the_mean_of_an_incomplete_group_once():
    shard = Shard(SPACE, UNIT_SGD_SEARCH, gradients_per_update=3)
    initial_weights = shard.pull_weights().weights
    push_constant_gradient(shard, 4)
    push_constant_gradient(shard, 6)
    shard.flush_gradients()
    shard.flush_gradients()
    weights, update_count = shard.pull_weights()
    np.testing.assert_allclose(initial_weights - weights, 5, atol=1e-5)
    assert update_count == 1


def test_shard_ignores_a_repeated_update_id():
    shard = Shard(SPACE, UNIT_SGD_SEARCH)
    initial_weights = shard.pull_weights().weights
    for gradient_id, value in [(2, 1), (0, 2), (2, 100), (0, 100)]:
        push_constant_gradient(shard, value, gradient_id)
    np.testing.assert_allclose(initial_weights - shard.pull_weights().weights, 3, atol=1e-5)
    assert shard.find_missing_gradient_ids(4) == [1, 3]


def test_snapshot_sums_the_staleness_of_the_gradients():
    shard = Shard(SPACE, UNIT_SGD_SEARCH)
    for weights_version in (0, 0, 0, 3):
        push_constant_gradient(shard, 1, weights_version=weights_version)
    snapshot = shard.create_snapshot()
    assert (snapshot.update_count, snapshot.gradient_count, snapshot.total_staleness) == (4, 4, 0 + 1 + 2 + 0)


@pytest.mark.slow
@pytest.mark.parametrize("optimizer", ["adam", "momentum", {"name": "rmsprop", "max_unit_norm": 0.2}], ids=str)
def test_seven_shards_reach_the_same_weights_as_one(optimizer):
    search = SearchSettings(controller={"optimizer": optimizer})
    single_shard = Shard(SPACE, search, gradients_per_update=2)
    shards = [Shard(SPACE, search, index, shard_count=7, gradients_per_update=2) for index in range(7)]
    initial_weights = single_shard.pull_weights().weights
    boundaries = np.cumsum([len(shard.pull_weights().weights) for shard in shards[:-1]])
    for gradient in np.random.default_rng(0).normal(size=(6, len(initial_weights))).astype(np.float32):
        single_shard.push_gradient(GradientSlice(gradient, weights_version=0))
        for shard, shard_gradient in zip(shards, np.split(gradient, boundaries), strict=True):
            shard.push_gradient(GradientSlice(shard_gradient, weights_version=0))
    expected = single_shard.pull_weights().weights
    actual = np.concatenate([shard.pull_weights().weights for shard in shards])
    assert abs(expected - initial_weights).max() > 0.01
    np.testing.assert_allclose(actual, expected, atol=1e-6)


def test_shard_without_any_rows_counts_its_updates():
    shard = Shard(SPACE, UNIT_SGD_SEARCH, index=1, shard_count=10_000)
    weights, update_count = push_constant_gradient(shard, 1)
    assert (len(weights), update_count) == (0, 1)


def test_restore_checkpoint_recovers_weights_optimizer_state_accumulated_gradients_and_update_ids():
    original = Shard(SPACE, SearchSettings(), gradients_per_update=2)
    restored = Shard(SPACE, SearchSettings(), gradients_per_update=2)
    for gradient_id, value in [(0, 1), (1, 2), (3, -7)]:
        push_constant_gradient(original, value, gradient_id)
    restored.restore_checkpoint(original.create_snapshot().checkpoint)
    assert restored.find_missing_gradient_ids(4) == [2]
    expected = push_constant_gradient(original, 3, gradient_id=2)
    np.testing.assert_array_equal(push_constant_gradient(restored, 3, gradient_id=2).weights, expected.weights)


def test_checkpoint_has_the_stored_keys_and_counter_order():
    shard = Shard(SPACE, SearchSettings(), gradients_per_update=4)
    for gradient_id in (0, 1, 2, 3, 4, 9):
        push_constant_gradient(shard, 1, gradient_id)
    push_constant_gradient(shard, 1, weights_version=1)
    tensors = safetensors.numpy.load(shard.create_snapshot().checkpoint)
    assert tensors.keys() >= {"weights", "gathered", "optimizer.updates", "optimizer.rule.w_prev.weight/exp_avg"}
    # Accumulated gradients, all gradients, total staleness, the id watermark, and the ids above it.
    assert tensors["counts"].tolist() == [3, 7, 2, 5, 9]
