"""Count the trials that each search method needs to reach the top of each tabular benchmark."""

import argparse
import math
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path

import numpy as np

import archwright
from archwright.search_spaces.registry import parse_space_settings
from archwright.workers.tasks.lookup_table.settings import TableSettings
from benchmarks.searchers import ABLATIONS, METHODS, create_searcher

HELD_OUT_TABLES = ("channel_bench_macro_resnet", "nats_tss_imagenet16")
BATCH_SIZE = 4
BOOTSTRAP_SAMPLE_COUNT = 1000
RAY_JOB_METHOD = "actors"
"""The method that runs `guided` as a whole job on Ray."""


class Table:
    """A tabular benchmark. An objective value is a score, signed so that higher is better.

    Attributes:
        choices: The values of each decision.
        sign: 1 if the table's score is to be maximized, or else -1.
        sorted_values: The objective values of all architectures, from best to worst.
        top_threshold: The lowest objective value in the top 0.1%.
        best_value: The highest objective value.
    """

    def __init__(self, path):
        settings = TableSettings(kind="table", data=str(path))
        dataset = settings.read_data(seed=0)
        metadata = dataset.metadata
        self.choices = metadata.choices
        space = parse_space_settings({"kind": "choices", "choices": self.choices}).build_space()
        self._task = settings.create_task(metadata, space)
        self._task.load_data(dataset, "cpu")
        self._score_column = metadata.score_column
        self.sign = -1 if self._score_column.endswith(("mse", "loss", "error")) else 1
        scores = dataset.arrays["numbers"][:, metadata.columns.index(self._score_column)]
        self.sorted_values = np.sort(self.sign * scores)[::-1]
        top_count = max(round(len(scores) / 1000), 1)  # The top 0.1%.
        self.top_threshold = self.sorted_values[top_count - 1]
        self.best_value = self.sorted_values[0]

    def get_objective(self, architecture):
        """Return the objective value, which is the mean over the table's training runs."""
        return self.sign * self._task.get_row_values(architecture)[self._score_column]

    def sample_noisy_objective(self, architecture, rng):
        """Return the objective value of one random training run, or the mean if the table has no single runs."""
        row = self._task.get_row_values(architecture)
        run_scores = [value for column, value in row.items() if column.startswith(f"{self._score_column}_seed")]
        if not run_scores:
            return self.get_objective(architecture)
        return self.sign * rng.choice(run_scores)


load_table = cache(Table)


def run_search(path, method, seed, max_trials=400, *, is_noisy=False, in_flight_count=None):
    """Search a table until its best architecture has been evaluated, or for `max_trials` trials.

    Args:
        path: The table's CSV file.
        method: A name in `METHODS` or `ABLATIONS`, or `RAY_JOB_METHOD`.
        seed: Seeds the search, the noise and the order of completion.
        max_trials: The budget.
        is_noisy: Whether the searcher receives one training run's score instead of the mean.
        in_flight_count: The number of concurrent trials, which finish in random order. Default: synchronous batches.

    Returns:
        The noise-free objective value of each trial, in order of completion.
    """
    table = load_table(path)
    if method == RAY_JOB_METHOD:
        return [table.sign * trial.score for trial in _run_ray_job(path, seed, max_trials)]
    rng = np.random.default_rng(seed)
    searcher = create_searcher(method, table.choices, seed, is_noisy=is_noisy)
    values = []
    running = []
    while len(values) < max_trials and max(values, default=-math.inf) < table.best_value:
        if in_flight_count:
            running += searcher.ask(in_flight_count - len(running))
            finished = [running.pop(rng.integers(len(running)))]
        else:
            finished = searcher.ask(BATCH_SIZE)
        for architecture in finished:
            value = table.get_objective(architecture)
            values.append(value)
            observed_value = table.sample_noisy_objective(architecture, rng) if is_noisy else value
            searcher.tell(architecture, observed_value)
    return values[:max_trials]


def _run_ray_job(path, seed, max_trials):
    job = {
        "space": {"kind": "choices"},
        "task": {"kind": "table", "data": path},
        "search": {"trials": max_trials, "seed": seed},
        "cluster": {"workers": BATCH_SIZE},
    }
    with tempfile.TemporaryDirectory() as temp_directory:
        return archwright.run(job, store=f"sqlite:///{temp_directory}/jobs.db", quiet=True).trials


def count_trials_to_reach(threshold, values, max_trials):
    """Return the number of the first trial whose value is at least `threshold`, or `max_trials` if there is none."""
    for trial_count, value in enumerate(values, start=1):
        if value >= threshold:
            return trial_count
    return max_trials


def _aggregate_runs(values):
    """Reduce an array of shape (table_count, seed_count, ...): the median over seeds, then the geometric mean."""
    table_medians = np.median(values, axis=1)
    return np.exp(np.log(table_medians).mean(axis=0))


