"""Image layouts under `reader_version` 1. Frozen, defects included, so that format 1 jobs keep their splits."""

import os
import re
import unicodedata
from pathlib import Path

from archwright.core.errors import InputError
from archwright.workers.data.csv_table import CsvTable, read_csv_table
from archwright.workers.data.image.discovery.layout import Example, Layout
from archwright.workers.data.labels import normalize_label_case
from archwright.workers.data.split_names import find_format1_split, parse_format1_split_name

_IMAGE_NAME = re.compile(r".*\.(png|jpe?g|jpe|jfif|bmp|gif|tiff?|webp|avif|heic|p[pgb]m)", re.IGNORECASE)


def read_layout(path: Path) -> Layout:
    """Return the examples of a directory or a CSV file, in the order that format 1 jobs had them."""
    if path.is_dir():
        return Layout(_read_directory(path))
    return Layout(_read_label_file(path), label_files=[str(path)])


def _is_visible(name: str) -> bool:
    return not name.startswith(".") and name not in ("__MACOSX", "@eaDir", "__pycache__")


def _list_subdirectories(directory: Path) -> list[Path]:
    return sorted(path for path in directory.iterdir() if _is_visible(path.name) and path.is_dir())


def _read_directory(directory: Path) -> list[Example]:
    subdirectories = _list_subdirectories(directory)
    splits = {}
    for subdirectory in subdirectories:
        split = find_format1_split(subdirectory.name)
        if split and _list_subdirectories(subdirectory):
            splits[subdirectory] = split
    if "train" not in splits.values():
        if len(subdirectories) == 1 and _list_subdirectories(subdirectories[0]):
            return _read_directory(subdirectories[0])
        splits = {directory: "train"} | splits
    examples = []
    for split_directory, split in splits.items():
        for class_directory in _list_subdirectories(split_directory):
            if class_directory not in splits:
                label = unicodedata.normalize("NFC", class_directory.name)
                examples += [Example(file, label, split) for file in _list_images(class_directory)]
    if not examples:
        raise InputError(f"found no images in {directory}; it needs a directory for each class")
    return examples


def _list_images(directory: Path) -> list[str]:
    files = []
    for parent, subdirectory_names, file_names in os.walk(directory, followlinks=True):
        subdirectory_names[:] = sorted(filter(_is_visible, subdirectory_names))
        files += [
            f"{parent}/{name}" for name in sorted(file_names) if _is_visible(name) and _IMAGE_NAME.fullmatch(name)
        ]
    return files


def _read_label_file(file: Path) -> list[Example]:
    table = read_csv_table(file)
    rows = table.rows
    path_column = next((index for index, cell in enumerate(rows[0]) if _IMAGE_NAME.fullmatch(cell)), None)
    if path_column is None:
        raise InputError(f"{file}, line {table.line_numbers[0]}: no cell is the path of an image")
    if _IMAGE_NAME.fullmatch(table.header[path_column]):  # There is no header.
        rows = [table.header, *rows]
    split_column = _find_column(table, ("split", "set", "subset", "part"))
    other_columns = [index for index, name in enumerate(table.header) if name]
    other_columns = [index for index in other_columns if index not in (path_column, split_column)]
    label_column = _find_column(table, ("label", "labels", "class", "category", "target"))
    if len(other_columns) == 1:
        label_column = other_columns[0]
    if label_column is None:
        raise InputError(f"{file}: no column is named label; the columns are {', '.join(table.header)}")
    spellings = normalize_label_case(row[label_column] for row in rows)
    examples = []
    for row in rows:
        split = "train" if split_column is None else parse_format1_split_name(row[split_column] or "train")
        if not (row[path_column] and row[label_column] and split):
            raise InputError(f"{file}: each row needs a path, a label and any split as train, val or test; got {row}")
        label = unicodedata.normalize("NFC", spellings[row[label_column]])
        examples.append(Example(str(file.parent / row[path_column].replace("\\", "/")), label, split))
    return examples


def _find_column(table: CsvTable, names: tuple[str, ...]) -> int | None:
    header = [name.lower() for name in table.header]
    return next((header.index(name) for name in names if name in header), None)
