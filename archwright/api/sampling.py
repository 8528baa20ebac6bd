"""Measurement of the costs and the training time of a few random architectures, for `check`."""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from statistics import fmean
from typing import TYPE_CHECKING, Any

import numpy as np

from archwright.core.errors import InputError
from archwright.job.termination import MAX_INITIAL_REJECTIONS
from archwright.search_spaces.base import Architecture, Space, to_token_tuples
from archwright.workers.config import Limits
from archwright.workers.tasks.base import Task
from archwright.workers.trial_context import TrialFailedError

if TYPE_CHECKING:
    from archwright.workers.tasks.model import ModelTask

_MAX_FEASIBLE_SAMPLES = 16  # Trial times vary tenfold within a space, so one sample is not enough.
_SAMPLING_TIMEOUT_SECONDS = 3.0
_FIRST_FEASIBLE_TIMEOUT_SECONDS = 30.0


@dataclass(frozen=True)
class FeasibleSamples:
    """The sampled architectures that are within the job's limits.

    Attributes:
        architectures: At least one architecture.
        measured_count: The number of samples whose costs were measured to find them.
    """

    architectures: list[Architecture]
    measured_count: int


def sample_architectures(space: Space, seed: int) -> list[Architecture]:
    """Draw `MAX_INITIAL_REJECTIONS` random samples, and return their distinct architectures."""
    token_batch = space.sample_tokens(
        MAX_INITIAL_REJECTIONS, space.count_active_decisions(0), np.random.default_rng(seed)
    )
    distinct_samples = dict.fromkeys(to_token_tuples(token_batch))
    return [space.decode(tokens) for tokens in distinct_samples]


def find_feasible_samples(task: Task[Any], samples: Sequence[Architecture], limits: Limits) -> FeasibleSamples:
    """Measure the costs of `samples` in order, until enough of them are within `limits` or a timeout elapses.

    Raises:
        InputError: If no sample can be built, or none is within `limits`.
    """
    feasible_architectures = []
    measured_costs: list[Mapping[str, float]] = []
    last_error = None
    start_time = None
    for architecture in samples:
        try:
            costs = task.measure_costs(architecture, limits)
        except TrialFailedError as error:
            last_error = error
        else:
            measured_costs.append(costs)
            if not limits.is_exceeded(costs):
                feasible_architectures.append(architecture)
        if start_time is None:  # The first sample is exempt from the timeout: it triggers torch's lazy imports.
            start_time = time.monotonic()
        timeout_seconds = _SAMPLING_TIMEOUT_SECONDS if feasible_architectures else _FIRST_FEASIBLE_TIMEOUT_SECONDS
        if len(feasible_architectures) == _MAX_FEASIBLE_SAMPLES or time.monotonic() - start_time > timeout_seconds:
            break

    if not measured_costs:
        raise InputError(f"no sampled network can be built: {last_error}")
    if not feasible_architectures:
        smallest_costs = min(measured_costs, key=lambda costs: limits.compute_constraint_ratio(costs) or 0)
        raise InputError(
            f"0 of {len(measured_costs)} random networks are within the limits; the smallest has "
            f"{limits.format_costs(smallest_costs)}. Raise the limits, or add smaller values to the space"
        )
    return FeasibleSamples(feasible_architectures, len(measured_costs))


def estimate_mean_trial_seconds(
    task: ModelTask[Any], architectures: Sequence[Architecture], thread_count: int
) -> float | None:
    """Estimate a trial's duration from a few training steps of each architecture, until a timeout elapses.

    Args:
        task: The task, with its data loaded.
        architectures: The architectures to time.
        thread_count: The number of torch threads that a worker will have.

    Returns:
        The mean of the estimates, or None if the training of every architecture diverged.
    """
    import torch

    original_thread_count = torch.get_num_threads()
    torch.set_num_threads(thread_count)
    estimates = []
    start_time = None
    try:
        for architecture in architectures:
            with suppress(TrialFailedError):
                estimates.append(task.estimate_trial_seconds(architecture))
            if start_time is None:  # The first sample is exempt from the timeout.
                start_time = time.monotonic()
            if time.monotonic() - start_time > _SAMPLING_TIMEOUT_SECONDS:
                break
    finally:
        torch.set_num_threads(original_thread_count)
    return fmean(estimates) if estimates else None
