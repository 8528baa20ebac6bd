"""The labels and splits that directories denote, and their assignment by an explicit `task.layout`."""

import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from archwright.core.errors import InputError
from archwright.workers.data.image.discovery.layout import Example, IgnoreReason, format_names
from archwright.workers.data.image.discovery.scanning import Directory
from archwright.workers.data.split_names import find_split_word, infer_splits

Roles = tuple[str, ...]
"""The role of each directory level, from the root down, as in `task.layout`: "split", "class" or "*" (no meaning)."""


@dataclass
class DirectoryLabels:
    """The interpretation of a directory tree. Each image's path is a key of exactly one of the two dicts."""

    examples: dict[str, Example] = field(default_factory=dict)
    ignore_reasons: dict[str, IgnoreReason] = field(default_factory=dict)
    pattern: str = "class"
    """The value of `task.layout` that describes the training images' paths."""

    def add_images(self, images: Iterable[str], class_name: str, split: str) -> None:
        """Record the paths `images` as examples."""
        label = unicodedata.normalize("NFC", class_name)
        self.examples.update((image, Example(image, label, split)) for image in images)

    def ignore_images(self, images: Iterable[str], reason: IgnoreReason) -> None:
        """Record the paths `images` as unused."""
        self.ignore_reasons.update(dict.fromkeys(images, reason))

    def ignore_unlabeled_images(self, images: Iterable[str], split: str | None) -> None:
        """Record images that are in no class directory as unused. In the test split, that is not an error."""
        self.ignore_images(images, IgnoreReason.UNLABELED_SPLIT if split == "test" else IgnoreReason.NO_CLASS)


def apply_layout_pattern(root: Directory, pattern: str) -> DirectoryLabels:
    """Return the labels and splits under a `task.layout` such as `split/*/class`, which has one role for each level."""
    labels = DirectoryLabels(pattern=pattern)

    def visit_directory(directory: Directory, remaining_roles: Roles, class_name: str, split: str) -> None:
        if not remaining_roles:
            labels.add_images(directory.list_images(), class_name, split)
            return
        labels.ignore_unlabeled_images(directory.images, split)
        role = remaining_roles[0]
        named_splits = infer_splits(subdirectory.name for subdirectory in directory.subdirectories)
        for subdirectory in directory.subdirectories:
            named_split = named_splits.get(subdirectory.name) or find_split_word(subdirectory.name).split
            if role == "class":
                visit_directory(subdirectory, remaining_roles[1:], subdirectory.name, split)
            elif role == "*":
                visit_directory(subdirectory, remaining_roles[1:], class_name, split)
            elif named_split:
                visit_directory(subdirectory, remaining_roles[1:], class_name, named_split)
            else:
                labels.ignore_images(subdirectory.list_images(), IgnoreReason.NO_SPLIT)

    visit_directory(root, tuple(pattern.split("/")), class_name="", split="train")
    return labels


def format_layout_setting(*roles: str) -> str:
    """Return the job file's `task.layout` line for these roles of the directory levels."""
    return f'task.layout: "{"/".join(roles)}"'


def create_ambiguity_error(ambiguous_directory: Directory, siblings: Sequence[Directory], roles: Roles) -> InputError:
    """Return an error that lists each plausible interpretation of `siblings`, with its `task.layout`.

    Args:
        ambiguous_directory: The element of `siblings` that may or may not be a class.
        siblings: The directories of one level.
        roles: The roles of the levels above them.
    """
    classes_by_setting = {format_layout_setting(*roles, "class"): format_names(sibling.name for sibling in siblings)}
    nested_names = [subdirectory.name for sibling in siblings for subdirectory in sibling.subdirectories]
    if nested_names:
        role = "split" if find_split_word(ambiguous_directory.name).split else "*"
        classes_by_setting[format_layout_setting(*roles, role, "class")] = format_names(nested_names)
    choices = ", or ".join(f"{setting} for the classes {names}" for setting, names in classes_by_setting.items())
    return InputError(
        f"it is ambiguous whether {ambiguous_directory.path} is a class. Set {choices}. To exclude a directory, add it "
        "to task.ignore"
    )
