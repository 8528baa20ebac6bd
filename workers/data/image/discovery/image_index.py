"""An index for looking up the images that a label file names: by path, by file name or by id."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from archwright.workers.data.image.discovery.scanning import IMAGE_SUFFIX
from archwright.workers.data.split_names import HELD_OUT_SPLITS, infer_path_splits

_LEADING_ZEROS = re.compile(r"(?<![^/])0+(?=\d+(/|$))")


def _normalize_reference(reference: str) -> str:
    """Return a path in a form that disregards its suffix, letter case, separators and zero padding."""
    path = IMAGE_SUFFIX.sub("", os.path.normpath(reference.replace("\\", "/")))
    return _LEADING_ZEROS.sub("", unicodedata.normalize("NFC", path).casefold())


@dataclass(frozen=True)
class SplitDirectory:
    """A directory whose name denotes a split."""

    split: str
    name: str


class ImageIndex:
    """The paths `images`, which are below `root`, indexed by whole path and by each sequence of trailing components."""

    def __init__(self, root: str, images: Sequence[str]) -> None:
        self.images = images
        self._root = os.path.normpath(root)

    def find_by_path(self, directory: str, reference: str) -> list[str]:
        """Return the images at a path that is absolute or relative to `directory`."""
        path = reference if reference.startswith("/") else f"{directory}/{reference}"
        return self._images_by_path.get(_normalize_reference(path), [])

    def find_by_suffix(self, reference: str, component_count: int) -> list[str]:
        """Return the images whose paths end like the last `component_count` components of `reference`."""
        components = _normalize_reference(reference).split("/")
        return self._images_by_suffix.get("/".join(components[-component_count:]), [])

    def has_image_named(self, reference: str) -> bool:
        """Return whether the last component of `reference` is the name or id of an image."""
        return bool(self.find_by_suffix(reference, component_count=1))

    def get_split_directory(self, image: str) -> SplitDirectory | None:
        """Return the ancestor of an image that denotes its split: the outermost held-out one, or else a train one."""
        return self._split_directories.get(image.rpartition("/")[0])

    @cached_property
    def _images_by_path(self) -> dict[str, list[str]]:
        images_by_path = defaultdict(list)
        for image in self.images:
            images_by_path[_normalize_reference(image)].append(image)
        return images_by_path

    @cached_property
    def _images_by_suffix(self) -> dict[str, list[str]]:
        # The number of components that precede the name of a file that is directly in the root.
        root_depth = _normalize_reference(f"{self._root}/image").count("/")
        images_by_suffix = defaultdict(list)
        for path, images in self._images_by_path.items():
            components = path.split("/")
            for start in range(root_depth, len(components)):
                images_by_suffix["/".join(components[start:])].extend(images)
        return images_by_suffix

    @cached_property
    def _split_directories(self) -> dict[str, SplitDirectory]:
        directories = {image.rpartition("/")[0] for image in self.images}
        components_by_directory = {
            directory: Path(os.path.relpath(directory, self._root)).parts for directory in directories
        }
        splits_by_path = infer_path_splits(components_by_directory.values())
        split_directories = {}
        for directory, components in components_by_directory.items():
            for name, split in zip(components, splits_by_path[components], strict=True):
                if split:
                    split_directories[directory] = SplitDirectory(split, name)
                if split in HELD_OUT_SPLITS:
                    break
        return split_directories
