"""Inference of which directories are classes, splits or neither, from their names and structure.

Throughout, `split` is the split that a directory's ancestors denote, or None if they denote none, and `roles` is
the `task.layout` of the levels above it, such as ("split", "*").
"""

import re
from pathlib import Path

from archwright.core.errors import InputError
from archwright.workers.data.image.discovery import directory_names
from archwright.workers.data.image.discovery.directory_copies import find_copied_sibling, is_copy
from archwright.workers.data.image.discovery.directory_labels import (
    DirectoryLabels,
    Roles,
    create_ambiguity_error,
    format_layout_setting,
)
from archwright.workers.data.image.discovery.directory_names import (
    get_class_names,
    get_normalized_names,
    unwrap_directory,
)
from archwright.workers.data.image.discovery.layout import IgnoreReason, format_names
from archwright.workers.data.image.discovery.scanning import Directory
from archwright.workers.data.image.discovery.split_directories import find_split_directories
from archwright.workers.data.split_names import HELD_OUT_SPLITS, infer_splits, parse_split_name

_EXPLICITLY_UNLABELED = re.compile("unlabel|unsup", re.IGNORECASE)


def infer_directory_labels(root: Directory) -> DirectoryLabels:
    """Return the labels and splits that the directory names below `root` denote.

    Raises:
        InputError: More than one interpretation is plausible. The message has the `task.layout` of each.
    """
    visitor = _DirectoryVisitor(root)
    visitor.visit_directory(root, split=None, roles=())
    return visitor.labels


