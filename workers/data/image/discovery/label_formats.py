"""The formats of a label file: CSV, JSON lines, and whitespace-separated lists."""

import json
import re
from pathlib import Path

from archwright.core.errors import InputError
from archwright.workers.data.csv_table import read_csv_table
from archwright.workers.data.formats import IMAGE_SUFFIXES
from archwright.workers.data.number_parsing import is_number
from archwright.workers.data.split_names import find_split_word

LABEL_FILE_SUFFIXES = (".csv", ".tsv", ".txt", ".lst", ".list", ".jsonl")
Rows = list[list[str]]
"""Rows of equal length. The first may be a header."""
_PATH_AND_REST = re.compile(rf"(?P<path>.+?\.(?:{IMAGE_SUFFIXES}))\s+(?P<rest>.+)", re.IGNORECASE)
_MAX_PATH_LINE_LENGTH = 4096  # Bounds the backtracking of `_PATH_AND_REST`.


def parse_csv_rows(file: Path) -> Rows:
    """Return the rows of a CSV file, or raise `InputError` if it is malformed."""
    table = read_csv_table(file)
    return [row[: len(table.header)] for row in (table.header, *table.rows)]


def parse_json_lines(file: Path, text: str) -> Rows:
    """Return a header of all the keys in the JSON lines `text`, then a row for each line.

    Raises:
        InputError: A line is not a JSON object.
    """
    try:
        records = [dict(json.loads(line)) for line in text.split("\n") if line.strip()]
    except (ValueError, TypeError) as error:
        raise InputError(f"{file} must hold one JSON object on each line: {error}") from error
    header = list(dict.fromkeys(key for record in records for key in record))
    rows = [["" if record.get(key) is None else str(record[key]) for key in header] for record in records]
    return [header, *rows]


def parse_list_rows(text: str) -> list[Rows]:
    """Return the three interpretations of lines without a delimiter: `path`, `path label`, and `label path`."""
    lines = [line.strip() for line in text.split("\n") if line.strip() and not line.startswith("#")]
    if not lines:
        return []
    path_only_rows = [[line.strip('"')] for line in lines]
    path_first_rows = _split_trailing_fields([_split_after_path(line) for line in lines])
    label_first_rows = [_split_after_first_word(line) for line in lines]
    return [path_only_rows, path_first_rows, label_first_rows]


def _split_after_path(line: str) -> list[str]:
    """Return a line's leading path, which may contain spaces if it has an image suffix, and the rest."""
    if len(line) < _MAX_PATH_LINE_LENGTH:
        match = _PATH_AND_REST.fullmatch(line)
        if match:
            return [match["path"], match["rest"]]
    return _split_after_first_word(line)


def _split_after_first_word(line: str) -> list[str]:
    first_word, *rest = line.split(maxsplit=1)
    return [first_word, "".join(rest)]


def _split_trailing_fields(rows: Rows) -> Rows:
    """Divide the second cell of each [path, rest] row if it ends in a split name or in several numbers.

    Otherwise it is one label, such as `golden retriever` or `grade 2`.
    """
    fields_by_row = [rest.split() for _, rest in rows]
    field_counts = {len(fields) for fields in fields_by_row}
    if min(field_counts) < 2:
        return rows
    last_fields = [fields[-1] for fields in fields_by_row]
    if all(find_split_word(field).split for field in set(last_fields)):
        leading_rows = _split_trailing_fields([[path, rest.rsplit(maxsplit=1)[0]] for path, rest in rows])
        return [[*row, split_name] for row, split_name in zip(leading_rows, last_fields, strict=True)]
    ends_in_numbers = all(is_number(field) for fields in fields_by_row for field in fields[-2:])
    if ends_in_numbers and len(field_counts) == 1:
        return [[path, *fields] for (path, _), fields in zip(rows, fields_by_row, strict=True)]
    return rows
