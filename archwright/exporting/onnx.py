"""Writing a model as an ONNX graph and as a PyTorch exported program."""

import io
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import onnx
import torch
from torch import nn

from archwright.exporting.errors import ExportError
from archwright.exporting.verification import verify_graph_files
from archwright.workers.tasks.model import ExportSpec, ModelTask

# Verifying at batch sizes other than the traced size shows that the batch axis is dynamic.
_TRACED_BATCH_SIZE = 3
_VERIFIED_BATCH_SIZES = (1, 5)
_MAX_ERROR_MESSAGE_LENGTH = 1000


def write_graphs(task: ModelTask[Any], model: nn.Module, output_directory: Path) -> None:
    """Write and verify an `.onnx` and a `.pt2` file for each of the task's export specs.

    Args:
        task: The task that built `model`.
        model: A model on the CPU, in evaluation mode.
        output_directory: An existing directory.

    Raises:
        ExportError: If torch can't export `model`, or a file doesn't reproduce its outputs.
    """
    for name, spec in task.get_export_specs(model, _TRACED_BATCH_SIZE).items():
        onnx_path = output_directory / f"{name}.onnx"
        program_path = output_directory / f"{name}.pt2"
        try:
            with _suppress_exporter_warnings():
                program = _trace_module(spec)
                _save_program(program, program_path)
                _save_onnx(program, spec, onnx_path)
                verification_specs = [
                    task.get_export_specs(model, batch_size)[name] for batch_size in _VERIFIED_BATCH_SIZES
                ]
                verify_graph_files(verification_specs, onnx_path, program_path)
        except OSError, ExportError:
            raise
        except Exception as error:  # A custom model may raise anything.
            raise ExportError(f"torch can't export this model: {_describe_root_cause(error)}") from error


@contextmanager
def _suppress_exporter_warnings() -> Iterator[None]:
    exporter_logger = logging.getLogger("torch.onnx")
    original_level = exporter_logger.level
    exporter_logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        exporter_logger.setLevel(original_level)


def _trace_module(spec: ExportSpec) -> torch.export.ExportedProgram:
    inputs = tuple(spec.inputs.values())
    dynamic_shapes = tuple(dict.fromkeys(axes, torch.export.Dim.DYNAMIC) for axes in spec.dynamic_axes)
    try:
        return torch.export.export(spec.module, inputs, dynamic_shapes=dynamic_shapes)
    except Exception:
        # The default tracer makes the batch size constant at a call of `len(images)`; the slower strict tracer doesn't.
        # If strict tracing fails too, raise the default tracer's error, which is more informative.
        with suppress(Exception):
            return torch.export.export(spec.module, inputs, dynamic_shapes=dynamic_shapes, strict=True)
        raise


def _save_program(program: torch.export.ExportedProgram, path: Path) -> None:
    for module in program.graph_module.modules():
        if isinstance(module, torch.fx.GraphModule):
            for node in module.graph.nodes:
                node.meta.pop("stack_trace", None)  # It contains the paths of the user's files.
    buffer = io.BytesIO()  # torch's own file writer aborts the process when the disk is full.
    torch.export.save(program, buffer)
    path.write_bytes(buffer.getbuffer())


def _save_onnx(program: torch.export.ExportedProgram, spec: ExportSpec, path: Path) -> None:
    onnx_program = torch.onnx.export(
        program,
        input_names=list(spec.inputs),
        output_names=list(spec.output_names),
        dynamic_shapes=spec.dynamic_axes,
        verbose=False,
    )
    assert onnx_program is not None
    model_proto = onnx_program.model_proto
    _clear_debug_metadata(model_proto)
    onnx.save(model_proto, path)


def _clear_debug_metadata(message: Any) -> None:
    """Recursively remove the exporter's annotations, which can contain source paths, from a protobuf message."""
    for field, value in message.ListFields():
        if field.name in ("metadata_props", "doc_string"):
            message.ClearField(field.name)
        elif field.message_type:
            is_repeated = not hasattr(value, "ListFields")
            nested_messages = value if is_repeated else [value]
            for nested_message in nested_messages:
                _clear_debug_metadata(nested_message)


def _describe_root_cause(error: BaseException) -> str:
    while error.__cause__:
        error = error.__cause__
    return f"{type(error).__name__}: {str(error).strip()[:_MAX_ERROR_MESSAGE_LENGTH]}"
