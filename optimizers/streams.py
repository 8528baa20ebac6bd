"""Independent computations as parallel branches of a CUDA graph."""

import itertools
from collections.abc import Callable, Sequence
from functools import cache

import torch
from torch import Tensor

_SIDE_STREAM_COUNT = 8


def map_on_streams(function: Callable[[Tensor], Tensor], tensors: Sequence[Tensor]) -> list[Tensor]:
    """Return `function(tensor)` for each tensor, on parallel streams if a CUDA graph is being captured.

    An operation on one small matrix leaves most of a GPU idle, so overlapping several shortens the replay.
    """
    is_capturing = len(tensors) > 0 and tensors[0].is_cuda and torch.cuda.is_current_stream_capturing()
    if not is_capturing:
        return [function(tensor) for tensor in tensors]
    main_stream = torch.cuda.current_stream()
    side_streams = _get_side_streams()
    for side_stream in side_streams:
        side_stream.wait_stream(main_stream)
    results = []
    for tensor, side_stream in zip(tensors, itertools.cycle(side_streams)):
        with torch.cuda.stream(side_stream):
            results.append(function(tensor))
    for side_stream in side_streams:
        main_stream.wait_stream(side_stream)
    return results


@cache  # cuBLAS allocates a permanent workspace for each stream, so the streams are reused.
def _get_side_streams() -> list[torch.cuda.Stream]:
    return [torch.cuda.Stream() for _ in range(_SIDE_STREAM_COUNT)]
