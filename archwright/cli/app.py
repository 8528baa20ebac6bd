"""The `archwright` command. Each subcommand calls the function of `archwright` that has its name."""

import gc
import io
import signal
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

import archwright
from archwright.api.console import print_stderr
from archwright.cli import model_commands, query_commands, search_commands
from archwright.cli.parameters import StoreOption
from archwright.core.errors import ArchwrightError, InputError, JobFailed
from archwright.core.logging import route_logs
from archwright.storage.base import StoreUnavailableError

_FAILURE_EXIT_CODE = 1
_INVALID_INPUT_EXIT_CODE = 2
_GC_THRESHOLD = 100_000  # Replaying a journal allocates many objects and no garbage.

app = typer.Typer(no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False)
app.command("init")(search_commands.init_job_file)
app.command("check")(search_commands.check_job)
app.command("run")(search_commands.run_job)
app.command("submit")(search_commands.submit_job)
app.command("list")(query_commands.print_jobs)
app.command("status")(query_commands.print_status)
app.command("logs")(query_commands.print_logs)
app.command("trials")(query_commands.print_trials)
app.command("scale")(search_commands.scale_job)
app.command("stop")(search_commands.stop_job)
app.command("resume")(search_commands.resume_job)
app.command("delete")(search_commands.delete_job)
app.command("train")(model_commands.retrain_finalists)
app.command("export")(model_commands.export_model)
app.command("report")(model_commands.write_report)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(archwright.__version__)
        raise typer.Exit


@app.callback(help="Neural architecture search on Ray.")
def _apply_global_options(
    context: typer.Context,
    store: StoreOption = None,
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    if store and context.invoked_subcommand:
        context.default_map = {context.invoked_subcommand: {"store": store}}


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command line, and raise `SystemExit` with its exit code.

    The exit code is 0 for success, 1 for a job that failed or was interrupted, 2 for invalid input and 130 for Ctrl-C.

    Args:
        arguments: The arguments after the program's name. If None, they come from `sys.argv`, and the process's signal
            handler, garbage collector and standard output are configured for the command line.
    """
    if arguments is None:
        _configure_process()
    try:
        with route_logs(print_stderr):
            app(arguments, prog_name="archwright")
    except JobFailed as error:
        print_stderr(str(error))
        sys.exit(_FAILURE_EXIT_CODE)
    except (InputError, StoreUnavailableError, OSError) as error:
        print_stderr(f"error: {error}")
        sys.exit(_INVALID_INPUT_EXIT_CODE)
    except ArchwrightError as error:
        print_stderr(f"error: {error}")
        sys.exit(_FAILURE_EXIT_CODE)


def _configure_process() -> None:
    gc.set_threshold(_GC_THRESHOLD)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell starts a background job with SIGINT ignored.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
