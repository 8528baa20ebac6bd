"""Spaces, objectives and a search driver for the controller's tests."""

import numpy as np

from archwright.controller.config import SearchSettings
from archwright.controller.messages import Observation
from archwright.controller.strategies.policy.client import PolicyClient
from archwright.core.states import TrialState
from archwright.search_spaces.registry import parse_space_settings

PLANTED_CHOICES = {f"d{index}": ["a", "b", "c", "d"] for index in range(12)}
PLANTED_OPTIMUM = "adcbadcbadcb"
"""The known optimum (the planted solution) of a synthetic problem: one letter for each decision."""


def count_planted_matches(architecture):
    """Return the number of decisions that equal the planted optimum: 3 on average, and at most 12."""
    return sum(value == optimum for value, optimum in zip(architecture.values(), PLANTED_OPTIMUM, strict=True))


def build_space(**raw_settings):
    """Build the space of a job file's `space` section. The default kind is `choices`."""
    return parse_space_settings({"kind": "choices"} | raw_settings).build_space()


def create_result(tokens, objective_value):
    """Return the observation of a done trial without a learning curve."""
    return Observation(tokens, TrialState.DONE, objective_value=objective_value)


def run_search(searcher, compute_score, trial_count, batch_size=8):
    """Ask and tell in batches, and return the architectures in order."""
    architectures = []
    while len(architectures) < trial_count:
        batch = searcher.ask(batch_size)
        assert batch, "the space is exhausted"
        for architecture in batch:
            searcher.tell(architecture, compute_score(architecture))
        architectures += batch
    return architectures


def pull_flat_weights(parameter_server):
    """Return the concatenated weights of all shards."""
    return np.concatenate([shard.weights for shard in parameter_server.pull_weights()])


def sample_trained_policy(searcher, count):
    """Return `count` rows of tokens from the policy that `searcher` has trained."""
    policy = PolicyClient(searcher.space, SearchSettings().controller, searcher.parameter_server)
    policy.pull_weights()
    return policy.sample_tokens(count, len(searcher.space.decisions), np.random.default_rng(0))
