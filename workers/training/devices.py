"""The memory and precision of a worker's device."""

import ctypes
import os
import platform
import warnings
from collections.abc import Mapping

import torch
from torch import Tensor

from archwright.workers.data.dataset import Array
from archwright.workers.trial_context import TrialFailedError

# Parameters of `mallopt`, from glibc's malloc.h.
_M_TRIM_THRESHOLD = -1
_M_TOP_PAD = -2
_M_MMAP_THRESHOLD = -3

_BYTES_PER_PARAMETER = 16  # Four float32 values: a weight, its gradient and two optimizer slots.
_MAX_ARRAY_MEMORY_FRACTION = 1 / 16  # Several workers may share a GPU, each with its own copy of the data.


def get_total_memory_bytes(device: torch.device) -> int:
    """Return the total memory of a GPU, or the host's physical memory if `device` is the CPU."""
    if device.type == "cuda":
        return int(torch.cuda.get_device_properties(device).total_memory)
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def configure_malloc() -> None:
    """Make glibc retain freed memory. By default it unmaps large tensors, so every step page-faults on them again."""
    libc_name, _version = platform.libc_ver()
    if libc_name != "glibc":
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_TRIM_THRESHOLD, 2**30)  # Keep up to 1 GiB of free memory at the top of the heap.
    libc.mallopt(_M_MMAP_THRESHOLD, 2**25)  # Allocate blocks of up to 32 MiB from the heap, not with `mmap`.
    libc.mallopt(_M_TOP_PAD, 2**26)  # Grow the heap by an extra 64 MiB at a time.


def move_to_device(arrays: Mapping[str, Array], device: torch.device) -> dict[str, Tensor]:
    """Convert arrays to tensors on `device`. An array too large for the device stays on the CPU, uncopied."""
    max_size_bytes = get_total_memory_bytes(device) * _MAX_ARRAY_MEMORY_FRACTION
    tensors = {}
    for name, array in arrays.items():
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The given NumPy array is not writable")  # Tasks only read their data.
            tensor = torch.from_numpy(array)
        tensors[name] = tensor.to(device) if tensor.nbytes < max_size_bytes else tensor
    return tensors


def require_training_memory(parameter_count: int, device: torch.device) -> None:
    """Raise `TrialFailedError` if the parameters, gradients and optimizer state exceed the memory of `device`."""
    required_bytes = parameter_count * _BYTES_PER_PARAMETER
    total_bytes = get_total_memory_bytes(device)
    if required_bytes > total_bytes:
        raise TrialFailedError(
            f"too large to train: {parameter_count:,} parameters need {required_bytes / 2**30:,.0f} GiB, "
            f"and the device has {total_bytes / 2**30:,.0f} GiB"
        )


def should_use_bfloat16(precision: str, device: torch.device) -> bool:
    """Resolve `task.precision`. The value `auto` selects bfloat16 if `device` supports it natively."""
    if precision != "auto":
        return precision == "bfloat16"
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu._is_avx512_bf16_supported())
