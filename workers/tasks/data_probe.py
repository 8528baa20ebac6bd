"""A summary of the data given to `init`, which each task kind inspects in `can_read`."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from archwright.workers.data import formats
from archwright.workers.data.image.discovery.scanning import FileTree

_SAMPLED_FILE_COUNT = 20
_MIN_TABLE_ROW_COUNT = 5
_MIN_MATCHING_ROW_FRACTION = 0.95  # In a table, at least this fraction of the rows have the same column count.
_MIN_LABELED_ROW_FRACTION = 0.9
_FASTTEXT_LABEL_PREFIX = "__label__"


@dataclass
class DataProbe:
    """A file, directory or function. A directory is scanned at most once, however many kinds inspect it.

    Attributes:
        path: The file or directory, or the `file.py:function` reference.
        is_function: Whether `path` is such a reference.
    """

    path: Path
    is_function: bool = False

    @cached_property
    def _file_tree(self) -> FileTree | None:
        return FileTree(self.path) if self.path.is_dir() else None

    @property
    def image_count(self) -> int:
        """The number of image files under the directory, or 0 if `path` is not a directory."""
        return self._file_tree.root.image_count if self._file_tree else 0

    @cached_property
    def non_image_files(self) -> list[Path]:
        """The files under the directory that are not images. The list is empty if `path` is not a directory."""
        if self._file_tree is None:
            return []
        return [Path(file) for file in self._file_tree.other_files]

    @cached_property
    def data_files(self) -> list[Path]:
        """The `non_image_files` other than documentation, such as a README or a license."""
        return [file for file in self.non_image_files if not formats.is_documentation(file)]

    @cached_property
    def text_files(self) -> list[Path]:
        """The `data_files` with the extension `.txt`."""
        return [file for file in self.data_files if file.suffix.lower() == ".txt"]

    @cached_property
    def has_prose_files(self) -> bool:
        """Whether most of an evenly spaced sample of the `text_files` contain prose."""
        stride = len(self.text_files) // _SAMPLED_FILE_COUNT + 1
        sampled_files = self.text_files[::stride]
        prose_files = [file for file in sampled_files if is_prose(file)]
        return len(prose_files) > len(sampled_files) / 2

    def is_supported_file(self, *suffixes: str) -> bool:
        """Return whether `path` is a file with one of `suffixes` that isn't in a format known to be unsupported."""
        if self.path.is_dir() or self.path.suffix.lower() not in suffixes:
            return False
        return formats.identify_unsupported_file(self.path) is None


def is_prose(file: Path) -> bool:
    """Return whether the start of `file` is mostly words, and is neither a list of labeled examples nor a table."""
    lines = formats.read_first_lines(file)
    tokens = re.findall(r"\w+", " ".join(lines))
    words = [token for token in tokens if token[0].isalpha()]
    if len(words) <= len(tokens) / 2:
        return False
    if formats.is_image_list(file) or lines[0].startswith(_FASTTEXT_LABEL_PREFIX):
        return False
    if len(lines) < _MIN_TABLE_ROW_COUNT:
        return True
    return not any(_is_table(lines, separator) for separator in ("\t", ",", ";", None))


def _is_table(lines: list[str], separator: str | None) -> bool:
    """Return whether `lines` are rows of fields. A `separator` of None means any whitespace."""
    rows = [line.split(separator) for line in lines]
    row_counts_by_column_count = Counter(len(row) for row in rows)
    column_count, matching_row_count = row_counts_by_column_count.most_common(1)[0]
    if column_count == 1 or matching_row_count < _MIN_MATCHING_ROW_FRACTION * len(rows):
        return False
    if separator == "\t":
        return True
    if separator is None and column_count > 2:  # With whitespace, only a value and a label count as a table.
        return False
    # Prose has commas and spaces too, so these separators also require a numeric label at one end of the row.
    labeled_rows = [row for row in rows if _is_numeric(row[0]) or _is_numeric(row[-1])]
    return len(labeled_rows) >= _MIN_LABELED_ROW_FRACTION * len(rows)


def _is_numeric(field: str) -> bool:
    return re.fullmatch(r"\s*[+-]?[\d.]+", field) is not None
