"""Format 1 events, written out by hand. `tests/compatibility` has whole stores that the release wrote."""

import pytest

from archwright.config.job import parse_job
from archwright.core.errors import InputError
from archwright.core.states import FailureKind
from archwright.job.journal import replay_journal
from archwright.job.migrations import describe_format1_architecture

LAYER = {"type": "conv", "size": [1, 3], "stride": [1, 1], "filters": 48, "inputs": []}


def create_format1_event(space, **sections):
    raw_settings = {"space": {"kind": "conv"} | space, "task": {"kind": "images", "data": "digits"}} | sections
    settings = parse_job(raw_settings).model_dump(mode="json")
    del settings["task"]["reader_version"], settings["task"]["raw_optimizer"]
    return {"type": "job", "time": 0, "settings": settings}


def replay_one_trial(**result_fields):
    batch = {"ticket": 0, "replica": 0, "samples": [[0, 1, 0, 2]], "learns": False, "explored": [], "entropy": None}
    result = {"trial": 1, "score": None, "metrics": {}, "load": None, "error": None} | result_fields
    stored_events = [
        create_format1_event({"layers": 1}),
        {"type": "round", "time": 0} | batch,
        {"type": "started", "time": 0, "trial": 1, "worker": 1},
        {"type": "ended", "time": 1} | result,
    ]
    return replay_journal(stored_events)


def test_migration_keeps_the_search_id_of_a_partial_baseline():
    state = replay_journal([create_format1_event({"layers": 6}, baselines=[{"layers": [LAYER]}])])
    assert state.baselines[0].id == 1


def test_migration_drops_a_pool_after_a_layer_that_does_not_exist():
    event = create_format1_event({"layers": 6})
    event["settings"]["space"]["pool_after"] = [4, 9]
    assert replay_journal([event]).raw_settings["space"]["pool_after"] == [4]


def test_migration_selects_the_format1_reader_and_treats_a_default_learning_rate_as_unset():
    task = parse_job(replay_journal([create_format1_event({})]).raw_settings).task
    assert (task.reader_version, task.with_overrides({"optimizer.name": "adam"}).optimizer.lr) == (1, 0.003)


def test_migration_decodes_tokens_and_creates_the_graph_of_the_best_trial():
    state = replay_one_trial(state="done", score=0.5)
    assert (state.best.architecture, state.best.description) == ({"layers": [LAYER]}, "1x3:48")
    assert "48 filters" in state.best_graph.model_dump_json()


@pytest.mark.parametrize(
    ("error", "expected_kind"),
    [
        ("Traceback (most recent call last):\nKeyError: 'x'", FailureKind.EXCEPTION),
        ("it ran past the timeout of 3 seconds", FailureKind.TIMEOUT),
        ("its trainer's process died 3 times", FailureKind.WORKER_DIED),
        ("the score is nan", FailureKind.INVALID_RESULT),
    ],
)
def test_migration_infers_the_failure_kind(error, expected_kind):
    assert replay_one_trial(state="failed", error=error).trials[1].failure_kind is expected_kind


def test_format1_summary_is_described_by_its_builtin_space():
    assert describe_format1_architecture("conv", {"layers": [LAYER]}) == "1x3:48"
    assert describe_format1_architecture("choices", {"width": 8}) == "width=8"
    assert "lstm" in describe_format1_architecture("cell", {"cell": "lstm"})


@pytest.mark.parametrize(("section", "key"), [("space", "kind"), ("task", "kind"), ("search", "strategy")])
def test_migration_imports_no_code_that_an_edited_store_names(tmp_path, section, key):
    (tmp_path / "plugin.py").write_text("raise AssertionError('imported')")
    event = create_format1_event({})
    event["settings"][section][key] = f"{tmp_path}/plugin.py:Plugin"
    with pytest.raises(InputError, match="format 1 has no kind"):
        replay_journal([event])
