"""The columns of a label file."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from archwright.core.errors import InputError, format_suggestion
from archwright.workers.data.labels import format_label, is_missing_label
from archwright.workers.data.number_parsing import is_number
from archwright.workers.data.split_names import normalize_words

_FLAG_VALUES = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}
_MAX_FLAG_SPELLING_COUNT = 20
_MIN_ONE_HOT_ROW_FRACTION = 0.95


@dataclass(eq=False)
class Column:
    """One column of a label file. Instances are compared and hashed by identity."""

    name: str
    """From the header. In a file without one, the column's number from 1."""
    cells: Sequence[str]

    @cached_property
    def words(self) -> str:
        """The name as lowercase words, separated by spaces."""
        return normalize_words(self.name)

    @cached_property
    def values(self) -> set[str]:
        """The distinct cells that are not blank or NA."""
        return {cell for cell in set(self.cells) if not is_missing_label(cell)}

    @cached_property
    def is_numeric(self) -> bool:
        """Whether all of `values` are numbers."""
        return all(map(is_number, self.values))

    @cached_property
    def flags(self) -> list[bool] | None:
        """Each cell as a Boolean, where a blank is false; None if the column has other values."""
        if not 0 < len(self.values) <= _MAX_FLAG_SPELLING_COUNT:
            return None
        texts = {value: format_label(unicodedata.normalize("NFKC", value)).lower() for value in self.values}
        if any(text not in _FLAG_VALUES for text in texts.values()):
            return None
        return [_FLAG_VALUES[texts.get(cell, "0")] for cell in self.cells]


def get_column(columns: Sequence[Column], name: str | int, setting_name: str, file: Path) -> Column:
    """Return the column `name`, ignoring case, or raise an `InputError` that mentions `setting_name` and `file`."""
    for column in columns:
        if column.name.casefold() == str(name).casefold():
            return column
    suggestion = format_suggestion(str(name), (column.name for column in columns))
    raise InputError(f"{setting_name}: {file} has no column {name!r}; {suggestion}")


def is_one_to_one(first: Sequence[str | None], second: Sequence[str | None]) -> bool:
    """Return whether each value of one sequence always occurs with the same value of the other, disregarding blanks."""
    pairs = {pair for pair in set(zip(first, second, strict=True)) if all(pair)}
    first_values = {first_value for first_value, _ in pairs}
    second_values = {second_value for _, second_value in pairs}
    return len(pairs) == len(first_values) == len(second_values)


def is_one_hot(columns: Sequence[Column]) -> bool:
    """Return whether there are several columns of flags, and nearly every row has exactly one true flag."""
    flags = [column.flags for column in columns if column.flags is not None]
    if len(columns) < 2 or len(flags) < len(columns):
        return False
    true_counts = [row.count(True) for row in zip(*flags, strict=True)]
    return max(true_counts) == 1 and sum(true_counts) >= _MIN_ONE_HOT_ROW_FRACTION * len(true_counts)
