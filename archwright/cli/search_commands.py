"""The commands that create a job and control its search."""

import json
import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import archwright
from archwright.api.console import print_stderr, print_stdout
from archwright.cli.parameters import (
    AcceptChangesOption,
    ClusterStoreOption,
    DebugOption,
    JobArgument,
    JobFileArgument,
    JsonOption,
    NameOption,
    OverridesOption,
    StoreOption,
    VerboseOption,
)
from archwright.cli.query_commands import print_status
from archwright.cli.result_output import format_check
from archwright.core.states import RunState


def init_job_file(
    data: Annotated[str, Argument(help="A directory or file of images or text, a table, or a built-in dataset.")],
    out: Annotated[Path, Option(help="The job file to write.")] = Path("job.yaml"),
    params: Annotated[str | None, Option(help="The model's maximum number of parameters, such as 100k.")] = None,
    overrides: OverridesOption = None,
) -> None:
    """Write a job file that suits the data and this machine."""
    job_path = archwright.init(data, out, params=params, set=overrides or ())
    print_stdout(f"wrote {job_path}; next: archwright run {shlex.quote(str(job_path))}")


def check_job(
    file: JobFileArgument, overrides: OverridesOption = None, as_json: JsonOption = False, store: StoreOption = None
) -> None:
    """Validate a job file, read its data and estimate its running time."""
    check = archwright.check(file, set=overrides or (), store=store)
    if as_json:
        print(json.dumps(check.to_dict(), indent=1))
    else:
        print(format_check(check))


def run_job(
    file: JobFileArgument,
    name: NameOption = None,
    overrides: OverridesOption = None,
    store: StoreOption = None,
    debug: DebugOption = False,
    verbose: VerboseOption = False,
) -> None:
    """Run a search on this machine. Ctrl-C stops it and keeps all results."""
    result = archwright.run(file, name=name, set=overrides or (), store=store, debug=debug, verbose=verbose)
    print_status(result.name, store=store)
    if result.state == RunState.FINISHED and result.best:
        print_stderr(f"next: archwright trials {shlex.quote(result.name)}")


def submit_job(
    file: JobFileArgument,
    address: Annotated[str | None, Option(help="The URL of Ray's dashboard, such as http://localhost:8265.")] = None,
    name: NameOption = None,
    overrides: OverridesOption = None,
    store: StoreOption = None,
    cluster_store: ClusterStoreOption = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Print each file that would be uploaded, and exit.")] = False,
    verbose: VerboseOption = False,
) -> None:
    """Submit a job and its code to a Ray cluster, and print its name."""
    name_or_paths = archwright.submit(
        file,
        address=address,
        name=name,
        set=overrides or (),
        store=store,
        cluster_store=cluster_store,
        dry_run=dry_run,
        verbose=verbose,
    )
    if isinstance(name_or_paths, str):
        print_stdout(name_or_paths)
    else:
        for path in name_or_paths:
            print_stdout(path)


def scale_job(
    job: JobArgument,
    workers: Annotated[int, Option(help="The number of workers. 0 pauses the job.")],
    store: StoreOption = None,
) -> None:
    """Set a job's number of workers. A surplus worker first finishes its trial."""
    archwright.scale(job, workers, store=store)
    print_stdout(f"set the number of workers of {job} to {workers}")


def stop_job(job: JobArgument, store: StoreOption = None) -> None:
    """Stop a job. It can be resumed later."""
    archwright.stop(job, store=store)
    print_status(job, store=store)


def resume_job(
    job: JobArgument,
    trials: Annotated[int | None, Option(help="A new total trial budget.")] = None,
    hours: Annotated[float | None, Option(help="A new total time limit.")] = None,
    address: Annotated[str | None, Option(help="The dashboard of another cluster, for a submitted job.")] = None,
    cluster_store: ClusterStoreOption = None,
    accept_changes: AcceptChangesOption = False,
    store: StoreOption = None,
    debug: DebugOption = False,
    verbose: VerboseOption = False,
) -> None:
    """Resume a job where it last ran. A finished job needs --trials or --hours."""
    archwright.resume(
        job,
        trials=trials,
        hours=hours,
        address=address,
        cluster_store=cluster_store,
        accept_changes=accept_changes,
        store=store,
        debug=debug,
        verbose=verbose,
    )
    print_status(job, store=store)


def delete_job(job: JobArgument, store: StoreOption = None) -> None:
    """Delete a job that is not running, with its results and weights."""
    archwright.delete(job, store=store)
    print_stdout(f"deleted {job}")
