"""CUDA graph capture and replay. Launching a small model's kernels takes ten times as long as running them."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

_InputShapes = tuple[torch.Size, ...]


@dataclass(frozen=True)
class _CapturedGraph:
    """A CUDA graph with the tensors that each replay reads and writes."""

    graph: torch.cuda.CUDAGraph
    static_inputs: list[Tensor]
    static_output: Tensor


class CudaGraphRunner:
    """A wrapper that runs a function as a CUDA graph, with one graph for each combination of input shapes.

    The first call with new shapes runs in eager mode, the second captures and replays the graph, and later calls only
    replay it. Calls with CPU tensors always run in eager mode.

    Args:
        function: Maps tensors to a tensor. It must not synchronize with the device, and its Python code does not run
            during a replay. The next call may overwrite the returned tensor.
    """

    def __init__(self, function: Callable[..., Tensor]) -> None:
        self._function = function
        self._warmed_up_shapes: set[_InputShapes] = set()
        self._captured_graphs: dict[_InputShapes, _CapturedGraph] = {}

    def __call__(self, *inputs: Tensor) -> Tensor:
        """Return `function(*inputs)`."""
        shapes = tuple(tensor.shape for tensor in inputs)
        if shapes not in self._captured_graphs:
            should_capture = shapes in self._warmed_up_shapes and inputs[0].is_cuda and _has_memory_for_capture()
            if not should_capture:
                self._warmed_up_shapes.add(shapes)
                return self._function(*inputs)
            self._captured_graphs[shapes] = self._capture_graph([tensor.clone() for tensor in inputs])
        captured = self._captured_graphs[shapes]
        for static_input, tensor in zip(captured.static_inputs, inputs, strict=True):
            static_input.copy_(tensor)
        captured.graph.replay()
        return captured.static_output

    def _capture_graph(self, static_inputs: list[Tensor]) -> _CapturedGraph:
        graph = torch.cuda.CUDAGraph()
        # All graphs share the memory pool of the first graph.
        memory_pool = next((captured.graph.pool() for captured in self._captured_graphs.values()), None)
        with torch.cuda.graph(graph, memory_pool, capture_error_mode="thread_local"):
            static_output = self._function(*static_inputs)
        return _CapturedGraph(graph, static_inputs, static_output)


def _has_memory_for_capture() -> bool:
    """Return whether the device has enough free memory for a graph's private pool.

    The pool duplicates the memory of the eager step, and the factor 2 is a safety margin. A step that uses most of the
    device's memory is slow, so a graph would save little of its time.
    """
    free_bytes, _total_bytes = torch.cuda.mem_get_info()
    return 2 * torch.cuda.memory_reserved() < free_bytes
