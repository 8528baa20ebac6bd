"""The interface of a store, which holds each job's journal, summary, log, blobs, control flags and lease."""

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Self

import platformdirs

from archwright.core.errors import ArchwrightError, InputError
from archwright.job.status import JobSummary

STORE_FORMAT = 2
"""The version of the store's schema and event format. The first write to an older store updates its version."""
MAX_LOG_LINES = 20_000
LEASE_VARIABLE = "ARCHWRIGHT_LEASE_SECONDS"
_DEFAULT_LEASE_SECONDS = 10.0
_MIN_LEASE_SECONDS = 0.1
_MAX_LEASE_SECONDS = 3600.0
# Classes are given as `module:Class`, so that a command imports only the client library that it uses.
_STORE_CLASSES_BY_SCHEME = {
    "sqlite": "archwright.storage.sqlite:SqliteStore",
    "redis": "archwright.storage.redis:RedisStore",
    "rediss": "archwright.storage.redis:RedisStore",
}

type StoredEvent = dict[str, Any]
type LogLine = tuple[int, str]
"""A line number, counted from 1, and the line's text."""


class StoreUnavailableError(ArchwrightError):
    """The store can't be reached now. The call may or may not have taken effect."""


class StoreFullError(ArchwrightError):
    """The store is out of disk space or memory. No part of the write took effect."""


class LeaseLostError(ArchwrightError):
    """The writer no longer holds the job's lease, or the store has lost events that it acknowledged."""


class ControlFlag(StrEnum):
    """The name of a field of `ControlFlags`. The values are the stored spellings."""

    STOP = "stop"
    RETRAIN = "train"
    ACCEPT_CHANGES = "accept_changes"
    WORKER_COUNT = "workers"
    VERBOSE = "verbose"


@dataclass(frozen=True)
class ControlFlags:
    """Requests from commands to a job's coordinator. The coordinator polls the store for these flags.

    Attributes:
        stop: Stop the job.
        retrain: Run the latest `train` request instead of the search.
        accept_changes: Continue even if the job's data or code differ from their fingerprints.
        worker_count: The number of workers that `scale` has set, or None to follow the job's settings.
        verbose: Include debug messages in the job's log.
    """

    stop: bool = False
    retrain: bool = False
    accept_changes: bool = False
    worker_count: int | None = None
    verbose: bool = False

    @classmethod
    def from_stored(cls, stored_flags: Mapping[str, Any]) -> Self:
        """Create the flags from values keyed by their stored spellings. Unknown keys are ignored."""
        return cls(
            stop=stored_flags.get(ControlFlag.STOP, False),
            retrain=stored_flags.get(ControlFlag.RETRAIN, False),
            accept_changes=stored_flags.get(ControlFlag.ACCEPT_CHANGES, False),
            worker_count=stored_flags.get(ControlFlag.WORKER_COUNT),
            verbose=stored_flags.get(ControlFlag.VERBOSE, False),
        )


@dataclass(frozen=True)
class JobHeader:
    """The information about a job that is available without replaying its journal.

    Attributes:
        summary: The most recently committed summary.
        control_flags: The current values of the control flags.
        is_leased: Whether the job has a lease that has not expired.
    """

    summary: JobSummary
    control_flags: ControlFlags
    is_leased: bool


@dataclass
class WriteBatch:
    """The contents of one atomic commit.

    Attributes:
        position: The journal's length before `events`. If the journal is already longer, the batch only renews the
            lease, which makes a retry idempotent.
        events: The events to append to the journal.
        summary: The job's new summary, or None to keep the current one.
        blobs: The blobs to write, by key. A value of None deletes the blob.
        log_lines: The lines to append to the log, which retains the last MAX_LOG_LINES.
    """

    position: int = 0
    events: list[StoredEvent] = field(default_factory=list)
    summary: JobSummary | None = None
    blobs: dict[str, bytes | None] = field(default_factory=dict)
    log_lines: list[LogLine] = field(default_factory=list)


