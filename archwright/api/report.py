"""The `report` command."""

import os
from pathlib import Path

from archwright.api.queries import read_status
from archwright.api.results import read_job_state
from archwright.core.atomic_files import write_atomically
from archwright.reporting.report import render_report
from archwright.storage.base import open_store


def write_report(job: str, out: str | os.PathLike[str] = "report.html", *, store: str | None = None) -> Path:
    """Write a job's results and charts as one self-contained HTML file. The job may still be running.

    Args:
        job: The job's name.
        out: The file to write. An existing file is replaced.
        store: The store's URL. Default: ARCHWRIGHT_STORE, or else the user's SQLite store.

    Returns:
        The path of the file.

    Raises:
        InputError: If the store has no job of that name.
    """
    storage = open_store(store)
    html = render_report(read_status(storage, job), read_job_state(storage, job))
    output_path = Path(out)
    write_atomically(output_path, html.encode(errors="replace"))
    return output_path
