"""Isolation of the process-wide state that tests, and the user code that they load, can modify."""

import os
import sys
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path

from archwright.core.user_code import unload_user_code


def get_sqlite_url(directory: Path) -> str:
    """Return the URL of the store that `set_storage_environment(directory)` selects."""
    return f"sqlite:///{directory}/store/jobs.db"


def set_storage_environment(directory: Path) -> None:
    """Set the environment variables that put the default store and the cache under `directory`."""
    os.environ["ARCHWRIGHT_STORE"] = get_sqlite_url(directory)
    os.environ["ARCHWRIGHT_CACHE"] = str(directory / ".cache")
    os.environ["XDG_DATA_HOME"] = str(directory / ".data")
    os.environ.pop("ARCHWRIGHT_STORE_PASSWORD", None)
    os.environ.pop("ARCHWRIGHT_LEASE_SECONDS", None)


@contextmanager
def preserve_process_state() -> Iterator[None]:
    """Restore the environment, working directory, `sys.argv` and `sys.path` on exit, and unload all user code."""
    original_environment = dict(os.environ)
    original_import_paths = list(sys.path)
    original_arguments = list(sys.argv)
    try:
        with chdir(Path.cwd()):
            yield
    finally:
        os.environ.clear()
        os.environ.update(original_environment)
        unload_user_code()
        sys.path[:] = original_import_paths
        sys.argv = original_arguments
