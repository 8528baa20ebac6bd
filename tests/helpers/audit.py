"""The invariants of a finished job, which hold whatever faults occurred while it ran."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from archwright.config.job import parse_job
from archwright.job.events import TrialFinished
from archwright.job.journal import parse_journal, replay_journal
from archwright.job.state import JobState
from archwright.storage.base import open_store
from archwright.storage.blob_keys import get_shard_key

if TYPE_CHECKING:
    from archwright.controller.strategies.policy.parameter_server import Shard

_TIMESTAMP_TOLERANCE_SECONDS = 0.001  # The journal rounds its timestamps.


def read_state(name: str = "job") -> JobState:
    """Return the state of a job in the default store."""
    return replay_journal(open_store().read_events(name))


def load_shards(name: str = "job") -> "list[Shard]":
    """Return the parameter-server shards of a job in the default store, restored from their checkpoints."""
    from archwright.controller.strategies.policy.parameter_server import Shard

    job = parse_job(read_state(name).raw_settings)
    space = job.space.build_space()
    shards = []
    for index in range(job.cluster.shards):
        shard = Shard(space, job.search, index, job.cluster.shards, job.cluster.accumulate, total_steps=1)
        shard.restore_checkpoint(open_store().read_blob(name, get_shard_key(index)))
        shards.append(shard)
    return shards


def assert_job_invariants(
    name: str, evaluations: Iterable[Mapping[str, Any]], earlier_results: Iterable[tuple[int, float | None]] = ()
) -> JobState:
    """Assert that the budget is exact and that no result or gradient was lost or repeated, and return the state.

    Args:
        name: A finished job in the default store.
        evaluations: The entries of `Workspace.read_evaluation_log`.
        earlier_results: The (trial id, score) pairs that were read from the store at any earlier time.
    """
    state = read_state(name)
    results = [event for event in parse_journal(open_store().read_events(name)) if isinstance(event, TrialFinished)]
    assert state.finished_trial_count == state.history.budget, "the budget is not exact"
    assert Counter(result.trial_id for result in results) == Counter(state.trials.keys()), "not one result per trial"
    assert set(earlier_results) <= {(trial.id, trial.score) for trial in state.trials.values()}, "a result was lost"

    # Compared by architecture, since a trial whose proposal was never committed can get another id after a crash.
    finish_times = {json.dumps(state.trials[result.trial_id].architecture): result.time for result in results}
    for evaluation in evaluations:
        finish_time = finish_times.get(json.dumps(evaluation["architecture"]))
        if finish_time is not None:
            assert evaluation["time"] <= finish_time + _TIMESTAMP_TOLERANCE_SECONDS, f"trained again: {evaluation}"

    if state.settings.search.strategy == "reinforce":
        for shard in load_shards(name):
            _assert_gradients_applied_once(shard, len(state.history.policy_updates))
    return state


def _assert_gradients_applied_once(shard: "Shard", batch_count: int) -> None:
    snapshot = shard.create_snapshot()
    assert shard.find_missing_gradient_ids(batch_count) == [], "a gradient did not reach a shard"
    assert snapshot.gradient_count == batch_count, "a gradient reached a shard twice"
    shard.flush_gradients()
    assert shard.create_snapshot().update_count == snapshot.update_count, "accumulated gradients were not applied"
