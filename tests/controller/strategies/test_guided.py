"""Short searches with `guided`. `benchmarks.tables` and `benchmarks.large_spaces` run the full comparisons."""

from statistics import median

import numpy as np
import pytest

from archwright import Searcher
from benchmarks import large_spaces, tables
from tests.controller.helpers import PLANTED_CHOICES, count_planted_matches, run_search, sample_trained_policy

pytestmark = pytest.mark.slow


def get_update_count(searcher):
    [shard_weights] = searcher.parameter_server.pull_weights()
    return shard_weights.update_count


def test_guided_finds_a_planted_optimum():
    architectures = run_search(Searcher(PLANTED_CHOICES, goal="max"), count_planted_matches, 64, batch_size=4)
    assert max(map(count_planted_matches, architectures)) == 12


def test_guided_trains_the_policy_toward_good_architectures():
    searcher = Searcher({f"d{index}": [f"{letter}{index}" for letter in "abcd"] for index in range(6)}, goal="max")
    run_search(searcher, lambda architecture: "".join(architecture.values()).count("c"), 48, batch_size=4)
    assert (sample_trained_policy(searcher, 500) == "abcd".index("c")).mean() > 0.6


@pytest.mark.parametrize(("decision_count", "batch_size", "expected"), [(6, 3, 6), (120, 2, 2), (120, 6, 2)])
def test_guided_takes_fewer_policy_steps_in_a_space_with_many_decisions_at_any_batch_size(
    decision_count, batch_size, expected
):
    searcher = Searcher({f"d{index}": [0, 1] for index in range(decision_count)}, goal="max")
    run_search(searcher, lambda architecture: sum(architecture.values()), 6, batch_size)
    searcher.ask()
    assert get_update_count(searcher) == expected


def test_guided_exploits_the_best_of_thousands_of_results():
    searcher = Searcher({name: range(30) for name in "xyz"}, goal="max")
    for flat_index in np.random.default_rng(0).permutation(30**3)[:3000]:
        x, y, z = map(int, np.unravel_index(flat_index, (30, 30, 30)))
        searcher.tell({"x": x, "y": y, "z": z}, x + y + z)
    assert min(sum(architecture.values()) for architecture in searcher.ask(4)) > 78  # The maximum is 3 * 29 = 87.


@pytest.mark.parametrize(
    ("conditions", "max_median"),
    [({}, 28), ({"is_noisy": True, "in_flight_count": 16}, 45)],
    ids=["exact", "noisy, async"],
)
def test_guided_reaches_the_top_of_a_real_table_quickly(data_directory, conditions, max_median):
    path = data_directory / "tables" / "nats_tss_cifar100.csv"
    threshold = tables.load_table(path).top_threshold
    max_trials = max_median + 1
    trial_counts = []
    for seed in range(3):
        values = tables.run_search(path, "guided", seed, max_trials, **conditions)
        trial_counts.append(tables.count_trials_to_reach(threshold, values, max_trials))
    assert median(trial_counts) <= max_median  # Random search needs about 680 trials.


@pytest.mark.parametrize("problem", large_spaces.PROBLEMS.values(), ids=large_spaces.PROBLEMS)
def test_guided_outperforms_random_search_in_a_large_space(problem):
    random_scores = [large_spaces.find_best_score(problem, "random", seed, trial_count=48) for seed in range(3)]
    assert large_spaces.find_best_score(problem, "guided", seed=0, trial_count=48) > max(random_scores)
