"""The stored format of events."""

import json
from typing import get_args

from archwright.core.states import TrialState
from archwright.job import events, outlines
from archwright.job.journal import parse_journal
from tests.job.journals import Journal

# Changing anything here requires a new store format and a migration.
STORED_EVENT_KEYS = {
    "job": {"settings", "space", "baselines"},
    "launch": {"place"},
    "budget": {"trials", "hours"},
    "train": {"request"},
    "start": {"gpus"},
    "end": {"state", "reason"},
    "data": {"fingerprints", "metric"},
    "round": {"ticket", "replica", "samples", "learns", "explored", "entropy", "architectures"},
    "started": {"trial", "worker"},
    "epoch": {"trial", "number", "score", "saved", "costs"},
    "lost": {"trial", "node"},
    "ended": {"trial", "state", "score", "metrics", "load", "error", "failure"},
    "graph": {"graph"},
}
STORED_RECORD_KEYS = {
    events.LaunchTarget: {"folder", "address", "submission", "store", "pip"},
    events.DecodedArchitecture: {"tokens", "architecture", "description"},
    events.RetrainingRequest: {"finalists", "recipes", "seeds", "finalist_epochs"},
    outlines.SpaceOutline: {"size", "decisions", "chart_groups"},
    outlines.DecisionOutline: {"name", "values", "group"},
}


def get_aliases(model_class):
    return {field.alias for field in model_class.model_fields.values()}


def test_event_aliases_match_the_stored_format():
    event_classes = get_args(get_args(events.Event)[0])
    actual = {
        event_class.model_fields["type"].default: get_aliases(event_class) - {"type", "time"}
        for event_class in event_classes
    }
    assert actual == STORED_EVENT_KEYS


def test_record_aliases_match_the_stored_format():
    assert {model_class: get_aliases(model_class) for model_class in STORED_RECORD_KEYS} == STORED_RECORD_KEYS


def test_event_with_invalid_unicode_survives_a_round_trip():
    event = events.TrialFinished(trial_id=1, state=TrialState.FAILED, error="no file \udcff", metrics={"\udcff": 1})
    stored_events = [*Journal().stored_events, json.loads(json.dumps(event.to_stored()))]
    assert parse_journal(stored_events)[-1] == event
