"""The result of dataset discovery: each image's label and split, and why every other file is not used."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

_MAX_LISTED_NAME_COUNT = 6


class IgnoreReason(StrEnum):
    """Why a file is not used."""

    HIDDEN = "hidden or system file"
    OTHER_FILE = "neither an image nor a label file"
    EXCLUDED = "matches task.ignore"
    REPEATED_LINK = "link to a directory that is already read"
    COPY = "copy of another directory"
    UNLABELED_SPLIT = "test or prediction image without a label"
    BLANK_LABEL = "its label is blank or NA"
    MISSING = "listed in a label file, but missing"
    NO_CLASS = "in no class directory"
    NO_SPLIT = "in no split directory"
    NOT_LISTED = "in no label file or split list"


class Example(NamedTuple):
    """One labeled image file."""

    file: str
    label: str
    split: str
    """train, valid or test."""


class IgnoredFile(NamedTuple):
    """A file that is not used."""

    path: str
    reason: IgnoreReason


@dataclass(frozen=True)
class Layout:
    """The role of every file of a dataset."""

    examples: list[Example]
    """In an order that depends only on the relative paths and on the label files' rows."""
    ignored_files: list[IgnoredFile] = field(default_factory=list)
    label_files: list[str] = field(default_factory=list)

    @property
    def source_files(self) -> list[str]:
        """Every file that reading needs. A copy of only these files has the same examples."""
        return list(dict.fromkeys([*self.label_files, *(example.file for example in self.examples)]))

    def describe_ignored_files(self) -> str:
        """Return a line for each reason, with its file count and one path; empty if no file is ignored."""
        counts = Counter(file.reason for file in self.ignored_files)
        # In reverse order, the first file of each reason is assigned last.
        first_paths = {file.reason: file.path for file in reversed(self.ignored_files)}
        lines = []
        for reason, count in counts.most_common():
            if count == 1:
                lines.append(f"ignored 1 file ({reason}): {first_paths[reason]}")
            else:
                lines.append(f"ignored {count:,} files ({reason}), such as {first_paths[reason]}")
        return "\n".join(lines)


def format_names(names: Iterable[str]) -> str:
    """Return the first few distinct names, for a message."""
    distinct_names = list(dict.fromkeys(names))
    if len(distinct_names) > _MAX_LISTED_NAME_COUNT:
        distinct_names = [*distinct_names[:_MAX_LISTED_NAME_COUNT], "..."]
    return ", ".join(distinct_names)
