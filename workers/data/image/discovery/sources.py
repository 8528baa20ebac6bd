"""The images and the candidate label files that belong to a `task.data`."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import zip_longest
from pathlib import Path

from archwright.core.errors import InputError
from archwright.core.text_files import read_text
from archwright.workers.data.formats import is_documentation, read_first_lines
from archwright.workers.data.image.discovery.image_index import ImageIndex
from archwright.workers.data.image.discovery.label_formats import LABEL_FILE_SUFFIXES
from archwright.workers.data.image.discovery.scanning import FileTree, is_hidden_name, is_ignored_path, is_image_name
from archwright.workers.data.split_names import HELD_OUT_SPLITS, find_split_word, infer_splits

_ANNOTATION_DIRECTORY = re.compile(r"annotations?|labels?|meta(data)?|splits?|lists?|csvs?", re.IGNORECASE)
_SAMPLE_SIZE = 100


def list_label_files(tree: FileTree, image_index: ImageIndex) -> dict[Path, str | None]:
    """Return the files that could hold labels, each with the split that its name denotes.

    A text file named like an image, such as its caption or bounding boxes, is excluded.
    """
    files = []
    for path in tree.other_files:
        if not path.lower().endswith(LABEL_FILE_SUFFIXES):
            continue
        is_image_annotation = path.endswith(".txt") and image_index.has_image_named(path.removesuffix(".txt"))
        if not is_image_annotation and not is_documentation(Path(path)):
            files.append(Path(path))
    return _infer_file_splits(files)


def list_sibling_files(file: Path, ignore_patterns: Sequence[str]) -> dict[Path, str | None]:
    """Return a label file and, if it is a training split, its held-out counterparts: `test.csv` for `train.csv`."""
    mention = find_split_word(file.stem)
    siblings = [file]
    if mention.split == "train":
        for sibling in sorted(file.parent.iterdir()):
            sibling_mention = find_split_word(sibling.stem)
            is_counterpart = (
                sibling_mention.split in HELD_OUT_SPLITS and sibling_mention.other_words == mention.other_words
            )
            is_excluded = is_hidden_name(sibling.name) or is_ignored_path(sibling.name, ignore_patterns)
            if is_counterpart and sibling.suffix == file.suffix and not is_excluded:
                siblings.append(sibling)
    return _infer_file_splits(siblings)


def index_listed_images(files: Sequence[Path], ignore_patterns: Sequence[str]) -> ImageIndex:
    """Return the images that label files could refer to.

    If most of the listed paths exist, the index has the images in those paths' directories. Otherwise it has all the
    images below the files' directory, or below the parent of a directory that is named like `annotations`.
    """
    directories: set[str] = set()
    for file in files:
        paths = _find_image_paths(file)
        stride = len(paths) // _SAMPLE_SIZE + 1
        sampled_paths = paths[::stride]
        existing_paths = list(filter(os.path.isfile, sampled_paths))
        if len(existing_paths) <= len(sampled_paths) / 2:
            return _index_nearby_images(file, ignore_patterns)
        directories.update(path.rpartition("/")[0] for path in paths)
    return _index_directories(directories, files[0].parent, ignore_patterns)


def has_image_references(file: Path) -> bool:
    """Return whether a file has a column of the names or ids of images in or below its directory."""
    rows = [re.split(r"[,;\t|]|\s+", line.replace('"', "")) for line in read_first_lines(file)]
    if not rows:
        return False
    try:
        image_index = _index_nearby_images(file, ignore_patterns=())
    except InputError:  # An unreadable neighboring directory is not an error in this file.
        return False
    for cells in zip_longest(*rows, fillvalue=""):
        match_count = sum(1 for cell in set(cells) if image_index.has_image_named(cell))
        if match_count >= len(rows) / 2:
            return True
    return False


def _index_directories(directories: set[str], label_directory: Path, ignore_patterns: Sequence[str]) -> ImageIndex:
    """Index the images directly in `directories`. `ignore_patterns` are relative to `label_directory`."""
    images_by_normalized_path = {}
    for directory in sorted(directories):
        relative_path = Path(os.path.relpath(directory, label_directory))
        if any(is_ignored_path(str(path), ignore_patterns) for path in (relative_path, *relative_path.parents[:-1])):
            continue
        with suppress(OSError, ValueError):  # The images of an invalid directory are reported as missing.
            for name in sorted(os.listdir(directory)):  # noqa: PTH208 (a Path for each of a million files is slow)
                is_excluded = is_hidden_name(name) or is_ignored_path(f"{relative_path}/{name}", ignore_patterns)
                if is_image_name(name) and not is_excluded:
                    image = f"{directory}/{name}"
                    images_by_normalized_path[os.path.normpath(image)] = image
    normalized_paths = sorted(images_by_normalized_path)
    parents = [path.rpartition("/")[0] for path in normalized_paths]
    root = os.path.commonpath([os.path.normpath(label_directory), *parents])
    return ImageIndex(root, [images_by_normalized_path[path] for path in normalized_paths])


def _index_nearby_images(file: Path, ignore_patterns: Sequence[str]) -> ImageIndex:
    root = file.absolute().parent
    if _ANNOTATION_DIRECTORY.fullmatch(root.name):
        root = root.parent
    return ImageIndex(str(root), FileTree(root, ignore_patterns).root.list_images())


def _find_image_paths(file: Path) -> list[str]:
    """Return the absolute path of each cell that has an image suffix, whatever the file's delimiter."""
    text = read_text(file).replace("\\", "/")
    cells = ((quoted or unquoted).strip() for quoted, unquoted in re.findall(r'"([^"\n]*)"|([^,;\t|"\n]+)', text))
    references = filter(is_image_name, cells)
    return [path if path.startswith("/") else f"{file.parent}/{path.removeprefix('./')}" for path in references]


def _infer_file_splits(files: Iterable[Path]) -> dict[Path, str | None]:
    """Return the split that each file's name mentions among any other words, as in `val_annotations.txt`."""
    files_by_directory = defaultdict(list)
    for file in files:
        files_by_directory[file.parent].append(file)
    splits: dict[Path, str | None] = {}
    for siblings in files_by_directory.values():
        sibling_splits = infer_splits(file.stem for file in siblings)
        splits |= {file: sibling_splits.get(file.stem) or find_split_word(file.stem).split for file in siblings}
    return splits
