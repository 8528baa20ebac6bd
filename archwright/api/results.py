"""Queries that replay a job's journal. They load neither torch nor Ray, and run none of the job's code."""

from dataclasses import dataclass

from archwright.api.queries import read_status, require_job_header
from archwright.core.errors import InputError
from archwright.core.states import ACTIVE_STATES
from archwright.job import records
from archwright.job.events import JobCreated
from archwright.job.journal import parse_journal, replay_journal
from archwright.job.records import Finalists, TrialRecord
from archwright.job.state import JobState
from archwright.storage.base import Store, open_store


@dataclass(frozen=True)
class Result:
    """A job's state and results.

    Attributes:
        name: The job's name.
        state: pending, running, stopped, finished, failed or lost.
        reason: Why the job is in that state.
        best: The best trial of the search, or None if no trial has a score.
        trials: The finished and running trials, in order of proposal.
        finalists: The results of the latest `train`, or None if there has been none.
    """

    name: str
    state: str
    reason: str
    best: TrialRecord | None
    trials: list[TrialRecord]
    finalists: Finalists | None


def get_result(job: str, *, store: str | None = None) -> Result:
    """Return a job's results so far.

    Args:
        job: The job's name.
        store: The store's URL. Default: ARCHWRIGHT_STORE, or an SQLite file in the user data directory.

    Raises:
        InputError: If the job does not exist.
    """
    storage = open_store(store)
    status = read_status(storage, job)
    state = read_job_state(storage, job)
    trials = records.list_visible_trials(state, include_running=status["state"] in ACTIVE_STATES)
    return Result(
        name=job,
        state=status["state"],
        reason=status["reason"],
        best=records.to_trial_record(state, state.best) if state.best else None,
        trials=[records.to_trial_record(state, trial) for trial in trials],
        finalists=records.summarize_finalists(state),
    )


def list_trials(
    job: str, *, top: int | None = None, pareto: bool = False, store: str | None = None
) -> list[TrialRecord]:
    """Return a job's trials in order of proposal or, with `top` or `pareto`, best first.

    Args:
        job: The job's name.
        top: Return only this many of the best trials.
        pareto: Return only the trials on the Pareto front of score and cost.
        store: The store's URL. Default: ARCHWRIGHT_STORE, or an SQLite file in the user data directory.

    Raises:
        InputError: If the job does not exist, `top` is less than 1, or `pareto` is set and the trials have no cost.
    """
    if top is not None and top < 1:
        raise InputError(f"top must be at least 1, got {top}")
    storage = open_store(store)
    state = read_job_state(storage, job)
    if pareto:
        trials = records.compute_pareto_front(state)
    elif top is not None:
        trials = state.rank_trials()
    else:
        trials = records.list_visible_trials(state, include_running=require_job_header(storage, job).is_leased)
    return [records.to_trial_record(state, trial) for trial in trials[:top]]


def read_job_state(store: Store, name: str) -> JobState:
    """Replay the job's journal.

    Raises:
        InputError: If the job does not exist.
    """
    require_job_header(store, name)
    return replay_journal(store.read_events(name))


def list_decision_names(job: str, *, store: str | None = None) -> list[str]:
    """Return the names of the decisions in a job's search space.

    Raises:
        InputError: If the job does not exist.
    """
    storage = open_store(store)
    require_job_header(storage, job)
    [first_event] = parse_journal(storage.read_events(job)[:1])
    assert isinstance(first_event, JobCreated)
    return [decision.name for decision in first_event.space.decisions]
