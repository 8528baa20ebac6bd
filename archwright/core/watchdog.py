"""A watchdog process, which kills a hung or orphaned process, and the descendants of a process that has exited.

The coordinator replaces a killed actor as it does a crashed one, so it needs no hang detection of its own. The watchdog
runs this file as a script, so the file must import nothing from Archwright.
"""

import os
import secrets
import select
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress

HEARTBEAT_TIMEOUT_SECONDS = 30.0
_HEARTBEAT_INTERVAL_SECONDS = 0.5
_CHECK_INTERVAL_SECONDS = 2 * _HEARTBEAT_INTERVAL_SECONDS
_HEARTBEAT_READ_BYTES = 4096


def start_watchdog(timeout_seconds: float = HEARTBEAT_TIMEOUT_SECONDS, *, outlives_parent: bool = False) -> None:
    """Start a watchdog that monitors this process.

    Call this only in Archwright's own processes: it adds a variable to `os.environ`, and the watchdog kills every
    descendant when this process exits.

    Args:
        timeout_seconds: How long this process may send no heartbeat and use no CPU time.
        outlives_parent: Whether this process may keep running after its parent exits.
    """
    marker_variable = f"ARCHWRIGHT_ANCESTOR_{secrets.token_hex(8)}"
    command = [sys.executable, "-P", __file__, str(os.getpid()), marker_variable, str(timeout_seconds)]
    if not outlives_parent:
        command.append(str(os.getppid()))
    launcher = subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0, start_new_session=True)
    os.environ[marker_variable] = "1"  # Descendants inherit it, even those that start a session or are orphaned.
    threading.Thread(target=_send_heartbeats, args=[launcher], daemon=True).start()


def _send_heartbeats(launcher: subprocess.Popen[bytes]) -> None:
    assert launcher.stdin
    launcher.wait()  # The launcher exits after forking the watchdog, which inherits the pipe.
    with suppress(BrokenPipeError):
        while True:
            launcher.stdin.write(b".")
            time.sleep(_HEARTBEAT_INTERVAL_SECONDS)


def _monitor_process(pid: int, parent_pid: int | None, timeout_seconds: float) -> None:
    """Return when the process has exited, or kill it if it hangs or its parent is no longer `parent_pid`."""
    import psutil

    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(pid)
        previous_cpu_times = None
        idle_seconds = 0.0  # A sum of intervals, since a difference of clock times would include a system suspend.
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            readable_files, _, _ = select.select([sys.stdin], [], [], _CHECK_INTERVAL_SECONDS)
            has_heartbeat = bool(readable_files)
            if has_heartbeat and not os.read(sys.stdin.fileno(), _HEARTBEAT_READ_BYTES):
                return  # End-of-file: the process has exited.
            # Native code that holds the GIL blocks the heartbeat thread, so CPU time counts as a heartbeat too.
            cpu_times = process.cpu_times()
            if has_heartbeat or cpu_times != previous_cpu_times:
                idle_seconds = 0.0
            else:
                idle_seconds += _CHECK_INTERVAL_SECONDS
            previous_cpu_times = cpu_times
            is_unresponsive = idle_seconds >= timeout_seconds
            if is_unresponsive:
                with suppress(OSError):  # Ray forwards standard error to the job's log.
                    sys.stderr.write(f"process {pid} sent no heartbeat for {timeout_seconds:g} s; killing it\n")
            # A Ray worker that is still starting does not exit when its parent, the raylet, does.
            is_orphaned = parent_pid is not None and process.ppid() != parent_pid
            if is_unresponsive or is_orphaned:
                process.kill()
                return


def _kill_descendants(pid: int, marker_variable: str) -> None:
    """Kill the process group of `pid`, and every process whose environment has `marker_variable`, with its group."""
    import psutil

    _kill_process_group(pid)
    killed_pids = {pid}
    while True:  # A descendant may fork between the scan and the signal.
        descendant_pids = {
            process.pid
            for process in psutil.process_iter(["environ"], ad_value=None)
            if marker_variable in (process.info["environ"] or ())
        }
        new_pids = descendant_pids - killed_pids
        if not new_pids:
            return
        for descendant_pid in new_pids:
            _kill_process_group(descendant_pid)
            with suppress(OSError):
                os.kill(descendant_pid, signal.SIGKILL)
        killed_pids |= descendant_pids


def _kill_process_group(leader_pid: int) -> None:
    """Kill the process group that `leader_pid` leads, if any, including members that lack the marker variable."""
    with suppress(OSError):
        os.killpg(leader_pid, signal.SIGKILL)


def _run_watchdog(pid: str, marker_variable: str, timeout_seconds: str, parent_pid: str | None = None) -> None:
    if os.fork() != 0:  # Ray kills a worker's direct children along with it, so the watchdog is a grandchild.
        return
    expected_parent_pid = int(parent_pid) if parent_pid else None
    _monitor_process(int(pid), expected_parent_pid, float(timeout_seconds))
    _kill_descendants(int(pid), marker_variable)


if __name__ == "__main__":
    _run_watchdog(*sys.argv[1:])
