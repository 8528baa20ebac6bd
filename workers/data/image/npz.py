"""Images in an .npz file. An array that could hold images, labels or a split is either used or reported as an error."""

import re
import zipfile
import zlib
from pathlib import Path

import numpy as np

from archwright.core.errors import InputError
from archwright.workers.data.dataset import Array
from archwright.workers.data.image.arrays import ImageArrays, LabeledArray, format_class_names, validate_not_time_series
from archwright.workers.data.image.conversion import Size
from archwright.workers.data.split_names import SPLIT_NAMES, find_split_word, parse_split_name, split_words

_CLASS_NAME_KEYS = ("classes", "class_names", "label_names", "target_names")
_SPLIT_ARRAY_WORDS = frozenset(
    (
        "split",
        "splits",
        "set",
        "subset",
        "part",
        "partition",
        "phase",
        "usage",
        "fold",
        "mask",
        "idx",
        "index",
        "indices",
    )
)
_FLAG_WORDS = frozenset(("is", "in", "mask", "flag"))
_IDENTIFIER_WORDS = frozenset(("id", "ids", "name", "names", "file", "files", "filename", "filenames", "path", "paths"))


def is_npz_file(path: Path) -> bool:
    """Return whether `path` is a file with the suffix .npz."""
    return path.is_file() and path.suffix.lower() == ".npz"


def load_npz(file: Path) -> dict[str, Array]:
    """Return the arrays of an .npz file by key, or raise `InputError` if it is damaged or needs unpickling."""
    try:
        with np.load(file, allow_pickle=False) as archive:
            return dict(archive)
    except (ValueError, OSError, EOFError, TypeError, zipfile.BadZipFile, zlib.error) as error:
        reason = str(error).partition(".")[0]  # NumPy's next sentence recommends unpickling.
        raise InputError(f"{file} is not an .npz file of plain arrays ({reason})") from error


def read_npz(file: Path, size: Size | None) -> ImageArrays:
    """Return the file's images and labels. Their shapes identify them, and their keys or a split array give the splits.

    Args:
        file: The .npz file.
        size: `task.size`. If it is set, arrays with the shape of sensor windows are accepted as images.

    Raises:
        InputError: An array is missing or has no known role.
    """
    arrays = load_npz(file)
    grayscale_shapes = [(*array.shape[1:], 1) for array in arrays.values() if array.ndim == 3]
    if grayscale_shapes and size is None:  # This check is first, since time series often have additional arrays.
        validate_not_time_series(grayscale_shapes, str(file))
    image_counts = {len(array) for array in arrays.values() if array.ndim > 2}
    classes = _pop_class_names(arrays)
    ignored_keys = [key for key, array in arrays.items() if _is_metadata(key, array, image_counts)]
    if image_counts:  # Otherwise the error below lists every array.
        arrays = {key: array for key, array in arrays.items() if key not in ignored_keys}

    split_array_key = None
    row_splits = None
    for key, array in arrays.items():
        row_splits = _parse_split_array(key, array)
        if row_splits is not None:
            split_array_key = key
            break
    splits = _group_arrays_by_split(file, arrays, split_array_key)
    if row_splits is not None:
        images, labels = splits["train"]
        has_equal_lengths = len(images) == len(labels) == len(row_splits)
        if len(splits) > 1 or not has_equal_lengths or "train" not in row_splits:
            raise InputError(f"{file}: {split_array_key} must give the split of every image, and some must be train")
        splits = {
            split: LabeledArray(images[row_splits == split], labels[row_splits == split])
            for split in SPLIT_NAMES
            if split in row_splits
        }
    notes = [f"ignored the arrays {', '.join(ignored_keys)}"] if ignored_keys else []
    return ImageArrays(splits, classes, notes=notes)


def _pop_class_names(arrays: dict[str, Array]) -> list[str]:
    """Remove and return the array of distinct class names, if there is one."""
    key = next((key for key in _CLASS_NAME_KEYS if key in arrays), None)
    if key is None or arrays[key].ndim != 1:
        return []
    names = arrays[key].tolist()
    if len(set(names)) < len(names):  # An array with repeated names holds each image's label.
        return []
    del arrays[key]
    return format_class_names(names)


def _group_arrays_by_split(
    file: Path, arrays: dict[str, Array], split_array_key: str | None
) -> dict[str, LabeledArray]:
    """Return the images and labels of each split that the keys mention. A key without a split belongs to train."""
    splits = {}
    for split in SPLIT_NAMES:
        keys = [key for key in arrays if key != split_array_key and (_find_key_split(key) or "train") == split]
        image_keys = [key for key in keys if arrays[key].ndim > 2]
        label_keys = [key for key in keys if key not in image_keys and not _get_key_words(key) <= _SPLIT_ARRAY_WORDS]
        if len(keys) == 2 and len(image_keys) == len(label_keys) == 1:
            splits[split] = LabeledArray(arrays[image_keys[0]], arrays[label_keys[0]])
        elif keys or split == "train":
            shapes = ", ".join(f"{key} {arrays[key].shape}" for key in keys or arrays)
            raise InputError(
                f"{file} needs one array of {split} images (N x H x W, with or without channels) and one of labels, "
                f"and has {shapes}. Name the arrays of each split like x_train, y_train, x_val and x_test, or add an "
                "array `split` of the words train, val and test, and remove the others. Feature vectors are not "
                "supported yet"
            )
    return splits


def _get_key_words(key: str) -> set[str]:
    """Return a key's words: `x` and `train` for each of `x_train`, `trainX` and `Xtrain`."""
    return set(split_words(_separate_xy_prefix(key)))


def _find_key_split(key: str) -> str | None:
    return find_split_word(_separate_xy_prefix(key)).split


def _separate_xy_prefix(key: str) -> str:
    return re.sub(r"^[xy](?=train|test|val)", r"\g<0> ", key, flags=re.IGNORECASE)


def _is_metadata(key: str, array: Array, image_counts: set[int]) -> bool:
    """Return whether an array is a scalar, a statistic or a list of unique identifiers, which no result depends on."""
    if array.ndim == 0:
        return True
    words = _get_key_words(key)
    if array.ndim > 2 or words & _SPLIT_ARRAY_WORDS:
        return False
    if len(array) in image_counts:
        return bool(words & _IDENTIFIER_WORDS) and len(np.unique(array)) == len(array)
    return _find_key_split(key) is None


def _parse_split_array(key: str, array: Array) -> Array | None:
    """Return each row's split if the array holds split names or a flag such as `is_test`, or else None."""
    if array.ndim != 1:
        return None
    words = _get_key_words(key)
    if array.dtype.kind in "US" and words & _SPLIT_ARRAY_WORDS:
        row_splits = [parse_split_name(name) for name in array.astype(str).tolist()]
        if None not in row_splits:
            return np.array(row_splits)
    flagged_split = _find_key_split(key)
    is_flag_key = len(words) == 1 or bool(words & _FLAG_WORDS)
    if flagged_split and is_flag_key and np.isin(array, (0, 1)).all():
        unflagged_split = "test" if flagged_split == "train" else "train"
        return np.where(array, flagged_split, unflagged_split)
    return None
