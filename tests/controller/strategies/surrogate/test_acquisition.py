from types import SimpleNamespace

import numpy as np
import pytest

from archwright.controller.messages import Observation
from archwright.controller.strategies.surrogate.acquisition import compute_acquisition, select_batch
from archwright.controller.strategies.surrogate.model import Prediction, Surrogate
from archwright.core.states import TrialState
from tests.controller.helpers import build_space, create_result

INTERIOR_CANDIDATES = [(x,) for x in range(1, 20)]


def create_surrogate(results):
    surrogate = Surrogate(build_space(choices={"x": list(range(21))}))
    for result in results:
        surrogate.add_result(result)
    return surrogate


@pytest.fixture
def surrogate():
    """Return a surrogate with equal results at both ends of the range, which is least certain at the center."""
    return create_surrogate([create_result((0,), 1.0), create_result((20,), 1.0)])


def test_compute_acquisition_adds_the_mean_one_and_a_half_stds_and_the_log_feasibility():
    posterior = SimpleNamespace(mean=np.array([1.0]), std=np.array([2.0]))
    assert compute_acquisition(Prediction(posterior, log_feasibility=np.array([-0.5]))).tolist() == [3.5]


def test_select_batch_starts_with_the_most_uncertain_candidate_and_diversifies(surrogate):
    [(first,), (second,)] = select_batch(surrogate, INTERIOR_CANDIDATES, pending=[], count=2)
    assert first == 10
    assert abs(second - first) > 2


def test_select_batch_avoids_the_neighborhood_of_a_pending_trial(surrogate):
    candidates = [tokens for tokens in INTERIOR_CANDIDATES if tokens != (10,)]
    [(selected,)] = select_batch(surrogate, candidates, pending=[(10,)], count=1)
    assert abs(selected - 10) > 2


def test_select_batch_returns_each_candidate_at_most_once(surrogate):
    assert sorted(select_batch(surrogate, [(1,), (10,)], pending=[(5,)], count=4)) == [(1,), (10,)]


def test_select_batch_prefers_a_feasible_candidate_when_every_result_was_rejected():
    results = [Observation((x,), TrialState.REJECTED, constraint_ratio=x / 4) for x in (8, 12, 16, 20)]
    assert select_batch(create_surrogate(results), [(18,), (10,), (3,)], pending=[], count=1) == [(3,)]
