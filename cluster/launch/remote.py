"""Starting and stopping a job's coordinator on a Ray cluster."""

import json
import logging
import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from archwright.cluster.launch.archive import add_archwright_source, extract_pip_archive
from archwright.cluster.launch.entry import JOB_UNREACHABLE_EXIT_CODE, LAUNCH_VARIABLE, MISSING_PACKAGES_EXIT_CODE
from archwright.cluster.launch.jobs_api import DashboardUnavailableError, JobsApi, SubmissionStatus
from archwright.cluster.launch.pip_environment import PipEnvironment
from archwright.core.errors import ArchwrightError, InputError
from archwright.core.states import RunState
from archwright.job.events import LaunchTarget
from archwright.storage.base import LEASE_VARIABLE, Store, StoreUnavailableError, WriteBatch, get_lease_seconds
from archwright.storage.blob_keys import ARCHIVE_KEY

RETRY_TIMEOUT_SECONDS = 60.0
"""The maximum duration of retries of a failing request while a job starts."""
STOP_TIMEOUT_SECONDS = 15.0
_POLL_INTERVAL_SECONDS = 0.2
_INSTALL_TIMEOUT_SECONDS = 1800
_RENEWALS_PER_LEASE = 10
_MAX_QUOTED_OUTPUT_LENGTH = 1500
_ENTRYPOINT = "python -P -m archwright.cluster.launch.entry"

logger = logging.getLogger(__name__)


def launch_remote(
    api: JobsApi, store: Store, name: str, lease_token: str, target: LaunchTarget, poll_progress: Callable[[], None]
) -> None:
    """Submit a job's coordinator to a cluster, and wait until the job is no longer pending.

    If the cluster lacks Archwright's dependencies, a second submission installs them. After an exception, a
    submission may still be running: call `stop_remote`.

    Args:
        api: The client of the cluster's dashboard.
        store: The store, in which the job is pending and has its archive.
        name: The job's name.
        lease_token: The token that holds the job's lease. The coordinator uses the same token.
        target: The submission's id, the store's URL on the cluster, and the user's pip requirements.
        poll_progress: Called periodically while waiting.

    Raises:
        InputError: If the coordinator exited before it started the job, or the dashboard stayed unavailable.
        StoreUnavailableError: If the store stayed unavailable for RETRY_TIMEOUT_SECONDS.
    """
    assert target.submission_id is not None
    job_archive = store.read_blob(name, ARCHIVE_KEY)
    assert job_archive is not None
    code_archive = add_archwright_source(job_archive, lease_token)
    driver_arguments = [target.store_url, name, lease_token]
    environment_variables = {
        LAUNCH_VARIABLE: json.dumps(driver_arguments).encode().hex(),
        LEASE_VARIABLE: str(get_lease_seconds()),
        "RAY_DEDUP_LOGS": "0",  # By default, Ray merges similar output lines of different workers.
    }

    def submit_job(submission_id: str, pip_environment: PipEnvironment) -> None:
        # The code is in `py_modules` because Ray unpacks a `working_dir` again for each node, and nodes that share a
        # disk would overwrite each other's copies.
        code_uri = api.upload_package(code_archive)
        runtime_env: dict[str, Any] = {"py_modules": [code_uri], "env_vars": environment_variables}
        if pip_environment.has_packages:
            runtime_env["pip"] = pip_environment.to_runtime_env_field()
            runtime_env["config"] = {"setup_timeout_seconds": _INSTALL_TIMEOUT_SECONDS}
            pip_archive = extract_pip_archive(job_archive)
            if pip_archive:
                runtime_env["working_dir"] = api.upload_package(pip_archive)
        api.submit_job(submission_id, _ENTRYPOINT, runtime_env, metadata={"archwright": name})

    def start_coordinator(submission_id: str, pip_environment: PipEnvironment) -> SubmissionStatus | None:
        """Return None once the job has started, or the submission's status if the coordinator exits before that."""
        logger.debug("submitting %s to %s", submission_id, api.address)
        _retry_until_timeout(partial(submit_job, submission_id, pip_environment), DashboardUnavailableError)
        return _wait_until_started(api, store, name, submission_id, poll_progress)

    user_environment = PipEnvironment(target.pip_requirements)
    with _renew_lease_periodically(store, name, lease_token):
        failure_status = start_coordinator(target.submission_id, user_environment)
        if failure_status and failure_status.exit_code == MISSING_PACKAGES_EXIT_CODE:
            fallback_id = _get_fallback_submission_id(target.submission_id)
            failure_status = start_coordinator(fallback_id, user_environment.with_archwright_dependencies())
    if failure_status:
        raise InputError(_format_failure(failure_status))


