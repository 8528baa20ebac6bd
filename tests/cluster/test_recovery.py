"""Interruptions and crashes of the command and its driver, and failures of the store.

Starting Ray is expensive, so each test injects several faults into one job, and finishes it with `--debug`.
"""

import ipaddress
import resource
import signal
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

import psutil
import pytest
import redis

import archwright
from archwright.job.events import EpochReported
from archwright.storage.base import open_store
from tests.helpers.audit import assert_job_invariants, load_shards, read_state
from tests.helpers.waiting import wait_until
from tests.helpers.workspace import count_finished_trials, find_child_processes, is_alive

pytestmark = pytest.mark.slow

BLOCKING_BODY = "wait_while_blocked(); return architecture['x']"


def find_driver(cli_process):
    return find_child_processes(cli_process.pid, "cluster.driver")[0]


def wait_for_processes_to_exit(processes):
    def list_live_processes():
        return [process for process in processes if is_alive(process)]

    wait_until(lambda: not list_live_processes(), timeout_seconds=60, description=list_live_processes)


def assert_loopback_only(processes):
    addresses = set()
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            for connection in process.net_connections():
                addresses.update(endpoint.ip for endpoint in (connection.laddr, connection.raddr) if endpoint)
    assert addresses
    assert [address for address in addresses if not ipaddress.ip_address(address).is_loopback] == []


def suspend_between_commits(process, database_path):
    """Suspend a coordinator at a moment when it holds no write lock on a SQLite file."""

    def suspend_if_database_is_unlocked():
        process.suspend()
        wait_until(lambda: process.status() == psutil.STATUS_STOPPED)
        try:
            with closing(sqlite3.connect(database_path, timeout=0)) as connection:
                connection.execute("BEGIN IMMEDIATE")
        except sqlite3.OperationalError:
            process.resume()
            return False
        return True

    wait_until(suspend_if_database_is_unlocked)


def finish_job(workspace):
    workspace.unblock_trials()
    workspace.invoke_cli("resume", "job", "--debug")
    return assert_job_invariants("job", workspace.read_evaluation_log())


@pytest.mark.parametrize(
    ("signal_number", "expected_exit_code"), [(signal.SIGINT, 130), (signal.SIGKILL, -signal.SIGKILL)]
)
def test_signal_to_the_command_stops_the_job_and_leaves_no_process(workspace, signal_number, expected_exit_code):
    body = """
        import subprocess
        print("home is", Path.home())
        if is_blocked(trial.id):
            subprocess.Popen(["sleep", "999"], start_new_session=True)
        wait_while_blocked()
        return 1
    """
    workspace.block_trials_after(5)
    job_file = workspace.create_job(body, search={"strategy": "random", "trials": 12}, cluster={"workers": 1})
    cli_process = workspace.start_cli("run", job_file)
    workspace.wait_for_evaluations(cli_process, 6)
    wait_until(lambda: find_child_processes(cli_process.pid, "sleep 999"))
    wait_until(lambda: f"home is {Path.home()}\n" in workspace.invoke_cli("logs", "job").stdout)
    processes = find_child_processes(cli_process.pid)
    ray_directory = Path(find_driver(cli_process).cmdline()[-1])
    assert ray_directory.is_dir()
    assert_loopback_only(processes)

    cli_process.send_signal(signal_number)
    workspace.wait_for_exit(cli_process, expected_exit_code)
    wait_for_processes_to_exit(processes)
    assert not ray_directory.exists()
    status = workspace.get_status()
    assert status["state"] == "stopped"
    assert count_finished_trials(status) == 5
    assert status["trials"]["running"] == 0
    finish_job(workspace)


def test_guided_job_survives_sigkill_of_its_replica_and_then_of_its_command_and_driver(workspace, short_lease):
    body = """
        total = int(trial.checkpoint or 0)
        for epoch in range(trial.epoch, 6):
            if epoch == 4:
                wait_while_blocked()
            total += epoch
            trial.report(total, checkpoint=b"%d" % total if epoch == 2 else None)
        return total
    """
    search = {"strategy": "guided", "trials": 12, "early_stopping": False}
    workspace.block_trials_after(6)
    cli_process = workspace.start_cli("run", workspace.create_job(body, search=search, cluster={"workers": 1}))
    workspace.wait_for_evaluations(cli_process, 7)
    find_child_processes(cli_process.pid, "ray::ReplicaActor")[0].kill()
    workspace.block_trials_after(8)
    workspace.wait_for_evaluations(cli_process, 9)
    finished_trial_count = 8
    epochs_per_trial = 6
    blocked_trial_epoch_count = 4
    expected_report_count = finished_trial_count * epochs_per_trial + blocked_trial_epoch_count
    wait_until(lambda: len(workspace.read_events(EpochReported)) == expected_report_count)
    processes = find_child_processes(cli_process.pid)
    cli_process.send_signal(signal.SIGSTOP)  # Prevents the CLI from running its cleanup when the driver exits.
    find_driver(cli_process).kill()
    cli_process.kill()
    wait_for_processes_to_exit(processes)

    finish_job(workspace)
    # Trial 9, at index 8, starts at epoch 0, and resumes at epoch 3 from its checkpoint.
    assert [entry["epoch"] for entry in workspace.read_evaluation_log() if entry["id"] == 9] == [0, 3]
    assert workspace.get_trials()[8]["curve"] == [0, 1, 3, 6, 10, 15]


