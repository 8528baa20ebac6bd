"""Reducers of the events in the life of one trial, in either phase."""

from archwright.controller.history import Trial
from archwright.core.states import TrialState
from archwright.job.events import EpochReported, TrialFinished, TrialStarted, WorkerLost
from archwright.job.reducers.retraining import advance_retraining
from archwright.job.reducers.search import add_search_result
from archwright.job.retraining import AuxiliaryTrial
from archwright.job.state import JobState


def apply_trial_started(state: JobState, event: TrialStarted) -> None:
    """Move a queued trial to a worker."""
    trial = state.trials[event.trial_id]
    if trial.state is not TrialState.QUEUED:
        return
    state.queue.remove(trial)
    trial.state = TrialState.RUNNING
    state.timeline.start_attempt(trial.id, event.worker_id)


def apply_epoch_reported(state: JobState, event: EpochReported) -> None:
    """Extend a running trial's learning curve."""
    trial = state.trials[event.trial_id]
    if trial.state is not TrialState.RUNNING or event.epoch != len(trial.curve) + 1:
        return
    trial.curve.append(event.score)
    trial.metrics |= event.costs
    state.timeline.extend_attempt(trial.id)
    if event.has_checkpoint:
        state.checkpoint_epochs[trial.id] = event.epoch


def apply_worker_lost(state: JobState, event: WorkerLost) -> None:
    """Queue a running trial again, and remember the node on which its worker died."""
    trial = state.trials[event.trial_id]
    if trial.state is not TrialState.RUNNING:
        return
    state.worker_failure_nodes[trial.id].append(event.node_id)
    requeue_trial(state, trial)


def apply_trial_finished(state: JobState, event: TrialFinished) -> None:
    """Store a running trial's result, and pass it to the pruner and to the current phase."""
    trial = state.trials[event.trial_id]
    if trial.state is not TrialState.RUNNING:
        return
    trial.seconds += state.timeline.finish_attempt(trial.id).seconds
    state.checkpoint_epochs.pop(trial.id, None)
    trial.state = event.state
    trial.score = event.score
    trial.constraint_ratio = event.constraint_ratio
    trial.error = event.error
    trial.failure_kind = event.failure_kind
    # A soft cost may use the final metrics. The curves of running trials lack them, so this one must lack them too.
    objective_curve = state.history.get_observation(trial).curve
    trial.metrics |= event.metrics
    if trial.state is TrialState.DONE and trial.score is not None and state.is_search_trial(trial):
        state.pruner.add_finished_trial(objective_curve, state.history.compute_objective(trial.score, trial))
    if state.active_retraining:
        advance_retraining(state, state.active_retraining)
    elif not isinstance(trial, AuxiliaryTrial):
        add_search_result(state, trial)


def requeue_trial(state: JobState, trial: Trial) -> None:
    """Put a running trial at the front of the queue, with only the epochs that its checkpoint covers."""
    trial.seconds += state.timeline.finish_attempt(trial.id).seconds
    trial.state = TrialState.QUEUED
    trial.curve = trial.curve[: state.checkpoint_epochs.get(trial.id, 0)]
    state.queue.appendleft(trial)
