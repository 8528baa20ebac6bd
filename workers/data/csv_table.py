"""A lenient CSV parser for files that were exported from spreadsheets or edited by hand."""

import csv
import io
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Self

from archwright.core.errors import InputError, format_suggestion
from archwright.core.text_files import read_text
from archwright.workers.data.number_parsing import DecimalMark, infer_decimal_mark

TOTAL_ROW_LABEL = re.compile(r"(grand )?totals?:?", re.IGNORECASE)
"""Matches the first cell of a spreadsheet's row of totals."""

_DELIMITERS = ",;\t|"
_DELIMITER_SAMPLE_ROW_COUNT = 50
_NUMBER_SAMPLE_ROW_COUNT = 1000


@dataclass(frozen=True)
class CsvTable:
    """The cells of a CSV file, without surrounding whitespace."""

    file: Path
    header: list[str]
    rows: list[list[str]]
    """Each has at least as many cells as the header, and any further cells are empty."""
    line_numbers: list[int]
    """The line of the file, from 1, on which each row ends."""
    delimiter: str

    @cached_property
    def decimal_mark(self) -> DecimalMark:
        """The mark that most of the table's numbers use. A tie is resolved by the delimiter."""
        stride = len(self.rows) // _NUMBER_SAMPLE_ROW_COUNT + 1
        sampled_rows = self.rows[::stride]
        default_mark = DecimalMark.COMMA if self.delimiter == ";" else DecimalMark.POINT
        return infer_decimal_mark(cell for row in sampled_rows for cell in row) or default_mark

    def get_column_index(self, name: str) -> int:
        """Return the index of the column `name`, ignoring case.

        Raises:
            InputError: No column or several columns have that name.
        """
        names = [column_name.lower() for column_name in self.header]
        if name.lower() not in names:
            raise InputError(f"{self.file} has no column {name!r}; {format_suggestion(name, self.header)}")
        if names.count(name.lower()) > 1:
            raise InputError(f"{self.file} has more than one column named {name!r}")
        return names.index(name.lower())

    def get_column(self, index: int) -> list[str]:
        """Return each row's cell in the column `index`."""
        return [row[index] for row in self.rows]

    def select_columns(self, indices: Sequence[int]) -> Self:
        """Return a table of only the columns at `indices`."""
        rows = [[row[index] for index in indices] for row in self.rows]
        return replace(self, header=[self.header[index] for index in indices], rows=rows)

    def select_rows(self, indices: Sequence[int]) -> Self:
        """Return a table of only the rows at `indices`."""
        rows = [self.rows[index] for index in indices]
        return replace(self, rows=rows, line_numbers=[self.line_numbers[index] for index in indices])


def read_csv_table(file: Path) -> CsvTable:
    """Read a CSV file, inferring its delimiter and skipping empty rows, code fences and any title above the header.

    Raises:
        InputError: The file is not CSV, lacks a header or a row, or has a row that is longer than the header.
    """
    lines = ["\n" if line.startswith("```") else line for line in io.StringIO(read_text(file))]
    try:
        delimiter = max(_DELIMITERS, key=lambda candidate: _score_delimiter(lines, candidate))
        rows_by_line = _parse_rows(lines, delimiter)
    except csv.Error as error:
        raise InputError(f"{file} can't be read as CSV: {error}") from error
    if len(rows_by_line) < 2:
        raise InputError(f"{file} needs a header and at least one row, of two columns or more")
    header_line_number = min(rows_by_line)
    header = rows_by_line.pop(header_line_number)
    while not header[-1]:
        header.pop()
    for line_number, row in rows_by_line.items():
        if any(row[len(header) :]):
            raise InputError(f"{file}, line {line_number}: {len(row)} cells, but the header has {len(header)}")
        row.extend([""] * (len(header) - len(row)))
    return CsvTable(file, header, list(rows_by_line.values()), list(rows_by_line), delimiter)


def _parse_rows(lines: list[str], delimiter: str) -> dict[int, list[str]]:
    """Return the non-empty rows by line number, starting at the header: the first row with two values or more."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows_by_line: dict[int, list[str]] = {}
    for raw_row in reader:
        row = [cell.strip() for cell in raw_row]
        value_count = len(row) - row.count("")
        min_value_count = 1 if rows_by_line else 2
        if value_count >= min_value_count:
            rows_by_line[reader.line_num] = row
    return rows_by_line


def _score_delimiter(lines: list[str], delimiter: str) -> tuple[int, int]:
    """Return a sort key: how many of the first rows have the most common cell count, and then that cell count."""
    rows = islice(csv.reader(lines, delimiter=delimiter), _DELIMITER_SAMPLE_ROW_COUNT)
    row_counts_by_cell_count = Counter(len(row) for row in rows if len(row) > 1)
    return max(((row_count, cell_count) for cell_count, row_count in row_counts_by_cell_count.items()), default=(0, 0))
