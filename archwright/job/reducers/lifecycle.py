"""Reducers of the events that start, configure and end a run of the job."""

from archwright.job.events import BudgetChanged, CoordinatorEnded, CoordinatorStarted, InputsRead, JobLaunched
from archwright.job.reducers.trials import requeue_trial
from archwright.job.state import JobState


def apply_job_launched(state: JobState, event: JobLaunched) -> None:
    """Set the launch target, and queue the trials that a dead coordinator left running."""
    state.launch_target = event.target
    _requeue_running_trials(state)


def apply_budget_changed(state: JobState, event: BudgetChanged) -> None:
    """Replace the trial budget and the time limit."""
    state.history.budget = event.trial_budget
    state.hours = event.hours


def apply_coordinator_started(state: JobState, event: CoordinatorStarted) -> None:
    """Restart the clock and the counts of failures and rejections."""
    state.timeline.last_event_time = event.time
    _requeue_running_trials(state)
    state.timeline.gpus_per_worker = event.gpus_per_worker
    state.initial_failures = []
    state.consecutive_rejections = 0


def apply_coordinator_ended(state: JobState, event: CoordinatorEnded) -> None:
    """Queue the trials that were interrupted."""
    _requeue_running_trials(state)


def apply_inputs_read(state: JobState, event: InputsRead) -> None:
    """Record the metric's name, and the fingerprints of the job and of the retrainings that used these inputs."""
    state.fingerprints = event.fingerprints
    state.metric_name = event.metric_name
    for retraining in state.retrainings:
        # Format 1 recorded only some of the fingerprints. A retraining adopts the others while those match.
        has_same_inputs = retraining.fingerprints.items() <= event.fingerprints.items()
        if has_same_inputs or retraining is state.active_retraining:
            retraining.fingerprints = event.fingerprints


def _requeue_running_trials(state: JobState) -> None:
    for trial_id in sorted(state.timeline.running_attempts, reverse=True):
        requeue_trial(state, state.trials[trial_id])
