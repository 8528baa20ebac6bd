"""Choosing the task for the data given to `init`, by calling `can_read` on each registered kind."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from archwright.core.errors import InputError
from archwright.core.user_code import get_source_file
from archwright.workers.config import TaskSettings
from archwright.workers.data import formats
from archwright.workers.data.image.discovery import is_archive
from archwright.workers.tasks.data_probe import DataProbe
from archwright.workers.tasks.registry import TASKS


def detect_task(data: str, raw_task: Mapping[str, Any]) -> dict[str, Any]:
    """Return a `task` section for `data`: its `kind`, its `data`, and any options that the kind detects.

    Args:
        data: A path, a `file.py:function` reference or the name of a built-in dataset.
        raw_task: The task settings that the user gave. If they have a `kind`, it is used without detection.

    Raises:
        InputError: If the data is missing or of no supported kind. The message names its format where that is known.
    """
    candidate_classes = _get_candidate_classes(raw_task.get("kind"))
    for kind, settings_class in candidate_classes.items():
        if data in settings_class.builtin_data:
            return {"kind": kind, "data": data}

    probe = DataProbe(Path(data).expanduser(), is_function=get_source_file(data) is not None)
    if not (probe.is_function or probe.path.exists()):
        raise InputError(f"no such file or directory: {data}")
    for kind, settings_class in candidate_classes.items():
        if raw_task.get("kind") or settings_class.can_read(probe):
            return {"kind": kind, "data": data} | settings_class.detect_options(probe)

    # A download may be a directory whose only data is one file, such as an .npz file.
    if probe.image_count == 0 and len(probe.data_files) == 1 and not probe.text_files:
        return detect_task(str(probe.data_files[0]), raw_task)
    raise InputError(_describe_unsupported_data(probe))


def _get_candidate_classes(requested_kind: Any) -> dict[str, type[TaskSettings]]:
    """Return the candidate settings classes by kind, in descending order of `detection_priority`."""
    if requested_kind:
        try:
            return {str(requested_kind): TASKS.get_class(str(requested_kind))}
        except InputError as error:
            raise InputError(f"--set task.kind: {error}") from error
    kinds = sorted(TASKS.list_names(), key=lambda kind: TASKS.get_class(kind).detection_priority, reverse=True)
    return {kind: TASKS.get_class(kind) for kind in kinds}


def _describe_unsupported_data(probe: DataProbe) -> str:
    if probe.path.is_dir():
        files = probe.data_files
        text_files = probe.text_files
        readable_files = [file for file in files if _is_single_file_dataset(file)]
    else:
        files = [probe.path]
        text_files = files
        readable_files = []
    message = f"no task suits {probe.path}{formats.describe_unsupported_files(map(str, files))}"
    if readable_files:
        return f"{message}. To read one of its files, name it: {readable_files[0]}"
    if text_files and formats.identify_unsupported_file(text_files[0]) is None:
        return f"{message}. To model it as text, pass --set task.kind=text"
    return message


def _is_single_file_dataset(file: Path) -> bool:
    has_dataset_suffix = file.suffix.lower() in (".csv", ".tsv", ".npz") or is_archive(file)
    return has_dataset_suffix and formats.identify_unsupported_file(file) is None
