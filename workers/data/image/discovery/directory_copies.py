"""Detection of directories that are copies of others."""

import filecmp
import hashlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from archwright.workers.data.image.discovery.scanning import Directory

_SAMPLE_SIZE = 16


def is_copy(copy: Directory, original: Directory) -> bool:
    """Return whether `original` has each image of `copy` at the same relative path, comparing a sample's bytes."""
    original_images = set(original.list_images())
    copied_images = copy.list_images()
    counterparts = {image: original.path + image.removeprefix(copy.path) for image in copied_images}
    if not original_images.issuperset(counterparts.values()):
        return False
    stride = len(copied_images) // _SAMPLE_SIZE + 1
    sampled_images = copied_images[::stride]
    try:
        return all(filecmp.cmp(image, counterparts[image], shallow=False) for image in sampled_images)
    except OSError:
        return False


def find_copied_sibling(directories: Sequence[Directory]) -> tuple[Directory, Directory] | None:
    """Return a directory that is a copy of another in `directories`, and its original, or None."""
    # Only directories whose first images have equal paths and contents are compared. A copy has the longer name.
    directories_by_key: dict[tuple[str, bytes], Directory] = {}
    for directory in sorted(directories, key=lambda directory: len(directory.name)):
        first_image = next(descendant.images[0] for descendant in directory.iterate_directories() if descendant.images)
        with suppress(OSError), Path(first_image).open("rb") as stream:
            key = (first_image.removeprefix(directory.path), hashlib.file_digest(stream, "sha256").digest())
            original = directories_by_key.setdefault(key, directory)
            if original is not directory and (is_copy(directory, original) or is_copy(original, directory)):
                return directory, original
    return None