def test_sigkill_of_the_driver_within_a_batch_leaves_the_policy_as_in_an_uninterrupted_job(workspace):
    search = {"strategy": "reinforce", "trials": 12}
    job_file = workspace.create_job(BLOCKING_BODY, search=search, cluster={"workers": 1, "samples": 4, "shards": 2})
    workspace.block_trials_after(10)
    cli_process = workspace.start_cli("run", job_file)
    workspace.wait_for_evaluations(cli_process, 11)
    workspace.wait_for_status(
        lambda status: count_finished_trials(status) == 10 and status["controller"]["updates"] == 2
    )
    processes = find_child_processes(cli_process.pid)
    find_driver(cli_process).kill()
    assert "archwright resume job" in workspace.wait_for_exit(cli_process, expected_exit_code=1).stderr
    wait_for_processes_to_exit(processes)
    assert workspace.get_status()["state"] == "lost"

    state = finish_job(workspace)
    assert len(workspace.read_evaluation_log()) == 13  # 12 trials, and one retry of the interrupted trial.
    workspace.invoke_cli("run", job_file, "--name", "reference", "--debug")
    assert state.history.policy_updates == read_state("reference").history.policy_updates
    for shard, reference_shard in zip(load_shards("job"), load_shards("reference"), strict=True):
        assert shard.create_snapshot() == reference_shard.create_snapshot()


@pytest.mark.parametrize(("store_url", "is_debug"), [("redis", False), ("sqlite", True)], indirect=["store_url"])
def test_lease_excludes_a_second_coordinator_and_fences_a_replaced_one(workspace, store_url, is_debug, monkeypatch):
    # Long enough that a live coordinator renews its lease in time, even on a loaded machine.
    monkeypatch.setenv("ARCHWRIGHT_LEASE_SECONDS", "5")
    workspace.block_trials_after(10)
    job_file = workspace.create_job(BLOCKING_BODY, search={"strategy": "random", "trials": 20}, cluster={"workers": 1})
    options = ["--debug"] if is_debug else []
    cli_process = workspace.start_cli("run", job_file, *options)
    workspace.wait_for_evaluations(cli_process, 11)
    workspace.wait_for_status(lambda status: count_finished_trials(status) == 10 and status["state"] == "running")
    # `resume` waits for longer than ARCHWRIGHT_LEASE_SECONDS, so the coordinator must renew its lease meanwhile.
    second_process = workspace.start_cli("resume", "job", "--debug")
    second_process.wait(timeout=60)  # If it acquired the lease, it would block in a trial.
    assert "is running" in workspace.wait_for_exit(second_process, expected_exit_code=2).stderr

    # With --debug, the coordinator runs in the CLI's own process.
    coordinator = psutil.Process(cli_process.pid) if is_debug else find_driver(cli_process)
    if store_url == workspace.sqlite_url:
        suspend_between_commits(coordinator, workspace.directory / "store" / "jobs.db")
    else:
        coordinator.suspend()
    status = workspace.wait_for_status(lambda status: status["state"] == "lost", timeout_seconds=30)
    assert "archwright resume job" in status["reason"]
    finish_job(workspace)
    expected_events = open_store().read_events("job")
    expected_status = archwright.status("job")

    coordinator.resume()
    assert "no longer holds the lease" in workspace.wait_for_exit(cli_process, expected_exit_code=1).stderr
    assert open_store().read_events("job") == expected_events
    assert archwright.status("job") == expected_status


def test_job_continues_after_a_redis_restart_and_stops_when_redis_is_full(workspace, redis_server, monkeypatch):
    monkeypatch.setenv("ARCHWRIGHT_STORE", redis_server.url)
    workspace.block_trials_after(10)
    job_file = workspace.create_job(BLOCKING_BODY, search={"strategy": "random", "trials": 60}, cluster={"workers": 1})
    cli_process = workspace.start_cli("run", job_file)
    workspace.wait_for_evaluations(cli_process, 11)
    redis_server.kill()
    workspace.block_trials_after(30)
    workspace.wait_for_evaluations(cli_process, 12)  # A trial has finished during the outage.
    redis_server.start()
    workspace.wait_for_status(lambda status: count_finished_trials(status) == 30)

    client = redis.Redis.from_url(redis_server.url)
    client.config_set("maxmemory", 1)
    workspace.block_trials_after(50)
    assert "is full" in workspace.wait_for_exit(cli_process, expected_exit_code=1).stderr
    assert workspace.get_status()["state"] == "stopped"
    client.config_set("maxmemory", 0)
    finish_job(workspace)


def test_job_stops_when_the_sqlite_file_cannot_grow(workspace, short_lease):
    workspace.block_trials_after(10)
    job_file = workspace.create_job(
        f"time.sleep(0.01); {BLOCKING_BODY}", search={"strategy": "random", "trials": 200}, cluster={"workers": 1}
    )
    cli_process = workspace.start_cli("run", job_file, "--debug")
    workspace.wait_for_evaluations(cli_process, 11)
    workspace.wait_for_status(lambda status: count_finished_trials(status) == 10)
    size_limit = (workspace.directory / "store" / "jobs.db-wal").stat().st_size
    psutil.Process(cli_process.pid).rlimit(resource.RLIMIT_FSIZE, (size_limit, size_limit))
    workspace.block_trials_after(200)
    assert "is full" in workspace.wait_for_exit(cli_process, expected_exit_code=1).stderr
    finish_job(workspace)
