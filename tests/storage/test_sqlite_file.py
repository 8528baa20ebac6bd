"""The SQLite store's files: permissions, read-only and full file systems, and journal modes."""

import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

import archwright
from archwright import InputError
from archwright.storage.base import StoreFullError, WriteBatch, open_store

FORMAT_1_STORE = Path(__file__).parents[1] / "compatibility" / "format-1.db"
SUMMARY = {"state": "stopped"}
TOKEN = "token"
MIB = 2**20


def execute_sql(file, statement):
    """Return the first value of the statement's first row."""
    with closing(sqlite3.connect(file)) as connection:
        return connection.execute(statement).fetchone()[0]


def run_on_tmpfs(scenario, directory, *arguments):
    """Call `scenario(directory, *arguments)` in a process that has a 16 MiB file system mounted at `directory`."""
    mount_command = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs -o size=16m tmpfs "$0" && exec "$@"', directory]
    if not shutil.which("unshare") or subprocess.run([*mount_command, "true"], capture_output=True).returncode != 0:
        pytest.skip("mounting is not permitted")
    command = [*mount_command, sys.executable, __file__, scenario.__name__, directory, *arguments]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr


def remount_read_only(directory):
    subprocess.run(["mount", "-o", "remount,ro", directory], check=True)


def fill_disk(directory):
    with suppress(OSError), (directory / "filler").open("ab", buffering=0) as filler_file:
        while True:
            filler_file.write(bytes(4096))


def create_weights(name, byte_count):
    """Return a blob that repeats the first letter of the job's name."""
    return name[0].encode() * byte_count


def create_job(store, name, byte_count=0):
    batch = WriteBatch(events=[{"name": name}], summary=SUMMARY, blobs={"weights": create_weights(name, byte_count)})
    store.create_job(name, TOKEN, batch)
    store.release_lease(name, TOKEN)


def test_open_store_creates_private_files_regardless_of_the_umask(tmp_path):
    original_umask = os.umask(0)
    try:
        store = open_store(f"sqlite:///{tmp_path}/jobs.db")
        create_job(store, "job")
    finally:
        os.umask(original_umask)
    modes = {file.name: file.stat().st_mode & 0o777 for file in tmp_path.iterdir()}
    assert modes == dict.fromkeys(["jobs.db", "jobs.db-wal", "jobs.db-shm", "jobs.db-reserve"], 0o600)


@pytest.mark.parametrize(("name", "expected_mode"), [("jobs.db", 0o600), ("team.db", 0o664)])
def test_open_store_restricts_existing_files_only_for_the_default_store(name, expected_mode):
    file = Path(os.environ["XDG_DATA_HOME"], "archwright", name)
    store = open_store(f"sqlite:///{file}")
    create_job(store, "job")
    for path in file.parent.iterdir():
        path.chmod(0o664)
    open_store(store.url)
    assert {Path(f"{file}{suffix}").stat().st_mode & 0o777 for suffix in ("", "-wal", "-shm")} == {expected_mode}


@pytest.mark.parametrize(
    ("file_system", "expected_mode"),
    [("ext4", "wal"), ("nfs4", "delete"), ("cifs", "delete"), ("lustre", "delete"), ("fuse.sshfs", "delete")],
)
def test_open_store_selects_the_journal_mode_by_file_system(tmp_path, monkeypatch, file_system, expected_mode):
    shutil.copy(FORMAT_1_STORE, tmp_path / "existing.db")
    execute_sql(tmp_path / "existing.db", "PRAGMA journal_mode = WAL")
    mounts = {"/": "ext4", str(tmp_path): file_system, f"{tmp_path}/new": "ext4"}
    mount_table = [SimpleNamespace(mountpoint=path, fstype=fstype) for path, fstype in mounts.items()]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: mount_table)
    for name in ("new.db", "existing.db"):
        create_job(open_store(f"sqlite:///{tmp_path}/{name}"), "job")
        assert execute_sql(tmp_path / name, "PRAGMA journal_mode") == expected_mode


def check_read_only_copies_of_an_open_store(directory):
    store = open_store()
    create_job(store, "job")
    file = store.url.removeprefix("sqlite://")
    suffixes_by_copy_name = {"all": ["", "-wal", "-shm"], "without-shm": ["", "-wal"]}
    for name, suffixes in suffixes_by_copy_name.items():
        for suffix in suffixes:
            shutil.copy(file + suffix, directory / f"{name}{suffix}")
    remount_read_only(directory)
    for name in suffixes_by_copy_name:
        assert open_store(f"sqlite:///{directory}/{name}").read_events("job") == [{"name": "job"}]


