"""Temporary directories that a later process removes if the process that created them was killed."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_LOCK_NAME = ".archwright-lock"


@contextmanager
def create_temp_directory(parent: Path, prefix: str) -> Iterator[Path]:
    """Yield a new private directory, which is removed when the block exits.

    Args:
        parent: The directory in which to create it.
        prefix: The prefix of the directory's name. Stale directories with this prefix, which no process has locked,
            are removed first.
    """
    _remove_stale_directories(parent, prefix)
    directory = Path(tempfile.mkdtemp(prefix=prefix, dir=parent))
    try:
        # Lock the file before renaming it to _LOCK_NAME, or another process could remove the directory as stale.
        with (directory / "unlocked").open("w+") as lock_file:
            fcntl.flock(lock_file, fcntl.LOCK_SH)
            (directory / "unlocked").rename(directory / _LOCK_NAME)
            yield directory
    finally:
        shutil.rmtree(directory, ignore_errors=True)


def share_temp_directory(directory: Path) -> None:
    """Lock a result of `create_temp_directory` until this process exits, so that it is not removed as stale."""
    fcntl.flock(os.open(directory / _LOCK_NAME, os.O_RDWR), fcntl.LOCK_SH)


def _remove_stale_directories(parent: Path, prefix: str) -> None:
    for lock_path in parent.glob(f"{prefix}*/{_LOCK_NAME}"):
        with suppress(OSError), lock_path.open("r+") as lock_file:
            if lock_path.parent.lstat().st_uid == os.getuid():
                fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)  # Raises while any process holds a shared lock.
                shutil.rmtree(lock_path.parent)
