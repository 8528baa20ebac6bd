"""The score columns of a table under `reader_version` 1. Frozen, defects included, so that format 1 jobs resume."""

import re

from archwright.workers.data.csv_table import CsvTable

_SCORE_NAMES = (re.compile(r"valid|(val|dev)[\W_]|score$", re.IGNORECASE), re.compile("test", re.IGNORECASE))


def find_score_columns(table: CsvTable) -> list[int]:
    """Return the indices of the columns that are named like scores, the default score first."""
    return [index for pattern in _SCORE_NAMES for index, name in enumerate(table.header) if pattern.match(name)]
