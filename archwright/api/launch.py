"""Creation of a job, and the start of its coordinator: in a subprocess, in this process or on a cluster."""

import logging
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Any

from archwright.api.console import print_stderr
from archwright.api.leases import create_lease_token, release_as_stopped
from archwright.api.progress import ProgressReporter, print_log_entry
from archwright.api.queries import format_resume_hint, load_job_file, require_job_header
from archwright.cluster.launch.jobs_api import JobsApi
from archwright.cluster.launch.local import launch_local
from archwright.cluster.launch.remote import launch_remote, stop_remote
from archwright.config.loader import JobFile, JobSource, Overrides, parse_overrides
from archwright.core.errors import ArchwrightError, InputError, JobFailed
from archwright.core.states import ACTIVE_STATES, RunState
from archwright.job.decoding import create_initial_event
from archwright.job.events import JobLaunched, LaunchTarget, TrialStarted
from archwright.job.journal import parse_journal, replay_journal
from archwright.job.status import JobSummary
from archwright.job.summary import summarize_pending_job
from archwright.storage.base import ControlFlag, Store, WriteBatch
from archwright.storage.blob_keys import ARCHIVE_KEY

logger = logging.getLogger(__name__)

_POLL_SECONDS = 0.1


@dataclass(frozen=True)
class PendingJob:
    """A job whose launch is journaled, and whose lease this process holds until a coordinator takes it over.

    Attributes:
        store: The job's store.
        name: The job's name.
        lease_token: The token of the lease, which the coordinator shares.
        target: Where the coordinator is to run.
        jobs_api: The client of the target's cluster, or None for a local job.
        is_new: Whether this is the job's first launch.
    """

    store: Store
    name: str
    lease_token: str
    target: LaunchTarget
    jobs_api: JobsApi | None
    is_new: bool

    def read_summary(self) -> JobSummary:
        """Return the job's latest summary."""
        return require_job_header(self.store, self.name).summary


@dataclass(frozen=True)
class Submission:
    """The additional inputs of `create_job` for a job that is submitted to a cluster.

    Attributes:
        jobs_api: The client of its cluster.
        archive: The uploaded files.
        raw_settings: The job's settings, with the paths that those files have on the cluster.
    """

    jobs_api: JobsApi
    archive: bytes
    raw_settings: dict[str, Any]


def load_named_job(source: JobSource, name: str | None, overrides: Overrides, store_url: str | None) -> JobFile:
    """Load a job as `load_job_file` does, and replace its name with `name` unless that is None."""
    override_values = parse_overrides(overrides)
    if name is not None:
        override_values["name"] = name
    return load_job_file(source, override_values, store_url)


def create_job(
    store: Store, job_file: JobFile, target: LaunchTarget, submission: Submission | None = None
) -> PendingJob:
    """Store a new job, and acquire its lease.

    Args:
        store: The store to create the job in.
        job_file: The job. If it has no name, it gets the first unused one of STEM, STEM-2 and so on.
        target: Where the job is to run.
        submission: The cluster and the uploaded files, or None for a local job.

    Raises:
        InputError: If the job's name is in use, or the store is not durable.
    """
    store.validate_durability()
    # This loads the space, so it needs the paths of this machine.
    initial_event = create_initial_event(job_file.job)
    batch = WriteBatch()
    jobs_api = None
    if submission:
        initial_event = initial_event.model_copy(update={"raw_settings": submission.raw_settings})
        batch.blobs[ARCHIVE_KEY] = submission.archive
        jobs_api = submission.jobs_api
    batch.events = [initial_event.to_stored(), JobLaunched(target=target).to_stored()]
    batch.summary = summarize_pending_job(replay_journal(batch.events))

    lease_token = create_lease_token()
    for name in _iterate_candidate_names(job_file):
        if store.create_job(name, lease_token, batch):
            return PendingJob(store, name, lease_token, target, jobs_api, is_new=True)
    raise InputError(
        f"there is already a job named {job_file.job.name!r}: choose another name, or resume or delete that job"
    )


