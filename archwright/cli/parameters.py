"""The arguments and options that several commands share."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import archwright


def _complete_job_name(incomplete: str) -> list[str]:
    return [status["name"] for status in archwright.list_jobs() if status["name"].startswith(incomplete)]


def _apply_verbosity(verbose: bool) -> bool:
    if verbose:
        logging.getLogger("archwright").setLevel(logging.DEBUG)
    return verbose


JobFileArgument = Annotated[Path, Argument(help="The job file.")]
JobArgument = Annotated[str, Argument(help="The job's name.", autocompletion=_complete_job_name)]
NameOption = Annotated[str | None, Option(help="The job's name. Default: the file's stem, then stem-2 and so on.")]
OverridesOption = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Override a setting, such as search.trials=20.")
]
StoreOption = Annotated[
    str | None,
    Option(help="sqlite:///path or redis://host:port. Default: ARCHWRIGHT_STORE, or a file in your data directory."),
]
ClusterStoreOption = Annotated[
    str | None, Option(help="The URL at which the cluster reaches the store, if it differs from --store.")
]
AcceptChangesOption = Annotated[
    bool, Option("--accept-changes", help="Continue even if the job's data or code has changed.")
]
JsonOption = Annotated[bool, Option("--json", help="Print JSON.")]
DebugOption = Annotated[
    bool, Option("--debug", help="Run in this process, one trial at a time and without Ray, so that breakpoints work.")
]
VerboseOption = Annotated[
    bool, Option("--verbose", callback=_apply_verbosity, help="Include debug messages in the job's log.")
]
