"""The contract of `Store`, tested on both SQLite and Redis."""

import os
import sqlite3
import time
from contextlib import closing

import pytest
import redis

from archwright import InputError
from archwright.storage.base import (
    MAX_LOG_LINES,
    ControlFlag,
    ControlFlags,
    LeaseLostError,
    StoreFullError,
    WriteBatch,
    open_store,
)
from tests.helpers.redis_server import RedisServer
from tests.helpers.waiting import wait_until

TOKEN = "token"
OTHER_TOKEN = "other-token"
FIRST_BATCH = WriteBatch(events=[{"index": 0}], summary={"state": "pending"}, blobs={"code": b"\x00\xff"})


@pytest.fixture(scope="module")
def shared_redis_server(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture(params=["sqlite", "redis"])
def store(request, tmp_path):
    """Return a store whose only job is "job", leased to TOKEN, with FIRST_BATCH committed."""
    url = f"sqlite:///{tmp_path}/jobs.db"
    if request.param == "redis":
        url = request.getfixturevalue("shared_redis_server").url
        with redis.Redis.from_url(url) as client:
            client.config_set("maxmemory", 0)
            client.flushall()
    store = open_store(url)
    assert store.create_job("job", TOKEN, FIRST_BATCH)
    return store


def is_redis(store):
    return store.url.startswith("redis")


def connect_to_sqlite(store):
    return closing(sqlite3.connect(store.url.removeprefix("sqlite://"), isolation_level=None))


def set_stored_format(store, stored_format):
    if is_redis(store):
        redis.Redis.from_url(store.url).set("archwright:format", stored_format)
        return
    with connect_to_sqlite(store) as connection:
        connection.execute(f"PRAGMA user_version = {stored_format}")


def get_stored_format(store):
    if is_redis(store):
        return int(redis.Redis.from_url(store.url).get("archwright:format"))
    with connect_to_sqlite(store) as connection:
        return connection.execute("PRAGMA user_version").fetchone()[0]


def expire_lease(store, monkeypatch):
    """Renew the lease of "job" for the shortest duration, and wait until it expires."""
    with monkeypatch.context() as patch:
        patch.setenv("ARCHWRIGHT_LEASE_SECONDS", "0.1")
        store.commit("job", TOKEN, WriteBatch(position=1))
    wait_until(lambda: not store.get_job_header("job").is_leased, timeout_seconds=5)


def assert_token_is_fenced(store, lease_token):
    """Assert that `lease_token` can make no change to "job", which another token has leased."""
    batch = WriteBatch(
        position=1,
        events=[{"index": 1}],
        summary={"state": "overwritten"},
        blobs={"code": None},
        log_lines=[(1, "line")],
    )
    with pytest.raises(LeaseLostError):
        store.commit("job", lease_token, batch)
    with pytest.raises(LeaseLostError):
        store.commit("job", lease_token, WriteBatch())  # An empty batch only renews the lease.
    assert not store.create_job("job", lease_token, batch)
    assert not store.acquire_lease("job", lease_token)
    assert not store.delete_job("job", lease_token)
    store.release_lease("job", lease_token, {"state": "overwritten"})

    header = store.get_job_header("job")
    assert header.is_leased
    assert header.summary == {"state": "pending"}
    assert store.read_events("job") == [{"index": 0}]
    assert store.read_blob("job", "code") == b"\x00\xff"
    assert store.read_log_lines("job") == []


def test_commit_is_visible_to_another_connection(store):
    batch = WriteBatch(
        position=1,
        events=[{"index": 1}, {"score": 0.1 + 0.2}],
        summary={"state": "é"},
        blobs={"weights": b"1", "code": None},
        log_lines=[(1, "same text"), (2, "same text")],
    )
    store.commit("job", TOKEN, batch)

    reader = open_store(store.url)
    assert reader.read_events("job") == [{"index": 0}, {"index": 1}, {"score": 0.1 + 0.2}]
    assert reader.get_job_header("job").summary == {"state": "é"}
    assert reader.read_blob("job", "weights") == b"1"
    assert reader.read_blob("job", "code") is None
    assert reader.read_log_lines("job") == [(1, "same text"), (2, "same text")]
    assert reader.read_log_lines("job", after=1) == [(2, "same text")]


def test_create_job_is_idempotent(store):
    assert store.create_job("job", TOKEN, FIRST_BATCH)
    assert store.read_events("job") == [{"index": 0}]


def test_commit_ignores_a_repeated_or_delayed_batch(store):
    first_batch = WriteBatch(
        position=1,
        events=[{"index": 1}],
        summary={"state": "first"},
        blobs={"weights": b"first"},
        log_lines=[(1, "first")],
    )
    second_batch = WriteBatch(
        position=2,
        events=[{"index": 2}],
        summary={"state": "second"},
        blobs={"weights": b"second"},
        log_lines=[(2, "second")],
    )
    for batch in (first_batch, first_batch, second_batch, second_batch, first_batch):
        store.commit("job", TOKEN, batch)
    assert store.read_events("job") == [{"index": 0}, {"index": 1}, {"index": 2}]
    assert store.get_job_header("job").summary == {"state": "second"}
    assert store.read_blob("job", "weights") == b"second"
    assert store.read_log_lines("job") == [(1, "first"), (2, "second")]


def test_commit_rejects_a_batch_that_would_leave_a_gap(store):
    with pytest.raises(LeaseLostError):
        store.commit("job", TOKEN, WriteBatch(position=2, events=[{"index": 2}]))


def test_lease_fences_a_token_that_never_held_it(store):
    assert_token_is_fenced(store, OTHER_TOKEN)


def test_lease_fences_its_previous_holder_after_expiry_and_takeover(store, monkeypatch):
    expire_lease(store, monkeypatch)
    assert store.acquire_lease("job", OTHER_TOKEN)
    assert_token_is_fenced(store, TOKEN)
    store.commit("job", OTHER_TOKEN, WriteBatch(position=1, events=[{"index": 1}]))
    assert len(store.read_events("job")) == 2


def test_commit_renews_an_expired_lease_that_no_other_token_has_acquired(store, monkeypatch):
    expire_lease(store, monkeypatch)
    store.commit("job", TOKEN, WriteBatch(position=1))
    assert not store.acquire_lease("job", OTHER_TOKEN)


def test_acquire_lease_uses_the_configured_duration(store, monkeypatch):
    monkeypatch.setenv("ARCHWRIGHT_LEASE_SECONDS", "0.1")
    assert store.acquire_lease("job", TOKEN)
    time.sleep(0.15)
    assert not store.get_job_header("job").is_leased


def test_release_lease_writes_the_summary_and_revokes_the_token(store):
    store.release_lease("job", TOKEN, {"state": "stopped"})
    header = store.get_job_header("job")
    assert not header.is_leased
    assert header.summary == {"state": "stopped"}
    with pytest.raises(LeaseLostError):
        store.commit("job", TOKEN, WriteBatch(position=1))
    assert store.acquire_lease("job", OTHER_TOKEN)


def test_set_control_flag_keeps_the_latest_value_of_each_flag(store):
    assert store.get_job_header("job").control_flags == ControlFlags()
    store.set_control_flag("job", ControlFlag.WORKER_COUNT, 3)
    store.set_control_flag("job", ControlFlag.STOP, True)
    store.set_control_flag("job", ControlFlag.WORKER_COUNT, 0)
    assert store.get_job_header("job").control_flags == ControlFlags(stop=True, worker_count=0)


@pytest.mark.parametrize(
    ("stored_key", "stored_value", "expected"),
    [
        ("stop", "true", ControlFlags(stop=True)),
        ("train", "true", ControlFlags(retrain=True)),
        ("accept_changes", "true", ControlFlags(accept_changes=True)),
        ("workers", "4", ControlFlags(worker_count=4)),
        ("verbose", "true", ControlFlags(verbose=True)),
        ("flag_of_a_later_release", "true", ControlFlags()),
    ],
)
def test_get_job_header_reads_control_flags_in_their_stored_spelling(store, stored_key, stored_value, expected):
    if is_redis(store):
        redis.Redis.from_url(store.url).hset("archwright:head:job", f"request:{stored_key}", stored_value)
    else:
        with connect_to_sqlite(store) as connection:
            connection.execute("UPDATE jobs SET requests = ?", [f'{{"{stored_key}": {stored_value}}}'])
    assert store.get_job_header("job").control_flags == expected


def test_only_create_job_creates_a_job(store):
    store.set_control_flag("missing", ControlFlag.STOP, True)
    store.release_lease("missing", TOKEN, {"state": "stopped"})
    assert not store.acquire_lease("missing", TOKEN)
    assert store.get_job_header("missing") is None
    assert store.list_job_names() == ["job"]


def test_job_names_with_special_characters_are_independent(store):
    other_names = ["job:events", "'; DROP TABLE jobs; --", "{a}", "../x", "%", "猫 1", "JOB"]
    for name in ["*", *other_names]:
        assert store.create_job(name, TOKEN, WriteBatch(events=[{"name": name}], blobs={"weights": name.encode()}))
    store.delete_job("*", TOKEN)
    assert store.list_job_names() == ["job", *other_names]
    for name in other_names:
        assert store.read_events(name) == [{"name": name}]
        assert store.read_blob(name, "weights") == name.encode()


def test_delete_job_leaves_no_data_for_a_new_job_with_the_same_name(store):
    store.commit("job", TOKEN, WriteBatch(position=1, log_lines=[(1, "line")]))
    store.set_control_flag("job", ControlFlag.STOP, True)
    assert store.delete_job("job", TOKEN)
    assert store.create_job("job", OTHER_TOKEN, WriteBatch(events=[{"is_new": True}]))
    assert store.read_events("job") == [{"is_new": True}]
    assert store.read_log_lines("job") == []
    assert store.read_blob("job", "code") is None
    assert store.get_job_header("job").control_flags == ControlFlags()


def test_delete_job_accepts_any_token_when_the_job_is_not_leased(store):
    store.release_lease("job", TOKEN)
    assert store.delete_job("job", OTHER_TOKEN)
    assert store.list_job_names() == []
    assert not store.delete_job("job", OTHER_TOKEN)


@pytest.mark.slow
def test_commit_truncates_the_log_but_not_the_journal(store):
    item_count = MAX_LOG_LINES + 5
    events = [{"index": index} for index in range(item_count)]
    log_lines = [(line_number, "line") for line_number in range(1, item_count + 1)]
    store.commit("job", TOKEN, WriteBatch(position=1, events=events[1:], log_lines=log_lines))
    assert store.read_log_lines("job") == log_lines[5:]
    assert store.read_events("job") == events


def test_commit_to_a_full_store_writes_nothing_and_the_job_can_still_stop(store):
    if is_redis(store):
        redis.Redis.from_url(store.url).config_set("maxmemory", 1)
    else:
        store._database._connection.execute("PRAGMA max_page_count = 20")
    with pytest.raises(StoreFullError):
        store.commit("job", TOKEN, WriteBatch(position=1, events=[{"index": 1}], blobs={"weights": os.urandom(2**20)}))
    store.release_lease("job", TOKEN, {"state": "stopped"})
    assert store.read_events("job") == [{"index": 0}]
    assert store.get_job_header("job").summary == {"state": "stopped"}


def test_reading_leaves_an_older_format_unchanged(store):
    set_stored_format(store, 1)
    reader = open_store(store.url)
    assert reader.get_job_header("job").summary == {"state": "pending"}
    assert reader.read_events("job") == [{"index": 0}]
    assert get_stored_format(store) == 1


@pytest.mark.parametrize(
    ("method_name", "arguments"),
    [
        ("create_job", ("other", TOKEN, FIRST_BATCH)),
        ("acquire_lease", ("job", TOKEN)),
        ("commit", ("job", TOKEN, WriteBatch(position=1))),
        ("set_control_flag", ("job", ControlFlag.STOP, True)),
        ("release_lease", ("job", TOKEN)),
        ("delete_job", ("job", TOKEN)),
    ],
)
def test_writing_marks_an_older_store_with_the_current_format(store, method_name, arguments):
    set_stored_format(store, 1)
    getattr(open_store(store.url), method_name)(*arguments)
    assert get_stored_format(store) == 2


def test_open_store_rejects_a_newer_format_without_changing_it(store):
    set_stored_format(store, 99)
    with pytest.raises(InputError, match="newer Archwright"):
        open_store(store.url)
    assert get_stored_format(store) == 99
