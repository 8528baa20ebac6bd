"""The files and directories that a job's raw settings name. Nothing here runs plugin or user code."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

from archwright.core.overrides import apply_overrides
from archwright.core.user_code import get_source_file
from archwright.workers.tasks.registry import TASKS

# In these sections, any string value of the form `file.py:name` is a reference to user code.
_SECTIONS_WITH_REFERENCES = ("task", "task.optimizer", "search", "search.controller.optimizer", "space")


def find_references(raw_settings: Mapping[str, Any]) -> dict[str, str]:
    """Return the `file.py:name` references in a job's settings, by dotted key."""
    references = {}
    for section_path in _SECTIONS_WITH_REFERENCES:
        for key, value in _get_section(raw_settings, section_path).items():
            # `raw_optimizer` is a record of the user's input, and its path is never used.
            if isinstance(value, str) and get_source_file(value) and key != "raw_optimizer":
                references[f"{section_path}.{key}"] = value
    return references


def relocate_reference(reference: str, map_path: Callable[[str], str]) -> str:
    """Return a `file.py:name` reference with `map_path` applied to its path."""
    path, _, name = reference.rpartition(":")
    return f"{map_path(path)}:{name}"


def relocate_paths(
    raw_settings: Mapping[str, Any], map_path: Callable[[str], str], builtin_data: Collection[str]
) -> dict[str, Any]:
    """Return a copy of a job's settings with `map_path` applied to the path of its data and of each reference.

    Args:
        raw_settings: The result of `Job.model_dump`.
        map_path: Maps a path to its replacement.
        builtin_data: The values of `task.data` that are not paths.
    """
    overrides = {}
    data_path = _get_data_path(raw_settings, builtin_data)
    if data_path:
        overrides["task.data"] = map_path(data_path)
    for key, reference in find_references(raw_settings).items():
        overrides[key] = relocate_reference(reference, map_path)
    return apply_overrides(raw_settings, overrides)


def list_code_files(raw_settings: Mapping[str, Any]) -> list[str]:
    """Return the distinct paths of the Python files that a job's settings refer to."""
    paths = [reference.rpartition(":")[0] for reference in find_references(raw_settings).values()]
    return list(dict.fromkeys(paths))


def list_paths(raw_settings: Mapping[str, Any], builtin_data: Collection[str] | None = None) -> list[str]:
    """Return the distinct paths of a job's data and code.

    Args:
        raw_settings: The result of `Job.model_dump`.
        builtin_data: The values of `task.data` that are not paths. If None, they are looked up for a built-in
            task. A plugin is not imported, so its `data` is then treated as a path.
    """
    if builtin_data is None:
        kind = raw_settings["task"]["kind"]
        builtin_data = TASKS.get_class(kind).builtin_data if kind in TASKS.builtins else ()
    paths = list_code_files(raw_settings)
    data_path = _get_data_path(raw_settings, builtin_data)
    if data_path and data_path not in paths:
        paths.insert(0, data_path)
    return paths


def has_user_code(raw_settings: Mapping[str, Any]) -> bool:
    """Return whether a job's settings have any `file.py:name` reference."""
    return bool(find_references(raw_settings))


def _get_data_path(raw_settings: Mapping[str, Any], builtin_data: Collection[str]) -> str | None:
    data = raw_settings["task"].get("data")
    if not isinstance(data, str) or data in builtin_data or get_source_file(data):
        return None
    return data


def _get_section(raw_settings: Mapping[str, Any], section_path: str) -> Mapping[str, Any]:
    """Return the section at a dotted path, or an empty one if it is missing or not a mapping."""
    section = raw_settings
    for key in section_path.split("."):
        if not isinstance(section.get(key), Mapping):
            return {}
        section = section[key]
    return section
