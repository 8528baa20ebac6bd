"""Retraining a job's best trials in full, and scoring the winner on the test data."""

import math
import time
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import product
from typing import Any

from archwright.api.job_code import call_with_job_code, open_job_directory
from archwright.api.launch import launch_job
from archwright.api.progress import ProgressReporter
from archwright.api.queries import read_status
from archwright.api.relaunch import commit_relaunch, lease_job_for_relaunch, list_external_paths
from archwright.api.results import Result, get_result
from archwright.core.errors import InputError, JobFailed
from archwright.core.states import ACTIVE_STATES, RunState, TrialState
from archwright.job.events import RetrainingRequest, RetrainingRequested
from archwright.job.state import JobState
from archwright.search_spaces.base import Architecture
from archwright.storage.base import Store, open_store
from archwright.workers.config import ModelSettings
from archwright.workers.hyperparameters import get_decision_overrides, validate_overrides
from archwright.workers.tasks.registry import parse_task_settings

MAX_RETRAINING_RUNS = 10_000
_EPOCH_MULTIPLIER = 2
_POLL_SECONDS = 0.25

type Grid = Mapping[str, Sequence[Any]]


def retrain_finalists(
    job: str,
    *,
    top: int = 3,
    trials: Sequence[int] = (),
    epochs: int | None = None,
    seeds: int = 1,
    grid: Grid | None = None,
    accept_changes: bool = False,
    store: str | None = None,
    quiet: bool = False,
    debug: bool = False,
    verbose: bool = False,
) -> Result:
    """Retrain the best trials and the baselines on all training data, and score the winner on the test data.

    The job runs where it last ran. A repeated request with unchanged data and code returns the recorded result.

    Args:
        job: The job's name.
        top: The number of best trials to retrain.
        trials: The ids of the trials to retrain instead of the best.
        epochs: The epochs of each run. Default: twice those of the search.
        seeds: The number of runs for each finalist and grid point.
        grid: The values to try for task settings, keyed by dotted path, such as `{"optimizer.lr": [0.05, 0.1]}`.
        accept_changes: Continue even if the job's data or code has changed.
        store: The store's URL. Default: ARCHWRIGHT_STORE, or an SQLite file in the user data directory.
        quiet: Print no progress.
        debug: Run a local job in this process, one trial at a time and without Ray, so that breakpoints work.
        verbose: Include debug messages in the job's log.

    Raises:
        InputError: If an argument is invalid, the job is running or has no model, or its data or code has changed.
        JobFailed: If the retraining failed or was interrupted.
    """
    for parameter_name, value in {"top": top, "seeds": seeds}.items():
        if value < 1:
            raise InputError(f"{parameter_name} must be at least 1, got {value}")
    storage = open_store(store)
    with lease_job_for_relaunch(storage, job) as leased_job:
        state = leased_job.state
        finalists = _select_finalists(job, state, top, trials)
        create_request = partial(_create_request, state.raw_settings["task"], finalists, epochs, seeds, grid or {})
        with open_job_directory(storage, job, state) as job_directory:
            request = call_with_job_code(create_request, state.raw_settings, job_directory)

        # For a repeated request, the coordinator checks the inputs, and uses the test data only if they have changed.
        events = [] if _is_repeated_request(state, request) else [RetrainingRequested(request=request)]
        requires_coordinator = events or state.active_retraining or list_external_paths(state)
        if not requires_coordinator:
            storage.release_lease(job, leased_job.lease_token)
            return get_result(job, store=storage.url)
        pending_job = commit_relaunch(leased_job, events, retrain=True, accept_changes=accept_changes, debug=debug)

    launch_job(pending_job, quiet=quiet, verbose=verbose, debug=debug)
    _wait_for_retraining(storage, job, quiet=quiet)  # On a cluster, the job has only started.
    return get_result(job, store=storage.url)


