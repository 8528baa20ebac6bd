"""Recording of the coordinator's events, which update the state immediately and are stored in atomic batches."""

import asyncio
from collections.abc import Callable

from archwright.job.events import Event
from archwright.job.reducers import apply_event
from archwright.job.state import JobState
from archwright.job.status import JobSummary
from archwright.storage.base import StoredEvent
from archwright.storage.journal_writer import JournalWriter


class EventRecorder:
    """Applies events to the job's state, and buffers them and their blobs until `publish_changes`.

    Args:
        state: The state to update.
        writer: The writer that commits to the store.
        on_event: Called after each event has been applied.
    """

    def __init__(self, state: JobState, writer: JournalWriter, on_event: Callable[[], None]) -> None:
        self.state = state
        self.writer = writer
        self._on_event = on_event
        self._buffered_events: list[StoredEvent] = []
        self._buffered_blobs: dict[str, bytes | None] = {}

    def record_event(self, event: Event) -> None:
        """Apply `event` to the state, and buffer it."""
        self._buffered_events.append(event.to_stored())
        apply_event(self.state, event)
        self._on_event()

    def write_blob(self, key: str, value: bytes) -> None:
        """Buffer a blob."""
        self._buffered_blobs[key] = value

    def delete_blob(self, key: str) -> None:
        """Buffer the deletion of a blob, which need not exist."""
        self._buffered_blobs[key] = None

    async def read_blob(self, key: str) -> bytes | None:
        """Return the latest value of a blob, committed or not, or None if there is none."""
        if key in self._buffered_blobs:
            return self._buffered_blobs[key]
        return await asyncio.to_thread(self.writer.read_blob, key)

    def publish_changes(self, summary: JobSummary) -> None:
        """Pass the buffered events and blobs to the writer, which commits them together with `summary`."""
        self.writer.write_changes(self._buffered_events, self._buffered_blobs, summary)
        self._buffered_events = []
        self._buffered_blobs = {}
