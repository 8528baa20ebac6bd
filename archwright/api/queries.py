"""Queries that read a job's stored summary or log. Importing this module loads neither pydantic nor NumPy."""

import shlex
import time
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, cast

from archwright.core.errors import InputError, format_suggestion
from archwright.core.states import ACTIVE_STATES, RunState
from archwright.job.status import JobStatus
from archwright.storage.base import JobHeader, Store, open_store

if TYPE_CHECKING:
    from archwright.config.loader import JobFile, JobSource, Overrides

_LOG_POLL_SECONDS = 0.25


def get_status(job: str, *, store: str | None = None) -> JobStatus:
    """Return a job's status: the dictionary that `archwright status --json` prints.

    Args:
        job: The job's name.
        store: The store's URL. Default: ARCHWRIGHT_STORE, or an SQLite file in the user data directory.

    Raises:
        InputError: If the job does not exist.
    """
    return read_status(open_store(store), job)


def list_jobs(*, store: str | None = None) -> list[JobStatus]:
    """Return the status of each job, oldest first.

    Args:
        store: The store's URL. Default: ARCHWRIGHT_STORE, or an SQLite file in the user data directory.
    """
    storage = open_store(store)
    return [read_status(storage, name) for name in storage.list_job_names()]


def read_logs(job: str, *, follow: bool = False, store: str | None = None) -> Iterator[str]:
    """Yield the lines of a job's log, which includes the output of its workers.

    Args:
        job: The job's name.
        follow: Keep yielding new lines until the job ends.
        store: The store's URL. Default: ARCHWRIGHT_STORE, or an SQLite file in the user data directory.

    Raises:
        InputError: If the job does not exist.
    """
    storage = open_store(store)
    last_line_number = 0
    while True:
        # Read before the lines, so that none is missed if the job ends in between.
        is_running = require_job_header(storage, job).is_leased
        for line_number, line in storage.read_log_lines(job, last_line_number):
            last_line_number = line_number
            yield line
        if not (follow and is_running):
            return
        time.sleep(_LOG_POLL_SECONDS)


def require_job_header(store: Store, name: str) -> JobHeader:
    """Return the job's header, or raise an `InputError` that suggests a similar name if the job does not exist."""
    header = store.get_job_header(name)
    if header is None:
        suggestion = format_suggestion(name.removesuffix(".yaml"), store.list_job_names())
        raise InputError(f"{store.url} has no job {name!r}; {suggestion}")
    return header


def read_status(store: Store, name: str) -> JobStatus:
    """Return the job's stored summary, updated for an expired lease and for the worker count that `scale` has set.

    Raises:
        InputError: If the job does not exist.
    """
    header = require_job_header(store, name)
    status: JobStatus = {"name": name, **header.summary}
    status.setdefault("metric", "score")  # Format 1 stored no metric.
    if status["state"] in ACTIVE_STATES and not header.is_leased:
        _mark_as_lost(status)
    if header.control_flags.worker_count is not None:
        status["workers"]["wanted"] = header.control_flags.worker_count
    return status


def format_resume_hint(name: str) -> str:
    """Return the message with the command that resumes an interrupted job."""
    # The message says "stored results" and not "all results", since Redis may have lost the latest writes.
    return f"To continue from the stored results, run: archwright resume {shlex.quote(name)}"


def get_best_architecture(name: str, store: str | None = None) -> dict[str, Any]:
    """Return the architecture that `job:NAME` in a job file refers to.

    Args:
        name: The name of the referenced job.
        store: The store's URL, or None for the default store.

    Raises:
        InputError: If the job does not exist or has no scored trial.
    """
    best_trial = get_status(name, store=store)["best"]
    if best_trial is None:
        raise InputError(f"job:{name} has no result yet")
    return best_trial["architecture"]


def load_job_file(source: JobSource, overrides: Overrides = (), store: str | None = None) -> JobFile:
    """Load and validate a job, and resolve its `job:NAME` references.

    Args:
        source: The path of a job file, or its settings as a dict.
        overrides: Settings to replace, by dotted key.
        store: The URL of the store that holds the referenced jobs. It is opened only if there is a reference.

    Raises:
        InputError: If the job is invalid.
    """
    from archwright.config.loader import load_job  # Imports pydantic.

    return load_job(source, overrides, partial(get_best_architecture, store=store))


def _mark_as_lost(status: JobStatus) -> None:
    status["state"] = cast(RunState, RunState.LOST.value)  # A plain string, like the states read from a store.
    status["reason"] = f"its coordinator has died. {format_resume_hint(status['name'])}"
    status["seconds_left"] = None
    status["trials"]["queued"] += status["trials"]["running"]
    status["trials"]["running"] = 0
    status["workers"]["ready"] = 0
    status["workers"]["busy"] = 0
