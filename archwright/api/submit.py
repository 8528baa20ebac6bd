"""Submitting a job to a Ray cluster."""

import os
from collections.abc import Sequence
from pathlib import Path

from archwright.api.console import print_stderr
from archwright.api.launch import Submission, create_job, launch_job, load_named_job
from archwright.api.remote_targets import create_submission_id, resolve_cluster_store_url
from archwright.cluster.launch.archive import get_working_directory, pack_archive
from archwright.cluster.launch.jobs_api import JobsApi
from archwright.cluster.launch.requirements import read_requirements
from archwright.cluster.launch.uploads import select_upload
from archwright.config.loader import JobSource, Overrides, require_files
from archwright.core.errors import InputError
from archwright.job.events import LaunchTarget
from archwright.storage.base import open_store

_KIB = 2**10
_MIB = 2**20


def submit_job(
    job: JobSource,
    *,
    address: str | None = None,
    name: str | None = None,
    set: Overrides = (),
    store: str | None = None,
    cluster_store: str | None = None,
    dry_run: bool = False,
    quiet: bool = False,
    verbose: bool = False,
) -> str | list[str]:
    """Submit a job to a Ray cluster, and return once it has started there.

    The upload contains only the code that the job imports, the data files that it reads, and `ship.include`.

    Args:
        job: The path of a job file, or its settings as a dict.
        address: The URL of Ray's dashboard. Required unless `dry_run` is set.
        name: The job's name. Default: the first unused one of STEM, STEM-2 and so on, from the job file's stem.
        set: Settings to override: a dict keyed by dotted path, or strings such as "search.trials=20".
        store: A Redis URL. Default: ARCHWRIGHT_STORE.
        cluster_store: The URL at which the cluster reaches the store, if it differs from `store`.
        dry_run: List the files to upload, without contacting the cluster or creating a job.
        quiet: Print no progress. Notes about files that the upload omits are still printed.
        verbose: Include debug messages in the job's log.

    Returns:
        The job's name or, with `dry_run`, the paths of the files to upload, relative to the job file's directory.

    Raises:
        InputError: If an argument or the job is invalid, or the cluster could not start the job.
        JobFailed: If the job failed while starting.
    """
    if not (address or dry_run):
        raise InputError("--address is required, such as http://localhost:8265, unless --dry-run is given")
    job_file = load_named_job(job, name, set, store)
    require_files(job_file.job.list_code_files())
    requirements = read_requirements(job_file.job.ship.pip, job_file.directory)
    upload = select_upload(job_file.job, job_file.directory)
    file_paths = sorted({*upload.files, *requirements.source_files})
    for note in upload.notes:
        print_stderr(f"note: {note}")
    if dry_run:
        if not quiet:
            print_stderr(f"would upload {_describe_files(file_paths)}")
        return [os.path.relpath(path, job_file.directory) for path in file_paths]

    assert address
    storage = open_store(store)
    cluster_store_url = resolve_cluster_store_url(storage, cluster_store)
    jobs_api = JobsApi(address)
    target = LaunchTarget(
        job_directory=get_working_directory(upload),
        store_url=cluster_store_url,
        address=jobs_api.address,
        submission_id=create_submission_id(),
        pip_requirements=requirements.lines,
    )
    if not quiet:
        print_stderr(f"uploading {_describe_files(file_paths)}")
    submission = Submission(jobs_api, pack_archive(upload, requirements.files), upload.job.model_dump(mode="json"))
    pending_job = create_job(storage, job_file, target, submission)
    launch_job(pending_job, quiet=quiet, verbose=verbose)
    return pending_job.name


def _describe_files(file_paths: Sequence[Path]) -> str:
    """Return the number and the total size of the files, such as "3 files, 1.5 KiB"."""
    file_count = "1 file" if len(file_paths) == 1 else f"{len(file_paths):,} files"
    byte_count = sum(path.stat().st_size for path in file_paths)
    if byte_count < _MIB:
        return f"{file_count}, {byte_count / _KIB:,.1f} KiB"
    return f"{file_count}, {byte_count / _MIB:,.1f} MiB"
