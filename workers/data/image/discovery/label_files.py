"""Interpretation of each label file as a table of images, labels and splits."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from archwright.core.errors import InputError
from archwright.core.text_files import read_text
from archwright.workers.data.image.discovery.columns import Column, is_one_hot
from archwright.workers.data.image.discovery.image_index import ImageIndex
from archwright.workers.data.image.discovery.label_columns import LabelColumn, find_label_column, has_label_name
from archwright.workers.data.image.discovery.label_parsing import has_image_mention, parse_columns
from archwright.workers.data.image.discovery.layout import Example
from archwright.workers.data.image.discovery.options import DiscoveryOptions
from archwright.workers.data.image.discovery.references import resolve_references
from archwright.workers.data.image.discovery.split_columns import SplitColumns, has_split_name, read_split_columns
from archwright.workers.data.split_names import HELD_OUT_SPLITS

_PREDICTIONS_NAME = re.compile(r"submission|submit|sample.?sub|predict|preds", re.IGNORECASE)
_MIN_PLACEHOLDER_ROW_COUNT = 5  # In a test file of this many rows, a constant label is a placeholder.
_BOUNDING_BOX_COORDINATE_COUNT = 4


@dataclass(frozen=True)
class LabelTable:
    """The content of one label file. Each sequence has an element for each row."""

    file: Path
    references: Sequence[str]
    """The cells of the path column."""
    images: Sequence[str | None]
    """The path of each row's image, or None if it is missing."""
    file_split: str | None
    """The split that the file's name denotes."""
    row_splits: Sequence[str | None] | None = None
    """The splits that the file's columns give, if any."""
    label_column: LabelColumn | None = None
    is_predictions: bool = False
    """Whether the file is a sample submission, which only identifies the images that have no labels."""
    feature_names: frozenset[str] = frozenset()
    """If the file has labels, the names of its columns that are not the path, the label or the split."""


