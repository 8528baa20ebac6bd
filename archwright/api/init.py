"""The `init` command, which writes an initial job file for a dataset."""

import os
import sys
from pathlib import Path
from typing import Any

from archwright.api.queries import load_job_file
from archwright.config import scaffold
from archwright.config.inputs import read_data
from archwright.config.job import Job
from archwright.config.loader import Overrides, parse_overrides
from archwright.config.task_detection import detect_task
from archwright.core.errors import InputError
from archwright.core.overrides import apply_overrides
from archwright.core.user_code import get_source_file
from archwright.workers.tasks.registry import TASKS


def init_job_file(
    data: str | os.PathLike[str],
    out: str | os.PathLike[str] = "job.yaml",
    *,
    params: int | str | None = None,
    set: Overrides = (),
) -> Path:
    """Read a dataset, print how it was interpreted, and write a job file that suits it and this machine.

    Args:
        data: A path, a `file.py:function` reference or the name of a built-in dataset.
        out: The path of the job file to write.
        params: The maximum number of model parameters, such as 100000 or "100k".
        set: Settings by dotted key, as `run` takes them. They apply when the data is read, and are written to the file.

    Returns:
        The path of the job file.

    Raises:
        InputError: If `out` exists, or the data is ambiguous or of no supported kind.
    """
    job_path = Path(out)
    if job_path.exists():
        raise InputError(f"{job_path} exists already; name another file with --out")
    overrides = parse_overrides(set)
    if "task.data" in overrides:
        raise InputError("init takes task.data as its first argument, not through --set")

    overridden_settings = apply_overrides({}, overrides)
    raw_task = detect_task(os.fspath(data), overridden_settings.get("task") or {})
    job = _load_minimal_job(raw_task, params, overrides)
    dataset = read_data(job)
    print(dataset.description, file=sys.stderr)

    job_directory = job_path.resolve().parent
    kind = _rebase_reference(job.task.kind, job_directory)
    text = scaffold.render_job_file(job, dataset, kind, _rebase_data_source(job, job_directory))
    rebased_overrides = {key: _rebase_reference(value, job_directory) for key, value in overrides.items()}
    job_directory.mkdir(parents=True, exist_ok=True)
    job_path.write_text(scaffold.insert_overrides(text, rebased_overrides), encoding="utf-8")

    has_explicit_goal = bool((overridden_settings.get("search") or {}).get("goal"))
    if not has_explicit_goal and scaffold.suggest_goal(job, dataset) is None:
        metric_name = job.task.get_metric_name(dataset.metadata)
        print(
            f"search.goal must be set in {job_path}: max if a higher {metric_name} is better, or else min",
            file=sys.stderr,
        )
    return job_path


def _load_minimal_job(raw_task: dict[str, Any], max_params: int | str | None, overrides: dict[str, Any]) -> Job:
    """Return a job with the default settings for `raw_task`, which suffices to read the data."""
    settings_class = TASKS.get_class(raw_task["kind"])
    raw_settings = {
        "space": {"kind": settings_class.default_space_kind},
        "task": raw_task,
        "search": {"goal": settings_class.goal or "max"},  # Validation requires a goal, but this one isn't written.
        "limits": {"params": max_params},
    }
    return load_job_file(raw_settings, overrides).job


def _rebase_data_source(job: Job, job_directory: Path) -> str:
    """Return `task.data` as the value to write in a job file in `job_directory`."""
    data_source = job.task.data_source
    assert data_source is not None
    if data_source in job.task.builtin_data:
        return data_source
    relative_path = os.path.relpath(data_source, job_directory)
    if relative_path in job.task.builtin_data:
        return f"./{relative_path}"
    return relative_path


def _rebase_reference(value: Any, job_directory: Path) -> Any:
    """Make a `file.py:name` reference relative to `job_directory`. Any other value is returned unchanged."""
    if isinstance(value, str) and get_source_file(value):
        return os.path.relpath(Path(value).expanduser(), job_directory)
    return value