def _format_estimate(trial_counts):
    """Format the aggregate of counts of shape (table_count, seed_count), with a 95% bootstrap interval over seeds."""
    if len(trial_counts) == 0:
        return ""
    rng = np.random.default_rng(0)
    bootstrap_estimates = []
    for _ in range(BOOTSTRAP_SAMPLE_COUNT):
        seed_indices = rng.integers(trial_counts.shape[1], size=trial_counts.shape)
        bootstrap_estimates.append(_aggregate_runs(np.take_along_axis(trial_counts, seed_indices, axis=1)))
    lower, upper = np.percentile(bootstrap_estimates, [2.5, 97.5])
    return f"{_aggregate_runs(trial_counts):.1f} ({lower:.0f} to {upper:.0f})"


def _format_row(method, runs_by_path, max_trials):
    top_counts = []
    best_counts = []
    for path, runs in runs_by_path.items():
        table = load_table(path)
        top_counts.append([count_trials_to_reach(table.top_threshold, values, max_trials) for values in runs])
        best_counts.append([count_trials_to_reach(table.best_value, values, max_trials) for values in runs])
    top_counts = np.array(top_counts)
    best_counts = np.array(best_counts)
    is_held_out = np.array([path.stem in HELD_OUT_TABLES for path in runs_by_path])
    columns = [top_counts, best_counts, top_counts[is_held_out], best_counts[is_held_out]]
    estimates = " | ".join(_format_estimate(trial_counts) for trial_counts in columns)
    median_pairs = zip(np.median(top_counts, axis=1), np.median(best_counts, axis=1), strict=True)
    table_medians = ", ".join(f"{top_median:g}/{best_median:g}" for top_median, best_median in median_pairs)
    return f"| {method} | {estimates} | {table_medians} |"


def _compute_best_ranks(table, runs, max_trials):
    """Return the rank in `table` of each run's best architecture after each trial, shape (run_count, max_trials)."""
    padded_runs = np.array([np.pad(values, (0, max_trials - len(values)), "edge") for values in runs])
    running_best = np.maximum.accumulate(padded_runs, axis=1)
    # `searchsorted` requires ascending order, so both arrays are negated.
    better_architecture_counts = np.searchsorted(-table.sorted_values, -running_best)
    return 1 + better_architecture_counts


def _plot_rank_curves(curve_by_method, output_path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 3.6), layout="constrained")
    axes = figure.subplots()
    for method, curve in curve_by_method.items():
        axes.plot(np.arange(1, len(curve) + 1), curve, label=method, linewidth=3 if method == "guided" else 1.3)
    axes.set(yscale="log", xlim=(1, 150), xlabel="networks trained", ylabel="rank of the best so far (1 is the best)")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, ncols=2)
    figure.savefig(output_path, dpi=130)


def _parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="the directory of the tables' CSV files")
    parser.add_argument("--methods", nargs="+", default=METHODS, choices=[*METHODS, *ABLATIONS, RAY_JOB_METHOD])
    parser.add_argument("--seeds", type=int, default=30, help="searches for each method and table")
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--limit", type=int, default=400, help="maximum trials in a search")
    parser.add_argument("--gp-seeds", type=int, default=7, help="maximum --seeds for Optuna's GP, which is slow")
    parser.add_argument(
        "--gp-limit", type=int, default=120, help="maximum --limit for Optuna's GP; a lower cap favors it"
    )
    parser.add_argument("--noisy", action="store_true", help="report one training run's score instead of the mean")
    parser.add_argument("--in-flight", type=int, help="asynchronous trials, which finish in random order")
    parser.add_argument("--tuning", action="store_true", help="exclude the held-out tables")
    parser.add_argument("--processes", type=int, default=2)
    parser.add_argument("--plot", type=Path, help="write a chart of the best rank by trial to this file")
    return parser.parse_args()


def main():
    """Print a Markdown table with a row for each method."""
    args = _parse_arguments()
    paths = sorted(args.directory.glob("*.csv"))
    if args.tuning:
        paths = [path for path in paths if path.stem not in HELD_OUT_TABLES]
    print("tables:", ", ".join(path.stem for path in paths))
    print("| method | to the top 0.1% | to the best | held out: top 0.1% | held out: best | medians by table |")
    curve_by_method = {}
    with ProcessPoolExecutor(args.processes) as pool:
        for method in args.methods:
            seed_count = args.seeds
            max_trials = args.limit
            if method == "optuna-gp":
                seed_count = min(seed_count, args.gp_seeds)
                max_trials = min(max_trials, args.gp_limit)
            seeds = range(args.first_seed, args.first_seed + seed_count)
            search = partial(run_search, max_trials=max_trials, is_noisy=args.noisy, in_flight_count=args.in_flight)
            futures_by_path = {path: [pool.submit(search, path, method, seed) for seed in seeds] for path in paths}
            runs_by_path = {path: [future.result() for future in futures_by_path[path]] for path in paths}
            print(_format_row(method, runs_by_path, max_trials), flush=True)
            ranks = [_compute_best_ranks(load_table(path), runs, max_trials) for path, runs in runs_by_path.items()]
            curve_by_method[method] = _aggregate_runs(np.array(ranks))
    if args.plot:
        _plot_rank_curves(curve_by_method, args.plot)


if __name__ == "__main__":
    main()
