"""The coordinator's process under Ray: on this machine with a private Ray, or as the driver of a submitted job."""

import io
import logging
import math
import os
import re
import shutil
import signal
import sys
import threading
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import override

from archwright.cluster.launch.embedded_ray import configure_loopback_only, start_ray
from archwright.cluster.launch.entry import JOB_UNREACHABLE_EXIT_CODE
from archwright.cluster.leased_job import JobUnavailableError, LeasedJob, lease_job
from archwright.core.errors import ArchwrightError
from archwright.core.imports import pause_garbage_collection
from archwright.core.logging import route_logs
from archwright.core.temp_directories import share_temp_directory
from archwright.core.watchdog import start_watchdog
from archwright.storage.base import StoreUnavailableError

_output_logger = logging.getLogger("archwright.output")
_COLOR_CODE = re.compile(r"\x1b\[[\d;]*m")
_MAX_PARTIAL_LINE_LENGTH = 10_000
_STDIN_DESCRIPTOR = 0
_STDERR_DESCRIPTOR = 2


class _LogStream(io.TextIOBase):
    """Logs each line that is printed in this process, which includes the output that Ray forwards from actors."""

    def __init__(self) -> None:
        self._partial_line = ""

    @override
    def write(self, text: str) -> int:
        complete_lines, _, partial_line = (self._partial_line + text).rpartition("\n")
        self._partial_line = partial_line[-_MAX_PARTIAL_LINE_LENGTH:]
        for line in _COLOR_CODE.sub("", complete_lines).splitlines():
            _output_logger.info("%s", line)
        return len(text)

    @override
    def fileno(self) -> int:
        return _STDERR_DESCRIPTOR  # Ray passes the stream to `faulthandler`, which needs a descriptor.


def main(store_url: str, name: str, lease_token: str, temp_directory: str | None = None) -> None:
    """Run a job to its end, and exit the process. A fatal error is printed, and sets a non-zero exit code.

    Args:
        store_url: The store that holds the job.
        name: The job's name.
        lease_token: The token under which the launcher holds the job's lease.
        temp_directory: A directory for the files of a private Ray, which is removed at the end. If it is None, the
            job runs on the cluster that started this process.
    """
    exit_code = 0
    try:
        _run_job(store_url, name, lease_token, Path(temp_directory) if temp_directory else None)
    except ArchwrightError as error:
        print(f"archwright: {error}", file=sys.stderr, flush=True)
        is_unreachable = isinstance(error, StoreUnavailableError | JobUnavailableError)
        exit_code = JOB_UNREACHABLE_EXIT_CODE if is_unreachable else 1
    if "ray" in sys.modules:
        sys.modules["ray"].shutdown()
    if temp_directory:
        shutil.rmtree(temp_directory, ignore_errors=True)
    os._exit(exit_code)  # A thread may still be reading data.


def _run_job(store_url: str, name: str, lease_token: str, temp_directory: Path | None) -> None:
    with lease_job(store_url, name, lease_token) as job:
        if temp_directory:
            share_temp_directory(temp_directory)
            # Ray's agents would survive a SIGKILL of this process.
            start_watchdog(timeout_seconds=math.inf, outlives_parent=True)
            _interrupt_when_stdin_closes(job.interrupted)
        log_stream = _LogStream()
        with (
            route_logs(job.writer.append_log, verbose=job.writer.control_flags.verbose),
            redirect_stdout(log_stream),
            redirect_stderr(log_stream),
            job.record_failure(),
        ):
            _run_on_ray(job, temp_directory)


def _run_on_ray(job: LeasedJob, temp_directory: Path | None) -> None:
    if temp_directory:
        configure_loopback_only(temp_directory)
    with pause_garbage_collection():
        import ray

        from archwright.cluster.backends.ray import RayBackend
        from archwright.cluster.backends.ray_actors import enter_job_directory

    if temp_directory:
        start_ray(temp_directory, use_gpus=job.state.settings.cluster.gpus_per_worker != 0)
    else:
        ray.init(logging_level=logging.ERROR)
    signal.signal(signal.SIGTERM, lambda *_: job.interrupted.set())  # After `ray.init`, which sets a handler.
    enter_job_directory(job.state.launch_target.job_directory)
    job.run_coordinator(RayBackend(job.state.launch_target, verbose=job.writer.control_flags.verbose))


def _interrupt_when_stdin_closes(interrupted: threading.Event) -> None:
    """Stop the job when standard input closes, which happens when the launcher closes it or exits."""
    pipe_descriptor = os.dup(_STDIN_DESCRIPTOR)
    os.dup2(os.open(os.devnull, os.O_RDONLY), _STDIN_DESCRIPTOR)  # Child processes must not read from the pipe.

    def wait_for_end_of_file() -> None:
        os.read(pipe_descriptor, 1)
        interrupted.set()

    threading.Thread(target=wait_for_end_of_file, daemon=True).start()


if __name__ == "__main__":
    main(*sys.argv[1:])
