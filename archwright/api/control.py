"""Scaling, stopping and deleting jobs."""

import time
from contextlib import suppress

from archwright.api.leases import create_lease_token, release_as_stopped, retry_while_leased, wait_for_lease
from archwright.api.queries import require_job_header
from archwright.core.errors import ArchwrightError, InputError
from archwright.core.states import ACTIVE_STATES
from archwright.storage.base import ControlFlag, JobHeader, Store, open_store

MAX_WORKERS = 100_000
_STOP_TIMEOUT_SECONDS = 30
_POLL_SECONDS = 0.1


def scale_job(job: str, workers: int, *, store: str | None = None) -> None:
    """Set a job's number of workers. For a job that is not running, this takes effect when it is resumed.

    A surplus worker finishes its current trial before it exits.

    Args:
        job: The job's name.
        workers: The number of workers. 0 pauses the job.
        store: The store's URL. Default: ARCHWRIGHT_STORE, or an SQLite file in the user data directory.

    Raises:
        InputError: If `workers` is out of range, or the job does not exist.
    """
    if not 0 <= workers <= MAX_WORKERS:
        raise InputError(f"workers must be from 0 to {MAX_WORKERS:,}, got {workers}")
    storage = open_store(store)
    require_job_header(storage, job)
    storage.set_control_flag(job, ControlFlag.WORKER_COUNT, workers)


def stop_job(job: str, *, store: str | None = None) -> None:
    """Stop a job, and return once it has stopped. `resume` restarts its running trials from their checkpoints.

    Args:
        job: The job's name.
        store: The store's URL. Default: ARCHWRIGHT_STORE, or an SQLite file in the user data directory.

    Raises:
        InputError: If the job does not exist, or its coordinator is alive and does not stop.
    """
    storage = open_store(store)
    storage.set_control_flag(job, ControlFlag.STOP, True)
    header = _wait_for_coordinator_exit(storage, job)
    summary = header.summary
    if summary["state"] not in ACTIVE_STATES:
        return
    # The coordinator is dead or unresponsive.
    if header.is_leased and summary["address"] and summary["submission"]:
        _stop_ray_submission(summary["address"], summary["submission"])
    try:
        lease_token = wait_for_lease(storage, job)
    except InputError:
        raise InputError(
            f"{job} was asked to stop, but is still running. With --debug, it stops when its trial next reports"
        ) from None
    release_as_stopped(storage, job, lease_token, "it was asked to stop")


def delete_job(job: str, *, store: str | None = None) -> None:
    """Delete a job with its results and weights.

    Args:
        job: The job's name.
        store: The store's URL. Default: ARCHWRIGHT_STORE, or an SQLite file in the user data directory.

    Raises:
        InputError: If the job is running or does not exist.
    """
    storage = open_store(store)
    # The lease is not acquired first, since that is a write, which fails on a full disk.
    lease_token = create_lease_token()
    retry_while_leased(storage, job, lambda: storage.delete_job(job, lease_token))


def _wait_for_coordinator_exit(store: Store, name: str) -> JobHeader:
    """Return the job's header once its lease has ended or `_STOP_TIMEOUT_SECONDS` has elapsed."""
    deadline = time.monotonic() + _STOP_TIMEOUT_SECONDS
    header = require_job_header(store, name)
    while header.is_leased and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)
        header = require_job_header(store, name)
    return header


def _stop_ray_submission(address: str, submission_id: str) -> None:
    # Imported late, since the HTTP client is slow to import and rarely needed.
    from archwright.cluster.launch.jobs_api import JobsApi
    from archwright.cluster.launch.remote import stop_remote

    with suppress(ArchwrightError):
        stop_remote(JobsApi(address), submission_id)