@dataclass(frozen=True)
class LabelFileReader:
    """Reads the label files of one dataset."""

    image_index: ImageIndex
    options: DiscoveryOptions
    directory_examples: Mapping[str, Example] = field(default_factory=dict)
    """The images that class directories label, by path."""
    configured_file: Path | None = None
    """The label file that `task.data` names, which is never skipped as unrelated."""

    def read_tables(self, file_splits: Mapping[Path, str | None]) -> list[LabelTable]:
        """Return a table for each file that gives labels or splits of the indexed images, test files last.

        Args:
            file_splits: The candidate files, each with the split that its name denotes.

        Raises:
            InputError: A file names images, but is malformed or ambiguous, or has an unsupported target.
        """
        tables = []
        feature_names: set[str] = set()
        for file in sorted(file_splits, key=lambda file: file_splits[file] == "test"):
            try:
                table = self._read_table(file, file_splits[file], feature_names)
            except InputError as error:
                if file == self.configured_file:
                    raise
                is_encoding_error = isinstance(error.__cause__, UnicodeDecodeError)
                if is_encoding_error and file.suffix.lower() == ".txt" and not file_splits[file]:
                    continue  # Probably documentation in another encoding.
                raise InputError(f"{error}. If this is not a label file, add it to task.ignore") from error
            if table and (table.label_column or table.row_splits or table.file_split or file == self.configured_file):
                tables.append(table)
                feature_names |= table.feature_names
        return tables

    def _read_table(self, file: Path, file_split: str | None, known_feature_names: set[str]) -> LabelTable | None:
        text = read_text(file)
        if not has_image_mention(text, self.image_index):
            return None
        parsed_columns = parse_columns(file, text, self.image_index, self.options.path_column)
        if parsed_columns is None:
            return None
        path_column = parsed_columns.path_column
        columns = parsed_columns.other_columns
        references = path_column.column.cells
        if _PREDICTIONS_NAME.search(file.name) and file != self.configured_file:
            # Two matches are kept, since an id may match both a training image and a test image.
            matches = [image for reference in references for image in path_column.find_images(reference)[:2]]
            return LabelTable(file, references=matches, images=matches, file_split="test", is_predictions=True)
        if not file_split and _is_class_list(references, columns):
            return None

        column_names = {column.name.casefold() for column in columns}
        has_configured_split_column = str(self.options.split_column).casefold() in column_names
        if file_split not in HELD_OUT_SPLITS or has_configured_split_column:
            split_columns = read_split_columns(columns, self.options, file)
        elif len(columns) == 1 and has_split_name(columns[0]):  # `list_eval_partition.csv` is not the valid split.
            file_split = None
            split_columns = read_split_columns(columns, self.options, file)
        else:
            split_columns = self._read_held_out_split_columns(columns, file)
        row_splits = split_columns.row_splits
        effective_splits = [split or file_split for split in row_splits or [None] * len(references)]
        images = resolve_references(path_column, columns, effective_splits, self.image_index, file)
        table = LabelTable(file, references, images, file_split, row_splits)

        columns = [column for column in columns if column not in split_columns.columns]
        if row_splits is None and self._is_bounding_box_file(table, columns):
            return None
        if file_split == "test":  # A competition's `test.csv` has the columns of `train.csv`, except the label.
            columns = [column for column in columns if column.name not in known_feature_names]
        label_column = self._find_label_column(table, columns)
        if label_column is None:
            return table
        return replace(table, label_column=label_column, feature_names=_get_feature_names(columns, label_column))

    def _read_held_out_split_columns(self, columns: Sequence[Column], file: Path) -> SplitColumns:
        """Let a column divide a file such as `test.csv` into valid and test, but disregard one such as `fold`."""
        if self.options.split_column is None:
            with suppress(InputError):
                return read_split_columns(columns, self.options, file)
        return read_split_columns(columns, replace(self.options, split_column=False), file)

    def _is_bounding_box_file(self, table: LabelTable, columns: Sequence[Column]) -> bool:
        """Return whether a file is inside a class directory and has only coordinates of that class's images."""
        if len(columns) < _BOUNDING_BOX_COORDINATE_COUNT or is_one_hot(columns) or any(map(has_label_name, columns)):
            return False
        if not all(column.is_numeric for column in columns):
            return False
        parent_names = (table.file.parent.name, table.file.parent.parent.name)
        examples = [self.directory_examples.get(image) for image in table.images if image]
        return all(example is not None and example.label in parent_names for example in examples)

    def _find_label_column(self, table: LabelTable, columns: Sequence[Column]) -> LabelColumn | None:
        if self.options.layout not in (None, "label_files"):  # The directories are declared to be the classes.
            return None
        if table.file_split == "test":
            column_names = {column.name.casefold() for column in columns}
            are_constant = all(len(column.values) <= 1 for column in columns)
            is_placeholder = are_constant and len(table.images) >= _MIN_PLACEHOLDER_ROW_COUNT
            if is_placeholder or not column_names.issuperset(self.options.label_column_names):
                return None
        existing_images = [image for image in table.images if image]
        directory_labels = None
        if existing_images and all(image in self.directory_examples for image in existing_images):
            directory_labels = [self.directory_examples[image].label if image else None for image in table.images]
        return find_label_column(columns, directory_labels, self.options, table.file)


def _is_class_list(references: Sequence[str], columns: Sequence[Column]) -> bool:
    """Return whether the rows are like `0,cat` and `1,dog`, whose indices match `0.png` and `1.png` by coincidence."""
    is_numbered = all(reference.isdecimal() for reference in references)
    return is_numbered and all(len(column.values) == len(references) for column in columns)


def _get_feature_names(columns: Sequence[Column], label_column: LabelColumn) -> frozenset[str]:
    if label_column.name is None:
        columns = [column for column in columns if column.flags is None]
    names = (column.name for column in columns if column.name != label_column.name)
    return frozenset(name for name in names if not name.isdecimal())  # A number is not a name from a header.
