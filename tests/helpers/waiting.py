"""Polling for conditions, and allocation of loopback ports."""

import os
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import cycle

_POLL_SECONDS = 0.15  # Many predicates scan processes or read a journal, so faster polling would occupy a CPU.
# Above the ports of Ray's workers, and below the kernel's ephemeral ports, which Ray may bind at any time.
_PORT_RANGE = range(20_000, 32_000)
_PORTS_PER_PROCESS = 100  # The distance between the first ports of processes with consecutive ids.


def wait_until[T](
    predicate: Callable[[], T], timeout_seconds: float = 120, description: str | Callable[[], object] | None = None
) -> T:
    """Poll `predicate` and return its first truthy result.

    Args:
        predicate: The condition to wait for.
        timeout_seconds: The longest time to wait.
        description: Text for the failure message, or a function that is called on timeout to produce it.

    Raises:
        AssertionError: The timeout elapsed.
    """
    deadline = time.monotonic() + timeout_seconds
    while True:
        result = predicate()
        if result:
            return result
        if time.monotonic() > deadline:
            message = description() if callable(description) else description
            raise AssertionError(f"timed out after {timeout_seconds} s: {message or predicate}")
        time.sleep(_POLL_SECONDS)


def _iterate_candidate_ports() -> Iterator[int]:
    """Cycle through ports that no other pytest-xdist worker uses, from an offset that differs between test runs."""
    worker_index = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
    worker_count = int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1"))
    ports = list(_PORT_RANGE[worker_index::worker_count])
    offset = os.getpid() * _PORTS_PER_PROCESS % len(ports)
    return cycle(ports[offset:] + ports[:offset])


_candidate_ports = _iterate_candidate_ports()


def find_free_port() -> int:
    """Return an unused loopback port that no recent call returned, in this or another pytest-xdist worker."""
    while True:
        port = next(_candidate_ports)
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port


def is_listening(port: int) -> bool:
    """Return whether a loopback port accepts connections."""
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
