import math
from statistics import fmean

import numpy as np
import pytest

from archwright import InputError, Searcher
from tests.controller.helpers import PLANTED_CHOICES, count_planted_matches, pull_flat_weights, run_search

POSITION_SPACE_SOURCE = """
from archwright.search_spaces.base import Decision, Space


class PositionSpace(Space):
    decisions = (Decision("position", (0, 1, 2)),)

    def to_architecture(self, decision_values):
        return {"pattern": "." * decision_values["position"] + "x"}

    def to_decision_values(self, architecture):
        return {"position": architecture["pattern"].index("x")}

    def format_architecture(self, architecture):
        return architecture["pattern"]

    def to_graph(self, architecture):
        return None
"""


# The expected values are from commit 722c544: the last 12 architectures, and the norm of the policy's weight change.
@pytest.mark.parametrize(
    ("strategy", "trial_count", "expected_digits", "expected_norm"),
    [
        ("guided", 12, "2222 8888 4444 1111 9992 8289 2988 9999 9959 9997 9899 9998", 0.95941),
        ("reinforce", 12, "9354 9150 1917 3435 1400 0253 9695 0003 5675 4632 5957 3153", 1.78729),
        ("evolution", 28, "3141 1120 3804 9066 9766 7013 6711 6410 1766 7063 6550 0093", None),
        ("random", 12, "4986 1749 0956 2440 6710 4789 7984 0215 7093 6259 8200 5260", None),
    ],
)
def test_searcher_reproduces_the_released_search_for_a_seed(strategy, trial_count, expected_digits, expected_norm):
    def format_digits(architecture):
        return "".join(map(str, architecture.values()))

    choices = {name: range(10) for name in "abcd"}
    controller = {"optimizer": {"name": "sgd", "lr": 1}}
    searcher = Searcher(choices, strategy, seed=3, goal="max", samples=4, controller=controller)
    initial_shards = searcher.parameter_server.pull_weights()
    architectures = run_search(searcher, lambda architecture: int(format_digits(architecture)), trial_count, 4)
    assert [format_digits(architecture) for architecture in architectures[-12:]] == expected_digits.split()
    if expected_norm is not None:
        weight_change = pull_flat_weights(searcher.parameter_server) - initial_shards[0].weights
        assert np.linalg.norm(weight_change) == pytest.approx(expected_norm, rel=1e-3)


@pytest.mark.parametrize("strategy", [pytest.param("guided", marks=pytest.mark.slow), "reinforce"])
def test_searcher_is_invariant_to_monotonic_transformations_of_the_score(strategy):
    def run_transformed_search(transform, goal):
        searcher = Searcher(PLANTED_CHOICES, strategy, goal=goal)
        return run_search(searcher, lambda architecture: transform(count_planted_matches(architecture)), 16)

    expected = run_transformed_search(lambda score: score, "max")
    assert run_transformed_search(lambda score: 1000 * score - 1e6, "max") == expected
    assert run_transformed_search(lambda score: 10.0 ** (300 - 25 * score), "min") == expected


@pytest.mark.slow
@pytest.mark.parametrize(
    ("strategy", "reward", "trial_count"),
    [("guided", "rank", 56), ("reinforce", "rank", 400), ("reinforce", "cubed", 400)],
)
def test_searcher_learns_after_many_tied_and_failed_scores(strategy, reward, trial_count):
    searcher = Searcher(PLANTED_CHOICES, strategy, reward=reward, goal="max")
    uninformative_scores = iter([0.0] * 24 + [math.nan, math.inf, None, 0.0] * 2)
    run_search(searcher, lambda _: next(uninformative_scores), 32)
    architectures = run_search(searcher, count_planted_matches, trial_count)
    assert fmean(map(count_planted_matches, architectures[-16:])) > 6
    assert np.isfinite(pull_flat_weights(searcher.parameter_server)).all()


def test_searcher_accepts_tuples_ranges_and_numpy_arrays_as_values():
    searcher = Searcher({"a": ("x",), "b": range(3, 4), "c": np.array([0.5])}, "random", goal="max")
    assert repr(searcher.ask(2)) == "[{'a': 'x', 'b': 3, 'c': 0.5}]"


def test_searcher_accepts_a_space_from_a_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "plugin.py").write_text(POSITION_SPACE_SOURCE)
    searcher = Searcher({"kind": "plugin.py:PositionSpace"}, "random", goal="max")
    searcher.tell({"pattern": ".x"}, 1)
    assert sorted(architecture["pattern"] for architecture in searcher.ask(3)) == ["..x", "x"]


def test_best_is_none_until_a_trial_succeeds_and_then_follows_the_goal():
    searcher = Searcher({"a": [1, 2, 3]}, "random", goal="min")
    searcher.tell({"a": 1}, -math.inf)
    assert searcher.best is None
    searcher.tell({"a": 2}, np.float32(0.5))
    searcher.tell({"a": 3}, 0.7)
    assert searcher.best == ({"a": 2}, 0.5)


@pytest.mark.parametrize(
    ("space", "arguments", "message"),
    [
        ({"a": [1]}, {"goal": None}, 'needs goal="max"'),
        ({"a": [1]}, {"samples": 0}, "samples must be an integer from 1 to 4096, got 0"),
        ({"a": [1]}, {"strategy": "gided"}, "did you mean 'guided'"),
        ({}, {}, "space must be a dict of decisions"),
        ({"width": []}, {}, "width: .*at least one value"),
        ({"kind": "choices"}, {}, "at least one decision"),
        ({"kind": "cnv"}, {}, "did you mean 'conv'"),
    ],
)
def test_searcher_rejects_invalid_arguments(space, arguments, message):
    with pytest.raises(InputError, match=message):
        Searcher(space, **({"goal": "max"} | arguments))


@pytest.mark.parametrize(
    ("architecture", "score", "message"),
    [
        ({"a": 3, "b": 1}, 1, "one of"),
        ({"a": 2}, 1, "'b'"),
        ({"a": 2, "b": 1}, "0.5", "score must be a number or None, got '0.5'"),
        ({"a": 1, "b": 1}, 1, "tell has already been called"),
    ],
)
def test_tell_rejects_invalid_arguments(architecture, score, message):
    searcher = Searcher({"a": [1, 2], "b": [1]}, "random", goal="max")
    searcher.tell({"a": 1, "b": 1}, 1)
    with pytest.raises(InputError, match=message):
        searcher.tell(architecture, score)
