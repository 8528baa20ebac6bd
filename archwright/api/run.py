"""Running a search on this machine, and resuming a search."""

from archwright.api.console import print_stderr
from archwright.api.launch import create_job, launch_job, load_named_job
from archwright.api.queries import require_job_header
from archwright.api.relaunch import commit_relaunch, lease_job_for_relaunch
from archwright.api.results import Result, get_result
from archwright.config.loader import JobSource, Overrides, require_files
from archwright.core.errors import InputError
from archwright.core.states import RunState
from archwright.job.events import BudgetChanged, LaunchTarget
from archwright.job.state import JobState
from archwright.storage.base import open_store

_MAX_HOURS = 1_000_000


def run_job(
    job: JobSource,
    *,
    name: str | None = None,
    set: Overrides = (),
    store: str | None = None,
    quiet: bool = False,
    debug: bool = False,
    verbose: bool = False,
) -> Result:
    """Run a search on this machine, on a private Ray instance, and return its results when it ends.

    Args:
        job: The path of a job file, or its settings as a dict.
        name: The job's name. Default: the first unused one of STEM, STEM-2 and so on, from the job file's stem.
        set: Settings to override: a dict keyed by dotted path, or strings such as "search.trials=20".
        store: The store's URL. Default: ARCHWRIGHT_STORE, or an SQLite file in the user data directory.
        quiet: Print no progress.
        debug: Run the job in this process, one trial at a time and without Ray, so that breakpoints work.
        verbose: Include debug messages in the job's log.

    Raises:
        InputError: If the job, its data or its code is invalid, or `name` is in use.
        JobFailed: If the job failed or was interrupted.
    """
    job_file = load_named_job(job, name, set, store)
    require_files(job_file.job.list_paths())
    storage = open_store(store)
    pending_job = create_job(storage, job_file, LaunchTarget(job_directory=str(job_file.directory)))
    launch_job(pending_job, quiet=quiet, verbose=verbose, debug=debug)
    return get_result(pending_job.name, store=storage.url)


def resume_job(
    job: str,
    *,
    trials: int | None = None,
    hours: float | None = None,
    address: str | None = None,
    cluster_store: str | None = None,
    accept_changes: bool = False,
    store: str | None = None,
    quiet: bool = False,
    debug: bool = False,
    verbose: bool = False,
) -> Result:
    """Resume a search where it last ran. Return when a local job has ended, or a submitted job has started.

    Args:
        job: The job's name.
        trials: A new total trial budget. A finished job is resumed only if this or `hours` is given.
        hours: A new total time limit.
        address: The dashboard of another Ray cluster, for a submitted job.
        cluster_store: The URL at which that cluster reaches the store, if it has changed.
        accept_changes: Continue even if the job's data or code has changed.
        store: The store's URL. Default: ARCHWRIGHT_STORE, or an SQLite file in the user data directory.
        quiet: Print no progress.
        debug: Run a local job in this process, one trial at a time and without Ray, so that breakpoints work.
        verbose: Include debug messages in the job's log.

    Raises:
        InputError: If an argument is invalid, the job is running or does not exist, or its data or code has changed.
        JobFailed: If the job failed or was interrupted.
    """
    storage = open_store(store)
    is_finished = require_job_header(storage, job).summary["state"] == RunState.FINISHED
    if is_finished and trials is None and hours is None:
        if not quiet:
            print_stderr("the job is finished; to continue it, give a new total with --trials or --hours")
        return get_result(job, store=storage.url)

    with lease_job_for_relaunch(storage, job) as leased_job:
        budget_event = _create_budget_event(leased_job.state, trials, hours)
        pending_job = commit_relaunch(
            leased_job,
            [budget_event],
            retrain=False,
            accept_changes=accept_changes,
            debug=debug,
            address=address,
            cluster_store_url=cluster_store,
        )
    launch_job(pending_job, quiet=quiet, verbose=verbose, debug=debug)
    return get_result(job, store=storage.url)


def _create_budget_event(state: JobState, trial_budget: int | None, hours: float | None) -> BudgetChanged:
    """Return the event that sets the job's new totals. A total that is None keeps its current value."""
    proposed_count = int(state.history.budget - state.history.remaining_budget)
    min_budget = max(proposed_count, 1)
    if trial_budget is not None and trial_budget < min_budget:
        raise InputError(
            f"--trials is the job's new total and must be at least {min_budget}, got {trial_budget}: "
            f"{proposed_count} trials have been proposed already"
        )
    if hours is not None and not 0 < hours < _MAX_HOURS:
        raise InputError(f"--hours is the job's new total and must be between 0 and {_MAX_HOURS:,}, got {hours:g}")
    return BudgetChanged(trial_budget=trial_budget or int(state.history.budget), hours=hours or state.hours)
