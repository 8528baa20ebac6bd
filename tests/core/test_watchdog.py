"""The watchdog kills a process that hangs or is orphaned, and the descendants of one that exits."""

import signal
import subprocess
import sys

import psutil
import pytest

from tests.helpers.waiting import wait_until
from tests.helpers.workspace import is_alive

pytestmark = pytest.mark.slow

START_WATCHDOG_SOURCE = """
import os, re, signal, subprocess, time
from archwright.core.watchdog import start_watchdog

start_watchdog(timeout_seconds=2)
"""

HOLD_GIL_SOURCE = """
signal.signal(signal.SIGALRM, lambda signal_number, frame: os._exit(0))
signal.alarm(4)
re.match("(a+)+b", "a" * 99)  # Backtracks indefinitely in native code.
"""

START_DESCENDANTS_SOURCE = """
print(subprocess.Popen(["sleep", "99"], start_new_session=True).pid)
print(subprocess.Popen(["/bin/sleep", "99"], env={}).pid)
forked_pid = os.fork()
if forked_pid:
    print(forked_pid)
time.sleep(99)
"""


def start_monitored_process(code):
    return subprocess.Popen(
        [sys.executable, "-u", "-c", START_WATCHDOG_SOURCE + code], stdout=subprocess.PIPE, process_group=0
    )


def test_watchdog_kills_a_stopped_process():
    process = start_monitored_process("os.kill(os.getpid(), signal.SIGSTOP)")
    assert process.wait(timeout=60) == -signal.SIGKILL


def test_watchdog_does_not_kill_a_process_that_sleeps_or_holds_the_gil():
    sleeping_process = start_monitored_process("time.sleep(4)")
    busy_process = start_monitored_process(HOLD_GIL_SOURCE)
    assert sleeping_process.wait(timeout=60) == 0
    assert busy_process.wait(timeout=60) == 0


def test_watchdog_kills_an_orphaned_process():
    code = START_WATCHDOG_SOURCE + "print(os.getpid()); time.sleep(99)"
    parent = subprocess.Popen(["sh", "-c", '"$0" -u -c "$1" & wait', sys.executable, code], stdout=subprocess.PIPE)
    process = psutil.Process(int(parent.stdout.readline()))
    parent.kill()
    parent.wait()
    wait_until(lambda: not is_alive(process), timeout_seconds=30)


def test_watchdog_kills_the_descendants_of_a_killed_process():
    process = start_monitored_process(START_DESCENDANTS_SOURCE)
    descendants = [psutil.Process(int(process.stdout.readline())) for _ in range(3)]
    process.kill()
    process.wait()
    wait_until(lambda: not any(is_alive(descendant) for descendant in descendants), timeout_seconds=30)