class Store(ABC):
    """A database of jobs, identified by name. Its methods are thread-safe.

    A job has one writer at a time, which holds its lease. The writer chooses a random `lease_token` and passes it
    with each write, so the store rejects a writer that has been replaced (fencing). A lease expires
    `get_lease_seconds()` after its last renewal.

    Any method may raise `StoreUnavailableError`, and any write may raise `StoreFullError`.

    Attributes:
        url: A URL that opens the same store from any working directory.
    """

    url: str

    @abstractmethod
    def create_job(self, name: str, lease_token: str, batch: WriteBatch) -> bool:
        """Create a job that is leased to `lease_token`, with `batch` as its first commit.

        Returns:
            False if a job with this name exists, unless an earlier attempt of the same call created it.
        """

    @abstractmethod
    def acquire_lease(self, name: str, lease_token: str) -> bool:
        """Acquire or renew the job's lease.

        Returns:
            False if another token holds an unexpired lease, or the job does not exist.
        """

    @abstractmethod
    def commit(self, name: str, lease_token: str, batch: WriteBatch) -> None:
        """Write `batch` atomically and durably, and renew the lease.

        Raises:
            LeaseLostError: If `lease_token` does not hold the lease, or the journal is shorter than `batch.position`.
        """

    @abstractmethod
    def release_lease(self, name: str, lease_token: str, summary: JobSummary | None = None) -> None:
        """Release the lease and write `summary`, unless that is None. Do nothing if another token holds the lease."""

    @abstractmethod
    def set_control_flag(self, name: str, flag: ControlFlag, value: bool | int) -> None:
        """Set a control flag, which requires no lease. Do nothing if the job does not exist."""

    @abstractmethod
    def delete_job(self, name: str, lease_token: str) -> bool:
        """Delete the job, even from a full store.

        Returns:
            False if another token holds an unexpired lease, or the job does not exist.
        """

    @abstractmethod
    def list_job_names(self) -> list[str]:
        """Return the names of all jobs, oldest first."""

    @abstractmethod
    def get_job_header(self, name: str) -> JobHeader | None:
        """Return the job's header, or None if the job does not exist."""

    @abstractmethod
    def read_events(self, name: str) -> list[StoredEvent]:
        """Return the job's journal, which is empty if the job does not exist."""

    @abstractmethod
    def read_log_lines(self, name: str, after: int = 0) -> list[LogLine]:
        """Return the retained log lines whose line numbers are greater than `after`, in order."""

    @abstractmethod
    def read_blob(self, name: str, key: str) -> bytes | None:
        """Return the job's blob with a key from `blob_keys`, or None if there is no such blob."""

    def validate_durability(self) -> None:  # noqa: B027
        """Raise `InputError` if the store is configured so that it could lose a commit."""


def get_lease_seconds() -> float:
    """Return the duration of a lease: the environment variable ARCHWRIGHT_LEASE_SECONDS, or 10 by default.

    Raises:
        InputError: If the variable is not a number from 0.1 to 3600.
    """
    text = os.environ.get(LEASE_VARIABLE)
    if not text:
        return _DEFAULT_LEASE_SECONDS
    message = f"{LEASE_VARIABLE} must be a number from {_MIN_LEASE_SECONDS:g} to {_MAX_LEASE_SECONDS:g}, got {text!r}"
    try:
        lease_seconds = float(text)
    except ValueError:
        raise InputError(message) from None
    if not _MIN_LEASE_SECONDS <= lease_seconds <= _MAX_LEASE_SECONDS:
        raise InputError(message)
    return lease_seconds


def validate_format(stored_format: int, url: str) -> None:
    """Raise `InputError` if the store at `url` has a newer format than this release can read."""
    if stored_format > STORE_FORMAT:
        raise InputError(
            f"{url} was written by a newer Archwright (format {stored_format}; this one reads {STORE_FORMAT}): upgrade"
        )


def get_default_file() -> Path:
    """Return the SQLite file that is used when no store URL is given."""
    return platformdirs.user_data_path("archwright") / "jobs.db"


def open_store(url: str | None = None) -> Store:
    """Open a store. An SQLite file is created if it does not exist.

    Args:
        url: Default: the environment variable ARCHWRIGHT_STORE, or else the file of `get_default_file`.

    Raises:
        InputError: If the URL or the password is invalid, or the database is not a store that this release can read.
        StoreUnavailableError: If the server can't be reached.
    """
    url = url or os.environ.get("ARCHWRIGHT_STORE") or f"sqlite:///{get_default_file()}"
    scheme = url.partition("://")[0]
    if scheme not in _STORE_CLASSES_BY_SCHEME:
        # The message omits the URL, which may contain a password.
        raise InputError("a store's URL must start with sqlite:///, redis:// or rediss://")
    store: Store = resolve_name(_STORE_CLASSES_BY_SCHEME[scheme])(url)
    return store
