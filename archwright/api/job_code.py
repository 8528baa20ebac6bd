"""Calls that may run a job's code, which needs the job's directory as its working directory."""

import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from archwright.cluster.launch.archive import unpack_archive
from archwright.config.job import has_user_code
from archwright.core.child_process import call_in_child_process
from archwright.job.state import JobState
from archwright.storage.base import Store
from archwright.storage.blob_keys import ARCHIVE_KEY


@contextmanager
def open_job_directory(store: Store, name: str, state: JobState) -> Iterator[Path]:
    """Yield the directory at which a stored job's relative paths and imports start.

    For a submitted job, it is a temporary copy of the stored archive. For a local job, it is the original directory,
    or an empty temporary one if that has been deleted.
    """
    original_directory = Path(state.launch_target.job_directory)
    if state.launch_target.is_local and original_directory.is_dir():
        yield original_directory
        return
    with tempfile.TemporaryDirectory() as temp_directory:
        job_directory = Path(temp_directory)
        archive = store.read_blob(name, ARCHIVE_KEY)
        if archive:
            job_directory = unpack_archive(archive, job_directory)
        yield job_directory


def call_with_job_code[T](function: Callable[[], T], raw_settings: Mapping[str, Any], job_directory: Path) -> T:
    """Return `function()`, computed in a child process if the job has user code, and otherwise in this process.

    The child process isolates the caller from that code: the caller's working directory and environment stay as they
    are, and an outdated import of the same module in the caller is not reused.

    Args:
        function: A picklable function, such as a `functools.partial` of a module-level function.
        raw_settings: The job's settings.
        job_directory: The working directory of the child process.

    Raises:
        UserCodeError: If `function` raises anything but an `ArchwrightError` in the child process.
        ChildProcessDiedError: If the child process exits without a result.
    """
    if has_user_code(raw_settings):
        return call_in_child_process(function, cwd=job_directory)
    return function()
