"""A worker in a background thread or a child process, driven one epoch at a time.

A Ray actor's method must return to deliver an epoch's report, so the trial runs outside the actor's own call stack.
"""

import multiprocessing
import signal
import subprocess
import threading
from collections.abc import Callable
from functools import partial
from multiprocessing.connection import Connection

from archwright.core.child_process import ChildProcess
from archwright.core.imports import pause_garbage_collection
from archwright.core.watchdog import start_watchdog
from archwright.search_spaces.base import SpaceSettings
from archwright.workers.config import Limits, TaskSettings
from archwright.workers.data.dataset import Dataset
from archwright.workers.messages import EpochReport, TrialResult, TrialSpec
from archwright.workers.worker import Worker


class WorkerSession:
    """A `Worker` that pauses after each epoch until the caller decides whether to prune the trial.

    A task with `runs_in_child_process`, such as the user's `evaluate`, runs on the main thread of a child process,
    like a script. Any other task runs on a thread, where it shares the caller's copy of the dataset. The arguments
    are those of `Worker`.

    If the child process exits, the constructor and both methods raise `ChildProcessDiedError`.
    """

    def __init__(
        self,
        settings: TaskSettings,
        space_settings: SpaceSettings,
        limits: Limits,
        dataset: Dataset,
        device: str,
        thread_count: int = 1,
    ) -> None:
        create_worker = partial(Worker, settings, space_settings, limits, dataset, device, thread_count)
        self._connection: Connection | ChildProcess
        if settings.runs_in_child_process:
            self._connection = _start_worker_process(create_worker)
        else:
            self._connection = _start_worker_thread(create_worker())

    def start_trial(self, spec: TrialSpec) -> EpochReport | TrialResult:
        """Start a trial. The previous one must have returned its `TrialResult`.

        Returns:
            The first epoch's report, or the result if the trial ended without reporting an epoch.
        """
        return self._send_and_receive(spec)

    def continue_trial(self, should_prune: bool) -> EpochReport | TrialResult:
        """Resume the trial that is paused at an `EpochReport`.

        Args:
            should_prune: Whether to end the trial at this epoch.

        Returns:
            The next epoch's report, or the result if the trial ended.
        """
        return self._send_and_receive(should_prune)

    def _send_and_receive(self, request: TrialSpec | bool) -> EpochReport | TrialResult:
        self._connection.send(request)
        response: EpochReport | TrialResult = self._connection.recv()
        return response


def _start_worker_thread(worker: Worker) -> Connection:
    session_connection, worker_connection = multiprocessing.Pipe()
    threading.Thread(target=_serve_trials, args=[worker_connection, worker], daemon=True).start()
    return session_connection


def _start_worker_process(create_worker: Callable[[], Worker]) -> ChildProcess:
    process = ChildProcess(_run_worker_process, create_worker, stdin=subprocess.DEVNULL, process_group=0)
    process.recv()  # Blocks until the task is loaded, and raises if loading failed.
    return process


def _run_worker_process(connection: Connection, create_worker: Callable[[], Worker]) -> None:
    start_watchdog()
    with pause_garbage_collection():
        worker = create_worker()
    connection.send(None)  # Signals that the task is loaded.
    _serve_trials(connection, worker)


def _serve_trials(connection: Connection, worker: Worker) -> None:
    def report_epoch(report: EpochReport) -> bool:
        connection.send(report)
        should_prune: bool = connection.recv()
        return should_prune

    while True:
        try:
            spec = connection.recv()
        except EOFError:  # The session has closed its end of the connection.
            return
        result = worker.run_trial(spec, report_epoch)
        signal.alarm(0)  # An alarm that the user's code left pending must not interrupt the next trial.
        connection.send(result)
