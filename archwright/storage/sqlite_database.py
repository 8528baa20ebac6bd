"""The connection to an SQLite store: its schema, its transactions, and read-only and full file systems."""

import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from archwright.core.errors import InputError
from archwright.storage import sqlite_file
from archwright.storage.base import (
    STORE_FORMAT,
    StoreFullError,
    StoreUnavailableError,
    get_default_file,
    validate_format,
)

_APPLICATION_ID = int.from_bytes(b"Arch")  # In the file's header, it identifies the database as a store.
_JOB_COLUMN = "job INTEGER NOT NULL REFERENCES jobs ON DELETE CASCADE"
# These names are part of the stored format. In `jobs`, `owner` is the lease token, `length` is the journal's length,
# and `requests` is a JSON object of the control flags. `lines` is the log.
_TABLE_DEFINITIONS = (
    "jobs (id INTEGER PRIMARY KEY, name TEXT UNIQUE, owner TEXT, expires REAL, length INTEGER,"
    " summary TEXT, requests TEXT)",
    f"events ({_JOB_COLUMN}, number INTEGER, body TEXT, PRIMARY KEY (job, number)) WITHOUT ROWID",
    f"lines ({_JOB_COLUMN}, number INTEGER, text TEXT, PRIMARY KEY (job, number)) WITHOUT ROWID",
    f"blobs ({_JOB_COLUMN}, key TEXT, value BLOB, PRIMARY KEY (job, key))",
)


