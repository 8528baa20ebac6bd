"""Jobs in a chosen state, written to the default store without running a coordinator."""

from archwright.api.launch import PendingJob, create_job
from archwright.config.loader import load_job
from archwright.job.events import LaunchTarget
from archwright.storage.base import WriteBatch, open_store

INITIAL_EVENT_COUNT = 2  # `JobCreated` and `JobLaunched`.

_SETTINGS = {
    "space": {"kind": "choices", "choices": {"width": [1, 2]}},
    "task": {"kind": "custom", "evaluate": "task.py:evaluate"},
    "search": {"goal": "max", "trials": 10},
}


def create_leased_job(name: str = "job", **summary_fields: object) -> PendingJob:
    """Create a job with no trials and a held lease. `summary_fields` replace those of its pending summary."""
    job_file = load_job({**_SETTINGS, "name": name})
    job = create_job(open_store(), job_file, LaunchTarget(job_directory=str(job_file.directory)))
    job.store.commit(
        name, job.lease_token, WriteBatch(position=INITIAL_EVENT_COUNT, summary=job.read_summary() | summary_fields)
    )
    return job


def create_unleased_job(name: str = "job", **summary_fields: object) -> PendingJob:
    """Create a job as `create_leased_job` does, and release its lease."""
    job = create_leased_job(name, **summary_fields)
    job.store.release_lease(name, job.lease_token)
    return job
