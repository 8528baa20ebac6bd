"""The commands that follow a search: retraining its best trials, and exporting its model and its report."""

import re
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import archwright
from archwright.api.console import print_stderr, print_stdout
from archwright.cli.parameters import AcceptChangesOption, DebugOption, JobArgument, StoreOption, VerboseOption
from archwright.cli.query_commands import print_metric_note
from archwright.cli.result_output import format_finalists


def retrain_finalists(
    job: JobArgument,
    top: Annotated[int, Option(help="The number of best trials to retrain.")] = 3,
    trial_ids: Annotated[
        list[int] | None, Option("--trial", help="The id of a trial to retrain instead of the best. Repeatable.")
    ] = None,
    epochs: Annotated[int | None, Option(help="The epochs of each run. Default: twice those of the search.")] = None,
    seeds: Annotated[int, Option(help="The number of runs for each finalist and grid point.")] = 1,
    grid: Annotated[
        list[str] | None,
        Option(metavar="KEY=A,B", help="Values to try for a task setting, such as optimizer.lr=0.05,0.1. Repeatable."),
    ] = None,
    accept_changes: AcceptChangesOption = False,
    store: StoreOption = None,
    debug: DebugOption = False,
    verbose: VerboseOption = False,
) -> None:
    """Retrain the best trials in full, and score the winner once on the test data."""
    _warn_about_newer_job(job, store)
    result = archwright.train(
        job,
        top=top,
        trials=trial_ids or (),
        epochs=epochs,
        seeds=seeds,
        grid=_parse_grid(grid or []),
        accept_changes=accept_changes,
        store=store,
        debug=debug,
        verbose=verbose,
    )
    if result.finalists:
        print(format_finalists(result.finalists))
        print_metric_note(job, store)


def export_model(
    job: JobArgument,
    out: Annotated[Path, Option(help="The output directory.")] = Path("model"),
    accept_changes: AcceptChangesOption = False,
    store: StoreOption = None,
) -> None:
    """Export the best model as ONNX, a PyTorch program and safetensors."""
    _warn_about_newer_job(job, store)
    output_directory = archwright.export(job, out, accept_changes=accept_changes, store=store)
    print_stdout(f"wrote and verified {output_directory}; its model_card.md shows how to use the model")


def write_report(
    job: JobArgument,
    out: Annotated[Path, Option(help="The output file.")] = Path("report.html"),
    store: StoreOption = None,
) -> None:
    """Write a job's charts and results as one HTML file."""
    _warn_about_newer_job(job, store)
    report_path = archwright.report(job, out, store=store)
    print_stdout(f"wrote {report_path}")


def _parse_grid(grid_options: list[str]) -> dict[str, Any]:
    """Parse `--grid` options, each `KEY=A,B` or `KEY=[A,B]`, into a list of values for each key."""
    from archwright.config.loader import parse_overrides  # Imports pydantic, which `status` must not.

    list_overrides = []
    for option in grid_options:
        key, separator, values = option.partition("=")
        if separator and not values.startswith("["):
            option = f"{key}=[{values}]"
        list_overrides.append(option)
    return parse_overrides(list_overrides)


def _warn_about_newer_job(job: str, store: str | None) -> None:
    """Print a note if the job file was run again as JOB-2 or later, since the user may have meant that job."""
    names = [status["name"] for status in archwright.list_jobs(store=store)]
    if job not in names:
        return
    later_names = names[names.index(job) + 1 :]
    rerun_names = [name for name in later_names if re.fullmatch(rf"{re.escape(job)}-\d+", name)]
    if rerun_names:
        print_stderr(f"note: this uses {job}, not the newer {rerun_names[-1]}")
