"""The outputs of an exported model on fixed inputs, computed with onnxruntime alone."""

from pathlib import Path

import numpy as np
import onnxruntime

_DYNAMIC_AXIS_SIZE = 2
_FIRST_WORD_TOKEN = 3  # Lower ids are special tokens.
_PIXEL_STRIDE = 37  # Coprime with 256, so that the pixels take all byte values.


def compute_model_outputs(export_directory: Path) -> dict[str, list[float]]:
    """Run every ONNX file in `export_directory`, and return each flattened output under the key FILE:OUTPUT."""
    outputs = {}
    for model_path in sorted(export_directory.glob("*.onnx")):
        session = onnxruntime.InferenceSession(model_path)
        inputs = {argument.name: _create_input(argument) for argument in session.get_inputs()}
        for argument, values in zip(session.get_outputs(), session.run(None, inputs), strict=True):
            outputs[f"{model_path.name}:{argument.name}"] = values.ravel().round(6).tolist()
    return outputs


def _create_input(argument: onnxruntime.NodeArg) -> np.ndarray:
    shape = [size if isinstance(size, int) else _DYNAMIC_AXIS_SIZE for size in argument.shape]
    indices = np.arange(np.prod(shape)).reshape(shape)
    if argument.type == "tensor(bool)":
        return np.ones(shape, bool)
    if argument.type == "tensor(int64)":
        return indices + _FIRST_WORD_TOKEN
    if argument.name == "pixels":
        return (indices * _PIXEL_STRIDE % 256).astype(np.float32)
    return np.sin(indices).astype(np.float32)
