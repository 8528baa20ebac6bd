"""Progress output on standard error: a running job's log and, on a terminal, a progress bar."""

import re
import sys
from contextlib import suppress
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from archwright.api.console import print_stderr
from archwright.api.queries import read_status
from archwright.core.errors import ArchwrightError
from archwright.core.states import RunState
from archwright.job.status import JobStatus
from archwright.reporting.formatting import escape_control_characters, format_duration, format_number
from archwright.storage.base import Store

_BAR_WIDTH = 20
# The last entry of a run's log is "DATE TIME STATE: REASON". Progress output omits it, since the caller reports it.
_FINAL_ENTRY = re.compile(rf"\S+ \S+ ({RunState.FINISHED}|{RunState.STOPPED}|{RunState.FAILED}): ")


def print_log_entry(entry: str, *, quiet: bool) -> None:
    """Print a log entry of a job that runs in this process, unless `quiet` is set or it is the run's last entry."""
    if not (quiet or _FINAL_ENTRY.match(entry)):
        print_stderr(entry)


class ProgressReporter:
    """A context manager that prints a job's new log lines on each call of `poll` and on exit.

    Args:
        store: The job's store.
        name: The job's name.
        quiet: Print nothing.
    """

    def __init__(self, store: Store, name: str, *, quiet: bool) -> None:
        self._store = store
        self._name = name
        self._quiet = quiet
        self._last_line_number = max((line_number for line_number, _ in store.read_log_lines(name)), default=0)
        self._progress_bar = None
        if sys.stderr.isatty() and not quiet:
            self._progress_bar = Progress(
                BarColumn(_BAR_WIDTH),
                TextColumn("{task.description}", markup=False),
                console=Console(stderr=True),
                transient=True,
            )
            self._task_id = self._progress_bar.add_task("starting", total=None)

    def __enter__(self) -> Self:
        if self._progress_bar:
            self._progress_bar.start()
        return self

    def __exit__(self, *exception_info: object) -> None:
        self.poll()
        if self._progress_bar:
            self._progress_bar.stop()

    def poll(self) -> None:
        """Print the log lines that are new since the last call, and update the progress bar."""
        if self._quiet:
            return
        with suppress(ArchwrightError):  # A store outage must not end the command while its coordinator runs.
            log_lines = self._store.read_log_lines(self._name, self._last_line_number)
            status = read_status(self._store, self._name)
            if log_lines:
                self._last_line_number = log_lines[-1][0]
            lines = _remove_final_status([text for _, text in log_lines], status)
            if lines:
                print_stderr("\n".join(lines))
            self._update_progress_bar(status)

    def _update_progress_bar(self, status: JobStatus) -> None:
        if not self._progress_bar:
            return
        trial_counts = status["trials"]
        completed = trial_counts["done"] + trial_counts["pruned"] + trial_counts["failed"]
        total = trial_counts["budget"]
        retraining = status["train"]
        if retraining and retraining["test_score"] is None and retraining["ended"] < retraining["runs"]:
            completed = retraining["ended"]
            total = retraining["runs"]

        phrases = [f"{completed}/{total} trials"]
        if status["best"]:
            phrases.append(f"best {format_number(status['best']['score'])}")
        if status["seconds_left"]:
            phrases.append(f"about {format_duration(status['seconds_left'])} left")
        if status["reason"]:
            phrases.append(escape_control_characters(status["reason"].partition("\n")[0]))
        self._progress_bar.update(self._task_id, completed=completed, total=total, description=", ".join(phrases))


def _remove_final_status(lines: list[str], status: JobStatus) -> list[str]:
    """Return `lines` without the log's last record, "STATE: REASON", which the caller reports itself."""
    status_lines = f"{status['state']}: {status['reason']}".splitlines()
    last_lines = lines[-len(status_lines) :]
    # `endswith`, since a log line starts with a timestamp.
    if len(last_lines) == len(status_lines) and all(map(str.endswith, last_lines, status_lines, strict=True)):
        return lines[: -len(status_lines)]
    return lines
