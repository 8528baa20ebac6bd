from archwright import Searcher
from tests.controller.helpers import PLANTED_CHOICES, count_planted_matches, run_search


def test_evolution_finds_a_planted_optimum():
    searcher = Searcher(PLANTED_CHOICES, "evolution", goal="max")
    assert max(map(count_planted_matches, run_search(searcher, count_planted_matches, 400))) == 12
