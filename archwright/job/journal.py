"""Parsing of a journal's stored events, and their replay into the job's state."""

from collections.abc import Sequence
from typing import Any

from pydantic import TypeAdapter

from archwright.job.events import Event, JobCreated
from archwright.job.migrations import Format1Migration, is_format1_journal
from archwright.job.reducers import apply_event, create_state
from archwright.job.state import JobState

_EVENT_LIST = TypeAdapter(list[Event])


def parse_journal(stored_events: Sequence[dict[str, Any]]) -> list[Event]:
    """Return the typed events of a whole journal, in any released format."""
    if is_format1_journal(stored_events[0]):
        migration = Format1Migration(stored_events[0])
        stored_events = [migration.migrate_event(stored_event) for stored_event in stored_events]
    return _EVENT_LIST.validate_python(stored_events, by_name=False)


def replay_journal(stored_events: Sequence[dict[str, Any]]) -> JobState:
    """Return the state that follows from a whole journal, in any released format. This runs no user code."""
    first_event, *later_events = parse_journal(stored_events)
    assert isinstance(first_event, JobCreated)
    state = create_state(first_event)
    for event in later_events:
        apply_event(state, event)
    if is_format1_journal(stored_events[0]) and state.best and not state.best_graph:
        state.best_graph = Format1Migration(stored_events[0]).space.to_graph(state.best.architecture)
    return state
