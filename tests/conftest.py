"""Fixtures for all tests, which isolate each test from the others and from the developer's own jobs."""

import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.helpers.isolation import preserve_process_state, set_storage_environment
from tests.helpers.redis_server import RedisServer
from tests.helpers.workspace import Workspace

SHORT_LEASE_SECONDS = 3

# NumPy and torch read these on import. Thread pools only slow down tests that already run in parallel.
os.environ.update(OMP_NUM_THREADS="1", MKL_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
# A job's worker sets its own thread count. Its threads must not spin while other tests occupy the CPUs.
os.environ["OMP_WAIT_POLICY"] = "PASSIVE"

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=30, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def session_isolation(tmp_path_factory):
    """Keep module-scoped and session-scoped fixtures out of the developer's store and cache."""
    with preserve_process_state():
        set_storage_environment(tmp_path_factory.mktemp("session"))
        yield


@pytest.fixture(autouse=True)
def function_isolation(tmp_path):
    """Give each test its own store and cache, and undo its changes to the process."""
    with preserve_process_state():
        set_storage_environment(tmp_path)
        yield


@pytest.fixture(scope="session")
def data_directory():
    """Return the directory of the real datasets, or skip the test if there is none."""
    if not os.environ.get("ARCHWRIGHT_TEST_DATA"):
        pytest.skip("ARCHWRIGHT_TEST_DATA is not set")
    return Path(os.environ["ARCHWRIGHT_TEST_DATA"]).resolve()


@pytest.fixture
def workspace(tmp_path):
    with Workspace(tmp_path) as workspace:
        yield workspace


@pytest.fixture
def redis_server(tmp_path):
    with RedisServer(tmp_path / ".redis") as server:
        yield server


@pytest.fixture(params=["sqlite", "redis"])
def store_url(request, monkeypatch):
    """Run the test once on each kind of store, which is the default store during the test."""
    if request.param == "redis":
        monkeypatch.setenv("ARCHWRIGHT_STORE", request.getfixturevalue("redis_server").url)
    return os.environ["ARCHWRIGHT_STORE"]


@pytest.fixture
def short_lease(monkeypatch):
    """Shorten the lease for a test that waits for one to expire, and return its duration in seconds.

    On a loaded machine a live coordinator can miss a renewal, so its job may be reported as lost until the next one.
    """
    monkeypatch.setenv("ARCHWRIGHT_LEASE_SECONDS", str(SHORT_LEASE_SECONDS))
    return SHORT_LEASE_SECONDS
