"""Parsing of a label file into a path column and other columns, with or without a header and a delimiter."""

import re
from dataclasses import dataclass
from pathlib import Path

from archwright.core.errors import InputError
from archwright.workers.data.csv_table import TOTAL_ROW_LABEL
from archwright.workers.data.image.discovery.columns import Column, get_column
from archwright.workers.data.image.discovery.image_index import ImageIndex
from archwright.workers.data.image.discovery.label_formats import (
    Rows,
    parse_csv_rows,
    parse_json_lines,
    parse_list_rows,
)
from archwright.workers.data.image.discovery.references import PathColumn, find_path_column, match_column
from archwright.workers.data.image.discovery.scanning import is_image_name

_MAX_HEAD_CHARACTER_COUNT = 2**18
_PATH_HEADER = re.compile(r"(file|image|img).?(name|path|id)?|path|id", re.IGNORECASE)


@dataclass(frozen=True)
class ParsedColumns:
    """The columns of a label file, without the rows that name no image."""

    path_column: PathColumn
    other_columns: list[Column]


def has_image_mention(text: str, image_index: ImageIndex) -> bool:
    """Return whether the start of `text` names an image. Other files are not parsed, and so cause no errors."""
    head = re.sub(r"(?<=\d)\.0\b", "", text[:_MAX_HEAD_CHARACTER_COUNT])  # The id 7 may be written as `7.0`.
    cells = {cell.strip() for cell in re.split(r'[,;\t|"\n]', head)}
    candidates = cells | set(head.split()) | set(head.split("\n"))
    return any(_is_image_reference(candidate, image_index) for candidate in candidates)


def parse_columns(
    file: Path, text: str, image_index: ImageIndex, path_column_name: str | int | None
) -> ParsedColumns | None:
    """Parse a file as JSON lines or CSV, or else as a whitespace-separated list. None if no column names images.

    Args:
        file: The label file.
        text: Its content.
        image_index: The images that it may name.
        path_column_name: `task.path_column`.

    Raises:
        InputError: A .jsonl, .csv or .tsv file is malformed, or the path column is unknown or ambiguous.
    """
    delimited_rows = None
    csv_error = None
    if file.suffix.lower() == ".jsonl":
        delimited_rows = parse_json_lines(file, text)
    else:
        try:
            delimited_rows = parse_csv_rows(file)
        except InputError as error:
            csv_error = error
    if delimited_rows:
        columns = _find_columns(file, delimited_rows, image_index, path_column_name)
        if columns:
            return columns

    candidates = [_find_columns(file, rows, image_index, path_column_name) for rows in parse_list_rows(text)]
    best_columns = max(filter(None, candidates), key=_rank_columns, default=None)
    has_several_lines = "\n" in text.strip()
    if best_columns is None and csv_error and file.suffix.lower() in (".csv", ".tsv") and has_several_lines:
        raise csv_error
    return best_columns


def _rank_columns(columns: ParsedColumns) -> tuple[int, int]:
    """Return a sort key that is higher for more matched images, and then for fewer dropped path components."""
    return columns.path_column.match_count, -columns.path_column.dropped_component_count


def _is_image_reference(cell: str, image_index: ImageIndex) -> bool:
    return bool(cell) and (is_image_name(cell) or image_index.has_image_named(cell))


def _find_columns(
    file: Path, rows: Rows, image_index: ImageIndex, path_column_name: str | int | None
) -> ParsedColumns | None:
    columns = _create_columns(rows, image_index)
    if not columns:
        return None
    if path_column_name is None or len(columns) == 1:
        path_column = find_path_column(columns, image_index, file)
    else:
        path_column = match_column(get_column(columns, path_column_name, "task.path_column", file), image_index, file)
    if path_column is None or not path_column.match_count:
        return None
    references = path_column.column.cells
    if not all(references):  # Remove the rows of units or notes.
        for column in columns:
            column.cells = [cell for cell, reference in zip(column.cells, references, strict=True) if reference]
    return ParsedColumns(path_column, [column for column in columns if column is not path_column.column])


def _create_columns(rows: Rows, image_index: ImageIndex) -> list[Column]:
    """Transpose the rows, without any header or totals. The first row is a header unless it names an image."""
    first_row = rows[0]
    has_path_header = any(_PATH_HEADER.fullmatch(cell) for cell in first_row)
    if has_path_header or not any(_is_image_reference(cell, image_index) for cell in first_row):
        names = first_row
        rows = [row for row in rows if row != first_row]  # Concatenated files repeat the header.
    else:
        names = [str(number) for number in range(1, len(first_row) + 1)]
    rows = [row for row in rows if not TOTAL_ROW_LABEL.fullmatch(row[0])]
    if not rows:
        return []
    columns = [Column(name, cells) for name, cells in zip(names, zip(*rows, strict=True), strict=True)]
    for column in columns:  # A spreadsheet or pandas may write the id 7 as `7.0`.
        if re.fullmatch(r"\d+[.,]0", column.cells[0]) and all(cell.endswith((".0", ",0")) for cell in column.cells):
            column.cells = [cell[: -len(".0")] for cell in column.cells]
    return columns
