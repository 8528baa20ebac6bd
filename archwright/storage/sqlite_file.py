"""The files of an SQLite store: their permissions, journal mode and disk space."""

import os
import shutil
import sqlite3
import stat
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

import psutil

_AUXILIARY_FILE_SUFFIXES = ("-wal", "-shm", "-journal")
# Write-ahead logging (WAL) uses shared memory, so all processes must be on one host. A store on any file system that is
# not listed here uses a rollback journal instead.
_LOCAL_FILE_SYSTEMS = {
    "apfs",
    "bcachefs",
    "btrfs",
    "ext2",
    "ext3",
    "ext4",
    "f2fs",
    "hfs",
    "overlay",
    "tmpfs",
    "xfs",
    "zfs",
}
_DISK_FULL_ERRORS = {"SQLITE_FULL", "SQLITE_IOERR_WRITE", "SQLITE_IOERR_SHMOPEN", "SQLITE_IOERR_SHMSIZE"}
_LOCK_TIMEOUT_SECONDS = 5
_LOCK_RETRY_INTERVAL_SECONDS = 0.01
_MAX_RESERVE_BYTES = 4 * 2**20
_MAX_RESERVE_FRACTION_OF_FREE_SPACE = 1 / 8
_VACUUM_STEP_PAGES = 256
_VACUUM_STEP_GROWTH_FACTOR = 2
_VACUUM_STEP_REDUCTION_FACTOR = 4


def create_private_file(file: Path) -> None:
    """Create `file` with mode 0600, unless it exists. SQLite gives the -wal, -shm and -journal files the same mode."""
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    # O_EXCL never opens an existing database. Closing any descriptor of a file releases all of this process's POSIX
    # locks on that file, including SQLite's.
    with suppress(FileExistsError):
        os.close(os.open(file, os.O_CREAT | os.O_EXCL, 0o600))


def remove_group_and_other_permissions(file: Path) -> None:
    """Make the database `file` and its auxiliary files private. A file whose mode can't be changed is skipped."""
    for suffix in ("", *_AUXILIARY_FILE_SUFFIXES):
        with suppress(OSError):
            path = _append_suffix(file, suffix)
            path.chmod(path.stat().st_mode & stat.S_IRWXU)


def is_writable(file: Path) -> bool:
    """Return whether this user can write the database and create its journal."""
    return os.access(file, os.W_OK) and os.access(file.parent, os.W_OK)


def supports_wal(file: Path) -> bool:
    """Return whether `file` is on a file system that is known to be local."""
    types_by_mount_point = {Path(mount.mountpoint): mount.fstype for mount in psutil.disk_partitions(all=True)}
    for path in (file, *file.parents):
        if path in types_by_mount_point:
            return types_by_mount_point[path] in _LOCAL_FILE_SYSTEMS
    return False


def is_disk_full(error: sqlite3.Error) -> bool:
    """Return whether `error` indicates a full disk or an exceeded disk quota."""
    return getattr(error, "sqlite_errorname", None) in _DISK_FULL_ERRORS


def open_connection(file: Path, uri_query: str = "mode=rw", *, exclusive: bool = False) -> sqlite3.Connection:
    """Return an autocommit connection. The schema is read at once, so an unreadable database raises here.

    Args:
        file: Absolute path of an existing database.
        uri_query: The query string of SQLite's URI.
        exclusive: Keep the file locked until the connection closes. In that mode, WAL needs no -shm file.
    """
    uri = f"file://{quote(bytes(file))}?{uri_query}"
    connection = sqlite3.connect(
        uri, timeout=_LOCK_TIMEOUT_SECONDS, uri=True, isolation_level=None, check_same_thread=False
    )
    try:
        if exclusive:
            connection.execute("PRAGMA locking_mode = EXCLUSIVE")
        connection.executescript("PRAGMA foreign_keys = ON; PRAGMA synchronous = FULL; PRAGMA secure_delete = FAST")
    except sqlite3.Error:
        connection.close()
        raise
    return connection


def connect_read_only(file: Path) -> sqlite3.Connection:
    """Return a connection that needs no write access or disk space.

    The connection may not see later commits, so open a new one for each query.
    """
    has_wal_file = _append_suffix(file, "-wal").exists()
    # In a writable directory with no -wal file, `mode=ro` would create read-only -wal and -shm files and not remove
    # them. Those files would prevent the store's owner from writing.
    if has_wal_file or not os.access(file.parent, os.W_OK):
        with suppress(sqlite3.OperationalError):
            return open_connection(file, "mode=ro")
    # There is no -shm file. An open WAL connection would have created one, so no writer is active, and the two
    # connections below can read without file locks.
    if not has_wal_file:
        return open_connection(file, "immutable=1")
    # `immutable=1` would ignore the commits in the -wal file. The `unix-none` VFS reads them, and takes no locks.
    connection = open_connection(file, "mode=ro&vfs=unix-none", exclusive=True)
    connection.setconfig(sqlite3.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE)
    return connection


