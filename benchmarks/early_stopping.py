"""Replay learning curves through early stopping, and report how often the best trial finishes and the epochs used."""

import argparse
import csv
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from archwright.controller.pruners.learning_curve import LearningCurvePruner

TRIAL_COUNT = 50
RECORDED_CURVE_SETS = ("nats_tss_cifar10_200_epochs", "nas_bench_nlp_wikitext2", "taskset_imdb_patch128_LSTM128_bs64")
EPOCHS = np.arange(1, 25)


class ReplayResult(NamedTuple):
    """The fraction of jobs whose best trial was not pruned, and the mean fraction of the epochs that ran."""

    best_kept_fraction: float
    epoch_fraction: float


def read_curves(data_directory, name):
    """Return the set's complete validation curves, one per row, signed so that higher is better."""
    with (data_directory / "curves" / f"{name}.csv").open(newline="") as file:
        reader = csv.DictReader(file)
        columns = [column for column in reader.fieldnames if re.fullmatch(r"valid_(acc|loss)_\d+", column)]
        curves = np.array([[float(row[column] or "nan") for column in columns] for row in reader])
    if columns[0].startswith("valid_loss"):
        curves = -curves
    return curves[np.isfinite(curves).all(axis=1)]


def compute_slow_starter_curve(width):
    """Return a curve that starts more slowly and ends higher as `width` increases from 1 to 16."""
    asymptote = 0.7 + 0.015 * width
    time_constant = 0.5 + 0.3 * width
    return asymptote * (1 - np.exp(-EPOCHS / time_constant))


def generate_curve_sets(seed, curve_count=1000):
    """Return synthetic curve sets by name. In each set, early ranks are a poor predictor of final ranks.

    The constants are arbitrary, and docs/benchmarks.md describes each set. Most curves have the form
    asymptote * (1 - exp(-epoch / time_constant)). A "slow starter" has a large time constant and a high asymptote.
    """
    rng = np.random.default_rng(seed)
    widths = rng.integers(1, 17, (curve_count, 1))
    real_widths = rng.uniform(1, 16, (curve_count, 1))
    quality, early_quality = rng.random((2, curve_count, 1))
    noise = rng.normal(0, 0.005, (curve_count, len(EPOCHS)))
    is_rare = rng.random((curve_count, 1)) < 0.1
    fast_curves = (0.7 + 0.1 * early_quality) * (1 - np.exp(-EPOCHS / 1.1))
    slow_curves = (0.88 + 0.06 * quality) * (1 - np.exp(-EPOCHS / 5.3))
    delayed_curves = 0.1 + (0.78 + 0.06 * quality) / (1 + np.exp(12 - EPOCHS))
    return {
        "slow starters": compute_slow_starter_curve(widths),
        "slow starters, real widths": compute_slow_starter_curve(real_widths),
        "slow starters, noisy": compute_slow_starter_curve(widths) + noise,
        "slow starters, sigmoid": (0.7 + 0.015 * real_widths) / (1 + np.exp((real_widths - EPOCHS) / 1.5)),
        "rare slow starters": np.where(is_rare, slow_curves, fast_curves),
        "uninformative first 16 epochs": np.where(EPOCHS <= 16, fast_curves, 0.8 + 0.1 * quality),
        "rare flat starters": np.where(is_rare, delayed_curves, fast_curves),
    }


def replay_job(curves, worker_count=1):
    """Run `curves` in order, one epoch for each worker in turn. Return the best final value and the epochs used."""
    pruner = LearningCurvePruner()
    queued_indices = list(reversed(range(len(curves))))
    epoch_by_index = {}
    final_values = []
    used_epoch_count = 0
    while queued_indices or epoch_by_index:
        while queued_indices and len(epoch_by_index) < worker_count:
            epoch_by_index[queued_indices.pop()] = 0
        for index in list(epoch_by_index):
            curve = curves[index]
            epoch = epoch_by_index.pop(index) + 1
            used_epoch_count += 1
            if epoch == len(curve):
                pruner.add_finished_trial(curve, curve[-1])
                final_values.append(curve[-1])
                continue
            is_pruned = pruner.is_rung(epoch) and pruner.should_prune(trial_id=index + 1, curve=curve[:epoch])
            if not is_pruned:
                epoch_by_index[index] = epoch
    return max(final_values), used_epoch_count


def replay_jobs(curves, replay_count, seed, worker_count=1, trial_count=TRIAL_COUNT):
    """Replay `replay_count` jobs, each of `trial_count` rows of `curves` drawn without replacement."""
    rng = np.random.default_rng(seed)
    results = []
    for _ in range(replay_count):
        job_curves = rng.choice(curves, trial_count, replace=False)
        best_value, used_epoch_count = replay_job(job_curves.tolist(), worker_count)
        is_best_kept = best_value == job_curves[:, -1].max()
        epoch_fraction = used_epoch_count / job_curves.size
        results.append((is_best_kept, epoch_fraction))
    return ReplayResult(*np.mean(results, axis=0))


def main():
    """Print a Markdown table with a row for each curve set."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a directory that holds curves/")
    parser.add_argument("--replays", type=int, default=1000)
    parser.add_argument("--trials", type=int, default=TRIAL_COUNT, help="curves in each replay")
    parser.add_argument("--workers", type=int, nargs="+", default=[1, 4, 16], help="trials in flight")
    parser.add_argument("--seed", type=int, default=1000, help="the pruning rule was tuned on seeds below 10")
    args = parser.parse_args()
    curve_sets = {name: read_curves(args.data, name) for name in RECORDED_CURVE_SETS} | generate_curve_sets(args.seed)
    print("| curves |", " | ".join(f"{count} in flight: best kept, epochs used" for count in args.workers), "|")
    print("|---" * (1 + len(args.workers)) + "|")
    for name, curves in curve_sets.items():
        results = [replay_jobs(curves, args.replays, args.seed, count, args.trials) for count in args.workers]
        cells = [f"{result.best_kept_fraction:.1%}, {result.epoch_fraction:.1%}" for result in results]
        print(f"| {name} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
