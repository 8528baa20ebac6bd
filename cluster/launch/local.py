"""Launching a job's coordinator on this machine, in a process of its own."""

import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from archwright.core.temp_directories import create_temp_directory

_POLL_INTERVAL_SECONDS = 0.1
_MAX_ERROR_LENGTH = 2000


def launch_local(store_url: str, name: str, lease_token: str, poll_progress: Callable[[], None]) -> str | None:
    """Run a job on a private Ray instance, and wait for its coordinator to exit. Ctrl-C stops the job cleanly.

    Args:
        store_url: The store that holds the job.
        name: The job's name.
        lease_token: The token under which the caller holds the job's lease.
        poll_progress: Called about ten times a second while the coordinator runs.

    Returns:
        The coordinator's fatal error message, or None if it exited normally or was killed by a signal.
    """
    # The path is short because Ray creates Unix sockets in the directory, and a socket's path has a length limit.
    with create_temp_directory(Path("/tmp"), "aw") as temp_directory, tempfile.TemporaryFile() as output_file:
        arguments = [store_url, name, lease_token, str(temp_directory)]
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "archwright.cluster.driver", *arguments],
            stdin=subprocess.PIPE,
            stdout=output_file,
            stderr=output_file,
            start_new_session=True,  # The terminal's Ctrl-C must not reach Ray's processes.
        )
        _supervise_process(process, poll_progress)
        if process.returncode <= 0:  # A negative value means termination by a signal.
            return None
        output_file.seek(0)
        output = output_file.read().decode(errors="replace").strip()
        _, _, error_message = output[-_MAX_ERROR_LENGTH:].rpartition("archwright: ")
        return error_message


def _supervise_process(process: subprocess.Popen[bytes], poll_progress: Callable[[], None]) -> None:
    assert process.stdin
    try:
        _wait_for_exit(process, poll_progress)
    except BaseException:
        process.stdin.close()  # The coordinator stops at end-of-file on its standard input.
        _wait_for_exit(process, poll_progress)  # A second Ctrl-C ends this wait, and the coordinator is killed.
        raise
    finally:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _wait_for_exit(process: subprocess.Popen[bytes], poll_progress: Callable[[], None]) -> None:
    while process.poll() is None:
        with suppress(subprocess.TimeoutExpired):
            process.wait(_POLL_INTERVAL_SECONDS)
        poll_progress()
