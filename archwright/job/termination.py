"""The conditions under which a job ends, and the reason that it reports."""

from dataclasses import dataclass

from archwright.controller.history import Trial
from archwright.core.states import FailureKind, RunState, TrialState
from archwright.job.state import JobState

# Before any trial has succeeded, this many failures abort the job. Exceptions suggest a bug, so fewer are allowed.
MAX_INITIAL_EXCEPTIONS = 8
MAX_INITIAL_FAILURES = 25
# A rejection is an architecture whose costs exceed the job's `limits`.
# The number of consecutive rejections that ends the job: while it has no best trial, and once it has one.
MAX_INITIAL_REJECTIONS = 300
MAX_CONSECUTIVE_REJECTIONS = 2000


@dataclass(frozen=True)
class RunStatus:
    """A job's run state, with the reason that `status` shows."""

    state: RunState
    reason: str
    is_user_error: bool = False
    """Whether the job failed because of invalid input."""


def exceeds_failure_limit(state: JobState) -> bool:
    """Return whether no further trial should start, unless one that is still running succeeds."""
    if state.active_retraining:
        return False
    exception_count = sum(trial.failure_kind is FailureKind.EXCEPTION for trial in state.initial_failures)
    max_rejections = MAX_CONSECUTIVE_REJECTIONS if state.best else MAX_INITIAL_REJECTIONS
    return (
        exception_count >= MAX_INITIAL_EXCEPTIONS
        or len(state.initial_failures) >= MAX_INITIAL_FAILURES
        or state.consecutive_rejections >= max_rejections
    )


def check_search_termination(state: JobState, now: float) -> RunStatus | None:
    """Return the final status of the search at the Unix time `now`, or None if it should continue."""
    reason = _find_termination_reason(state, now)
    if reason is None:
        return None
    has_score_and_no_failures = state.best is not None and not state.trial_counts[TrialState.FAILED]
    if state.has_successful_trial or has_score_and_no_failures:
        return RunStatus(RunState.FINISHED, reason)
    return RunStatus(RunState.FAILED, _format_failure_reason(state, reason))


def check_retraining_termination(state: JobState) -> RunStatus | None:
    """Return the final status of the latest `train`, or None if it should continue."""
    if state.active_retraining:
        return None
    retraining = state.retrainings[-1]
    if not retraining.has_test_score:
        failed_run = next(run for run in (retraining.test_trial, *retraining.runs) if run and run.error)
        return RunStatus(RunState.FAILED, f"training the finalists failed:\n{failed_run.error}")
    reason = "the finalists are retrained, and the best is evaluated on the test split"
    if check_search_termination(state, state.timeline.last_event_time):
        return RunStatus(RunState.FINISHED, reason)
    return RunStatus(RunState.STOPPED, f"{reason}; the search has trials left")


def _find_termination_reason(state: JobState, now: float) -> str | None:
    search_seconds = state.timeline.search_seconds + state.timeline.get_seconds_since_event(now)
    if state.hours and search_seconds >= state.hours * 3600:
        return f"the time limit of {state.hours:g} hours has passed"
    if state.timeline.running_attempts:
        return None
    if state.unfinished_trial_count:
        if not exceeds_failure_limit(state):
            return None
        return f"{state.consecutive_rejections:,} architectures in a row were over the limits"
    if state.history.remaining_budget > 0:
        qualifier = " within the limits" if state.trial_counts[TrialState.REJECTED] else ""
        return f"the space is exhausted: it has {state.finished_trial_count:,} architectures{qualifier}"
    return f"the budget of {state.finished_trial_count:,} trials is exhausted"


def _format_failure_reason(state: JobState, termination_reason: str) -> str:
    failed_trials = _filter_search_trials(state, TrialState.FAILED)
    if failed_trials:
        qualifier = " that were not pruned" if state.trial_counts[TrialState.PRUNED] else ""
        return f"all {len(failed_trials)} trials{qualifier} failed. The last one:\n{failed_trials[-1].error}"
    rejected_trials = _filter_search_trials(state, TrialState.REJECTED)
    if rejected_trials:
        smallest_trial = min(rejected_trials, key=lambda trial: trial.constraint_ratio or 0)
        costs = state.settings.limits.format_costs(smallest_trial.metrics)
        return f"all {len(rejected_trials):,} architectures tried are over the limits; the smallest has {costs}"
    return f"{termination_reason}, and no trial has a score"


def _filter_search_trials(state: JobState, trial_state: TrialState) -> list[Trial]:
    return [trial for trial in state.history.trials.values() if trial.state is trial_state]
