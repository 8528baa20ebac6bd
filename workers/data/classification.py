"""The steps of a classification reader that don't depend on the modality.

A reader loads its examples into one array, then calls `encode_labels`, `splits.split_examples`, `select_metric` and
`gather_arrays`. `image/reader.py` is an example.
"""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from archwright.core.errors import InputError
from archwright.workers.data.dataset import Array
from archwright.workers.data.splits import EXCLUDED_LABEL

MAX_IN_MEMORY_BYTES = 2**30
_MAX_BALANCED_CLASS_SIZE_RATIO = 1.5
_MAX_LISTED_CLASS_COUNT = 12


@dataclass(frozen=True)
class EncodedLabels:
    """Class names, and each example's index into them."""

    classes: list[str]
    indices: Array
    """`EXCLUDED_LABEL` for an example without a label."""


def encode_labels(
    labels: Sequence[str | None], source_splits: Sequence[str], declared_classes: Sequence[str], *, noun: str
) -> EncodedLabels:
    """Convert class names to indices. A held-out label may differ from its class in letter case.

    Args:
        labels: Each example's class name, or None to exclude the example.
        source_splits: Each example's split name in the source.
        declared_classes: The source's ordered class names. If empty, the training labels in natural sort order.
        noun: The plural word for the examples in messages, such as "images".

    Raises:
        InputError: The training split has fewer than two classes, or lacks a class of a held-out split.
    """
    train_labels = {label for label, split in zip(labels, source_splits, strict=True) if split == "train" and label}
    if len(train_labels) < 2:
        raise InputError(f"classification needs training {noun} of two classes or more, got {sorted(train_labels)}")
    classes = list(declared_classes) or sorted(train_labels, key=_get_natural_sort_key)
    class_indices: dict[str | None, int] = {name: index for index, name in enumerate(classes)}
    class_indices[None] = EXCLUDED_LABEL

    spelling_counts = Counter(name.casefold() for name in classes)
    classes_by_casefolded_name = {name.casefold(): name for name in classes if spelling_counts[name.casefold()] == 1}
    unknown_labels = {label for label in labels if label and label not in class_indices}
    for label in sorted(unknown_labels):
        if label.casefold() not in classes_by_casefolded_name:
            raise InputError(
                f"the class {label!r} has validation or test {noun} but no training {noun}; give it one name in every "
                "split, or add its directory to task.ignore"
            )
        class_indices[label] = class_indices[classes_by_casefolded_name[label.casefold()]]
    return EncodedLabels(classes, np.array([class_indices[label] for label in labels]))


def select_metric(configured_metric: str, train_labels: Array, class_count: int) -> str:
    """Return `task.metric`, with `auto` resolved to `balanced_accuracy` if the classes are imbalanced."""
    if configured_metric != "auto":
        return configured_metric
    class_sizes = np.bincount(train_labels, minlength=class_count)
    if class_sizes.max() > _MAX_BALANCED_CLASS_SIZE_RATIO * class_sizes.min():
        return "balanced_accuracy"
    return "accuracy"


def gather_arrays(input_key: str, inputs: Array, labels: Array, split_rows: Mapping[str, Array]) -> dict[str, Array]:
    """Return the value of `Dataset.arrays`: the inputs, `labels`, and each split's row indices by split name.

    Only the examples in `split_rows` are copied. If they exceed `MAX_IN_MEMORY_BYTES`, `inputs` is returned whole
    instead, so that a memory-mapped array is not loaded.

    Args:
        input_key: The key of the inputs, such as "pixels".
        inputs: Every example, along the first axis.
        labels: Every example's class index.
        split_rows: The rows of each split to include.
    """
    used_rows = np.concatenate(list(split_rows.values()))
    if len(used_rows) * inputs[0].nbytes > MAX_IN_MEMORY_BYTES:
        return {input_key: inputs, "labels": labels, **split_rows}
    arrays = {input_key: np.asarray(inputs[used_rows], order="C"), "labels": labels[used_rows]}
    start = 0
    for split, rows in split_rows.items():
        arrays[split] = np.arange(start, start + len(rows))
        start += len(rows)
    return arrays


def format_classes(classes: Sequence[str]) -> str:
    """Return the first class names, and the number of any others."""
    text = ", ".join(classes[:_MAX_LISTED_CLASS_COUNT])
    if len(classes) > _MAX_LISTED_CLASS_COUNT:
        text += f" and {len(classes) - _MAX_LISTED_CLASS_COUNT:,} more"
    return text


def _get_natural_sort_key(name: str) -> tuple[list[str | int], str]:
    """Return a key that sorts `class2` before `class10`."""
    segments = re.split(r"(\d+)", name)
    return [int(segment) if segment.isdecimal() else segment for segment in segments], name
