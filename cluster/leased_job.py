"""The backend-independent steps of running a job while this process holds its lease."""

import asyncio
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from archwright.cluster.backends.base import Backend
from archwright.cluster.coordinator import Coordinator, to_failure_status
from archwright.core.errors import ArchwrightError
from archwright.job.journal import replay_journal
from archwright.job.state import JobState
from archwright.storage.base import open_store
from archwright.storage.journal_writer import JournalWriter


class JobUnavailableError(ArchwrightError):
    """The store has no such job, or another process holds its lease."""


@dataclass(frozen=True)
class LeasedJob:
    """A job's state and the writer of its journal."""

    state: JobState
    writer: JournalWriter
    interrupted: threading.Event = field(default_factory=threading.Event)
    """Set from any thread to stop the job."""

    def run_coordinator(self, backend: Backend) -> None:
        """Run the job on a new event loop in this thread. The current directory must be the job's."""

        async def run_job() -> None:
            await Coordinator(self.state, self.writer, backend, self.interrupted).run_job()

        loop = asyncio.new_event_loop()
        try:  # Unlike `asyncio.run`, this doesn't wait for threads that are blocked on an unavailable store.
            loop.run_until_complete(run_job())
        finally:
            loop.close()

    @contextmanager
    def record_failure(self) -> Iterator[None]:
        """Record an exception in the block as the job's final status."""
        try:
            yield
        except (Exception, SystemExit) as error:
            status = to_failure_status(error)
            summary = self.writer.committed_summary.copy()
            summary.update({"state": status.state, "reason": status.reason, "mistake": status.is_user_error})
            self.writer.write_changes([], {}, summary)


@contextmanager
def lease_job(store_url: str, name: str, lease_token: str) -> Iterator[LeasedJob]:
    """Take over a job's lease from its launcher. At the end, commit what is pending and release the lease.

    Raises:
        JobUnavailableError: If the lease can't be acquired.
        ArchwrightError: At the end, if the journal could not be written.
    """
    store = open_store(store_url)
    if not store.acquire_lease(name, lease_token):
        raise JobUnavailableError(f"{store_url} has no job {name!r} waiting to start")
    stored_events = store.read_events(name)
    writer = JournalWriter(store, name, lease_token, position=len(stored_events))
    try:
        yield LeasedJob(replay_journal(stored_events), writer)
    finally:
        writer.close()
    if writer.error:
        raise writer.error
