"""Estimates of a job's remaining running time."""

from statistics import fmean

from archwright.job.retraining import AuxiliaryTrial, Retraining
from archwright.job.state import JobState

_MIN_TRIAL_SECONDS = 1e-3  # Prevents a division by zero.


def estimate_seconds_left(state: JobState, seconds_since_event: float, worker_count: int) -> float | None:
    """Return the time until the search or the active retraining ends, or None before any timing is known.

    Args:
        state: The state after the latest event.
        seconds_since_event: The time that has passed since that event.
        worker_count: The number of workers that are ready.
    """
    if not worker_count:
        return None
    if state.active_retraining:
        return _estimate_retraining_seconds(state, state.active_retraining, seconds_since_event, worker_count)
    return _estimate_search_seconds(state, seconds_since_event, worker_count)


def _estimate_search_seconds(state: JobState, seconds_since_event: float, worker_count: int) -> float | None:
    if not state.finished_trial_count:
        return None
    retraining_seconds = sum(run.seconds for retraining in state.retrainings for run in retraining.runs)
    seconds_per_trial = (state.timeline.training_seconds - retraining_seconds) / state.finished_trial_count
    seconds_left = state.unfinished_trial_count * seconds_per_trial / worker_count
    if state.hours:
        seconds_to_limit = state.hours * 3600 - state.timeline.search_seconds - seconds_since_event
        return max(min(seconds_left, seconds_to_limit), 0)
    return seconds_left


def _estimate_retraining_seconds(
    state: JobState, retraining: Retraining, seconds_since_event: float, worker_count: int
) -> float | None:
    """Extrapolate from the retraining's own epochs. The search gives only the finalists' relative costs."""
    measured_epoch_seconds = {run: _get_mean_epoch_seconds(state, run) for run in retraining.runs if run.curve}
    if not measured_epoch_seconds:
        return None
    epoch_time_ratio = fmean(
        seconds / _get_search_epoch_seconds(state, run) for run, seconds in measured_epoch_seconds.items()
    )
    now = state.timeline.last_event_time + seconds_since_event
    seconds_left_by_run = [0.0]
    for run in retraining.runs:
        if run.is_finished:
            continue
        epoch_seconds = measured_epoch_seconds.get(run, epoch_time_ratio * _get_search_epoch_seconds(state, run))
        seconds_left = (run.overrides["epochs"] - len(run.curve)) * epoch_seconds
        attempt = state.timeline.running_attempts.get(run.id)
        if attempt:
            seconds_left -= now - attempt.end_time
        seconds_left_by_run.append(max(seconds_left, 0))
    # A run uses one worker, so the longest run is a lower bound.
    return max(sum(seconds_left_by_run) / worker_count, *seconds_left_by_run)


def _get_mean_epoch_seconds(state: JobState, run: AuxiliaryTrial) -> float:
    attempt = state.timeline.running_attempts.get(run.id)
    running_seconds = attempt.seconds if attempt else 0
    return (run.seconds + running_seconds) / len(run.curve)


def _get_search_epoch_seconds(state: JobState, run: AuxiliaryTrial) -> float:
    finalist = state.trials[run.source_trial_id]
    return max(finalist.seconds, _MIN_TRIAL_SECONDS) / max(len(finalist.curve), 1)
