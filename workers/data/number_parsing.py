"""Numbers in the cells of a table, with a decimal point or a decimal comma."""

import math
import re
import unicodedata
from collections.abc import Iterable
from enum import Enum

BLANK_CELLS = ("", "na", "n/a", "#n/a", "nan", "null", "none", "-")
"""The lowercase cells that denote a missing number."""

_PLAIN_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d{1,3})?", re.ASCII | re.IGNORECASE)
# Both allow the other mark as the thousands separator: 1,234.5 and 1.234,5.
_POINT_NUMBER = re.compile(r"[+-]?(([1-9]\d{0,2}(,\d{3})+|\d+)(\.\d*)?|\.\d+)([eE][+-]?\d+)?")
_COMMA_NUMBER = re.compile(r"[+-]?(([1-9]\d{0,2}(\.\d{3})+|\d+)(,\d*)?|,\d+)([eE][+-]?\d+)?")
_DIGIT_GROUP_SPACE = re.compile(r"(?<=\d)[ '](?=\d{3})")


class DecimalMark(Enum):
    """The character between the integer part and the fractional part of a number."""

    POINT = "."
    COMMA = ","


def is_number(text: str) -> bool:
    """Return whether `text` is a decimal number with either decimal mark and no thousands separator."""
    return bool(_PLAIN_NUMBER.fullmatch(text))


def infer_decimal_mark(cells: Iterable[str]) -> DecimalMark | None:
    """Return the mark that most of the distinct, unambiguous numbers among `cells` use, or None for a tie."""
    texts = {_remove_digit_group_spaces(cell) for cell in cells}
    point_numbers = {text for text in texts if _POINT_NUMBER.fullmatch(text)}
    comma_numbers = {text for text in texts if _COMMA_NUMBER.fullmatch(text)}
    if len(point_numbers) == len(comma_numbers):  # Ambiguous numbers are in both sets.
        return None
    if len(point_numbers) > len(comma_numbers):
        return DecimalMark.POINT
    return DecimalMark.COMMA


def parse_numbers(cells: Iterable[str], decimal_mark: DecimalMark) -> dict[str, float | None]:
    """Map each distinct cell to its number, to NaN if it is blank, or to None if it is text.

    Args:
        cells: The cells of a column.
        decimal_mark: Resolves ambiguous cells such as `1,234`.
    """
    return {cell: _parse_number(cell, decimal_mark) for cell in set(cells)}


def _parse_number(cell: str, decimal_mark: DecimalMark) -> float | None:
    text = _remove_digit_group_spaces(cell)
    is_point_number = bool(_POINT_NUMBER.fullmatch(text))
    if _COMMA_NUMBER.fullmatch(text) and (decimal_mark is DecimalMark.COMMA or not is_point_number):
        return float(text.replace(".", "").replace(",", "."))
    if is_point_number:
        return float(text.replace(",", ""))
    if text.lower() in BLANK_CELLS:
        return math.nan
    return None


def _remove_digit_group_spaces(cell: str) -> str:
    return _DIGIT_GROUP_SPACE.sub("", unicodedata.normalize("NFKC", cell))
