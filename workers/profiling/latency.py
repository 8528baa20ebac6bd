"""The inference latency of a model."""

import statistics
import time

import torch
from torch import Tensor, nn


@torch.no_grad()
def measure_latency_ms(module: nn.Module, inputs: tuple[Tensor, ...], repeat_count: int) -> float:
    """Return the median duration of a forward pass on one CPU thread, in milliseconds.

    The clock is the thread's CPU time, so other processes on the machine have little effect.

    Args:
        module: A module on the CPU.
        inputs: The module's positional arguments.
        repeat_count: The number of forward passes.
    """
    original_thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    durations = []
    try:
        for _ in range(repeat_count):
            start_time = time.thread_time()
            module(*inputs)
            durations.append(time.thread_time() - start_time)
    finally:
        torch.set_num_threads(original_thread_count)
    return round(statistics.median(durations) * 1000, 4)
