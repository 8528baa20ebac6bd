"""The binary and pickle formats of CIFAR-10 and CIFAR-100."""

import pickle
from pathlib import Path
from typing import Any, override

import numpy as np

from archwright.core.text_files import read_text
from archwright.workers.data.image.arrays import ImageArrays, LabeledArray
from archwright.workers.data.split_names import SPLIT_NAMES, find_format1_split

CIFAR100_NAMES_FILE = "fine_label_names.txt"
CIFAR100_METADATA_FILE = "meta"
_IMAGE_BYTE_COUNT = 3 * 32 * 32


def parse_binary_batches(batch_files: list[Path], names_file: Path) -> ImageArrays:
    """Return the arrays of .bin batches, with the class names in `names_file` if it exists."""
    label_byte_count = 2 if names_file.name == CIFAR100_NAMES_FILE else 1  # CIFAR-100 has a coarse label first.
    record_byte_count = label_byte_count + _IMAGE_BYTE_COUNT
    batches = {}
    for file in batch_files:
        if file.stat().st_size % record_byte_count:
            raise ValueError(f"the size of {file.name} is not a multiple of its {record_byte_count}-byte records")
        records = np.fromfile(file, np.uint8).reshape(-1, record_byte_count)
        batches[file] = LabeledArray(records[:, label_byte_count:], records[:, label_byte_count - 1])
    class_names = read_text(names_file).split() if names_file.is_file() else []
    return _concatenate_batches(batches, class_names)


def parse_pickled_batches(batch_files: list[Path], metadata_file: Path) -> ImageArrays:
    """Return the arrays of pickled batches, as torchvision stores them, without running code from the files."""
    key_prefix = "fine_" if metadata_file.name == CIFAR100_METADATA_FILE else ""
    batches = {}
    for file in batch_files:
        batch = _load_pickle(file)
        batches[file] = LabeledArray(batch["data"], batch[f"{key_prefix}labels"])
    return _concatenate_batches(batches, _load_pickle(metadata_file)[f"{key_prefix}label_names"])


def _concatenate_batches(batches: dict[Path, LabeledArray], class_names: list[str]) -> ImageArrays:
    splits = {}
    for split in SPLIT_NAMES:
        split_batches = [
            batch for file, batch in batches.items() if (find_format1_split(file.name) or "train") == split
        ]
        if split_batches:
            images = np.concatenate([batch.images for batch in split_batches]).reshape(-1, 3, 32, 32)
            splits[split] = LabeledArray(images, np.concatenate([batch.labels for batch in split_batches]))
    if "train" not in splits:
        raise ValueError("no training batch was found")
    return ImageArrays(splits, class_names, flip_invariant=True)


def _load_pickle(file: Path) -> Any:
    with file.open("rb") as stream:
        return _ArrayUnpickler(stream, encoding="latin1").load()


class _ArrayUnpickler(pickle.Unpickler):
    """Allows only the callables that NumPy arrays and byte strings need."""

    @override
    def find_class(self, module: str, name: str) -> Any:
        if module.partition(".")[0] == "numpy" and name in ("_reconstruct", "ndarray", "dtype"):
            return super().find_class("numpy._core.multiarray" if name == "_reconstruct" else "numpy", name)
        if (module, name) == ("_codecs", "encode"):  # Python 3 pickles bytes this way in protocol 2.
            return str.encode
        raise pickle.UnpicklingError(f"unpickling a file would call {module}.{name}")
