"""Checking that exported files reproduce a model's outputs."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from archwright.exporting.errors import ExportError
from archwright.workers.tasks.model import ExportSpec

_TELEMETRY_VARIABLE = "ORT_DISABLE_TELEMETRY"
_RELATIVE_TOLERANCE = 1e-3  # A fraction of the largest output magnitude, or of 1 if that is greater.


@contextmanager
def _disable_onnxruntime_telemetry() -> Iterator[None]:
    """Set the environment variable that onnxruntime reads when it initializes, and restore it afterward."""
    original_value = os.environ.get(_TELEMETRY_VARIABLE)
    os.environ[_TELEMETRY_VARIABLE] = "1"
    try:
        yield
    finally:
        if original_value is None:
            del os.environ[_TELEMETRY_VARIABLE]
        else:
            os.environ[_TELEMETRY_VARIABLE] = original_value


with _disable_onnxruntime_telemetry():
    import onnxruntime


@torch.no_grad()
@_disable_onnxruntime_telemetry()
def verify_graph_files(specs: Sequence[ExportSpec], onnx_path: Path, program_path: Path) -> None:
    """Load an `.onnx` and a `.pt2` file, and compare their outputs with the module's on the inputs of each of `specs`.

    Raises:
        ExportError: If an output's shape differs, or its values differ by more than the tolerance.
    """
    session = onnxruntime.InferenceSession(onnx_path, providers=["CPUExecutionProvider"])
    program = torch.export.load(program_path).module()
    for spec in specs:
        expected_outputs = _to_arrays(spec.module(*spec.inputs.values()))
        onnx_outputs = session.run(None, {name: tensor.numpy() for name, tensor in spec.inputs.items()})
        _compare_outputs(onnx_path, onnx_outputs, expected_outputs)
        program_outputs = _to_arrays(program(*spec.inputs.values()))
        _compare_outputs(program_path, program_outputs, expected_outputs)


def _compare_outputs(path: Path, actual_outputs: list[NDArray[Any]], expected_outputs: list[NDArray[Any]]) -> None:
    for actual, expected in zip(actual_outputs, expected_outputs, strict=True):
        message_prefix = f"the exported {path.name} does not give the model's outputs"
        if actual.shape != expected.shape:
            raise ExportError(f"{message_prefix}: expected the shape {expected.shape}, got {actual.shape}")
        tolerance = _RELATIVE_TOLERANCE * max(np.abs(expected).max(), 1)
        if not np.allclose(actual, expected, rtol=0, atol=tolerance):
            max_difference = np.abs(np.subtract(actual, expected, dtype=np.float64)).max()
            raise ExportError(
                f"{message_prefix}: they differ by {max_difference:.3g}, over the tolerance {tolerance:.3g}"
            )


def _to_arrays(outputs: Tensor | tuple[Tensor, ...]) -> list[NDArray[Any]]:
    if isinstance(outputs, Tensor):
        return [outputs.numpy()]
    return [output.numpy() for output in outputs]
