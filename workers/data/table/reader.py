"""The reader of the `table` task: a CSV file of architectures and their scores."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from archwright.core.errors import InputError
from archwright.workers.data.csv_table import TOTAL_ROW_LABEL, CsvTable, read_csv_table
from archwright.workers.data.dataset import Dataset, DatasetSummary, compute_digest
from archwright.workers.data.metadata import TableMetadata
from archwright.workers.data.number_parsing import BLANK_CELLS, DecimalMark, parse_numbers
from archwright.workers.data.table import columns, format1, validation

if TYPE_CHECKING:
    from archwright.workers.tasks.lookup_table.settings import TableSettings

_MAX_FOOTER_ROW_COUNT = 3


def read_table(settings: TableSettings, seed: int, include_test_split: bool) -> Dataset:
    """Read a table's decisions and numeric columns. Rows without a score are skipped.

    Args:
        settings: The job's `task` section.
        seed: Unused, since a table has no splits.
        include_test_split: Unused for the same reason.

    Returns:
        A dataset with `TableMetadata` and two arrays with a row for each architecture: `tokens`, the indices of its
        values in `choices`, and `numbers`, its values in `columns` (NaN where blank).

    Raises:
        InputError: The file is not a table of architectures, or has a repeated architecture or a score that is text.
    """
    file = Path(settings.data)
    is_format1 = settings.reader_version == 1
    should_validate_kind = not (is_format1 or settings.decisions)
    if should_validate_kind:
        validation.validate_file_kind(file)
    full_table = read_csv_table(file)
    find_score_columns = format1.find_score_columns if is_format1 else columns.find_score_columns
    score_indices = find_score_columns(full_table)
    if not (settings.score or score_indices):
        if should_validate_kind:
            validation.validate_unscored_table(full_table)
        column_names = ", ".join(full_table.header)
        raise InputError(f"{file}: name the score's column in task.score; the columns are {column_names:.400}")
    score_index = full_table.get_column_index(settings.score) if settings.score else score_indices[0]
    table = _select_scored_rows(full_table, score_index)

    first_score_index = min([score_index, *score_indices])
    decision_names = settings.decisions or [name for name in table.header[:first_score_index] if name]
    decision_indices = {name: table.get_column_index(name) for name in decision_names}
    if not decision_indices or score_index in decision_indices.values():
        raise InputError(f"{file}: name the decisions' columns, other than the score's, in task.decisions")
    if should_validate_kind:
        validation.validate_scored_table(table, decision_indices.values())
    other_indices = [
        index for index, name in enumerate(table.header) if name and index not in decision_indices.values()
    ]

    if is_format1:
        decimal_mark = table.decimal_mark
        parse_decision_values = columns.parse_numbers_or_text
    else:  # A decision such as `16,32` must not determine how the scores are parsed.
        decimal_mark = table.select_columns(other_indices).decimal_mark
        parse_decision_values = columns.parse_decision_values
    choices = {}
    token_columns = []
    for name, index in decision_indices.items():
        cells = table.get_column(index)
        values_by_cell = parse_decision_values(cells, decimal_mark)
        choices[name] = sorted(set(values_by_cell.values()))
        tokens_by_value = {value: token for token, value in enumerate(choices[name])}
        token_columns.append([tokens_by_value[values_by_cell[cell]] for cell in cells])
    _validate_distinct_rows(table, decision_names, token_columns)
    numeric_columns = _parse_numeric_columns(table, other_indices, score_index, decimal_mark)

    score_name = table.header[score_index]
    metadata = TableMetadata(choices=choices, columns=list(numeric_columns), score_column=score_name.lower())
    arrays = {
        "tokens": np.array(token_columns, dtype=np.int32).T,
        "numbers": np.array(list(numeric_columns.values()), dtype=float).T,
    }
    row_count = len(table.rows)
    return Dataset(
        metadata=metadata,
        arrays=arrays,
        description=f"{row_count:,} rows, scored by {score_name}",
        summary=DatasetSummary("score", {"train": row_count}, ignored=len(full_table.rows) - row_count),
        digest=compute_digest(metadata.to_stored(), list(choices), *arrays.values()),
    )


def _select_scored_rows(table: CsvTable, score_index: int) -> CsvTable:
    """Drop the rows that have no score, such as a row of units, and a spreadsheet's totals."""
    footer_start = len(table.rows) - _MAX_FOOTER_ROW_COUNT
    indices = []
    for index, row in enumerate(table.rows):
        is_total = index >= footer_start and TOTAL_ROW_LABEL.fullmatch(row[0])
        if row[score_index].lower() not in BLANK_CELLS and not is_total:
            indices.append(index)
    if not indices:
        raise InputError(f"{table.file}: the column {table.header[score_index]} is empty")
    return table.select_rows(indices)


def _validate_distinct_rows(table: CsvTable, decision_names: Sequence[str], token_columns: list[list[int]]) -> None:
    first_line_numbers: dict[tuple[int, ...], int] = {}
    token_rows = zip(*token_columns, strict=True)
    for line_number, tokens in zip(table.line_numbers, token_rows, strict=True):
        first_line_number = first_line_numbers.setdefault(tokens, line_number)
        if first_line_number != line_number:
            raise InputError(
                f"{table.file}: lines {first_line_number} and {line_number} have the same decisions "
                f"({', '.join(decision_names)}). If other columns are decisions too, list them all in task.decisions; "
                "tables of features are not supported yet"
            )


def _parse_numeric_columns(
    table: CsvTable, indices: Sequence[int], score_index: int, decimal_mark: DecimalMark
) -> dict[str, list[float | None]]:
    """Return the columns at `indices` that contain no text, by lowercase name. The score must be among them."""
    numeric_columns = {}
    for index in indices:
        cells = table.get_column(index)
        numbers_by_cell = parse_numbers(cells, decimal_mark)
        numbers = [numbers_by_cell[cell] for cell in cells]
        if None not in numbers:
            numeric_columns[table.header[index].lower()] = numbers
        elif index == score_index:
            row = numbers.index(None)
            raise InputError(
                f"{table.file}, line {table.line_numbers[row]}: {table.header[index]} is {cells[row]!r}, not a number"
            )
    return numeric_columns