def launch_job(job: PendingJob, *, quiet: bool, verbose: bool, debug: bool = False) -> None:
    """Run a local job until it ends, or a submitted job until it has started on its cluster.

    After invalid input, and after any failure to start on a cluster, the job is recorded as stopped. If it is new and
    has started no trial, it is deleted instead, so that its name can be used again.

    Args:
        job: The job to launch.
        quiet: Print no progress.
        verbose: Include debug messages in the job's log.
        debug: Run a local job in this process.

    Raises:
        InputError: If the job's data or code is invalid, or the cluster could not start the job.
        JobFailed: If the job failed or was interrupted.
    """
    job.store.set_control_flag(job.name, ControlFlag.VERBOSE, verbose)
    if job.is_new and not quiet:
        print_stderr(f"starting {job.name}")
    if job.jobs_api:
        _start_remote_job(job, job.jobs_api, quiet=quiet)
    else:
        _run_local_job(job, quiet=quiet, debug=debug)


def _iterate_candidate_names(job_file: JobFile) -> Iterator[str]:
    if job_file.job.name:
        yield job_file.job.name
        return
    yield job_file.stem
    for suffix in count(2):
        yield f"{job_file.stem}-{suffix}"


def _run_local_job(job: PendingJob, *, quiet: bool, debug: bool) -> None:
    fatal_error = None
    try:
        if debug:
            _run_in_this_process(job, quiet=quiet)
        else:
            with ProgressReporter(job.store, job.name, quiet=quiet) as reporter:
                fatal_error = launch_local(job.store.url, job.name, job.lease_token, reporter.poll)
    finally:
        # If the coordinator died, `status` can then report that without waiting for the lease to expire.
        with suppress(ArchwrightError):
            job.store.release_lease(job.name, job.lease_token)

    summary = job.read_summary()
    try:
        _raise_if_failed(job.name, summary)
    except InputError as error:
        _roll_back_launch(job, str(error))
        raise
    if fatal_error or summary["state"] in ACTIVE_STATES:
        cause = fatal_error or "its coordinator was killed"
        raise JobFailed(f"{job.name} was interrupted: {cause}\n{format_resume_hint(job.name)}")


def _run_in_this_process(job: PendingJob, *, quiet: bool) -> None:
    from archwright.cluster.debug import run_in_process  # Only this mode needs the coordinator's modules.

    run_in_process(job.store.url, job.name, job.lease_token, partial(print_log_entry, quiet=quiet))


def _start_remote_job(job: PendingJob, jobs_api: JobsApi, *, quiet: bool) -> None:
    submission_id = job.target.submission_id
    assert submission_id
    try:
        with ProgressReporter(job.store, job.name, quiet=quiet) as reporter:
            launch_remote(jobs_api, job.store, job.name, job.lease_token, job.target, reporter.poll)
        summary = job.read_summary()
        while summary["state"] == RunState.FAILED and require_job_header(job.store, job.name).is_leased:
            time.sleep(_POLL_SECONDS)
        _raise_if_failed(job.name, summary)
    except JobFailed:
        raise  # The coordinator has exited, and the job remains in the store with its reason.
    except BaseException as error:
        # If Ray is unreachable now, it may still start the coordinator later, which then reads this flag.
        with suppress(ArchwrightError):
            job.store.set_control_flag(job.name, ControlFlag.STOP, True)
        _roll_back_launch(job, str(error) or "its launch was interrupted")
        if not stop_remote(jobs_api, submission_id):
            logger.warning(
                "%s has not confirmed the end of %s, which will start no trial", jobs_api.address, submission_id
            )
        raise


def _raise_if_failed(name: str, summary: JobSummary) -> None:
    if summary["state"] != RunState.FAILED:
        return
    is_user_error = summary["mistake"]
    if is_user_error:
        raise InputError(summary["reason"])
    raise JobFailed(f"{name} failed: {summary['reason']}")


def _roll_back_launch(job: PendingJob, reason: str) -> None:
    """Delete the job if it is new and has started no trial, and otherwise record it as stopped."""
    # A new token fences the coordinator, so that it can't start a trial between the check and the deletion.
    new_lease_token = create_lease_token()
    with suppress(ArchwrightError):
        job.store.release_lease(job.name, job.lease_token)
        if not job.store.acquire_lease(job.name, new_lease_token):
            return
        if job.is_new and not _has_started_trial(job):
            job.store.delete_job(job.name, new_lease_token)
        else:
            release_as_stopped(job.store, job.name, new_lease_token, reason)


def _has_started_trial(job: PendingJob) -> bool:
    events = parse_journal(job.store.read_events(job.name))
    return any(isinstance(event, TrialStarted) for event in events)
