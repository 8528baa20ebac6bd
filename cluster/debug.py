"""Running a job in the caller's process, for `--debug`."""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager

from archwright.cluster.backends.in_process import CallQueue, InProcessBackend
from archwright.cluster.leased_job import LeasedJob, lease_job
from archwright.core.logging import route_logs
from archwright.core.user_code import unload_user_code


def run_in_process(store_url: str, name: str, lease_token: str, write_log: Callable[[str], object]) -> None:
    """Run a job to its end, with all of its trials and its controller on the calling thread.

    The job's code runs in the job's directory. The working directory and the environment are restored at the end.

    Args:
        store_url: The store that holds the job.
        name: The job's name.
        lease_token: The token under which the caller holds the job's lease.
        write_log: Also receives each entry of the job's log.

    Raises:
        KeyboardInterrupt: After the job has stopped, if the user pressed Ctrl-C or quit the debugger.
        ArchwrightError: If the journal could not be written.
    """
    with lease_job(store_url, name, lease_token) as job:

        def append_log(entry: str) -> None:
            job.writer.append_log(entry)
            write_log(entry)

        with (
            route_logs(append_log, verbose=job.writer.control_flags.verbose),
            _enter_job_environment(job.state.launch_target.job_directory),
        ):
            _serve_coordinator(job)


def _serve_coordinator(job: LeasedJob) -> None:
    """Run the coordinator on another thread, and the calls that it submits on this one."""
    call_queue = CallQueue()

    def run_coordinator() -> None:
        try:
            with job.record_failure():
                job.run_coordinator(InProcessBackend(call_queue))
        finally:
            call_queue.close()

    coordinator_thread = threading.Thread(target=run_coordinator, daemon=True)
    coordinator_thread.start()
    try:
        call_queue.run_calls()
    except KeyboardInterrupt:
        job.interrupted.set()
        if coordinator_thread.is_alive():
            call_queue.run_calls(skip_trials=True)  # For the final checkpoint of the shards.
        raise


@contextmanager
def _enter_job_environment(job_directory: str) -> Iterator[None]:
    original_environment = os.environ.copy()
    original_argv = sys.argv.copy()
    torch = sys.modules.get("torch")
    original_thread_count = torch.get_num_threads() if torch else None
    unload_user_code()  # The files may have been edited since an earlier run in this process.
    try:
        with chdir(job_directory):
            yield
    finally:
        unload_user_code()
        sys.argv = original_argv
        os.environ.clear()
        os.environ.update(original_environment)
        if torch:
            torch.set_num_threads(original_thread_count)
