"""The data cache. Its entries are directories that are private to the user and created atomically."""

import errno
import os
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs
from filelock import FileLock

from archwright.core.errors import ArchwrightError

_PARTIAL_DIRECTORY_NAME = "partial"


def get_cache_directory() -> Path:
    """Return the cache directory, after creating it and removing the partial files of killed processes."""
    configured_directory = os.environ.get("ARCHWRIGHT_CACHE")
    directory = Path(configured_directory or platformdirs.user_cache_dir("archwright"))
    with suppress(OSError):  # A read-only cache still serves its entries; writing one reports the error.
        create_private_directory(directory)
        if not configured_directory:  # A configured directory may hold other files, so its mode is preserved.
            directory.chmod(0o700)
    remove_partial_files(directory)
    return directory


def is_out_of_space(error: Exception) -> bool:
    """Return whether `error` reports a full disk, an exceeded quota or an exceeded file size limit."""
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def create_private_directory(directory: Path) -> None:
    """Create `directory` and its missing parents, each with mode 0700."""
    missing_directories = [path for path in (directory, *directory.parents) if not path.is_dir()]
    for missing_directory in reversed(missing_directories):
        missing_directory.mkdir(mode=0o700, exist_ok=True)


def create_entry(cache_directory: Path, entry: Path, write_files: Callable[[Path], object]) -> None:
    """Create the directory `entry` atomically, unless it exists.

    Args:
        cache_directory: The result of `get_cache_directory`.
        entry: A path below `cache_directory`.
        write_files: Writes the entry's files into the empty directory that it is given.

    Raises:
        ArchwrightError: The cache can't be written, for example because its disk is full.
    """
    if entry.is_dir():
        return
    with open_partial_directory(cache_directory) as partial_directory:
        write_files(partial_directory)
        for file_path in filter(Path.is_file, partial_directory.rglob("*")):
            _protect_and_sync_file(file_path)
        create_private_directory(entry.parent)
        try:
            partial_directory.rename(entry)
        except OSError:
            if not entry.is_dir():  # Otherwise a concurrent process created the same entry.
                raise


def remove_stale_versions(entry: Path) -> None:
    """Remove the siblings of `entry`, which were created from earlier versions of the same source."""
    for sibling in set(entry.parent.glob("*")) - {entry}:
        shutil.rmtree(sibling, ignore_errors=True)


@contextmanager
def open_partial_directory(cache_directory: Path) -> Iterator[Path]:
    """Yield an empty directory in the cache. It is removed on exit, or after SIGKILL by `remove_partial_files`.

    Raises:
        ArchwrightError: An `OSError` occurred in the block.
    """
    directory = cache_directory / _PARTIAL_DIRECTORY_NAME / uuid.uuid4().hex
    try:
        create_private_directory(directory.parent)
        with _lock_directory_and_remove_on_exit(directory):
            directory.mkdir(mode=0o700)
            yield directory
    except OSError as error:
        raise ArchwrightError(
            f"can't write to the cache in {cache_directory}: {error.strerror or error}. "
            "Free some disk space, or set ARCHWRIGHT_CACHE to another directory"
        ) from error


def remove_partial_files(cache_directory: Path) -> None:
    """Remove the partial directories of killed processes. Running processes lock their directories."""
    for directory in (cache_directory / _PARTIAL_DIRECTORY_NAME).glob("*/"):
        with suppress(OSError), _lock_directory_and_remove_on_exit(directory):  # filelock's Timeout is an OSError.
            pass


@contextmanager
def _lock_directory_and_remove_on_exit(directory: Path) -> Iterator[None]:
    lock_file = directory.with_suffix(".lock")
    with FileLock(lock_file, timeout=0, mode=0o600):
        try:
            yield
        finally:
            shutil.rmtree(directory, ignore_errors=True)
            lock_file.unlink(missing_ok=True)


def _protect_and_sync_file(file_path: Path) -> None:
    file_path.chmod(0o600)
    # Some file systems report a full disk only at fsync, and a power failure must not leave a truncated entry.
    with file_path.open("rb") as stream:
        os.fsync(stream.fileno())
