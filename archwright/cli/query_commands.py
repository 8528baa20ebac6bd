"""The commands that print a job's status, log and trials."""

import json
import sys
import time
from enum import StrEnum
from typing import Annotated

import typer
from typer import Option

import archwright
from archwright.api.console import print_stderr, print_stdout
from archwright.cli.parameters import JobArgument, JsonOption, StoreOption
from archwright.cli.result_output import format_trials, write_trials_csv
from archwright.cli.status_output import format_job_list, format_status
from archwright.core.states import ACTIVE_STATES, RunState
from archwright.reporting.formatting import describe_job_metric

_WATCH_INTERVAL_SECONDS = 1
_CLEAR_SCREEN = "\x1b[H\x1b[J"


class OutputFormat(StrEnum):
    """The values of `trials --format`."""

    TABLE = "table"
    JSON = "json"
    CSV = "csv"


def print_jobs(as_json: JsonOption = False, store: StoreOption = None) -> None:
    """List the jobs in the store."""
    statuses = archwright.list_jobs(store=store)
    if as_json:
        print(json.dumps(statuses, indent=1))
    else:
        print(format_job_list(statuses))


def print_status(
    job: JobArgument,
    as_json: JsonOption = False,
    watch: Annotated[bool, Option("--watch", help="Keep printing the status until the job ends.")] = False,
    store: StoreOption = None,
) -> None:
    """Print a job's state, progress and best trial."""
    if watch:
        _watch_status(job, store, as_json=as_json)
        return
    status = archwright.status(job, store=store)
    print(json.dumps(status, indent=1) if as_json else format_status(status), flush=True)


def print_logs(
    job: JobArgument,
    follow: Annotated[bool, Option("--follow", "-f", help="Keep printing new lines until the job ends.")] = False,
    store: StoreOption = None,
) -> None:
    """Print a job's log, which includes the output of its workers."""
    for line in archwright.logs(job, follow=follow, store=store):
        print_stdout(line, flush=follow)


def print_trials(
    job: JobArgument,
    output_format: Annotated[
        OutputFormat, Option("--format", case_sensitive=False, help="The output format.")
    ] = OutputFormat.TABLE,
    top: Annotated[int | None, Option(help="Print only this many of the best trials.")] = None,
    pareto: Annotated[bool, Option("--pareto", help="Print only the Pareto front of score and cost.")] = False,
    store: StoreOption = None,
) -> None:
    """Print a job's trials."""
    from archwright.api.results import list_decision_names  # Imports pydantic, which `status` must not.

    trials = archwright.trials(job, top=top, pareto=pareto, store=store)
    match output_format:
        case OutputFormat.TABLE:
            print(format_trials(trials))
            print_metric_note(job, store)
        case OutputFormat.JSON:
            print(json.dumps([trial.to_dict() for trial in trials]))
        case OutputFormat.CSV:
            write_trials_csv(trials, set(list_decision_names(job, store=store)), sys.stdout)


def print_metric_note(job: str, store: str | None) -> None:
    """Print the name and the direction of the job's metric on standard error, after a table of scores."""
    print_stderr(f"metric: {describe_job_metric(archwright.status(job, store=store))}")


def _watch_status(job: str, store: str | None, *, as_json: bool) -> None:
    """Redraw the status on a terminal, or else print it whenever it changes. Exit with 1 if the job fails."""
    is_terminal = sys.stdout.isatty()
    previous_progress = None
    while True:
        status = archwright.status(job, store=store)
        # The times are excluded, since they change at every poll.
        progress = (status["state"], status["reason"], status["trials"], status["workers"], status["train"])
        if is_terminal:
            print(_CLEAR_SCREEN, end="")
        if is_terminal or progress != previous_progress:
            print(json.dumps(status) if as_json else format_status(status), flush=True)
        previous_progress = progress
        if status["state"] not in ACTIVE_STATES:
            break
        time.sleep(_WATCH_INTERVAL_SECONDS)
    if status["state"] in (RunState.FAILED, RunState.LOST):
        raise typer.Exit(1)
