"""The store as one SQLite file. `sqlite_database` defines the tables that these statements use."""

import json
import sqlite3
import time
from pathlib import Path
from typing import override

from archwright.job.status import JobSummary
from archwright.storage import sqlite_file
from archwright.storage.base import (
    MAX_LOG_LINES,
    ControlFlag,
    ControlFlags,
    JobHeader,
    LeaseLostError,
    LogLine,
    Store,
    StoredEvent,
    StoreFullError,
    WriteBatch,
    get_lease_seconds,
)
from archwright.storage.sqlite_database import SqliteDatabase

_WHERE_JOB_NAME = "WHERE job = (SELECT id FROM jobs WHERE name = ?)"


class SqliteStore(Store):
    """A store in a file, which is created if it does not exist.

    Args:
        url: `sqlite:///tmp/jobs.db` is an absolute path. `sqlite://jobs.db`, `sqlite:///jobs.db` and
            `sqlite:///./data/jobs.db` are relative to the current directory. `sqlite:///~/jobs.db` is in the home
            directory.
    """

    def __init__(self, url: str) -> None:
        self._file = _parse_url(url)
        self.url = _format_url(self._file)
        self._database = SqliteDatabase(self._file, self.url)

    @override
    def create_job(self, name: str, lease_token: str, batch: WriteBatch) -> bool:
        statement = (
            "INSERT OR IGNORE INTO jobs (name, owner, expires, length, summary, requests)"
            " VALUES (?, ?, 0, 0, '{}', '{}')"
        )
        with self._database.begin_transaction() as connection:
            connection.execute(statement, (name, lease_token))
            is_created = self._write_batch(connection, name, lease_token, batch)
        sqlite_file.reserve_space(self._file)
        return is_created

    @override
    def acquire_lease(self, name: str, lease_token: str) -> bool:
        now = time.time()
        statement = "UPDATE jobs SET owner = ?, expires = ? WHERE name = ? AND (owner = ? OR expires < ?)"
        expiry_time = now + get_lease_seconds()
        return self._database.execute_write(statement, lease_token, expiry_time, name, lease_token, now) > 0

    @override
    def commit(self, name: str, lease_token: str, batch: WriteBatch) -> None:
        with self._database.begin_transaction() as connection:
            if not self._write_batch(connection, name, lease_token, batch):
                raise LeaseLostError(f"this process no longer holds the lease of {name}")

    @override
    def release_lease(self, name: str, lease_token: str, summary: JobSummary | None = None) -> None:
        statement = (
            "UPDATE jobs SET owner = NULL, expires = 0, summary = coalesce(?, summary) WHERE name = ? AND owner = ?"
        )
        self._database.execute_write(statement, _encode_summary(summary), name, lease_token)

    @override
    def set_control_flag(self, name: str, flag: ControlFlag, value: bool | int) -> None:
        statement = "UPDATE jobs SET requests = json_set(requests, '$.' || ?, json(?)) WHERE name = ?"
        self._database.execute_write(statement, flag.value, json.dumps(value), name)

    @override
    def delete_job(self, name: str, lease_token: str) -> bool:
        statement = "DELETE FROM jobs WHERE name = ? AND (owner = ? OR expires < ?)"
        return self._database.execute_delete(statement, name, lease_token, time.time()) > 0

    @override
    def list_job_names(self) -> list[str]:
        return [name for (name,) in self._database.read_rows("SELECT name FROM jobs ORDER BY id")]

    @override
    def get_job_header(self, name: str) -> JobHeader | None:
        rows = self._database.read_rows("SELECT summary, requests, expires FROM jobs WHERE name = ?", name)
        if not rows:
            return None
        [(summary_json, flags_json, expiry_time)] = rows
        control_flags = ControlFlags.from_stored(json.loads(flags_json))
        return JobHeader(json.loads(summary_json), control_flags, is_leased=expiry_time > time.time())

    @override
    def read_events(self, name: str) -> list[StoredEvent]:
        rows = self._database.read_rows(f"SELECT body FROM events {_WHERE_JOB_NAME} ORDER BY number", name)
        return [json.loads(event_json) for (event_json,) in rows]

    @override
    def read_log_lines(self, name: str, after: int = 0) -> list[LogLine]:
        query = f"SELECT number, text FROM lines {_WHERE_JOB_NAME} AND number > ? ORDER BY number"
        return self._database.read_rows(query, name, after)

    @override
    def read_blob(self, name: str, key: str) -> bytes | None:
        rows = self._database.read_rows(f"SELECT value FROM blobs {_WHERE_JOB_NAME} AND key = ?", name, key)
        if not rows:
            return None
        blob: bytes = rows[0][0]
        return blob

    def _write_batch(self, connection: sqlite3.Connection, name: str, lease_token: str, batch: WriteBatch) -> bool:
        """Renew the lease and write `batch`, in the open transaction of `connection`.

        Returns:
            False if `lease_token` does not hold the lease, or `batch` would leave a gap in the journal.
        """
        query = "SELECT id, length FROM jobs WHERE name = ? AND owner = ?"
        row = connection.execute(query, (name, lease_token)).fetchone()
        if row is None:
            return False
        job_id, journal_length = row
        if journal_length < batch.position:
            return False
        connection.execute("UPDATE jobs SET expires = ? WHERE id = ?", (time.time() + get_lease_seconds(), job_id))
        if journal_length > batch.position:  # A repeated batch, or a lease renewal.
            return True
        _append_events(connection, job_id, batch)
        _write_blobs(connection, job_id, batch.blobs)
        _append_log_lines(connection, job_id, batch.log_lines)
        if not sqlite_file.has_space_for_checkpoint(connection, self._file):
            raise StoreFullError(f"the store {self.url} is full (its disk has no space for this commit)")
        return True


