"""Checks that a CSV file is a table of architectures, and not a dataset of examples."""

import math
import re
from collections.abc import Collection
from pathlib import Path

from archwright.core.errors import InputError
from archwright.workers.data.csv_table import CsvTable
from archwright.workers.data.formats import SUPPORTED_FORMATS, identify_unsupported_file, is_image_list
from archwright.workers.data.table.columns import is_metric_name

_MIN_COMBINATION_COVERAGE = 1e-4  # Of the combinations of decision values, the fraction that must have a row.
_MIN_DISTINCT_MEASUREMENT_FRACTION = 0.8
_MIN_WORDS_PER_SENTENCE = 5
_MIN_FEATURE_ROW_COUNT = 20
_MAX_OPERATION_COUNT = 16  # A column with more distinct words holds sentences, not lists of operations.
_TARGET_NAMES = ("label", "labels", "class", "target", "species", "y")


def validate_file_kind(file: Path) -> None:
    """Raise `InputError` if `file` holds another known kind of data, such as time series or image labels."""
    kind = identify_unsupported_file(file)
    if kind:
        raise InputError(f"{file} holds {kind}, which no task reads yet. {SUPPORTED_FORMATS}")
    if is_image_list(file):
        raise InputError(f"{file} lists images, not architectures; set task.kind: images")


def validate_scored_table(table: CsvTable, decision_indices: Collection[int]) -> None:
    """Raise `InputError` if the inferred decisions of a table with a score column look like measured features."""
    columns = [table.get_column(index) for index in decision_indices]
    if _is_sparse(table, decision_indices) or any(_is_measurement(cells, len(columns)) for cells in columns):
        raise _create_feature_table_error(table)


def validate_unscored_table(table: CsvTable) -> None:
    """Raise `InputError` if a table in which no score column was found looks like features with a target."""
    if any(is_metric_name(name) for name in table.header):
        return
    has_target = any(name.lower() in _TARGET_NAMES for name in table.header)
    if has_target or _is_sparse(table, range(len(table.header) - 1)):
        raise _create_feature_table_error(table)


def _create_feature_table_error(table: CsvTable) -> InputError:
    return InputError(
        f"{table.file} looks like a table of features, which no task reads yet. {SUPPORTED_FORMATS}. If its rows "
        "are architectures, name their columns in task.decisions"
    )


def _is_sparse(table: CsvTable, indices: Collection[int]) -> bool:
    """Return whether the rows cover too few combinations of the columns' values for a search to find them."""
    combination_count = math.prod(len(set(table.get_column(index))) for index in indices)
    return len(table.rows) >= _MIN_FEATURE_ROW_COUNT and combination_count > len(table.rows) / _MIN_COMBINATION_COVERAGE


def _is_measurement(cells: list[str], decision_count: int) -> bool:
    """Return whether a column holds nearly unique sentences, or nearly unique floats and is not the only decision."""
    if len(cells) < _MIN_FEATURE_ROW_COUNT or len(set(cells)) < _MIN_DISTINCT_MEASUREMENT_FRACTION * len(cells):
        return False
    words = [word for cell in cells for word in cell.split() if word.isalpha()]
    has_sentences = len(words) > _MIN_WORDS_PER_SENTENCE * len(cells) and len(set(words)) > _MAX_OPERATION_COUNT
    float_count = sum(1 for cell in cells if re.fullmatch(r"-?\d*\.\d+", cell))
    return has_sentences or (decision_count > 1 and float_count > len(cells) / 2)
