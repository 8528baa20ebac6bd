"""Plain-text tables."""

from collections.abc import Iterable, Sequence

from archwright.reporting.formatting import escape_control_characters

type Row = Sequence[object]

_COLUMN_SEPARATOR = "  "


def format_table(rows: Iterable[Row]) -> str:
    """Return `rows`, which all have the same length, as left-aligned columns with one line for each row."""
    text_rows = [[_format_cell(value) for value in row] for row in rows]
    column_widths = [max(len(cell) for cell in column) for column in zip(*text_rows, strict=True)]
    lines = []
    for text_row in text_rows:
        padded_cells = [cell.ljust(width) for cell, width in zip(text_row, column_widths, strict=True)]
        lines.append(_COLUMN_SEPARATOR.join(padded_cells).rstrip())
    return "\n".join(lines)


def _format_cell(value: object) -> str:
    return escape_control_characters(str(value)).replace("\n", " ")