def _parse_url(url: str) -> Path:
    path = url.removeprefix("sqlite://")
    is_bare_name = path.startswith("/") and path.count("/") == 1
    if is_bare_name or path.startswith(("/.", "/~")):
        path = path.removeprefix("/")
    return Path(path).expanduser().resolve()


def _format_url(file: Path) -> str:
    if file.parent == Path("/"):  # `sqlite:///jobs.db` would be parsed as a relative path.
        return f"sqlite:///{file}"
    return f"sqlite://{file}"


def _append_events(connection: sqlite3.Connection, job_id: int, batch: WriteBatch) -> None:
    """Append the batch's events, and update the journal's length and summary."""
    rows = [(job_id, index, json.dumps(event)) for index, event in enumerate(batch.events, batch.position)]
    connection.executemany("INSERT INTO events VALUES (?, ?, ?)", rows)
    statement = "UPDATE jobs SET length = ?, summary = coalesce(?, summary) WHERE id = ?"
    connection.execute(statement, (batch.position + len(rows), _encode_summary(batch.summary), job_id))


def _write_blobs(connection: sqlite3.Connection, job_id: int, blobs: dict[str, bytes | None]) -> None:
    for key, blob in blobs.items():
        connection.execute("DELETE FROM blobs WHERE job = ? AND key = ?", (job_id, key))
        if blob is not None:
            connection.execute("INSERT INTO blobs VALUES (?, ?, ?)", (job_id, key, blob))


def _append_log_lines(connection: sqlite3.Connection, job_id: int, log_lines: list[LogLine]) -> None:
    """Append `log_lines`, and delete all but the job's last MAX_LOG_LINES lines."""
    if not log_lines:
        return
    rows = [(job_id, line_number, text) for line_number, text in log_lines]
    connection.executemany("INSERT OR IGNORE INTO lines VALUES (?, ?, ?)", rows)
    last_line_number, _ = log_lines[-1]
    connection.execute("DELETE FROM lines WHERE job = ? AND number <= ?", (job_id, last_line_number - MAX_LOG_LINES))


def _encode_summary(summary: JobSummary | None) -> str | None:
    return None if summary is None else json.dumps(summary)
