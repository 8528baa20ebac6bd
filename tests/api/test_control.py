"""`scale`, `stop` and `delete` on jobs that have no live coordinator. tests/cluster has those that do."""

import pytest

import archwright
from archwright.api import leases
from tests.helpers.stored_jobs import create_leased_job, create_unleased_job


@pytest.mark.parametrize("worker_count", [0, 7])
def test_scale_changes_the_worker_count_in_the_status(worker_count):
    create_unleased_job(state="stopped", workers={"wanted": 2, "ready": 0, "busy": 0})

    archwright.scale("job", worker_count)

    assert archwright.status("job")["workers"]["wanted"] == worker_count


@pytest.mark.parametrize("worker_count", [-1, 100_001])
def test_scale_rejects_a_worker_count_out_of_range(worker_count):
    with pytest.raises(archwright.InputError, match=f"workers must be from 0 to 100,000, got {worker_count}"):
        archwright.scale("job", worker_count)


def test_stop_records_a_lost_job_as_stopped():
    create_unleased_job(state="running", seconds_left=60)

    archwright.stop("job")

    status = archwright.status("job")
    assert (status["state"], status["reason"], status["seconds_left"]) == ("stopped", "it was asked to stop", None)


def test_stop_leaves_a_finished_job_finished():
    create_unleased_job(state="finished")

    archwright.stop("job")

    assert archwright.status("job")["state"] == "finished"


def test_delete_removes_only_the_named_job():
    for name in ("first", "second", "third"):
        create_unleased_job(name)

    archwright.delete("second")

    assert [status["name"] for status in archwright.list_jobs()] == ["first", "third"]


def test_delete_rejects_a_job_whose_lease_does_not_expire_before_the_timeout(monkeypatch):
    monkeypatch.setenv("ARCHWRIGHT_LEASE_SECONDS", "3600")
    create_leased_job(state="running")
    monkeypatch.setattr(leases, "get_lease_seconds", lambda: 0)
    monkeypatch.setattr(leases, "_EXPIRY_MARGIN_SECONDS", 0)

    with pytest.raises(archwright.InputError, match="job is running; stop it first"):
        archwright.delete("job")

    assert archwright.status("job")["state"] == "running"
