"""A task's data in the form that the coordinator sends to the workers."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from archwright.workers.data.metadata import DatasetMetadata

Array = NDArray[Any]

_FORMAT1_SAMPLE_BYTES = 2**28


@dataclass(frozen=True)
class DatasetSummary:
    """How a reader interpreted the data. `check --json` prints these fields, under these names, as `data`."""

    target: str | None = None
    """What is predicted: multiclass, next_token, sequence or score."""
    splits: dict[str, int] = field(default_factory=dict)
    """The sizes of train, valid and test, before `train_size` is applied."""
    classes: list[str] | None = None
    shape: list[int] | None = None
    """The shape of one example: channels, height and width."""
    ignored: int = 0
    """The number of files and rows that are not used."""


@dataclass(frozen=True)
class Dataset:
    """The result of a reader. The default instance is the dataset of a task that reads no data."""

    metadata: DatasetMetadata = field(default_factory=DatasetMetadata)
    """Everything that building a model needs, such as the classes or the vocabulary."""
    arrays: dict[str, Array] = field(default_factory=dict)
    """The examples, as NumPy arrays that the workers of a node can share. Each reader documents its keys."""
    description: str = ""
    """Lines for the user about what was read and what was excluded."""
    summary: DatasetSummary = field(default_factory=DatasetSummary)
    digest: str = ""
    """A hash of everything that was read, including the examples and splits that `arrays` omits."""

    @property
    def size_bytes(self) -> int:
        """The total size of `arrays`."""
        return sum(array.nbytes for array in self.arrays.values())

    def compute_format1_fingerprint(self) -> str:
        """Return the hash that format 1 jobs journaled: of the stored metadata, then of `arrays` in their order."""
        metadata_json = json.dumps(self.metadata.to_stored(), sort_keys=True)
        hasher = hashlib.blake2b(metadata_json.encode(), digest_size=16)
        for array in self.arrays.values():
            stride = 1 + array.nbytes // _FORMAT1_SAMPLE_BYTES  # Format 1 hashed only a sample of a large array.
            hasher.update(np.ascontiguousarray(array[::stride]).data)
        return hasher.hexdigest()


def compute_digest(*values: Any) -> str:
    """Return a hash of arrays and JSON-compatible values that is the same on every machine."""
    hasher = hashlib.sha256()
    for value in values:
        if isinstance(value, np.ndarray):
            hasher.update(f"{value.dtype}{value.shape}".encode())
            hasher.update(np.ascontiguousarray(value).reshape(-1).view(np.uint8).data)
        else:
            hasher.update(json.dumps(value, sort_keys=True).encode())
    return hasher.hexdigest()[:32]


def format_split_sizes(split_sizes: Mapping[str, int]) -> str:
    """Return text such as `1,200 train, 300 valid, 150 test`."""
    return ", ".join(f"{size:,} {split}" for split, size in split_sizes.items())
