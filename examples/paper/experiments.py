"""Zoph and Le's control experiments. By default they are sized for two cores; `--full` gives the paper's sizes."""

import argparse
import statistics
from pathlib import Path

import archwright

JOB_DIRECTORY = Path(__file__).parent
TOP_K_VALUES = (1, 5, 15)
RETRAINING_SEED_OFFSET = 100  # Makes the retraining seeds differ from the seed of the search.
FULL_SIZE_RECURRENT_SETTINGS = {
    "params": 25_000_000,
    "train_size": None,
    "valid_size": None,
    "epochs": 35,
    "dropout": 0.4,
    "optimizer": {"lr": 0.001},
}


def format_scores(scores):
    """Format the mean of `scores`, and their standard deviation if there are several."""
    if not scores:
        return "failed"
    if len(scores) == 1:
        return f"{scores[0]:.4g}"
    return f"{statistics.fmean(scores):.4g} ± {statistics.stdev(scores):.2g}"


def print_row(*cells):
    """Print one row of a Markdown table."""
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def run_with_seeds(job, overrides, seeds):
    """Run `job` once with each seed, and return the list of trials of each run."""
    return [archwright.run(job, set=overrides | {"search.seed": seed}, quiet=True).trials for seed in seeds]


def list_scores(trials):
    """Return the scores of the trials that have one."""
    return [trial.score for trial in trials if trial.score is not None]


def compare_policy_gradient(arguments):
    """Compare REINFORCE with random search by the mean of the best 1, 5 and 15 scores as the search progresses.

    Without `--full`, the scores come from a lookup table of recorded training runs.
    """
    if arguments.full:
        job = JOB_DIRECTORY / "ptb-word.yaml"
        trial_counts = (1000, 5000, 15_000)
    else:
        table_path = arguments.data / "tables" / "nats_tss_cifar100.csv"
        job = {"space": {"kind": "choices"}, "task": {"kind": "table", "data": table_path}}
        trial_counts = (100, 400, 1600)
    is_higher_better = not arguments.full  # The table has accuracies, and the full version scores perplexity.
    for strategy in ("reinforce", "random"):
        runs = run_with_seeds(job, {"search.strategy": strategy, "search.trials": trial_counts[-1]}, arguments.seeds)
        for trial_count in trial_counts:
            rankings = [sorted(list_scores(trials[:trial_count]), reverse=is_higher_better) for trials in runs]
            table_cells = []
            for top_k in TOP_K_VALUES:
                top_k_means = [statistics.fmean(ranking[:top_k]) for ranking in rankings]
                table_cells.append(format_scores(top_k_means))
            print_row(strategy, trial_count, *table_cells)


def compare_skip_connections(arguments):
    """Retrain the best network of a search, and its variants with all skip connections and with none."""
    job = JOB_DIRECTORY / "cifar10-v1.yaml"
    if not arguments.full:
        job = {
            "space": {"kind": "conv", "layers": 6, "heights": [1, 3], "widths": [1, 3], "filters": [16, 24]},
            "task": {
                "kind": "images",
                "size": 16,
                "train_size": 3000,
                "valid_size": 1000,
                "epochs": 4,
                "optimizer": "nesterov",
            },
            "search": {"trials": 24},
        }
    overrides = {"task.data": arguments.data / "cifar10"}
    layers = archwright.run(job, set=overrides, quiet=True).best.architecture["layers"]
    numbered_layers = list(enumerate(layers, 1))
    variants = {
        "found": layers,
        "all skips": [layer | {"inputs": list(range(1, number))} for number, layer in numbered_layers],
        "no skips": [layer | {"inputs": [number - 1] if number > 1 else []} for number, layer in numbered_layers],
    }
    overrides |= {
        "baselines": [{"layers": variant} for variant in variants.values()],
        "search.trials": len(variants),
        "search.strategy": "random",
    }
    runs = run_with_seeds(job, overrides, [RETRAINING_SEED_OFFSET + seed for seed in arguments.seeds])
    for name, variant in variants.items():
        variant_trials = [trial for trials in runs for trial in trials if trial.architecture["layers"] == variant]
        print_row(name, format_scores(list_scores(variant_trials)))


def compare_cells(arguments):
    """Compare the paper's cell with an LSTM that has as many parameters, on validation data."""
    text_task = {"kind": "text", "data": arguments.data / "ptb"}
    character_task = text_task | {"unit": "character", "epochs": 1}
    translation_task = {"kind": "translation", "data": arguments.data / "multi30k"}
    tasks = {
        "perplexity by word": text_task | {"params": 800_000, "train_size": 200_000, "valid_size": 10_000, "epochs": 2},
        "bits per character": character_task | {"params": 130_000, "train_size": 400_000, "valid_size": 20_000},
        "BLEU": translation_task | {"params": 700_000, "vocabulary": 3000, "train_size": 12_000, "epochs": 3},
    }
    for name, task in tasks.items():
        if arguments.full:
            task |= FULL_SIZE_RECURRENT_SETTINGS
        job = {"space": {"kind": "cell", "cells": ["nas", "lstm"]}, "task": task}
        runs = run_with_seeds(job, {"search.strategy": "random"}, arguments.seeds)
        all_trials = [trial for trials in runs for trial in trials]
        # The paper's cell is a tree of nodes. The LSTM is built in, so its architecture has no "nodes".
        nas_scores = list_scores(trial for trial in all_trials if "nodes" in trial.architecture)
        lstm_scores = list_scores(trial for trial in all_trials if "nodes" not in trial.architecture)
        print_row(name, format_scores(nas_scores), format_scores(lstm_scores))


EXPERIMENTS = {"policy-gradient": compare_policy_gradient, "skips": compare_skip_connections, "cells": compare_cells}


def main():
    """Run the experiment that the command line names."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiment", choices=EXPERIMENTS)
    parser.add_argument(
        "data", type=lambda path: Path(path).resolve(), help="the directory of cifar10/, ptb/, multi30k/ and tables/"
    )
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--full", action="store_true")
    arguments = parser.parse_args()
    EXPERIMENTS[arguments.experiment](arguments)


if __name__ == "__main__":
    main()
