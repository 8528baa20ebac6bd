"""Behavior specific to the Redis store: durability, authentication and server errors."""

import shutil

import pytest
import redis

import archwright
from archwright import InputError
from archwright.storage.base import StoreFullError, StoreUnavailableError, WriteBatch, open_store
from tests.helpers.redis_server import RedisServer
from tests.helpers.waiting import find_free_port, wait_until

TOKEN = "token"
FIRST_BATCH = WriteBatch(events=[{"index": 0}], summary={"state": "pending"})
SECOND_BATCH = WriteBatch(position=1, events=[{"index": 1}])


def test_commit_is_durable_across_a_sigkill_of_the_server(redis_server):
    store = open_store(redis_server.url)
    store.create_job("job", TOKEN, FIRST_BATCH)
    redis_server.kill()
    with pytest.raises(StoreUnavailableError):
        store.commit("job", TOKEN, SECOND_BATCH)
    redis_server.start()
    store.commit("job", TOKEN, SECOND_BATCH)
    assert store.read_events("job") == [{"index": 0}, {"index": 1}]


def test_commit_reports_a_full_store_when_the_server_cannot_write_to_its_disk(tmp_path):
    with RedisServer(tmp_path / "redis", appendonly="no", save="3600 1") as server:
        store = open_store(server.url)
        store.create_job("job", TOKEN, FIRST_BATCH)
        shutil.rmtree(tmp_path / "redis")
        client = redis.Redis.from_url(server.url)
        client.bgsave()
        wait_until(lambda: client.info("persistence")["rdb_last_bgsave_status"] == "err")
        with pytest.raises(StoreFullError, match="MISCONF"):
            store.commit("job", TOKEN, SECOND_BATCH)


@pytest.mark.parametrize(
    ("options", "expected_lines"),
    [
        ({"appendonly": "no"}, ["appendonly yes", "appendfsync always"]),
        ({"appendfsync": "no"}, ["appendfsync always"]),
        ({"no_appendfsync_on_rewrite": "yes"}, ["no-appendfsync-on-rewrite no"]),
        ({"maxmemory_policy": "allkeys-lru"}, ["maxmemory-policy noeviction"]),
    ],
)
def test_run_rejects_a_server_that_could_lose_data_and_lists_the_required_lines(workspace, options, expected_lines):
    job_file = workspace.directory / workspace.create_job()
    with RedisServer(workspace.directory / "redis", **options) as server, pytest.raises(InputError) as raised:
        archwright.run(job_file, store=server.url)
    assert str(raised.value).splitlines()[1:] == expected_lines


def test_validate_durability_accepts_a_server_that_forbids_config(redis_server):
    redis.Redis.from_url(redis_server.url).execute_command("ACL SETUSER default -config")
    store = open_store(redis_server.url)
    store.validate_durability()
    assert store.create_job("job", TOKEN, FIRST_BATCH)


def test_validate_durability_accepts_a_server_that_syncs_every_second(tmp_path):
    with RedisServer(tmp_path, appendfsync="everysec") as server:
        store = open_store(server.url)
        store.validate_durability()
        assert store.create_job("job", TOKEN, FIRST_BATCH)


def test_open_store_takes_the_password_from_the_environment(tmp_path, monkeypatch):
    with RedisServer(tmp_path, requirepass="s3cret") as server:
        with pytest.raises(InputError, match=r"^\S+ rejected the password; set ARCHWRIGHT_STORE_PASSWORD"):
            open_store(server.url)
        monkeypatch.setenv("ARCHWRIGHT_STORE_PASSWORD", "s3cret")
        assert open_store(server.url).create_job("job", TOKEN, FIRST_BATCH)


@pytest.mark.slow
def test_open_store_verifies_the_tls_certificate(tmp_path):
    with RedisServer(tmp_path, tls=True) as server:
        assert open_store(server.url).create_job("job", TOKEN, FIRST_BATCH)
        url_without_ca = server.url.partition("?")[0]
        with pytest.raises(StoreUnavailableError, match="certificate"):
            open_store(url_without_ca)


@pytest.mark.parametrize(
    "url", ["redis://:s3cret@127.0.0.1:{}", "redis://me:s3cret@127.0.0.1:{}/0", "redis://127.0.0.1:{}?password=s3cret"]
)
def test_open_store_rejects_a_password_in_the_url_without_quoting_it(url):
    with pytest.raises(InputError, match="ARCHWRIGHT_STORE_PASSWORD") as raised:
        open_store(url.format(find_free_port()))
    assert "s3cret" not in str(raised.value)
