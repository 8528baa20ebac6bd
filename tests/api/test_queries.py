"""`status`, `list_jobs` and `logs`."""

import pytest

import archwright
from archwright.api.queries import get_best_architecture
from archwright.storage.base import WriteBatch
from tests.helpers.stored_jobs import INITIAL_EVENT_COUNT, create_leased_job, create_unleased_job

TRIAL_COUNTS = {"budget": 10, "done": 1, "pruned": 0, "failed": 0, "rejected": 0, "running": 2, "queued": 3}


def test_status_of_an_active_job_without_a_lease_is_lost():
    create_unleased_job("my job", state="running", trials=TRIAL_COUNTS, workers={"wanted": 2, "ready": 2, "busy": 2})

    status = archwright.status("my job")

    assert status["state"] == "lost"
    assert type(status["state"]) is str
    assert status["reason"].startswith("its coordinator has died.")
    assert status["reason"].endswith("archwright resume 'my job'")
    assert status["trials"] == TRIAL_COUNTS | {"running": 0, "queued": 5}
    assert status["workers"] == {"wanted": 2, "ready": 0, "busy": 0}


def test_status_of_a_leased_job_is_its_summary():
    create_leased_job(state="running", trials=TRIAL_COUNTS)

    status = archwright.status("job")

    assert (status["name"], status["state"], status["trials"]) == ("job", "running", TRIAL_COUNTS)


@pytest.mark.parametrize("name", ["digit", "digits.yaml"])
def test_status_of_an_unknown_job_suggests_a_similar_name(name):
    create_leased_job("digits")

    with pytest.raises(archwright.InputError, match=r"has no job .*did you mean 'digits'"):
        archwright.status(name)


def test_logs_follow_yields_the_lines_written_until_the_lease_is_released():
    job = create_leased_job()
    job.store.commit("job", job.lease_token, WriteBatch(position=INITIAL_EVENT_COUNT, log_lines=[(1, "first")]))
    lines = archwright.logs("job", follow=True)

    first_line = next(lines)
    job.store.commit("job", job.lease_token, WriteBatch(position=INITIAL_EVENT_COUNT, log_lines=[(2, "second")]))
    job.store.release_lease("job", job.lease_token)

    assert [first_line, *lines] == ["first", "second"]


def test_reference_to_a_job_without_a_result_is_rejected():
    create_leased_job("words")

    with pytest.raises(archwright.InputError, match="job:words has no result yet"):
        get_best_architecture("words")
