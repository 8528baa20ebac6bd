"""Crashes, hangs and scaling of Ray actors. Starting Ray is expensive, so each test injects several faults."""

import psutil
import pytest

from archwright.core.states import FailureKind
from archwright.job.events import WorkerLost
from tests.helpers.audit import assert_job_invariants, read_state
from tests.helpers.waiting import wait_until
from tests.helpers.workspace import count_finished_trials, find_child_processes, is_alive

pytestmark = pytest.mark.slow

BLOCKING_BODY = "wait_while_blocked(); return architecture['x']"


def find_actor(cli_process, class_name):
    return wait_until(lambda: find_child_processes(cli_process.pid, f"ray::{class_name}"))[0]


def run_until_blocked(workspace, cli_process, trial_count, worker_count):
    """Let `trial_count` trials finish, and wait until each worker is blocked in a later one."""
    workspace.block_trials_after(trial_count)
    workspace.wait_for_evaluations(cli_process, trial_count + worker_count)
    workspace.wait_for_status(lambda status: count_finished_trials(status) == trial_count)


def test_suspended_actors_are_replaced_and_delay_no_other_actor(workspace):
    workspace.block_trials_after(0)
    job_file = workspace.create_job(
        BLOCKING_BODY,
        search={"strategy": "reinforce", "trials": 60},
        cluster={"workers": 3, "replicas": 2, "samples": 2},
    )
    cli_process = workspace.start_cli("run", job_file)
    run_until_blocked(workspace, cli_process, trial_count=8, worker_count=3)

    suspended_replica = find_actor(cli_process, "ReplicaActor")
    suspended_replica.suspend()
    run_until_blocked(workspace, cli_process, trial_count=40, worker_count=3)
    assert is_alive(suspended_replica), "the other replica must propose before the suspended one is replaced"

    blocked_pids = [entry["pid"] for entry in workspace.read_evaluation_log() if entry["id"] > 40]
    evaluation_process, other_evaluation_process, healthy_process = map(psutil.Process, blocked_pids)
    suspended_processes = [evaluation_process, other_evaluation_process.parent(), find_actor(cli_process, "ShardActor")]
    for process in suspended_processes:
        process.suspend()
    wait_until(lambda: not any(map(is_alive, [suspended_replica, *suspended_processes])))
    wait_until(lambda: len(workspace.read_events(WorkerLost)) == 2)
    assert is_alive(healthy_process), "a long epoch must not count as a hang"

    workspace.unblock_trials()
    workspace.wait_for_exit(cli_process)
    assert assert_job_invariants("job", workspace.read_evaluation_log()).trial_counts == {"done": 60}
    assert len(workspace.read_events(WorkerLost)) == 2
    assert "sent no heartbeat for 30 s" in workspace.invoke_cli("logs", "job").stdout


def test_trial_that_kills_its_worker_or_times_out_fails_without_affecting_other_trials(workspace):
    body = """
        import signal
        if architecture["outcome"] == "crash":
            os.kill(os.getpid(), signal.SIGKILL)
        if architecture["outcome"] == "timeout":
            time.sleep(999)
        return 1
    """
    choices = {"outcome": ["success", "crash", "timeout"]}
    job_file = workspace.create_job(
        body, choices, task={"timeout": 8}, search={"strategy": "random"}, cluster={"workers": 1}
    )
    workspace.invoke_cli("run", job_file)
    trials = {trial.architecture["outcome"]: trial for trial in read_state().trials.values()}
    assert trials["success"].score == 1
    assert trials["crash"].failure_kind is FailureKind.WORKER_DIED
    assert "died 3 times" in trials["crash"].error
    assert trials["timeout"].failure_kind is FailureKind.TIMEOUT
    assert "task.timeout of 8 seconds" in trials["timeout"].error
    assert [entry["architecture"]["outcome"] for entry in workspace.read_evaluation_log()].count("crash") == 3


def test_scaling_interrupts_no_trial_and_a_new_worker_detects_changed_code(workspace):
    workspace.block_trials_after(0)
    job_file = workspace.create_job(
        BLOCKING_BODY, search={"strategy": "random", "trials": 30}, cluster={"workers": 1, "samples": 1}
    )
    cli_process = workspace.start_cli("run", job_file)
    workspace.wait_for_evaluations(cli_process, 1)
    workspace.invoke_cli("scale", "job", "--workers", 0)
    workspace.wait_for_status(lambda status: "scaled to zero" in status["reason"])
    workspace.block_trials_after(1)
    status = workspace.wait_for_status(lambda status: status["workers"]["ready"] == 0)
    assert count_finished_trials(status) == 1

    # More workers than one batch has samples, and than a small machine has CPUs.
    workspace.invoke_cli("scale", "job", "--workers", 3)
    run_until_blocked(workspace, cli_process, trial_count=5, worker_count=3)
    assert workspace.read_events(WorkerLost) == []

    workspace.create_job("return 2")
    workspace.invoke_cli("scale", "job", "--workers", 4)
    message = workspace.wait_for_exit(cli_process, expected_exit_code=2).stderr
    assert "job.py changed while the job was running" in message
    assert workspace.get_status()["state"] == "stopped"
    assert len(workspace.get_trials()) == 5
