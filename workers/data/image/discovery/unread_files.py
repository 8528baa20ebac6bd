"""Checks for files that discovery would misinterpret: splits in unsupported formats, and masks beside images."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from archwright.core.errors import InputError
from archwright.workers.data.formats import read_first_lines
from archwright.workers.data.image.discovery.image_index import ImageIndex
from archwright.workers.data.image.discovery.label_formats import LABEL_FILE_SUFFIXES
from archwright.workers.data.image.discovery.label_parsing import has_image_mention
from archwright.workers.data.image.discovery.layout import Example
from archwright.workers.data.split_names import HELD_OUT_SPLITS, parse_split_name, split_words

_STRUCTURED_TEXT_SUFFIXES = (".json", ".yaml", ".yml", ".xml")
_BINARY_SUFFIXES = (".mat", ".xlsx", ".xls", ".ods", ".npy", ".npz", ".pkl", ".pickle", ".parquet")
_SPLIT_FILE_WORDS = frozenset(("split", "splits", "datasplits", "partition", "partitions", "setid"))
_LIST_WORDS = frozenset(("labels", "annos", "annotations", "ids", "idx", "indices", "index", "names", "paths"))
_SPLIT_KEY = re.compile(r'"(split|partition|subset|test|val|valid|validation)"', re.IGNORECASE)
_MASK_NAME = re.compile(r"(?P<image>.+)(?P<suffix>[_ .-](?:mask|seg|segmentation|gt))(?:[_-]\d+)?", re.IGNORECASE)


def validate_no_unread_split(paths: Iterable[str], image_index: ImageIndex) -> None:
    """Raise `InputError` if one of the unread `paths` seems to hold the dataset's own split."""
    for file in map(Path, paths):
        if _is_likely_split_file(file, image_index):
            raise InputError(
                f"{file} seems to hold the dataset's own split, in an unsupported format. List the images' paths in "
                "train.txt and test.txt, or set task.split_column: false to draw a random split"
            )


def _is_likely_split_file(file: Path, image_index: ImageIndex) -> bool:
    suffix = file.suffix.lower()
    if suffix not in (*_STRUCTURED_TEXT_SUFFIXES, *_BINARY_SUFFIXES, *LABEL_FILE_SUFFIXES):
        return False
    if image_index.has_image_named(file.stem):  # One image's caption or bounding boxes.
        return False
    words = split_words(file.stem)
    if _SPLIT_FILE_WORDS.intersection(words):
        return True
    if suffix in LABEL_FILE_SUFFIXES:  # A `test.csv` that names unlabeled images, or none, has no usable split.
        return False
    if parse_split_name(" ".join(word for word in words if word not in _LIST_WORDS)) in HELD_OUT_SPLITS:
        return True
    if suffix in _BINARY_SUFFIXES:
        return False
    text = "\n".join(read_first_lines(file, line_count=None))
    return bool(_SPLIT_KEY.search(text)) and has_image_mention(text, image_index)


def validate_no_masks(examples: Sequence[Example]) -> None:
    """Raise `InputError` if a file such as `1_mask.png` is an example of the same class as `1.png`."""
    labels = {example.file.rpartition(".")[0]: example.label for example in examples}
    for stem, label in labels.items():
        match = _MASK_NAME.fullmatch(stem)
        if match and labels.get(match["image"]) == label:
            raise InputError(
                f"{stem} seems to be the mask of another image, not an example. "
                f'Set task.ignore: ["*{match["suffix"]}*"], or set task.layout to train on such images'
            )