class SqliteDatabase:
    """Thread-safe access to a store's file, which is created if it does not exist.

    Its methods raise SQLite's errors as `StoreFullError` or `StoreUnavailableError`.

    Args:
        file: The absolute path of the database.
        url: The store's URL, for error messages.

    Raises:
        InputError: If the file can't be opened, or is not a store that this release can read.
    """

    def __init__(self, file: Path, url: str) -> None:
        self._file = file
        self._url = url
        self._lock = threading.RLock()
        self._connection: sqlite3.Connection | None = None
        """None while the file is read-only, or its disk is too full for a writable connection."""
        try:
            self._open_database()
        except (OSError, sqlite3.DatabaseError) as error:
            raise InputError(f"can't open the store {file}: {error}") from error

    def __del__(self) -> None:
        # The connection is in a reference cycle, so it would hold its file lock until the next garbage collection.
        self._close_connection()

    def read_rows(self, query: str, *parameters: Any) -> list[Any]:
        """Return all rows of a query, even if the file is read-only or its disk is full."""
        with self._serialize_access():
            if self._connection:
                return self._connection.execute(query, parameters).fetchall()
            with closing(sqlite_file.connect_read_only(self._file)) as connection:
                return connection.execute(query, parameters).fetchall()

    @contextmanager
    def begin_transaction(self) -> Iterator[sqlite3.Connection]:
        """Yield a connection in a write transaction, which is rolled back if the block raises."""
        with self._serialize_access(), _begin_write_transaction(self._connect_for_writing()) as connection:
            yield connection

    def execute_write(self, statement: str, *parameters: Any) -> int:
        """Execute a statement as one transaction, and return the number of rows that it changed."""
        with self.begin_transaction() as connection:
            return connection.execute(statement, parameters).rowcount

    def execute_delete(self, statement: str, *parameters: Any) -> int:
        """Like `execute_write`, but also succeeds on a full disk, and shrinks the file by the freed pages."""

        def delete_rows(connection: sqlite3.Connection) -> int:
            with _begin_write_transaction(connection):
                return connection.execute(statement, parameters).rowcount

        try:
            with self._serialize_access():
                row_count = delete_rows(self._connect_for_writing())
        except StoreFullError:
            row_count = self._delete_on_full_disk(delete_rows)
        if row_count:
            with suppress(StoreFullError, StoreUnavailableError), self._serialize_access():
                sqlite_file.shrink_database(self._connect_for_writing())
            sqlite_file.reserve_space(self._file)
        return row_count

    def _delete_on_full_disk(self, delete_rows: Callable[[sqlite3.Connection], int]) -> int:
        """Retry `delete_rows` after freeing the reserved space, and if that fails, with the journal in memory."""

        def delete_without_vacuum(connection: sqlite3.Connection) -> int:
            sqlite_file.checkpoint_unless_disk_full(connection)
            # An automatic vacuum would need journal space for every page that it moves.
            connection.execute("PRAGMA auto_vacuum = INCREMENTAL")
            return delete_rows(connection)

        sqlite_file.release_space(self._file)
        with suppress(StoreFullError), self._serialize_access():
            return delete_without_vacuum(self._connect_for_writing())
        with self._serialize_access():
            self._close_connection()
            with sqlite_file.connect_with_memory_journal(self._file) as connection:
                return delete_without_vacuum(connection)

    def _open_database(self) -> None:
        sqlite_file.create_private_file(self._file)
        if self._file == get_default_file().resolve():  # Other stores may be shared between users.
            sqlite_file.remove_group_and_other_permissions(self._file)
        if sqlite_file.is_writable(self._file):
            try:
                self._connect_for_writing()
                return
            except sqlite3.OperationalError as error:
                if not sqlite_file.is_disk_full(error):
                    raise
        with closing(sqlite_file.connect_read_only(self._file)) as connection:
            if _has_empty_schema(connection):
                raise sqlite3.DatabaseError(
                    "the file has no tables, and creating them needs write access and disk space"
                )
            self._validate_schema(connection)

    def _validate_schema(self, connection: sqlite3.Connection) -> None:
        query = "SELECT application_id, user_version FROM pragma_application_id, pragma_user_version"
        [(application_id, stored_format)] = connection.execute(query)
        if application_id != _APPLICATION_ID:
            raise sqlite3.DatabaseError("it is another program's database")
        validate_format(stored_format, self._url)

    def _connect_for_writing(self) -> sqlite3.Connection:
        if self._connection:
            return self._connection
        if not sqlite_file.is_writable(self._file):
            raise InputError(f"the store {self._url} is read-only; this command needs a writable --store")
        with ExitStack() as close_on_error:
            connection = close_on_error.enter_context(closing(sqlite_file.open_connection(self._file)))
            is_new = _has_empty_schema(connection)
            if is_new:
                _create_schema(connection)
            self._validate_schema(connection)
            if not sqlite_file.supports_wal(self._file):
                sqlite_file.set_journal_mode(connection, "DELETE")
            elif is_new:  # An existing store keeps its mode: other hosts may use this local file through NFS.
                sqlite_file.set_journal_mode(connection, "WAL")
            close_on_error.pop_all()  # No error occurred, so the connection stays open.
        self._connection = connection
        return connection

    def _close_connection(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    @contextmanager
    def _serialize_access(self) -> Iterator[None]:
        """Hold the connection's lock, and convert SQLite's errors to `StoreFullError` or `StoreUnavailableError`."""
        try:
            with self._lock:
                yield
        except sqlite3.DatabaseError as error:
            if sqlite_file.is_disk_full(error):
                raise StoreFullError(f"the store {self._url} is full ({error})") from error
            raise StoreUnavailableError(f"the store {self._url} is unavailable ({error})") from error


def _has_empty_schema(connection: sqlite3.Connection) -> bool:
    return not connection.execute("SELECT 1 FROM sqlite_schema").fetchall()


def _create_schema(connection: sqlite3.Connection) -> None:
    connection.execute("PRAGMA auto_vacuum = FULL")  # So that deleting a job frees its disk space.
    with _begin_write_transaction(connection):
        for definition in _TABLE_DEFINITIONS:
            connection.execute(f"CREATE TABLE IF NOT EXISTS {definition}")
        connection.execute(f"PRAGMA application_id = {_APPLICATION_ID}")


@contextmanager
def _begin_write_transaction(connection: sqlite3.Connection) -> Iterator[sqlite3.Connection]:
    """Yield `connection` in a write transaction that also marks the store with this release's format."""
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        [(stored_format,)] = connection.execute("PRAGMA user_version")
        if stored_format < STORE_FORMAT:
            connection.execute(f"PRAGMA user_version = {STORE_FORMAT}")
        yield connection
