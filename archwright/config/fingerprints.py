"""Detecting that a job's code or data has changed since its results were recorded."""

import hashlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from archwright.config.job import Job
from archwright.config.paths import list_code_files
from archwright.core.errors import InputError
from archwright.core.import_graph import find_imported_files


def compute_code_fingerprints(job: Job | Mapping[str, Any], job_directory: Path = Path()) -> dict[str, str]:
    """Return a digest of each file that the job names or imports. No code is run.

    A file's key is its path relative to the directory of the script that imports it, as in format 1 jobs. If the file
    is outside that directory, or another file has the same key, the key is `./` and the path relative to
    `job_directory`. Keys are the same in the original directory and in an unpacked archive.

    Args:
        job: The job's settings, parsed or raw.
        job_directory: The job file's directory. Relative paths in `job` are resolved against it.

    Raises:
        InputError: If a file that `job` names doesn't exist.
    """
    job_directory = Path(job_directory).resolve()
    script_paths = job.list_code_files() if isinstance(job, Job) else list_code_files(job)
    files_by_key: dict[str, Path] = {}
    imported_files: list[Path] = []
    for script_path in script_paths:
        script = (job_directory / script_path).resolve()
        if not script.is_file():
            raise InputError(f"no such file: {script_path}")
        for file in find_imported_files(script, job_directory):
            imported_files.append(file)
            if file.is_relative_to(script.parent):
                files_by_key[file.relative_to(script.parent).as_posix()] = file

    keyed_files = set(files_by_key.values())
    for file in imported_files:
        if file not in keyed_files:
            files_by_key[f"./{os.path.relpath(file, job_directory)}"] = file
    return {key: hashlib.blake2b(file.read_bytes(), digest_size=16).hexdigest() for key, file in files_by_key.items()}


def find_changed_inputs(recorded: Mapping[str, str], actual: Mapping[str, str]) -> list[str]:
    """Return the keys that are in both mappings with different digests."""
    return [key for key, digest in actual.items() if key in recorded and recorded[key] != digest]


def validate_fingerprints(recorded: Mapping[str, str], actual: Mapping[str, str]) -> None:
    """Raise `InputError` if any digest in `actual` differs from the one that was `recorded`."""
    changed_names = find_changed_inputs(recorded, actual)
    if changed_names:
        raise InputError(
            f"{' and '.join(changed_names)} changed since this job's results were recorded, so they may no longer be "
            "valid. Restore it, or continue with --accept-changes"
        )
