"""What `--debug` guarantees beyond the behavior that all backends share."""

import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import archwright
from tests.helpers.audit import assert_job_invariants
from tests.helpers.workspace import count_finished_trials

SEARCH = {"strategy": "random", "trials": 4}


def test_evaluate_runs_on_the_main_thread_of_the_calling_process(workspace):
    body = "import threading; return dict(score=1, pid=os.getpid(), thread_id=threading.get_ident())"
    job_file = workspace.create_job(body, search=SEARCH, cluster={"workers": 3})
    result = archwright.run(workspace.directory / job_file, debug=True)
    expected_metrics = {"pid": os.getpid(), "thread_id": threading.main_thread().ident}
    assert [trial.metrics for trial in result.trials] == [expected_metrics] * 4


def test_run_restores_the_state_of_the_calling_process(workspace):
    def capture_process_state():
        return Path.cwd(), dict(os.environ), list(sys.argv), sys.stdout, sys.stderr, signal.getsignal(signal.SIGINT)

    job_file = workspace.create_job("return dict(score=1, directory=os.getcwd())", search=SEARCH)
    expected_state = capture_process_state()
    result = archwright.run(workspace.directory / job_file, debug=True)
    assert result.best.metrics == {"directory": str(workspace.directory)}
    assert capture_process_state() == expected_state


def test_second_run_in_one_process_uses_the_edited_code(workspace):
    for score in (1, 2):
        job_file = workspace.create_job(f"return {score}", search=SEARCH)
        assert archwright.run(workspace.directory / job_file, debug=True).best.score == score


@pytest.mark.slow
def test_breakpoint_opens_the_debugger_and_quitting_it_stops_the_job(workspace):
    job_file = workspace.create_job("breakpoint(); return 1", search=SEARCH)
    process = workspace.start_cli("run", job_file, "--debug", stdin=subprocess.PIPE, text=True)
    process.communicate("p 'inspected', trial.id\ncontinue\nquit\ny\n")
    assert "('inspected', 1)" in workspace.read_output(process).stdout
    status = workspace.get_status()
    assert status["state"] == "stopped"
    assert [trial["state"] for trial in workspace.get_trials()] == ["done"]


@pytest.mark.slow
def test_sigint_stops_the_job_and_it_resumes(workspace):
    workspace.block_trials_after(2)
    process = workspace.start_cli(
        "run", workspace.create_job("wait_while_blocked(); return 1", search=SEARCH), "--debug"
    )
    workspace.wait_for_evaluations(process, 3)
    process.send_signal(signal.SIGINT)
    assert "Traceback" not in workspace.wait_for_exit(process, expected_exit_code=130).stderr
    status = workspace.get_status()
    assert status["state"] == "stopped"
    assert count_finished_trials(status) == 2

    workspace.unblock_trials()
    workspace.invoke_cli("resume", "job", "--debug")
    assert assert_job_invariants("job", workspace.read_evaluation_log()).trial_counts == {"done": 4}


@pytest.mark.slow
def test_stopped_job_is_reported_as_running_until_its_trial_returns(workspace):
    body = """
    import archwright
    from archwright.storage.base import ControlFlag, open_store
    open_store().set_control_flag("job", ControlFlag.STOP, True)
    time.sleep(1)  # Several times the interval at which the coordinator polls the flag.
    (DIRECTORY / "state").write_text(archwright.status("job")["state"])
    return 1
    """
    result = archwright.run(workspace.directory / workspace.create_job(body, search=SEARCH), debug=True)
    assert ((workspace.directory / "state").read_text(), result.state) == ("running", "stopped")