class _DirectoryVisitor:
    """Fills `labels` in one traversal. Training directories are visited first, so that their classes are known."""

    def __init__(self, root: Directory) -> None:
        self.labels = DirectoryLabels()
        self._root = root
        self._train_classes: set[str] = set()

    def visit_directory(self, directory: Directory, split: str | None, roles: Roles) -> None:
        """Label the images below a directory that is above the class level."""
        subdirectories = self._remove_nested_copies(directory)
        self.labels.ignore_unlabeled_images(directory.images, split)
        if not subdirectories:
            return
        is_held_out = split in HELD_OUT_SPLITS
        if is_held_out and get_normalized_names(subdirectories) & self._train_classes:
            self._visit_classes(subdirectories, split, roles)
        elif len(subdirectories) == 1:
            named_split = parse_split_name(subdirectories[0].name)
            if named_split and not is_held_out:
                self.visit_directory(subdirectories[0], named_split, (*roles, "split"))
            else:
                self.visit_directory(subdirectories[0], split, (*roles, "*"))
        elif not is_held_out:
            self._visit_splits_or_classes(subdirectories, split, roles)
        elif any(subdirectory.subdirectories for subdirectory in subdirectories):
            for subdirectory in subdirectories:
                self.visit_directory(subdirectory, split, (*roles, "*"))
        else:
            self._visit_classes(subdirectories, split, roles)

    def _visit_splits_or_classes(self, siblings: list[Directory], split: str | None, roles: Roles) -> None:
        splits = find_split_directories(siblings, split, roles)
        other_directories = [sibling for sibling in siblings if sibling not in splits]
        if "train" in splits.values():
            self._ignore_siblings_of_splits(other_directories, list(splits))
        elif len(other_directories) == 1 and other_directories[0].subdirectories:
            splits[other_directories[0]] = "train"
        elif other_directories:
            self._visit_classes(other_directories, split, roles)
        for directory in sorted(splits, key=lambda directory: splits[directory] in HELD_OUT_SPLITS):
            self.visit_directory(directory, splits[directory], (*roles, "split"))

    def _ignore_siblings_of_splits(self, directories: list[Directory], split_directories: list[Directory]) -> None:
        class_names = {name for directory in split_directories for name in get_class_names(directory)}
        for directory in directories:
            if directory_names.is_unlabeled_name(directory.name) and not get_class_names(directory):
                self.labels.ignore_images(directory.list_images(), IgnoreReason.UNLABELED_SPLIT)
            elif get_class_names(directory) & class_names:
                split_names = format_names(split_directory.name for split_directory in split_directories)
                raise InputError(
                    f"{directory.path} has the classes of {split_names}, but its name is not that of a split. "
                    f"Rename it to train_2, valid or test, or {self._format_ignore_hint(directory)}"
                )
            else:
                self.labels.ignore_images(directory.list_images(), IgnoreReason.NO_SPLIT)

    def _remove_nested_copies(self, directory: Directory) -> list[Directory]:
        """Return the subdirectories, except any that holds a copy of its siblings."""
        names = get_normalized_names(directory.subdirectories)
        subdirectories = []
        for subdirectory in directory.subdirectories:
            repeated_names = get_class_names(subdirectory) & (names - get_normalized_names([subdirectory]))
            could_be_copy = len(repeated_names) > 1 and not parse_split_name(subdirectory.name)
            if could_be_copy and is_copy(unwrap_directory(subdirectory), directory):
                self.labels.ignore_images(subdirectory.list_images(), IgnoreReason.COPY)
            else:
                subdirectories.append(subdirectory)
        return subdirectories

    def _visit_classes(self, directories: list[Directory], split: str | None, roles: Roles) -> None:
        is_held_out = split in HELD_OUT_SPLITS
        class_directories = []
        for directory in directories:
            if not directory_names.is_unlabeled_name(directory.name):
                class_directories.append(directory)
            elif is_held_out or _EXPLICITLY_UNLABELED.search(directory.name):
                self.labels.ignore_images(directory.list_images(), IgnoreReason.UNLABELED_SPLIT)
            else:  # A name such as `submission` may be a class.
                raise create_ambiguity_error(directory, directories, roles)
        class_names = get_normalized_names(class_directories)
        if not is_held_out:
            self._validate_classes(class_directories, roles)
            self._train_classes |= class_names
            self.labels.pattern = "/".join((*roles, "class"))
        for directory in class_directories:
            other_classes = class_names - get_normalized_names([directory])
            self._visit_class(directory, directory.name, split or "train", other_classes, roles)

    def _visit_class(
        self, directory: Directory, class_name: str, split: str, other_classes: set[str], roles: Roles
    ) -> None:
        """Label the images in a class directory or one of its descendants, which may be splits, as in `cat/test`."""
        self.labels.add_images(directory.images, class_name, split)
        nested_splits = {}
        if split == "train":
            nested_splits = infer_splits(subdirectory.name for subdirectory in directory.subdirectories)
        has_train_and_other_split = "train" in nested_splits.values() and len(nested_splits) > 1
        for subdirectory in directory.subdirectories:
            is_split = subdirectory.name in nested_splits
            if is_split and has_train_and_other_split and len(subdirectory.subdirectories) > 1:
                raise InputError(
                    f"the classes could be the directories above or below {subdirectory.path}. Set "
                    f"{format_layout_setting(*roles, 'class', 'split')} "
                    f"or {format_layout_setting(*roles, '*', 'split', 'class')}"
                )
            if directory_names.is_mask_name(subdirectory.name) and subdirectory.image_count < directory.image_count:
                raise InputError(
                    f"{subdirectory.path} seems to hold masks, not examples. Set task.ignore: [{subdirectory.name}], "
                    f"or {format_layout_setting(*roles, 'class')} to train on them"
                )
            are_both_numbers = subdirectory.name.isdecimal() and class_name.isdecimal()
            is_named_like_other_class = other_classes.issuperset(get_normalized_names([subdirectory]))
            if is_named_like_other_class and not is_split and not are_both_numbers:
                raise InputError(
                    f"{subdirectory.path} is named like one class, but is inside the class {class_name!r}. Set "
                    f"{format_layout_setting(*roles, 'class')} to read it as {class_name!r}, "
                    f"or {self._format_ignore_hint(subdirectory)}"
                )
            subdirectory_split = nested_splits.get(subdirectory.name, split)
            self._visit_class(subdirectory, class_name, subdirectory_split, other_classes, roles)

    def _validate_classes(self, class_directories: list[Directory], roles: Roles) -> None:
        copied_sibling = find_copied_sibling(class_directories)
        if copied_sibling:
            copy, original = copied_sibling
            raise InputError(
                f"{copy.path} is a copy of {original.path}; remove it, or {self._format_ignore_hint(copy)}"
            )
        for directory in class_directories:
            if directory_names.is_container_name(directory.name):
                raise create_ambiguity_error(directory, class_directories, roles)
        if directory_names.are_likely_subsets(class_directories):
            raise create_ambiguity_error(class_directories[0], class_directories, roles)

    def _format_ignore_hint(self, directory: Directory) -> str:
        return f'set task.ignore: ["./{Path(directory.path).relative_to(self._root.path)}"]'
