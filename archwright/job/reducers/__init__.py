"""The reducers: for each type of event, one function that applies it to a `JobState`."""

from collections.abc import Callable
from typing import Any

from archwright.job import events
from archwright.job.reducers import lifecycle, retraining, search, trials
from archwright.job.state import JobState

_REDUCERS: dict[type[events.Event], Callable[[JobState, Any], None]] = {
    events.JobLaunched: lifecycle.apply_job_launched,
    events.BudgetChanged: lifecycle.apply_budget_changed,
    events.CoordinatorStarted: lifecycle.apply_coordinator_started,
    events.CoordinatorEnded: lifecycle.apply_coordinator_ended,
    events.InputsRead: lifecycle.apply_inputs_read,
    events.BatchProposed: search.apply_batch_proposed,
    events.BestGraphRecorded: search.apply_best_graph_recorded,
    events.TrialStarted: trials.apply_trial_started,
    events.EpochReported: trials.apply_epoch_reported,
    events.WorkerLost: trials.apply_worker_lost,
    events.TrialFinished: trials.apply_trial_finished,
    events.RetrainingRequested: retraining.apply_retraining_requested,
}
# No coordinator was running before these, so the time since the previous event is not running time.
_EVENTS_BETWEEN_RUNS = (events.JobLaunched, events.BudgetChanged, events.RetrainingRequested, events.CoordinatorStarted)


def create_state(event: events.JobCreated) -> JobState:
    """Return the state of a new job, with its baselines queued."""
    state = JobState(event)
    for baseline in event.baselines:
        search.add_baseline(state, baseline)
    return state


def apply_event(state: JobState, event: events.Event) -> None:
    """Update `state` in place. A repeated proposal, or a report from an attempt that has ended, changes no trial."""
    if type(event) not in _EVENTS_BETWEEN_RUNS:
        state.timeline.advance_clock(event.time, is_searching=state.active_retraining is None)
    _REDUCERS[type(event)](state, event)
