from statistics import fmean

import pytest

from archwright import Searcher
from tests.controller.helpers import PLANTED_CHOICES, count_planted_matches, run_search


def test_random_search_scores_the_uniform_expectation():
    architectures = run_search(Searcher(PLANTED_CHOICES, "random", goal="max"), count_planted_matches, 400)
    # Each of the 12 decisions matches the optimum with probability 1 / 4.
    assert fmean(map(count_planted_matches, architectures)) == pytest.approx(12 / 4, abs=0.3)