@pytest.mark.slow
def test_read_only_store_shows_the_commits_in_its_wal_file(tmp_path):
    (tmp_path / "mount").mkdir()
    run_on_tmpfs(check_read_only_copies_of_an_open_store, tmp_path / "mount")


def check_reader_on_a_read_only_bind_mount(directory):
    (directory / "writable").mkdir()
    (directory / "view").mkdir()
    shutil.copy(FORMAT_1_STORE, directory / "writable/jobs.db")
    execute_sql(directory / "writable/jobs.db", "PRAGMA journal_mode = WAL")
    subprocess.run(["mount", "--bind", "-o", "ro", directory / "writable", directory / "view"], check=True)
    reader = open_store(f"sqlite:///{directory}/view/jobs.db")
    assert reader.list_job_names() == ["finished", "interrupted"]
    writer = open_store(f"sqlite:///{directory}/writable/jobs.db")
    create_job(writer, "later")
    assert reader.list_job_names() == ["finished", "interrupted", "later"]


@pytest.mark.slow
def test_read_only_store_shows_later_commits(tmp_path):
    run_on_tmpfs(check_reader_on_a_read_only_bind_mount, tmp_path)


def check_commands_on_a_read_only_store(directory):
    shutil.copy(FORMAT_1_STORE, directory / "jobs.db")
    execute_sql(directory / "jobs.db", "PRAGMA journal_mode = WAL")
    remount_read_only(directory)
    os.environ["ARCHWRIGHT_STORE"] = f"sqlite:///{directory}/jobs.db"
    assert [job["name"] for job in archwright.list_jobs()] == ["finished", "interrupted"]
    assert archwright.status("finished")["state"] == "finished"
    assert any("trial 1" in line for line in archwright.logs("finished"))
    assert len(archwright.trials("finished")) == 4
    assert "Learning curves" in archwright.report("finished", directory.parent / "report.html").read_text()
    assert (archwright.export("finished", directory.parent / "model") / "model.onnx").exists()
    with pytest.raises(InputError, match="is read-only"):
        archwright.delete("finished")


@pytest.mark.slow
def test_read_only_store_supports_the_commands_that_only_read(tmp_path):
    (tmp_path / "mount").mkdir()
    run_on_tmpfs(check_commands_on_a_read_only_store, tmp_path / "mount")


def check_deletion_on_a_full_disk(directory, filled_by, deleted_name):
    url = f"sqlite:///{directory}/jobs.db"
    store = open_store(url)
    for name in ("first", "last"):
        create_job(store, name, 2 * MIB)
    if filled_by == "the store":
        store.acquire_lease("last", TOKEN)
        with pytest.raises(StoreFullError):
            for index in range(1000):
                store.commit("last", TOKEN, WriteBatch(position=1, blobs={str(index): bytes(50_000)}))
        with suppress(StoreFullError):
            store.release_lease("last", TOKEN)
    if filled_by != "another file, with the store open":
        store._database._close_connection()
    if filled_by == "another file, with no reserve":
        (directory / "jobs.db-reserve").unlink()
    fill_disk(directory)
    assert open_store(url).list_job_names() == ["first", "last"]

    assert open_store(url).delete_job(deleted_name, TOKEN)

    assert shutil.disk_usage(directory).free > MIB
    [remaining_name] = {"first", "last"} - {deleted_name}
    reopened_store = open_store(url)
    assert reopened_store.list_job_names() == [remaining_name]
    assert reopened_store.read_blob(remaining_name, "weights") == create_weights(remaining_name, 2 * MIB)
    assert execute_sql(directory / "jobs.db", "PRAGMA integrity_check") == "ok"
    assert execute_sql(directory / "jobs.db", "PRAGMA journal_mode") == "wal"


@pytest.mark.slow
@pytest.mark.parametrize("deleted_name", ["first", "last"])
@pytest.mark.parametrize(
    "filled_by", ["the store", "another file", "another file, with no reserve", "another file, with the store open"]
)
def test_delete_job_frees_space_on_a_full_disk(tmp_path, filled_by, deleted_name):
    run_on_tmpfs(check_deletion_on_a_full_disk, tmp_path, filled_by, deleted_name)


if __name__ == "__main__":  # `run_on_tmpfs` runs this file as a script.
    scenario_name, mount_point, *scenario_arguments = sys.argv[1:]
    globals()[scenario_name](Path(mount_point), *scenario_arguments)
