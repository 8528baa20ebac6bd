"""Location of IDX and CIFAR datasets, in the directory structures of their publishers and of torchvision."""

import lzma
import pickle
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from archwright.core.errors import InputError
from archwright.workers.data.image import cifar_format, idx_format
from archwright.workers.data.image.arrays import ImageArrays

_READ_ERRORS = (ValueError, LookupError, EOFError, OSError, pickle.UnpicklingError, zlib.error, lzma.LZMAError)


@dataclass(frozen=True)
class BinarySource:
    """One dataset in a binary format."""

    path: Path
    """The value of `task.data` that selects it."""
    files: list[Path]
    parse_files: Callable[[], ImageArrays]

    def read_arrays(self) -> ImageArrays:
        """Return the dataset's arrays, or raise `InputError` if a file is damaged or missing."""
        try:
            return self.parse_files()
        except _READ_ERRORS as error:
            raise InputError(f"the data in {self.files[0].parent} is damaged or incomplete: {error}") from error


def list_files(path: Path) -> list[Path]:
    """Return the files of `find_source(path)`, or an empty list if `path` holds neither format."""
    source = find_source(path)
    return source.files if source else []


def find_source(path: Path) -> BinarySource | None:
    """Return the dataset in a directory, or the one that an IDX file belongs to, or None.

    Raises:
        InputError: The directory holds several, such as EMNIST's variants.
    """
    sources = list_sources(path)
    if len(sources) > 1:
        candidates = ", ".join(str(source.path) for source in sources)
        raise InputError(f"{path} holds {len(sources)} datasets; set task.data to one of {candidates}")
    return sources[0] if sources else None


def list_sources(path: Path) -> list[BinarySource]:
    """Return every dataset in a directory and its standard subdirectories, or the one that an IDX file belongs to."""
    if not path.is_dir():
        match = idx_format.IDX_FILE_NAME.fullmatch(path.name)
        return _list_idx_sources(path.parent, match["prefix"]) if match else []
    sources = []
    directories = [path, path / "raw", *sorted(path.glob("cifar-10*")), *sorted(path.glob("*MNIST/raw"))]
    for directory in filter(Path.is_dir, directories):
        sources += _list_idx_sources(directory) + _list_cifar_sources(directory)
    if sources:
        return sources
    subdirectories = [subdirectory for subdirectory in path.glob("[!._]*/") if not subdirectory.is_symlink()]
    if len(subdirectories) == 1:  # An extracted archive usually has one top-level directory.
        return list_sources(subdirectories[0])
    return []


def _list_idx_sources(directory: Path, required_prefix: str | None = None) -> list[BinarySource]:
    sources = []
    for prefix, idx_files in idx_format.find_idx_files(directory).items():
        if required_prefix in (None, prefix):
            files = sorted([*idx_files.images.values(), *idx_files.labels.values()])
            parse_files = partial(idx_format.parse_idx_files, prefix, idx_files)
            sources.append(BinarySource(idx_files.images["train"], files, parse_files))
    return sources


def _list_cifar_sources(directory: Path) -> list[BinarySource]:
    parse_batches: Callable[[list[Path], Path], ImageArrays]
    if (directory / cifar_format.CIFAR100_NAMES_FILE).is_file():
        parse_batches = cifar_format.parse_binary_batches
        batch_files = sorted(directory.glob("*.bin"))
        metadata_file = directory / cifar_format.CIFAR100_NAMES_FILE
    elif any(directory.glob("data_batch_?.bin")):
        parse_batches = cifar_format.parse_binary_batches
        batch_files = sorted(directory.glob("*.bin"))
        metadata_file = directory / "batches.meta.txt"
    elif any(directory.glob("data_batch_?")):
        parse_batches = cifar_format.parse_pickled_batches
        batch_files = [*sorted(directory.glob("data_batch_?")), *directory.glob("test_batch")]
        metadata_file = directory / "batches.meta"
    elif (directory / cifar_format.CIFAR100_METADATA_FILE).is_file() and (directory / "train").is_file():
        parse_batches = cifar_format.parse_pickled_batches
        batch_files = [directory / "train", directory / "test"]
        metadata_file = directory / cifar_format.CIFAR100_METADATA_FILE
    else:
        return []
    files = [file for file in (*batch_files, metadata_file) if file.is_file()]
    return [BinarySource(directory, files, partial(parse_batches, batch_files, metadata_file))]