def set_journal_mode(connection: sqlite3.Connection, journal_mode: str) -> None:
    """Set the journal mode, retrying while the database is locked: SQLite's busy timeout doesn't apply to this."""
    deadline = time.monotonic() + _LOCK_TIMEOUT_SECONDS
    while True:
        try:
            connection.executescript(f"PRAGMA journal_mode = {journal_mode}")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorname != "SQLITE_BUSY" or time.monotonic() > deadline:
                raise
        time.sleep(_LOCK_RETRY_INTERVAL_SECONDS)


def reserve_space(file: Path) -> None:
    """Reserve disk space in a file beside the store, for the journal of a deletion on a full disk."""
    reserve_file = _append_suffix(file, "-reserve")
    with suppress(OSError):
        create_private_file(reserve_file)
        free_bytes = shutil.disk_usage(file).free
        reserve_bytes = min(_MAX_RESERVE_BYTES, int(free_bytes * _MAX_RESERVE_FRACTION_OF_FREE_SPACE))
        if reserve_file.stat().st_size < reserve_bytes:
            reserve_file.write_bytes(os.urandom(reserve_bytes))  # A file system may compress zeros.


def release_space(file: Path) -> None:
    """Delete the file that `reserve_space` created."""
    _append_suffix(file, "-reserve").unlink(missing_ok=True)


@contextmanager
def connect_with_memory_journal(file: Path) -> Iterator[sqlite3.Connection]:
    """Yield an exclusive connection that writes without using disk space, then free up to _VACUUM_STEP_PAGES pages.

    A crash during a commit can corrupt the database, so use this only if the disk has no space for a journal.
    """
    with closing(open_connection(file, exclusive=True)) as connection:
        [(original_journal_mode,)] = connection.execute("PRAGMA journal_mode")
        set_journal_mode(connection, "MEMORY")
        try:
            yield connection
            connection.executescript(f"PRAGMA incremental_vacuum({_VACUUM_STEP_PAGES})")
        finally:
            set_journal_mode(connection, original_journal_mode)


def shrink_database(connection: sqlite3.Connection) -> None:
    """Free the unused pages, in steps whose journal fits on the disk, and restore automatic vacuuming."""
    step_pages = _VACUUM_STEP_PAGES
    while step_pages > 0 and _count_unused_pages(connection) > 0:
        has_succeeded = _execute_unless_disk_full(connection, f"PRAGMA incremental_vacuum({step_pages})")
        if has_succeeded:  # The freed pages make space for a larger journal.
            step_pages *= _VACUUM_STEP_GROWTH_FACTOR
        else:
            step_pages //= _VACUUM_STEP_REDUCTION_FACTOR
        checkpoint_unless_disk_full(connection)
    _execute_unless_disk_full(connection, "PRAGMA auto_vacuum = FULL")
    checkpoint_unless_disk_full(connection)


def checkpoint_unless_disk_full(connection: sqlite3.Connection) -> None:
    """Copy the -wal file's commits into the database, then truncate the -wal file. Do nothing on a full disk."""
    _execute_unless_disk_full(connection, "PRAGMA wal_checkpoint(TRUNCATE)")


def has_space_for_checkpoint(connection: sqlite3.Connection, file: Path) -> bool:
    """Return whether `file` can grow to the size that the open transaction gives the database.

    If it can't, the transaction must be rolled back. Otherwise every later checkpoint would fail, the -wal file would
    never be truncated, and deleting a job would free no disk space.
    """
    query = "SELECT page_count * page_size, journal_mode FROM pragma_page_count, pragma_page_size, pragma_journal_mode"
    [(database_bytes, journal_mode)] = connection.execute(query)
    if journal_mode != "wal":
        return True
    growth_bytes = int(database_bytes) - file.stat().st_size
    return growth_bytes <= shutil.disk_usage(file).free


def _count_unused_pages(connection: sqlite3.Connection) -> int:
    [(page_count,)] = connection.execute("PRAGMA freelist_count")
    return int(page_count)


def _execute_unless_disk_full(connection: sqlite3.Connection, statement: str) -> bool:
    """Execute an SQL statement. Return True if it succeeded, or False if it failed because the disk is full."""
    try:
        connection.executescript(statement)
    except sqlite3.OperationalError as error:
        if not is_disk_full(error):
            raise
        return False
    return True


def _append_suffix(file: Path, suffix: str) -> Path:
    return file.with_name(file.name + suffix)
