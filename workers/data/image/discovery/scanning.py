"""One pass over a directory tree that classifies every file as an image, another file or an ignored file."""

import fnmatch
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from archwright.core.errors import InputError
from archwright.workers.data.formats import IMAGE_SUFFIXES
from archwright.workers.data.image.discovery.layout import IgnoredFile, IgnoreReason

MAX_DEPTH = 64
MAX_LINKS_TO_DIRECTORY = 8
IMAGE_SUFFIX = re.compile(rf"\.({IMAGE_SUFFIXES})$", re.IGNORECASE)
_SYSTEM_NAMES = ("__MACOSX", "@eaDir", "__pycache__", "$RECYCLE.BIN", "Thumbs.db", "desktop.ini", "lost+found")


def is_image_name(name: str) -> bool:
    """Return whether a file name has the suffix of a supported image format."""
    return bool(IMAGE_SUFFIX.search(name))


def is_hidden_name(name: str) -> bool:
    """Return whether a file or directory is hidden, or was created by an operating system."""
    return name.startswith(".") or name in _SYSTEM_NAMES


@dataclass(eq=False)
class Directory:
    """A node of a `FileTree`. Instances are compared and hashed by identity."""

    path: str
    name: str
    images: list[str] = field(default_factory=list)
    """The paths of the images directly in it, sorted."""
    subdirectories: list["Directory"] = field(default_factory=list)
    """The subdirectories with an image at any depth, sorted."""
    image_count: int = 0
    """The number of images at any depth."""

    def iterate_directories(self) -> Iterator["Directory"]:
        """Yield this directory and then its descendants, depth first."""
        yield self
        for subdirectory in self.subdirectories:
            yield from subdirectory.iterate_directories()

    def list_images(self) -> list[str]:
        """Return the paths of the images at any depth."""
        return [image for directory in self.iterate_directories() for image in directory.images]


class FileTree:
    """The files below a directory.

    Args:
        path: The directory.
        ignore_patterns: `task.ignore`.

    Attributes:
        root: The images, in their directories.
        other_files: The paths of the files that are neither images nor ignored.
        ignored_files: Hidden files, repeated links, and files that match `ignore_patterns`.

    Raises:
        InputError: A directory is unreadable, too deep, or the target of too many links.
    """

    def __init__(self, path: Path, ignore_patterns: Sequence[str] = ()) -> None:
        self.other_files: list[str] = []
        self.ignored_files: list[IgnoredFile] = []
        self._root_prefix_length = len(str(path)) + 1
        self._ignore_patterns = ignore_patterns
        self._visit_counts: Counter[str] = Counter()
        self.root = self._scan_directory(str(path), path.name, [os.path.realpath(path)], is_excluded=False)

    def _scan_directory(self, path: str, name: str, real_paths: list[str], *, is_excluded: bool) -> Directory:
        """Scan `path`. `real_paths` are the resolved paths of the directories from the root to this one."""
        self._visit_counts[real_paths[-1]] += 1
        if len(real_paths) > MAX_DEPTH or self._visit_counts[real_paths[-1]] > MAX_LINKS_TO_DIRECTORY + 1:
            raise InputError(
                f"{path} is over the limit of {MAX_DEPTH} levels, or of {MAX_LINKS_TO_DIRECTORY} links to one directory"
            )
        try:
            with os.scandir(path) as iterator:
                entries = sorted(iterator, key=lambda entry: entry.name)
        except OSError as error:
            if not is_excluded:
                raise InputError(f"{path}: {error.strerror}; to exclude it, add it to task.ignore") from error
            entries = []
        directory = Directory(path, name)
        for entry in entries:
            relative_path = entry.path[self._root_prefix_length :]
            is_entry_excluded = is_excluded or is_ignored_path(relative_path, self._ignore_patterns)
            if is_hidden_name(entry.name):
                self.ignored_files.append(IgnoredFile(entry.path, IgnoreReason.HIDDEN))
            elif _is_directory(entry):
                self._add_subdirectory(directory, entry, real_paths, is_excluded=is_entry_excluded)
            elif is_entry_excluded:
                self.ignored_files.append(IgnoredFile(entry.path, IgnoreReason.EXCLUDED))
            elif is_image_name(entry.name):
                directory.images.append(entry.path)
            else:
                self.other_files.append(entry.path)
        nested_image_count = sum(subdirectory.image_count for subdirectory in directory.subdirectories)
        directory.image_count = len(directory.images) + nested_image_count
        return directory

    def _add_subdirectory(
        self, parent: Directory, entry: os.DirEntry[str], real_paths: list[str], *, is_excluded: bool
    ) -> None:
        real_path = f"{real_paths[-1]}/{entry.name}"
        if entry.is_symlink():
            real_path = os.path.realpath(entry.path)
            is_loop = any(Path(ancestor).is_relative_to(real_path) for ancestor in real_paths)
            target = Path(real_path)
            is_link_to_sibling = str(target.parent) == real_paths[-1] and not is_hidden_name(target.name)
            if is_loop or is_link_to_sibling:
                self.ignored_files.append(IgnoredFile(entry.path, IgnoreReason.REPEATED_LINK))
                return
        subdirectory = self._scan_directory(entry.path, entry.name, [*real_paths, real_path], is_excluded=is_excluded)
        if subdirectory.image_count:
            parent.subdirectories.append(subdirectory)


def is_ignored_path(relative_path: str, patterns: Sequence[str]) -> bool:
    """Return whether a path or its last component equals a pattern of `task.ignore`, or matches it as a glob."""
    for pattern in patterns:
        candidates = [relative_path]
        if "/" not in pattern.rstrip("/"):
            candidates.append(relative_path.rpartition("/")[2])
        glob = pattern.removeprefix("./").rstrip("/")
        if any(candidate == glob or fnmatch.fnmatchcase(candidate, glob) for candidate in candidates):
            return True
    return False


def _is_directory(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # A link to itself.
        return False
