from statistics import fmean

import numpy as np
import pytest

from archwright import Searcher
from archwright.controller.config import SearchSettings
from archwright.controller.local_parameter_server import LocalParameterServer
from archwright.controller.messages import GradientSlice, PolicyUpdateBatch
from archwright.controller.strategies.policy.parameter_server import Shard
from archwright.controller.strategies.reinforce import ReinforceStrategy
from tests.controller.helpers import (
    PLANTED_CHOICES,
    build_space,
    count_planted_matches,
    run_search,
    sample_trained_policy,
)


@pytest.mark.slow
def test_reinforce_converges_near_a_planted_optimum():
    architectures = run_search(Searcher(PLANTED_CHOICES, "reinforce", goal="max"), count_planted_matches, 1000)
    scores = [count_planted_matches(architecture) for architecture in architectures]
    assert max(scores) == 12
    assert fmean(scores[-200:]) >= 7


@pytest.mark.slow
def test_reinforce_with_an_entropy_bonus_learns_to_copy_every_value_of_an_earlier_decision():
    choices = {f"d{index}": ["a", "b", "c"] for index in range(8)}
    searcher = Searcher(choices, "reinforce", samples=32, controller={"optimizer": {"lr": 0.01}}, goal="max")
    run_search(searcher, lambda architecture: float(architecture["d0"] == architecture["d2"]), 2000, batch_size=32)
    tokens = sample_trained_policy(searcher, 3000)
    for first_token in range(3):
        matching_rows = tokens[tokens[:, 0] == first_token]
        assert len(matching_rows) > 100
        assert (matching_rows[:, 2] == first_token).mean() > 0.9


@pytest.mark.parametrize(("proposal_id", "expected_staleness"), [(0, 1), (99, 0)], ids=["own", "other replica"])
def test_reinforce_computes_a_gradient_at_the_sampling_weights_if_it_has_them(proposal_id, expected_staleness):
    space = build_space(choices=PLANTED_CHOICES)
    search = SearchSettings(strategy="reinforce")
    shard = Shard(space, search)
    strategy = ReinforceStrategy(space, search, LocalParameterServer([shard]))
    samples = strategy.create_proposal(count=2, proposal_id=0).samples
    shard.push_gradient(GradientSlice(np.ones_like(shard.pull_weights().weights), weights_version=0))
    strategy.create_proposal(count=2, proposal_id=1)
    strategy.apply_update(PolicyUpdateBatch(0, 0, proposal_id, samples, advantages=[1, -1]))
    snapshot = shard.create_snapshot()
    assert (snapshot.gradient_count, snapshot.total_staleness) == (2, expected_staleness)
