"""Inference of a label file's label column or one-hot columns."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from archwright.core.errors import InputError
from archwright.workers.data.image.discovery.columns import Column, get_column, is_one_hot, is_one_to_one
from archwright.workers.data.image.discovery.directory_names import is_unlabeled_name
from archwright.workers.data.image.discovery.layout import format_names
from archwright.workers.data.image.discovery.options import DiscoveryOptions
from archwright.workers.data.labels import decode_one_hot

# These patterns apply to `Column.words`. The label names are in order of decreasing confidence.
_LABEL_NAME_PATTERNS = (
    re.compile(r"labels?"),
    re.compile(r"(label|class|category|target)(es|s)? ?(name|id|idx|index|num|number|label)?"),
    re.compile(r"y|tags?|diagnosis|dx|breed|species|ground ?truth|gt|(.* )(label|class)s?"),
)
_ID_NAME = re.compile(r"(.* )?(id|idx|index)|unnamed \d+|no|row|")
_METADATA_NAME = re.compile(
    r"(.* )?(width|height|size|bytes|channels|format|url|link|licen[sc]e|author|photographer|credit|source|date|time"
    r"|timestamp|caption|text|description|notes?|comments?|md 5|sha \d+|hash|[xy] ?(min|max|\d)|bbox|box|w|h|x)"
)
# A column that is not named like an id is one only if it has this many rows, and this fraction of distinct values.
_MIN_INFERRED_ID_ROW_COUNT = 10
_MIN_DISTINCT_ID_FRACTION = 0.9


@dataclass(frozen=True)
class LabelColumn:
    """The labels of a label file."""

    labels: Sequence[str]
    """Each row's label as written, which may be blank."""
    name: str | None
    """None if the labels are the names of one-hot columns."""


def has_label_name(column: Column) -> bool:
    """Return whether a column is named like `label`, `class_id` or `diagnosis`."""
    return any(pattern.fullmatch(column.words) for pattern in _LABEL_NAME_PATTERNS)


def find_label_column(
    columns: Sequence[Column], directory_labels: Sequence[str | None] | None, options: DiscoveryOptions, file: Path
) -> LabelColumn | None:
    """Return the labels, or None if the file has none or only repeats the class directories.

    Args:
        columns: The columns other than the path and the split.
        directory_labels: The name of each row's class directory, if the images are in class directories.
        options: Supplies `label_column` and `target`.
        file: The label file, for error messages.

    Raises:
        InputError: Several columns could be the label, or they are a multilabel or regression target.
    """
    if not any(column.values for column in columns):
        return None
    configured_columns = [get_column(columns, name, "task.label_column", file) for name in options.label_column_names]
    if len(configured_columns) == 1:
        return LabelColumn(configured_columns[0].cells, configured_columns[0].name)
    if configured_columns:
        return _decode_one_hot_columns(configured_columns, options, file)

    candidates = [column for column in columns if column.values and not _is_row_id(column)]
    flag_columns = [column for column in candidates if column.flags is not None]
    informative_columns = [
        column for column in candidates if len(column.values) > 1 and not _METADATA_NAME.fullmatch(column.words)
    ]
    has_only_flags = len(flag_columns) > 1 and all(column.flags is not None for column in informative_columns)
    if has_only_flags and is_one_hot(flag_columns):
        return _decode_one_hot_columns(flag_columns, options, file)
    for pattern in _LABEL_NAME_PATTERNS:
        named_columns = [column for column in candidates if pattern.fullmatch(column.words)]
        if named_columns:
            return _choose_equivalent_column(named_columns, file)
    if has_only_flags:
        return _decode_one_hot_columns(flag_columns, options, file)
    if directory_labels and any(is_one_to_one(column.cells, directory_labels) for column in informative_columns):
        return None
    if directory_labels is not None or len(candidates) > 1:
        candidates = informative_columns
    if not candidates:
        return None
    return _choose_column_by_values(candidates, file)


def _is_row_id(column: Column) -> bool:
    """Return whether a column identifies rows, as ids, captions and row numbers do. Other numbers may be a target."""
    if has_label_name(column):
        return False
    row_count = len(column.cells)
    if _ID_NAME.fullmatch(column.words):
        return len(column.values) == row_count
    if row_count < _MIN_INFERRED_ID_ROW_COUNT:
        return False
    if not column.is_numeric:
        return len(column.values) > _MIN_DISTINCT_ID_FRACTION * row_count
    return any(column.values == {str(start + index) for index in range(row_count)} for start in (0, 1))


def _choose_column_by_values(candidates: Sequence[Column], file: Path) -> LabelColumn:
    """Return the label among columns of which none is named like a label."""
    text_columns = [column for column in candidates if not column.is_numeric]
    if len(candidates) > 1 and not text_columns:
        target = "multilabel" if all(len(column.values) == 2 for column in candidates) else "regression"
        raise InputError(
            f"{file} has several numbers for each image ({format_names(column.name for column in candidates)}). That "
            f"is a {target} target, which is not supported yet. If one is a class, name it in task.label_column"
        )
    if len(text_columns) == 1 and text_columns[0].name.isdecimal():
        candidates = text_columns  # A file without a header: a class, and numbers such as a bounding box.
    return _choose_equivalent_column(candidates, file)


def _choose_equivalent_column(columns: Sequence[Column], file: Path) -> LabelColumn:
    """Return one of columns that encode the same labels, preferring text: `class_name` rather than `class_id`."""
    flag_columns = [column for column in columns if column.flags is not None]
    if len(flag_columns) > 1 or not all(is_one_to_one(column.cells, columns[0].cells) for column in columns[1:]):
        names = format_names(column.name for column in columns)
        raise InputError(
            f"{file}: any of the columns {names} could be the label; name one in task.label_column, or list the "
            "one-hot columns there"
        )
    column = next((column for column in columns if not column.is_numeric), columns[0])
    return LabelColumn(column.cells, column.name)


def _decode_one_hot_columns(columns: Sequence[Column], options: DiscoveryOptions, file: Path) -> LabelColumn:
    if any(column.values and column.flags is None for column in columns):
        raise InputError(f"{file}: task.label_column names several columns, so they must hold only 0 and 1")
    flags = [column.flags or [False] * len(column.cells) for column in columns]
    indices = decode_one_hot(np.array(flags).T, str(file), options.target)
    labels_by_index = {index: column.name for index, column in enumerate(columns) if not is_unlabeled_name(column.name)}
    return LabelColumn(["" if index is None else labels_by_index.get(index, "") for index in indices], name=None)
