import numpy as np

from archwright.controller.strategies.surrogate.initial_design import create_initial_design
from tests.controller.helpers import build_space


def test_initial_design_covers_each_value_and_ties_the_decisions_of_a_group():
    space = build_space(choices={"first": list("abcd"), "second": list("abcd"), "flag": [False, True]})
    first, second, flag = create_initial_design(space, active_decision_count=3, rng=np.random.default_rng(0)).T.tolist()
    assert sorted(first) == [0, 1, 2, 3]
    assert second == first
    assert sorted(flag) == [0, 0, 1, 1]
