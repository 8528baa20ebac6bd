import numpy as np
import pytest

from archwright.controller.config import SearchSettings
from archwright.controller.local_parameter_server import LocalParameterServer
from archwright.controller.strategies.policy.client import PolicyClient
from archwright.controller.strategies.policy.parameter_server import Shard
from tests.controller.helpers import build_space, pull_flat_weights

SPACE = build_space(choices={"a": [0, 1], "b": [0, 1]})


def create_client(**optimizer_settings):
    """Return a client with loaded weights, and its parameter server of three shards."""
    search = SearchSettings(controller={"optimizer": {"name": "sgd", "lr": 1} | optimizer_settings})
    parameter_server = LocalParameterServer([Shard(SPACE, search, index, shard_count=3) for index in range(3)])
    client = PolicyClient(SPACE, search.controller, parameter_server)
    client.pull_weights()
    return client, parameter_server


def test_push_gradient_raises_the_probability_of_a_sample_with_a_positive_advantage():
    client, _ = create_client()
    client.push_gradient(np.array([[1, 0], [0, 1]]), advantages=np.array([3.0, -3.0]))
    samples = client.sample_tokens(200, active_decision_count=2, rng=np.random.default_rng(0))
    assert (samples == [1, 0]).all(axis=1).mean() > 0.75


def test_push_gradient_clips_the_norm_across_all_shards():
    client, parameter_server = create_client(max_grad_norm=0.5)
    initial_weights = pull_flat_weights(parameter_server)
    client.push_gradient(np.array([[1, 0]]), advantages=np.array([100.0]))
    assert np.linalg.norm(pull_flat_weights(parameter_server) - initial_weights) == pytest.approx(0.5, rel=1e-4)
