"""Acquisition of a job's lease by commands that modify a job while it has no coordinator."""

import secrets
import time
from collections.abc import Callable

from archwright.api.queries import require_job_header
from archwright.core.errors import InputError
from archwright.core.states import ACTIVE_STATES, RunState
from archwright.storage.base import Store, get_lease_seconds

_POLL_SECONDS = 0.1
_EXPIRY_MARGIN_SECONDS = 1.0
# A job whose running time advances by more than this has a live coordinator, so its lease will not expire.
_LIVENESS_THRESHOLD_SECONDS = 1.0


def create_lease_token() -> str:
    """Return a new random lease token."""
    return secrets.token_hex(8)


def wait_for_lease(store: Store, name: str) -> str:
    """Acquire the job's lease, waiting for a dead coordinator's lease to expire, and return the lease token.

    Raises:
        InputError: If the job is running or does not exist.
    """
    lease_token = create_lease_token()
    retry_while_leased(store, name, lambda: store.acquire_lease(name, lease_token))
    return lease_token


def retry_while_leased(store: Store, name: str, operation: Callable[[], bool]) -> None:
    """Repeat `operation` until it succeeds, with a timeout of slightly more than one lease duration.

    Args:
        store: The job's store.
        name: The job's name.
        operation: Returns False while another token holds the job's lease.

    Raises:
        InputError: If the job is running or does not exist.
    """
    deadline = time.monotonic() + get_lease_seconds() + _EXPIRY_MARGIN_SECONDS
    initial_running_seconds = require_job_header(store, name).summary["seconds"]
    while not operation():
        summary = require_job_header(store, name).summary
        has_advanced = summary["seconds"] > initial_running_seconds + _LIVENESS_THRESHOLD_SECONDS
        is_coordinator_alive = summary["state"] in ACTIVE_STATES and has_advanced
        if is_coordinator_alive or time.monotonic() > deadline:
            raise InputError(f"{name} is running; stop it first")
        time.sleep(_POLL_SECONDS)


def release_as_stopped(store: Store, name: str, lease_token: str, reason: str) -> None:
    """Release the lease and record the job as stopped, on behalf of a coordinator that could not do so."""
    summary = require_job_header(store, name).summary
    summary["state"] = RunState.STOPPED
    summary["reason"] = reason
    summary["seconds_left"] = None
    summary["trials"]["running"] = 0
    summary["workers"]["ready"] = 0
    summary["workers"]["busy"] = 0
    store.release_lease(name, lease_token, summary)
