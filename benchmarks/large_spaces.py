"""Compare the search methods on large spaces, with synthetic objectives that need no training."""

import argparse
import math
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass

import numpy as np

from archwright.search_spaces.cell.architecture import PREDEFINED_CELLS, count_nodes, get_child_indices
from benchmarks.searchers import ABLATIONS, OPTUNA_METHODS, create_searcher

BATCH_SIZE = 4
_CELL_LEAF_COUNT = 8
_IMAGE_CHANNEL_COUNT = 3
_TARGET_SEED = 7
_TARGET_INPUT_COUNT = 2
_MAX_KERNEL_SIZE_DIFFERENCE = 6
# The arbitrary weights of the objectives' terms.
_INPUT_COUNT_PENALTY = 0.3
_PARAMETER_PENALTY = 1e-6
_DEPTH_REWARD = 1.5
_UNBOUNDED_PRODUCT_PENALTY = 0.1
_INDEX_DISTANCE_PENALTY = 0.01


def compute_conv_score(architecture):
    """Return a non-separable objective that rewards depth, two inputs per layer and target sizes, minus a cost."""
    target_rng = np.random.default_rng(_TARGET_SEED)
    # Both lists are indexed like a layer's inputs, where 0 is the image.
    depths = [0]
    channel_counts = [_IMAGE_CHANNEL_COUNT]
    score = 0.0
    for layer in architecture["layers"]:
        inputs = layer["inputs"] or [0]
        target_size = target_rng.choice([1, 3, 5, 7], 2)
        target_filters = target_rng.choice([24, 36, 48, 64])
        input_channel_count = sum(channel_counts[source] for source in inputs)
        score -= np.abs(layer["size"] - target_size).sum() / _MAX_KERNEL_SIZE_DIFFERENCE
        filter_count_error = abs(math.log(layer["filters"] / target_filters))
        score -= filter_count_error + _INPUT_COUNT_PENALTY * abs(len(inputs) - _TARGET_INPUT_COUNT)
        score -= _PARAMETER_PENALTY * math.prod(layer["size"]) * layer["filters"] * input_channel_count
        depths.append(1 + max(depths[source] for source in inputs))
        channel_counts.append(layer["filters"])
    return (score + _DEPTH_REWARD * max(depths)) / math.sqrt(len(architecture["layers"]))


def compute_cell_score(architecture):
    """Return the fraction of operations that match the paper's cell, minus a penalty for unbounded products."""
    target = PREDEFINED_CELLS["nas"]
    nodes = [*architecture["nodes"], architecture["inject"]]
    match_fraction = np.mean(np.array(nodes) == np.array([*target["nodes"], target["inject"]]))
    is_unbounded = [activation in ("identity", "relu") for _, activation in nodes]
    unbounded_product_count = 0
    for node_index in range(_CELL_LEAF_COUNT, count_nodes(_CELL_LEAF_COUNT)):
        combiner, _ = nodes[node_index]
        left_index, right_index = get_child_indices(node_index, _CELL_LEAF_COUNT)
        if combiner == "mul" and is_unbounded[left_index] and is_unbounded[right_index]:
            unbounded_product_count += 1
    index_distance = np.abs(np.subtract(architecture["indices"], target["indices"])).sum()
    return (
        match_fraction - _UNBOUNDED_PRODUCT_PENALTY * unbounded_product_count - _INDEX_DISTANCE_PENALTY * index_distance
    )


@dataclass(frozen=True)
class Problem:
    """A job file's `space` section, and the objective to maximize in it."""

    space: dict
    compute_score: Callable[[dict], float]


PROBLEMS = {
    "conv, 12 layers": Problem({"kind": "conv", "layers": 12}, compute_conv_score),
    "conv, growing from 6 to 12": Problem(
        {"kind": "conv", "layers": 6, "grow": {"to": 12, "every": 24}}, compute_conv_score
    ),
    "cell, base 8": Problem({"kind": "cell"}, compute_cell_score),
}


def find_best_score(problem, method, seed, trial_count):
    """Run one search of `trial_count` trials, and return its best score."""
    searcher = create_searcher(method, problem.space, seed)
    scores = []
    while len(scores) < trial_count:
        for architecture in searcher.ask(BATCH_SIZE):
            score = problem.compute_score(architecture)
            searcher.tell(architecture, score)
            scores.append(score)
    return max(scores)


def _measure_method(pool, problem, method, args):
    """Return a table cell with the mean and standard error of the best score over the seeds."""
    if method in OPTUNA_METHODS and "grow" in problem.space:  # Optuna has no depth schedule.
        return ""
    futures = [pool.submit(find_best_score, problem, method, seed, args.trials) for seed in range(args.seeds)]
    best_scores = np.array([future.result() for future in futures])
    standard_error = best_scores.std(ddof=1) / math.sqrt(len(best_scores))
    return f"{best_scores.mean():.2f} ± {standard_error:.2f}"


def main():
    """Print a Markdown table with a row for each method."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--trials", type=int, default=160)
    parser.add_argument(
        "--methods", nargs="+", default=["guided", *ABLATIONS, "optuna-tpe", "evolution", "reinforce", "random"]
    )
    args = parser.parse_args()
    print(f"best score of {args.trials} trials, mean and standard error")
    print(f"| method | {' | '.join(PROBLEMS)} |")
    with ProcessPoolExecutor(2) as pool:
        for method in args.methods:
            cells = [_measure_method(pool, problem, method, args) for problem in PROBLEMS.values()]
            print(f"| {method} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
