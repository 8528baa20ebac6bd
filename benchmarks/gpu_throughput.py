"""The throughput of whole trials in processes that share one GPU, with Archwright and with the reference loop."""

import statistics
import time
from dataclasses import dataclass

from benchmarks.conv_training import PAPER_SPACE, SMALL_SPACE
from benchmarks.speed_table import Row
from benchmarks.trial_processes import (
    ArchwrightRunner,
    ReferenceRunner,
    create_cifar10_settings,
    sample_architectures,
    start_trial_processes,
    time_trial,
)

REFERENCE_PROCESS_COUNTS = (1, 4)


@dataclass(frozen=True)
class Throughput:
    """The combined rate of a group of processes, and the mean validation accuracy of their trials."""

    trials_per_hour: float
    mean_accuracy: float


def measure_throughput(runner_class, settings, architectures, process_count, device="cuda"):
    """Return the `Throughput` of `process_count` new processes.

    Every process trains every architecture once, so that the load is balanced, every row has the same networks, and
    each trial includes cuDNN's algorithm selection. Each process starts at a different architecture, so that the
    processes don't train the same network at the same time.

    Args:
        runner_class: `ArchwrightRunner` or `ReferenceRunner`.
        settings: The task's `ImagesSettings`.
        architectures: The architectures that each process trains.
        process_count: The number of processes that share the device.
        device: `cuda`, or `cpu` to test the benchmark.
    """
    with start_trial_processes(runner_class, settings, device, process_count) as executors:
        start_time = time.perf_counter()
        futures = []
        for process_index, executor in enumerate(executors):
            for trial_index in range(len(architectures)):
                architecture = architectures[(trial_index - process_index) % len(architectures)]
                futures.append(executor.submit(time_trial, architecture))
        accuracies = [future.result().accuracy for future in futures]
        hours = (time.perf_counter() - start_time) / 3600
    return Throughput(len(accuracies) / hours, statistics.mean(accuracies))


def measure_small_networks(args):
    """Yield the rows for networks of 4 layers with strides."""
    yield from _compare_throughput(args, "small", SMALL_SPACE)


def measure_default_networks(args):
    """Yield the rows for the default `conv` space."""
    yield from _compare_throughput(args, "default", {"kind": "conv"})


def measure_paper_networks(args):
    """Yield the rows for networks of the paper's size."""
    yield from _compare_throughput(args, "paper-size", PAPER_SPACE)


def _compare_throughput(args, space_name, raw_space_settings):
    settings = create_cifar10_settings(args.data, epochs=args.epochs)
    architectures = sample_architectures(raw_space_settings, args.networks)
    reference_rates = []
    for process_count in REFERENCE_PROCESS_COUNTS:
        throughput = measure_throughput(ReferenceRunner, settings, architectures, process_count)
        reference_rates.append(throughput.trials_per_hour)
        yield _create_row(f"{space_name}, reference, {process_count}", throughput)
    for process_count in args.sharing:
        throughput = measure_throughput(ArchwrightRunner, settings, architectures, process_count)
        speedups = "; ".join(f"{throughput.trials_per_hour / rate:.1f}" for rate in reference_rates)
        yield _create_row(f"{space_name}, Archwright, {process_count}", throughput, speedups)


def _create_row(name, throughput, speedups=""):
    """Return a row of the GPU table, whose two middle columns are the rate and the accuracy."""
    return Row(name, f"{throughput.trials_per_hour:,.0f}", f"{throughput.mean_accuracy:.3f}", speedups)