def stop_remote(api: JobsApi, submission_id: str) -> bool:
    """Stop the submissions of one `launch_remote` call.

    Args:
        api: The client of the cluster's dashboard.
        submission_id: The id in the launch's `LaunchTarget`.

    Returns:
        Whether Ray confirmed within STOP_TIMEOUT_SECONDS that the submissions have ended.
    """
    deadline = time.monotonic() + STOP_TIMEOUT_SECONDS
    running_ids = [submission_id, _get_fallback_submission_id(submission_id)]
    while True:
        running_ids = [running_id for running_id in running_ids if not _stop_submission(api, running_id)]
        if not running_ids:
            return True
        if time.monotonic() > deadline:
            return False
        time.sleep(_POLL_INTERVAL_SECONDS)


def _stop_submission(api: JobsApi, submission_id: str) -> bool:
    """Request that Ray stop a submission, and return whether it has ended. Return False if the request fails."""
    try:
        return api.stop_job(submission_id)
    except ArchwrightError as error:
        logger.debug("can't stop %s: %s", submission_id, error)
        return False


def _get_fallback_submission_id(submission_id: str) -> str:
    """Return the id of the second submission, which installs Archwright's dependencies."""
    return f"{submission_id}-pip"


def _wait_until_started(
    api: JobsApi, store: Store, name: str, submission_id: str, poll_progress: Callable[[], None]
) -> SubmissionStatus | None:
    """Return None once the job is no longer pending, or the submission's status if the submission ends first."""

    def get_status_while_pending() -> SubmissionStatus | None:
        poll_progress()
        if not _is_pending(store, name):  # The store is checked first, since the dashboard may be unavailable.
            return None
        status = api.get_job_status(submission_id)
        if status.has_ended and not _is_pending(store, name):  # The job started and ended between the two requests.
            return None
        return status

    while True:
        status = _retry_until_timeout(get_status_while_pending, InputError, StoreUnavailableError)
        if status is None or status.has_ended:
            return status
        time.sleep(_POLL_INTERVAL_SECONDS)


def _is_pending(store: Store, name: str) -> bool:
    header = store.get_job_header(name)
    return header is not None and header.summary["state"] == RunState.PENDING


def _retry_until_timeout[T](operation: Callable[[], T], *retried_errors: type[Exception]) -> T:
    """Repeat `operation` until it succeeds, for up to RETRY_TIMEOUT_SECONDS after its first failure."""
    deadline = None
    while True:
        try:
            return operation()
        except retried_errors as error:
            if deadline is None:
                deadline = time.monotonic() + RETRY_TIMEOUT_SECONDS
            if time.monotonic() >= deadline:
                raise
            logger.debug("retrying after an error: %s", error)
        time.sleep(_POLL_INTERVAL_SECONDS)


@contextmanager
def _renew_lease_periodically(store: Store, name: str, lease_token: str) -> Iterator[None]:
    """Renew the lease on a thread, since a single upload or request may exceed the lease's duration."""
    interval_seconds = get_lease_seconds() / _RENEWALS_PER_LEASE
    stop_event = threading.Event()

    def renew_lease() -> None:
        while not stop_event.wait(interval_seconds):
            with suppress(ArchwrightError):
                store.commit(name, lease_token, WriteBatch())  # An empty batch only renews the lease.

    thread = threading.Thread(target=renew_lease, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop_event.set()
        thread.join()


def _format_failure(status: SubmissionStatus) -> str:
    """Return a message with the coordinator's last error, or with the end of Ray's output if there is none."""
    error_messages = re.findall(r"^archwright: (.*)", status.message, re.MULTILINE)
    if not error_messages:
        return f"the cluster could not start the job: {status.message[-_MAX_QUOTED_OUTPUT_LENGTH:]}"
    message = f"on the cluster, {error_messages[-1]}"
    if status.exit_code == JOB_UNREACHABLE_EXIT_CODE:
        message += ". Give --cluster-store the URL at which the cluster reaches this Redis"
    return message
