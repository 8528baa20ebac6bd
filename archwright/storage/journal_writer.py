"""The coordinator's connection to the store: a thread that commits changes in order and renews the lease."""

import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress

from archwright.core.errors import ArchwrightError
from archwright.core.states import RunState
from archwright.job.status import JobSummary
from archwright.storage.base import (
    MAX_LOG_LINES,
    ControlFlags,
    Store,
    StoredEvent,
    StoreFullError,
    StoreUnavailableError,
    WriteBatch,
    get_lease_seconds,
)

_COMMIT_INTERVAL_SECONDS = 0.05
_POLL_INTERVAL_SECONDS = 0.2
_RENEWALS_PER_LEASE = 10
_MAX_RENEWAL_INTERVAL_SECONDS = 1.0
_STALL_TIMEOUT_SECONDS = 5.0
_CLOSE_TIMEOUT_SECONDS = 20.0
_MAX_LOG_LINE_LENGTH = 10_000


class JournalWriter:
    """Commits a job's changes in batches on a background thread, and retries while the store is unavailable.

    Args:
        store: The store that holds the job.
        name: The job's name.
        lease_token: The token under which this process holds the job's lease.
        position: The number of events that the journal already has.

    Attributes:
        control_flags: The job's control flags, polled several times a second.
        committed_summary: The summary of the latest commit.
        error: The exception that terminated the background thread, or None.
    """

    def __init__(self, store: Store, name: str, lease_token: str, position: int) -> None:
        self._store = store
        self._name = name
        self._lease_token = lease_token
        header = store.get_job_header(name)
        assert header
        self.control_flags = header.control_flags
        self.committed_summary = header.summary
        self.error: Exception | None = None

        self._renewal_interval_seconds = min(get_lease_seconds() / _RENEWALS_PER_LEASE, _MAX_RENEWAL_INTERVAL_SECONDS)
        self._last_line_number = max((line_number for line_number, _ in store.read_log_lines(name)), default=0)
        self._lock = threading.Lock()
        self._pending_batch = WriteBatch(position)
        self._in_flight_batch = WriteBatch(position)
        self._last_commit_time = time.monotonic()
        self._close_deadline: float | None = None
        self._thread = threading.Thread(target=self._run_commit_loop, daemon=True)
        self._thread.start()

    @property
    def is_stalled(self) -> bool:
        """Whether no commit has succeeded for _STALL_TIMEOUT_SECONDS. No new work should start while it is true."""
        return time.monotonic() - self._last_commit_time > _STALL_TIMEOUT_SECONDS

    def write_changes(
        self, events: Sequence[StoredEvent], blobs: Mapping[str, bytes | None], summary: JobSummary
    ) -> None:
        """Queue changes to be committed atomically, after all earlier ones. A blob that is None is deleted."""
        with self._lock:
            self._pending_batch.events += events
            self._pending_batch.blobs |= blobs
            self._pending_batch.summary = summary

    def append_log(self, text: str) -> None:
        """Queue the lines of `text` for the job's log."""
        valid_text = text.encode(errors="replace").decode()  # Lone surrogates can't be stored as UTF-8.
        with self._lock:
            log_lines = self._pending_batch.log_lines
            for line in valid_text.splitlines():
                self._last_line_number += 1
                log_lines.append((self._last_line_number, line[:_MAX_LOG_LINE_LENGTH]))
            del log_lines[:-MAX_LOG_LINES]

    def read_blob(self, key: str) -> bytes | None:
        """Return the latest value of a blob, committed or not. This blocks while the store is unavailable."""
        with self._lock:
            for batch in (self._pending_batch, self._in_flight_batch):
                if key in batch.blobs:
                    return batch.blobs[key]
        while self._thread.is_alive():
            with suppress(StoreUnavailableError):
                return self._store.read_blob(self._name, key)
            time.sleep(_POLL_INTERVAL_SECONDS)
        return None

    def close(self) -> None:
        """Commit the pending changes, and release the lease."""
        self._close_deadline = time.monotonic() + _CLOSE_TIMEOUT_SECONDS
        self._thread.join()
        final_summary = None
        if isinstance(self.error, StoreFullError):
            final_summary = self.committed_summary.copy()
            final_summary["state"] = RunState.STOPPED
            final_summary["reason"] = f"{self.error}; free some space, and resume the job"
        with suppress(ArchwrightError):
            self._store.release_lease(self._name, self._lease_token, final_summary)

    def _run_commit_loop(self) -> None:
        last_poll_time = 0.0
        try:
            while self._close_deadline is None:
                time.sleep(_COMMIT_INTERVAL_SECONDS)
                if self._is_commit_due():
                    self._commit_pending_batch()
                if time.monotonic() - last_poll_time > _POLL_INTERVAL_SECONDS:
                    last_poll_time = time.monotonic()
                    self._poll_control_flags()
            self._commit_pending_batch()
        except Exception as error:
            self.error = error

    def _is_commit_due(self) -> bool:
        batch = self._pending_batch
        if batch.events or batch.log_lines or batch.blobs:
            return True
        if time.monotonic() - self._last_commit_time > self._renewal_interval_seconds:
            return True  # Every commit, even an empty one, renews the lease.
        # A change to the summary alone waits for the next lease renewal, unless it is in one of these two fields.
        return batch.summary is not None and (
            batch.summary["reason"] != self.committed_summary["reason"]
            or batch.summary["workers"] != self.committed_summary["workers"]
        )

    def _poll_control_flags(self) -> None:
        with suppress(StoreUnavailableError):
            header = self._store.get_job_header(self._name)
            self.control_flags = header.control_flags if header else ControlFlags()

    def _commit_pending_batch(self) -> None:
        with self._lock:
            batch = self._pending_batch
            self._in_flight_batch = batch
            self._pending_batch = WriteBatch(batch.position + len(batch.events))
        while True:
            try:
                self._store.commit(self._name, self._lease_token, batch)
                break
            except StoreUnavailableError:
                if self._close_deadline is not None and time.monotonic() > self._close_deadline:
                    raise
                time.sleep(_POLL_INTERVAL_SECONDS)
        self.committed_summary = batch.summary or self.committed_summary
        self._last_commit_time = time.monotonic()
