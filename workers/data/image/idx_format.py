"""The IDX format of MNIST, Fashion-MNIST, EMNIST and QMNIST."""

import gzip
import lzma
import re
import string
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from archwright.workers.data.dataset import Array
from archwright.workers.data.image.arrays import ImageArrays, LabeledArray
from archwright.workers.data.split_names import SPLIT_NAMES, parse_format1_split_name

IDX_FILE_NAME = re.compile(
    r"(?P<prefix>.*?)(?P<split>train|test|t10k|val|valid|validation)[-_](?P<content>images|labels)"
    r"[-.]idx\d-(ubyte|int)(\.gz|\.xz)?"
)
_DTYPES_BY_CODE = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_FASHION_CLASSES = (
    "T-shirt/top",
    "Trouser",
    "Pullover",
    "Dress",
    "Coat",
    "Sandal",
    "Shirt",
    "Sneaker",
    "Bag",
    "Ankle boot",
)
_FASHION_FIRST_LABELS = [9, 0, 0, 3, 0, 2, 7, 2, 5, 5, 0, 9]
# These variants merge the two cases of each letter, except for the lowercase letters that are listed.
_EMNIST_MERGED_CHARACTERS = string.digits + string.ascii_uppercase + "abdefghnqrt"
_EMNIST_CHARACTERS = {
    "balanced": _EMNIST_MERGED_CHARACTERS,
    "bymerge": _EMNIST_MERGED_CHARACTERS,
    "byclass": string.digits + string.ascii_uppercase + string.ascii_lowercase,
    "letters": "?" + string.ascii_lowercase,  # Its labels start at 1.
}


@dataclass
class IdxFiles:
    """The image file and label file of each split of one dataset."""

    images: dict[str, Path] = field(default_factory=dict)
    labels: dict[str, Path] = field(default_factory=dict)


def find_idx_files(directory: Path) -> dict[str, IdxFiles]:
    """Return the datasets with training images in `directory`, sorted by file name prefix, such as `emnist-digits-`."""
    files_by_prefix: defaultdict[str, IdxFiles] = defaultdict(IdxFiles)
    for file in sorted(directory.glob("[!.]*idx*")):
        match = IDX_FILE_NAME.fullmatch(file.name)
        if match and file.is_file():
            split = parse_format1_split_name(match["split"])
            assert split is not None
            idx_files = files_by_prefix[match["prefix"]]
            files_by_split = idx_files.images if match["content"] == "images" else idx_files.labels
            files_by_split.setdefault(split, file)
    return {prefix: files for prefix, files in sorted(files_by_prefix.items()) if "train" in files.images}


def parse_idx_files(prefix: str, files: IdxFiles) -> ImageArrays:
    """Return the arrays of one item of `find_idx_files`, with the class names of Fashion-MNIST and EMNIST."""
    splits = {}
    for split in SPLIT_NAMES:
        if split not in files.images:
            continue
        if split not in files.labels:
            raise ValueError(f"{files.images[split].name} has no label file")
        label_records = _read_array(files.labels[split])
        labels = label_records.reshape(len(label_records), -1)[:, 0]  # In QMNIST, seven more integers follow the class.
        splits[split] = LabeledArray(_read_array(files.images[split]), labels)
    if prefix.lower().startswith("emnist"):
        return _convert_emnist(prefix.lower().removeprefix("emnist").strip("-_"), splits)
    # The files name no classes, so Fashion-MNIST is recognized by its first labels.
    if splits["train"].labels[: len(_FASHION_FIRST_LABELS)].tolist() == _FASHION_FIRST_LABELS:
        return ImageArrays(splits, _FASHION_CLASSES)
    return ImageArrays(splits)


def _read_array(file: Path) -> Array:
    content = file.read_bytes()
    if file.suffix == ".gz":
        content = gzip.decompress(content)
    elif file.suffix == ".xz":
        content = lzma.decompress(content)
    # The header is two zero bytes, the dtype code, the dimension count, and four bytes for each dimension's size.
    dtype = _DTYPES_BY_CODE[content[2]]
    dimension_count = content[3]
    shape = np.frombuffer(content, ">u4", count=dimension_count, offset=4).tolist()
    header_byte_count = 4 + 4 * dimension_count
    return np.frombuffer(content, dtype, offset=header_byte_count).reshape(shape)


def _convert_emnist(variant: str, splits: dict[str, LabeledArray]) -> ImageArrays:
    """Undo EMNIST's transposition of each image, and name each class that occurs by its character."""
    characters = _EMNIST_CHARACTERS.get(variant, string.digits)
    used_labels = np.unique(np.concatenate([labels for _, labels in splits.values()]))
    converted_splits = {
        split: LabeledArray(images.transpose(0, 2, 1), used_labels.searchsorted(labels))
        for split, (images, labels) in splits.items()
    }
    return ImageArrays(converted_splits, [characters[label] for label in used_labels])
