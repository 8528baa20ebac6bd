"""Writable copies of the stores that earlier releases wrote."""

import os
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import redis

from tests.helpers.redis_server import RedisServer
from tests.helpers.waiting import wait_until


@contextmanager
def open_store_copy(fixture_path: Path, directory: Path) -> Iterator[str]:
    """Copy a SQLite file or a Redis dump to `directory`, make it the test's default store, and yield its URL."""
    copy_path = shutil.copy(fixture_path, directory / f"dump{fixture_path.suffix}")
    if fixture_path.suffix == ".db":
        os.environ["ARCHWRIGHT_STORE"] = f"sqlite:///{copy_path}"
        yield os.environ["ARCHWRIGHT_STORE"]
        return
    # Redis loads a dump only if the append-only file is off, but Archwright writes only if it is on.
    with RedisServer(directory, appendonly="no") as server, redis.Redis.from_url(server.url) as client:
        wait_until(lambda: not client.info()["loading"])
        client.config_set("appendonly", "yes")
        os.environ["ARCHWRIGHT_STORE"] = server.url
        yield server.url


def replace_in_events(store_url: str, old_text: str, new_text: str) -> None:
    """Replace text in every stored event, bypassing Archwright so that nothing else in the store changes."""
    if store_url.startswith("sqlite"):
        with closing(sqlite3.connect(store_url.removeprefix("sqlite:///"), autocommit=True)) as connection:
            connection.execute("UPDATE events SET body = replace(body, ?, ?)", [old_text, new_text])
        return
    with redis.Redis.from_url(store_url, decode_responses=True) as client:
        for key in client.keys("*events*"):
            for index, event in enumerate(client.lrange(key, 0, -1)):
                if old_text in event:
                    client.lset(key, index, event.replace(old_text, new_text))
