"""The time to train convolutional networks on one CPU thread, with Archwright and with the reference loop."""

import statistics
import time
from dataclasses import replace

from benchmarks.speed_table import Row, create_comparison_row, format_median_and_range
from benchmarks.trial_processes import (
    ArchwrightRunner,
    ReferenceRunner,
    create_cifar10_settings,
    sample_architectures,
    start_trial_processes,
    time_trial,
)

SMALL_SPACE = {
    "kind": "conv",
    "layers": 4,
    "heights": [1, 3, 5],
    "widths": [1, 3, 5],
    "filters": [16, 24, 32],
    "strides": [1, 2],
}
PAPER_SPACE = {"kind": "conv", "layers": 15}

_MATRIX_SIZE = 2048
_MATMUL_REPEAT_COUNT = 5


def measure_small_networks(args):
    """Yield the rows for the trial duration and the accuracy of small networks."""
    settings = create_cifar10_settings(args.data, train_size=4000, valid_size=1000, epochs=2)
    archwright_trials, reference_trials = _run_paired_trials(settings, sample_architectures(SMALL_SPACE, 8))
    name = "seconds to train a small convolutional network, 8 networks"
    yield _compare_durations(name, archwright_trials, reference_trials)
    archwright_accuracy = statistics.mean(trial.accuracy for trial in archwright_trials)
    reference_accuracy = statistics.mean(trial.accuracy for trial in reference_trials)
    yield Row("their mean accuracy", f"{archwright_accuracy:.3f}", f"{reference_accuracy:.3f}")


def measure_paper_networks(args):
    """Yield the rows for the step duration and the arithmetic throughput of networks of the paper's size."""
    settings = create_cifar10_settings(args.data, train_size=192, valid_size=16, epochs=1)
    archwright_trials, reference_trials = _run_paired_trials(settings, sample_architectures(PAPER_SPACE, 2))
    name = "seconds for 3 steps of a network of the paper's size, 2 networks"
    yield _compare_durations(name, archwright_trials, reference_trials)
    # A backward pass takes twice the FLOPs of a forward pass, so a training example counts as three forward passes.
    forward_pass_count = 3 * settings.train_size + settings.valid_size
    training_gflops = [trial.flops * forward_pass_count / trial.seconds / 1e9 for trial in archwright_trials]
    name = "its GFLOP/s, against a float32 matrix product"
    yield create_comparison_row(name, training_gflops, _measure_matmul_gflops(), ".0f", higher_is_faster=True)


def _run_paired_trials(settings, architectures):
    """Alternate between the two implementations, so that changes in the machine's speed affect both equally."""
    archwright_trials = []
    reference_trials = []
    with (
        start_trial_processes(ArchwrightRunner, settings, "cpu") as [archwright_executor],
        start_trial_processes(ReferenceRunner, settings, "cpu") as [reference_executor],
    ):
        for architecture in architectures:
            archwright_trials.append(archwright_executor.submit(time_trial, architecture).result())
            reference_trials.append(reference_executor.submit(time_trial, architecture).result())
    return archwright_trials, reference_trials


def _compare_durations(name, archwright_trials, reference_trials):
    """Return a row with the speedup of each network, since the networks' durations differ widely."""
    archwright_seconds = [trial.seconds for trial in archwright_trials]
    reference_seconds = [trial.seconds for trial in reference_trials]
    speedups = [
        reference / archwright for archwright, reference in zip(archwright_seconds, reference_seconds, strict=True)
    ]
    row = create_comparison_row(name, archwright_seconds, reference_seconds)
    return replace(row, speedup=format_median_and_range(speedups, ".2f"))


def _measure_matmul_gflops():
    import torch

    torch.set_num_threads(1)
    matrix = torch.randn(_MATRIX_SIZE, _MATRIX_SIZE)
    flop_count = 2 * _MATRIX_SIZE**3  # A multiply-add counts as two.
    gflops = []
    for _ in range(_MATMUL_REPEAT_COUNT):
        start_time = time.perf_counter()
        torch.matmul(matrix, matrix)
        gflops.append(flop_count / (time.perf_counter() - start_time) / 1e9)
    return gflops