def _select_finalists(name: str, state: JobState, top: int, trial_ids: Sequence[int]) -> dict[int, Architecture]:
    """Return the architecture, by trial id, of each requested trial and then of each baseline that succeeded."""
    ranked_trials = state.rank_trials()
    eligible_ids = {trial.id for trial in ranked_trials}
    invalid_ids = [trial_id for trial_id in trial_ids if trial_id not in eligible_ids]
    if invalid_ids:
        raise InputError(f"{name} has no scored trial {invalid_ids[0]}")
    if not ranked_trials:
        raise InputError(f"{name} has no scored trial yet")
    requested_trials = [state.trials[trial_id] for trial_id in trial_ids] or ranked_trials[:top]
    baselines = [trial for trial in state.baselines if trial.state is TrialState.DONE]
    return {trial.id: trial.architecture for trial in [*requested_trials, *baselines]}


def _create_request(
    raw_task_settings: dict[str, Any],
    finalists: dict[int, Architecture],
    epochs: int | None,
    seed_count: int,
    grid: Grid,
) -> RetrainingRequest:
    """Validate the options against the task's settings, and return the request. This imports a plugin task."""
    task = parse_task_settings(raw_task_settings)
    if not isinstance(task, ModelSettings):
        raise InputError(f"a {task.kind} task has no model for Archwright to train")

    default_epochs = [_compute_default_epochs(task, architecture) for architecture in finalists.values()]
    finalist_epochs = None
    if epochs is not None:
        grid = {"epochs": [epochs], **grid}
    elif len(set(default_epochs)) == 1:
        grid = {"epochs": [default_epochs[0]], **grid}
    else:  # `epochs` is a decision, and the finalists differ in it.
        finalist_epochs = default_epochs

    grid_points = _expand_grid(grid, runs_per_point=len(finalists) * seed_count)
    for grid_point in grid_points:
        validate_overrides(task, grid_point)
    return RetrainingRequest(
        finalist_ids=list(finalists), grid_points=grid_points, seed_count=seed_count, finalist_epochs=finalist_epochs
    )


def _compute_default_epochs(task: ModelSettings, architecture: Architecture) -> int:
    search_epochs = task.with_overrides(get_decision_overrides(task, architecture)).epochs
    return _EPOCH_MULTIPLIER * search_epochs


def _expand_grid(grid: Grid, runs_per_point: int) -> list[dict[str, Any]]:
    """Return the task overrides for each combination of the grid's values."""
    values_by_path: dict[str, Sequence[Any]] = {}
    for path, values in grid.items():
        if not isinstance(values, list | tuple):
            values = [values]
        if not values:
            raise InputError(f"each setting of a grid needs a value, but {path} has none")
        values_by_path[path.removeprefix("task.")] = values

    run_count = runs_per_point * math.prod(len(values) for values in values_by_path.values())
    if run_count > MAX_RETRAINING_RUNS:
        raise InputError(
            f"finalists x seeds x grid points gives {run_count:,} runs, over the limit of {MAX_RETRAINING_RUNS:,}"
        )
    return [dict(zip(values_by_path, combination, strict=True)) for combination in product(*values_by_path.values())]


def _is_repeated_request(state: JobState, request: RetrainingRequest) -> bool:
    """Return whether the latest retraining has the same request, and is either in progress or has succeeded."""
    if not state.retrainings:
        return False
    retraining = state.retrainings[-1]
    return retraining.request == request and (not retraining.is_finished or retraining.has_test_score)


def _wait_for_retraining(store: Store, name: str, *, quiet: bool) -> None:
    with ProgressReporter(store, name, quiet=quiet) as reporter:
        status = read_status(store, name)
        while status["state"] in ACTIVE_STATES:
            reporter.poll()
            time.sleep(_POLL_SECONDS)
            status = read_status(store, name)
    if status["state"] in (RunState.FAILED, RunState.LOST):
        raise JobFailed(f"{name}: {status['reason']}")
