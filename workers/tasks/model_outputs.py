"""Extracting logits from the output formats that custom models commonly use."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor

_LOGITS_KEYS = ("logits", "out", "output", "scores")


def extract_logits(output: Any, class_count: int) -> Tensor:
    """Return the main logits of a model's output. Auxiliary logits and features are dropped.

    Args:
        output: A tensor, an object with `.logits`, a dict, or a tuple or list in which the main logits come first.
        class_count: The number of logits for each example, which distinguishes the logits from features.

    Raises:
        TypeError: If `output` has none of these formats, or is a dict in which the logits are ambiguous.
    """
    if isinstance(output, Tensor):
        return output
    if hasattr(output, "logits"):
        return extract_logits(output.logits, class_count)
    if isinstance(output, Mapping):
        for key in _LOGITS_KEYS:
            if key in output:
                return extract_logits(output[key], class_count)
        candidates = [value for value in output.values() if _has_logits_shape(value, class_count)]
        if len(candidates) != 1:
            raise TypeError(f"the model returned a dict with the keys {list(output)}; put its scores under 'logits'")
        return extract_logits(candidates[0], class_count)
    if isinstance(output, tuple | list) and output:
        candidates = [item for item in output if _has_logits_shape(item, class_count)]
        return extract_logits(candidates[0] if candidates else output[0], class_count)
    raise TypeError(
        f"the model returned {type(output).__name__}; expected a tensor, a tuple, a dict or an object with .logits"
    )


def _has_logits_shape(value: Any, class_count: int) -> bool:
    return isinstance(value, Tensor) and value.shape[1:] == (class_count,)
