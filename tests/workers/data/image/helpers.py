"""Helpers that write image sources and inspect the datasets that are read from them."""

import gzip

import numpy as np
from PIL import Image

from archwright.workers.data.image.reader import read_images
from archwright.workers.tasks.images.settings import ImagesSettings

IMAGES = np.random.default_rng(0).integers(0, 256, (40, 6, 9, 3), dtype=np.uint8)
LABELS = np.arange(40, dtype=np.uint8) % 2
CLASS_NAMES = ("cat", "dog")
ALL_ROWS = range(40)
TRAIN_ROWS = range(30)
TEST_ROWS = range(30, 40)


def read_dataset(source, *, seed=0, include_test_split=True, **settings):
    return read_images(ImagesSettings(kind="images", data=str(source), **settings), seed, include_test_split)


def list_examples(dataset, split=None):
    """Return the sorted (class name, pixel bytes) of one split, or of the whole dataset."""
    labels = dataset.arrays["labels"]
    rows = dataset.arrays[split] if split else range(len(labels))
    return sorted((dataset.metadata.classes[labels[row]], dataset.arrays["pixels"][row].tobytes()) for row in rows)


def list_expected_examples(rows=ALL_ROWS, class_names=CLASS_NAMES, images=IMAGES):
    """Return what `list_examples` should give for these rows of `images` and `LABELS`."""
    return sorted((class_names[LABELS[row]], images[row].tobytes()) for row in rows)


def write_class_directories(directory, rows=ALL_ROWS, class_names=CLASS_NAMES):
    """Save these rows of `IMAGES` as `directory/CLASS/ROW.png`, and return `directory`."""
    for row in rows:
        class_directory = directory / class_names[LABELS[row]]
        class_directory.mkdir(parents=True, exist_ok=True)
        Image.fromarray(IMAGES[row]).save(class_directory / f"{row}.png")
    return directory


def write_npz(directory, **arrays):
    np.savez(directory / "data.npz", **arrays)
    return directory / "data.npz"


def write_idx(file, array):
    """Save an array of bytes or of big-endian int32, compressed if `file` ends in .gz."""
    dtype_code = 0x0C if array.dtype.itemsize == 4 else 0x08  # IDX's codes for int32 and uint8.
    content = bytes([0, 0, dtype_code, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.tobytes()
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(gzip.compress(content) if file.suffix == ".gz" else content)


def write_user_dataset(directory, images, labels, code="def load(): return list(zip(images, labels))"):
    """Write a module with the arrays `images` and `labels` followed by `code`, and return a reference to its `load`."""
    file = write_npz(directory, images=images, labels=labels)
    (directory / "source.py").write_text(f"import numpy\nimages, labels = numpy.load({str(file)!r}).values()\n{code}")
    return f"{directory}/source.py:load"
