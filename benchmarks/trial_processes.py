"""Processes that time image trials, with either Archwright's worker or the reference loop.

The worker changes its process's allocator settings, so the reference loop never shares that process. torch is imported
inside functions, since the environment variables of its thread pools must be set before the import.
"""

import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import numpy as np

from archwright.core.states import TrialState
from archwright.search_spaces.registry import parse_space_settings
from archwright.workers.config import Limits
from archwright.workers.messages import TrialSpec
from archwright.workers.tasks.images.settings import ImagesSettings
from archwright.workers.worker import Worker, configure_thread_environment

_WARMUP_ARCHITECTURE = {"layers": [{"type": "conv", "size": [1, 1], "stride": [2, 2], "filters": 4, "inputs": []}]}

_runner = None
"""This process's `ArchwrightRunner` or `ReferenceRunner`, if `start_trial_processes` started it."""


@dataclass(frozen=True)
class TimedTrial:
    """A trial's wall-clock duration, its validation accuracy, and its FLOPs per image if they were counted."""

    seconds: float
    accuracy: float
    flops: int | None = None


class ArchwrightRunner:
    """Runs trials on Archwright's worker, with one thread."""

    def __init__(self, settings, device):
        configure_thread_environment(1)
        space_settings = parse_space_settings({"kind": "conv"})
        self._worker = Worker(settings, space_settings, Limits(), settings.read_data(0), device)

    def time_trial(self, architecture, overrides):
        """Train `architecture` with `overrides` of the task's settings, and return a `TimedTrial`."""
        spec = TrialSpec(id=1, architecture=architecture, seed=0, overrides=overrides)
        start_time = time.perf_counter()
        result = self._worker.run_trial(spec, on_epoch=lambda report: False)
        seconds = time.perf_counter() - start_time
        if result.state is not TrialState.DONE:
            raise RuntimeError(f"the trial's state is {result.state}: {result.error}")
        return TimedTrial(seconds, result.score, result.metrics["flops"])


class ReferenceRunner:
    """Runs trials with the reference loop, with one thread."""

    def __init__(self, settings, device):
        import torch

        torch.set_num_threads(1)
        self._settings = settings
        self._dataset = settings.read_data(0)
        self._device = device

    def time_trial(self, architecture, overrides):
        """Train `architecture` with `overrides` of the task's settings, and return a `TimedTrial`."""
        import torch

        from benchmarks.reference_training import train_reference_model

        settings = self._settings.model_copy(update=overrides)
        start_time = time.perf_counter()
        torch.manual_seed(0)
        accuracies = list(train_reference_model(architecture, self._dataset, settings, self._device))
        return TimedTrial(time.perf_counter() - start_time, accuracies[-1])


@contextmanager
def start_trial_processes(runner_class, settings, device, process_count=1):
    """Start processes that have loaded the data and trained one warm-up epoch.

    Args:
        runner_class: `ArchwrightRunner` or `ReferenceRunner`.
        settings: The task's `ImagesSettings`.
        device: `cpu` or `cuda`.
        process_count: The number of processes.

    Yields:
        A list with one executor for each process, to which the caller submits `time_trial`.
    """
    if device == "cuda":  # A GPU benchmark starts dozens of processes, so a fork server imports torch once.
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(["torch", "torch._dynamo"])
    else:
        context = multiprocessing.get_context("spawn")
    with ExitStack() as stack:
        executors = []
        for _ in range(process_count):
            executor = ProcessPoolExecutor(
                max_workers=1, mp_context=context, initializer=_create_runner, initargs=(runner_class, settings, device)
            )
            executors.append(stack.enter_context(executor))
        warmup_futures = [executor.submit(time_trial, _WARMUP_ARCHITECTURE, epochs=1) for executor in executors]
        for future in warmup_futures:
            future.result()
        yield executors


def _create_runner(runner_class, settings, device):
    global _runner
    _runner = runner_class(settings, device)


def time_trial(architecture, **overrides):
    """Run a trial in this process, which `start_trial_processes` must have started, and return a `TimedTrial`."""
    return _runner.time_trial(architecture, overrides)


def sample_architectures(raw_space_settings, count):
    """Return `count` random architectures of a job file's `space` section, the same ones at every call."""
    space = parse_space_settings(raw_space_settings).build_space()
    token_rows = space.sample_tokens(count, len(space.decisions), np.random.default_rng(0))
    return [space.decode(tokens) for tokens in token_rows.tolist()]


def create_cifar10_settings(data_directory, **fields):
    """Return the settings of an `images` task on `data_directory / "cifar10"`."""
    return ImagesSettings(kind="images", data=str(data_directory / "cifar10"), **fields)
