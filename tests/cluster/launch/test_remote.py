"""Retries and rollback of `submit`, against a fake dashboard. The tests write to the store as a coordinator would."""

import json

import pytest

import archwright
from archwright import InputError
from archwright.cluster.launch import remote
from archwright.cluster.launch.entry import JOB_UNREACHABLE_EXIT_CODE, MISSING_PACKAGES_EXIT_CODE
from archwright.job.events import TrialStarted
from archwright.storage.base import LeaseLostError, WriteBatch, open_store
from tests.helpers.fake_dashboard import SUBMIT_REQUEST, FakeDashboard


@pytest.fixture
def dashboard(redis_server, monkeypatch):
    monkeypatch.setenv("ARCHWRIGHT_STORE", redis_server.url)
    monkeypatch.setenv("RAY_AUTH_TOKEN", "token")
    monkeypatch.setattr(remote, "_POLL_INTERVAL_SECONDS", 0.01)
    with FakeDashboard() as dashboard:
        yield dashboard


def submit_job(workspace, dashboard):
    return archwright.submit(workspace.directory / workspace.create_job(), address=dashboard.address, quiet=True)


def is_status_request(request):
    return request.startswith("GET /api/jobs/")


def get_stop_request(dashboard):
    return f"POST /api/jobs/{dashboard.submissions[0]['submission_id']}/stop"


def commit_as_coordinator(dashboard, *events, **summary_fields):
    """Commit with the lease token that was submitted, and release the lease if the job has failed."""
    encoded_arguments = dashboard.submissions[0]["runtime_env"]["env_vars"]["ARCHWRIGHT_LAUNCH"]
    store_url, name, lease_token = json.loads(bytes.fromhex(encoded_arguments))
    store = open_store(store_url)
    summary = store.get_job_header(name).summary | summary_fields
    batch = WriteBatch(len(store.read_events(name)), [event.to_stored() for event in events], summary)
    store.commit(name, lease_token, batch)
    if summary["state"] == "failed":
        store.release_lease(name, lease_token)


def start_job_on_status_request(dashboard, earlier_responses=()):
    """Respond to status requests with `earlier_responses`, then start the job on the next status request."""
    responses = list(earlier_responses)

    def override_response(request):
        if is_status_request(request):
            if responses:
                return responses.pop(0)
            commit_as_coordinator(dashboard, state="running")
        return None

    dashboard.override_response = override_response


def fail_status_requests(dashboard, on_request=None):
    """Respond to status requests with HTTP 503 until a stop request arrives."""

    def override_response(request):
        if not is_status_request(request) or dashboard.has_stop_request:
            return None
        if on_request:
            on_request()
        return 503, {}

    dashboard.override_response = override_response


def test_submit_retries_failed_requests_and_submits_once(workspace, dashboard):
    start_job_on_status_request(dashboard, [(200, {"status": "PENDING"}), (502, {}), (404, {}), (200, [])])
    override_status_response = dashboard.override_response

    def override_response(request):
        if request == SUBMIT_REQUEST:
            return 504, {}  # A gateway's timeout, after Ray has accepted the job.
        return override_status_response(request)

    dashboard.override_response = override_response
    assert archwright.status(submit_job(workspace, dashboard))["state"] == "running"
    assert [request for request in dashboard.requests if request.startswith("POST")] == [SUBMIT_REQUEST]


def test_submit_passes_the_lease_duration_to_the_coordinator(workspace, dashboard, monkeypatch):
    monkeypatch.setenv("ARCHWRIGHT_LEASE_SECONDS", "42.5")
    start_job_on_status_request(dashboard)
    submit_job(workspace, dashboard)
    assert dashboard.submissions[0]["runtime_env"]["env_vars"]["ARCHWRIGHT_LEASE_SECONDS"] == "42.5"


def test_submit_deletes_a_job_without_trials_when_status_requests_keep_failing(workspace, dashboard, monkeypatch):
    monkeypatch.setattr(remote, "RETRY_TIMEOUT_SECONDS", 0)
    fail_status_requests(dashboard)
    with pytest.raises(InputError, match="HTTP 503"):
        submit_job(workspace, dashboard)
    assert get_stop_request(dashboard) in dashboard.requests
    assert archwright.list_jobs() == []


def test_submit_stops_and_fences_a_job_with_a_trial_when_status_requests_keep_failing(
    workspace, dashboard, monkeypatch
):
    monkeypatch.setattr(remote, "RETRY_TIMEOUT_SECONDS", 0)
    fail_status_requests(dashboard, lambda: commit_as_coordinator(dashboard, TrialStarted(trial_id=1, worker_id=0)))
    with pytest.raises(InputError, match="HTTP 503"):
        submit_job(workspace, dashboard)
    assert get_stop_request(dashboard) in dashboard.requests
    header = open_store().get_job_header("job")
    assert header.summary["state"] == "stopped"
    assert header.control_flags.stop
    with pytest.raises(LeaseLostError):
        commit_as_coordinator(dashboard)


def test_submit_stops_the_submission_and_deletes_the_job_after_invalid_input(workspace, dashboard):
    def override_response(request):
        if request == SUBMIT_REQUEST:
            # `mistake` is the stored spelling of "the failure was caused by invalid input".
            commit_as_coordinator(dashboard, state="failed", mistake=True, reason="no such data")

    dashboard.override_response = override_response
    with pytest.raises(InputError, match="no such data"):
        submit_job(workspace, dashboard)
    assert get_stop_request(dashboard) in dashboard.requests
    assert archwright.list_jobs() == []


@pytest.mark.parametrize(
    ("exit_code", "output", "expected_message"),
    [
        (1, "log line\narchwright: wrong password", "^on the cluster, wrong password$"),
        (JOB_UNREACHABLE_EXIT_CODE, "archwright: no route", "^on the cluster, no route. Give --cluster-store"),
        (None, "runtime_env setup failed", "^the cluster could not start the job: runtime_env setup failed$"),
    ],
)
def test_submit_reports_why_the_coordinator_exited(workspace, dashboard, exit_code, output, expected_message):
    record = {"status": "FAILED", "driver_exit_code": exit_code, "message": output}
    dashboard.override_response = lambda request: (200, record)
    with pytest.raises(InputError, match=expected_message):
        submit_job(workspace, dashboard)
    assert len(dashboard.submissions) == 1


def test_submit_pins_the_upload_again_for_the_submission_that_installs_dependencies(workspace, dashboard):
    failure = {"status": "FAILED", "driver_exit_code": MISSING_PACKAGES_EXIT_CODE}
    start_job_on_status_request(dashboard, [(200, failure)])
    submit_job(workspace, dashboard)
    [package_uri] = dashboard.submissions[1]["runtime_env"]["py_modules"]
    package_path = f"/api/packages/{package_uri.replace('://', '/')}"
    expected_requests = [f"PUT {package_path}", f"GET {package_path}", SUBMIT_REQUEST] * 2
    requests_after_connecting = dashboard.requests[2:]  # The first two are for the authentication mode and version.
    assert [request for request in requests_after_connecting if not is_status_request(request)] == expected_requests


def test_submit_rejects_an_sqlite_store(workspace, dashboard, monkeypatch):
    monkeypatch.setenv("ARCHWRIGHT_STORE", workspace.sqlite_url)
    with pytest.raises(InputError, match="a cluster can't reach an SQLite file"):
        submit_job(workspace, dashboard)
    assert dashboard.submissions == []
