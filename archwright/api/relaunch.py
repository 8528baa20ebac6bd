"""Preparation of a stored job for another launch, which `resume` and `train` share."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from archwright.api.launch import PendingJob
from archwright.api.leases import wait_for_lease
from archwright.api.queries import require_job_header
from archwright.api.remote_targets import create_submission_id, resolve_cluster_store_url
from archwright.cluster.launch.jobs_api import JobsApi
from archwright.config.job import list_paths
from archwright.config.loader import require_files
from archwright.core.errors import InputError
from archwright.job.events import Event, JobLaunched, LaunchTarget
from archwright.job.journal import replay_journal
from archwright.job.reducers import apply_event
from archwright.job.state import JobState
from archwright.job.summary import summarize_pending_job
from archwright.storage.base import ControlFlag, Store, WriteBatch


@dataclass(frozen=True)
class RelaunchableJob:
    """A stored job whose lease this process holds, so that its journal can't change.

    Attributes:
        store: The job's store.
        name: The job's name.
        lease_token: The token of the lease.
        state: The result of replaying the journal.
        event_count: The journal's length.
    """

    store: Store
    name: str
    lease_token: str
    state: JobState
    event_count: int


@contextmanager
def lease_job_for_relaunch(store: Store, name: str) -> Iterator[RelaunchableJob]:
    """Acquire the job's lease and replay its journal. The lease is released only if the block raises an exception.

    Raises:
        InputError: If the job is running or does not exist, or the store is not durable.
    """
    store.validate_durability()
    lease_token = wait_for_lease(store, name)
    try:
        stored_events = store.read_events(name)
        yield RelaunchableJob(store, name, lease_token, replay_journal(stored_events), len(stored_events))
    except BaseException:
        store.release_lease(name, lease_token)
        raise


def commit_relaunch(
    job: RelaunchableJob,
    events: Sequence[Event],
    *,
    retrain: bool,
    accept_changes: bool,
    debug: bool,
    address: str | None = None,
    cluster_store_url: str | None = None,
) -> PendingJob:
    """Journal a launch at the job's previous target, and set the control flags for its coordinator.

    Args:
        job: The job to launch again. Its `state` is updated.
        events: The events that follow the launch event, such as a new budget.
        retrain: Whether the coordinator runs the latest retraining instead of the search.
        accept_changes: Whether the coordinator continues if the job's data or code has changed.
        debug: Whether the job is to run in this process, which only a local job can.
        address: The dashboard of another cluster, for a submitted job.
        cluster_store_url: Another URL at which the cluster reaches the store, for a submitted job.

    Raises:
        InputError: If an argument does not apply to the job, a local job's file is missing, or the cluster of a
            submitted job is unreachable.
    """
    target = job.state.launch_target
    jobs_api = None
    if target.address is None:
        if address:
            raise InputError(f"{job.name} ran on this machine, so its code is not stored; submit its job file instead")
        require_files([target.job_directory, *list_external_paths(job.state)])
    else:
        if debug:
            raise InputError(f"--debug requires a job that ran on this machine, but {job.name} ran on a cluster")
        jobs_api = JobsApi(address or target.address)
        target = _create_remote_target(job, jobs_api, cluster_store_url)

    job.store.set_control_flag(job.name, ControlFlag.STOP, False)
    job.store.set_control_flag(job.name, ControlFlag.RETRAIN, retrain)
    job.store.set_control_flag(job.name, ControlFlag.ACCEPT_CHANGES, accept_changes)
    _commit_events(job, [JobLaunched(target=target), *events])
    return PendingJob(job.store, job.name, job.lease_token, target, jobs_api, is_new=False)


def list_external_paths(state: JobState) -> list[str]:
    """Return the paths of the job's data and code that can change: those that are neither built in nor archived."""
    return [path for path in list_paths(state.raw_settings) if Path(path).is_absolute()]


def _create_remote_target(job: RelaunchableJob, jobs_api: JobsApi, cluster_store_url: str | None) -> LaunchTarget:
    updated_fields = {"address": jobs_api.address, "submission_id": create_submission_id()}
    if cluster_store_url:
        updated_fields["store_url"] = resolve_cluster_store_url(job.store, cluster_store_url)
    return job.state.launch_target.model_copy(update=updated_fields)


def _commit_events(job: RelaunchableJob, events: Sequence[Event]) -> None:
    for event in events:
        apply_event(job.state, event)
    previous_summary = require_job_header(job.store, job.name).summary
    batch = WriteBatch(
        position=job.event_count,
        events=[event.to_stored() for event in events],
        summary=summarize_pending_job(job.state, previous_summary),
    )
    job.store.commit(job.name, job.lease_token, batch)
