"""Loading a job file or a dict as validated settings with absolute paths and no unresolved names."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from archwright.config.job import Job
from archwright.config.paths import find_references, relocate_reference
from archwright.config.python_values import to_raw_value
from archwright.config.yaml_parser import YamlDocument
from archwright.controller.goals import infer_goal
from archwright.core.errors import InputError
from archwright.core.overrides import apply_overrides
from archwright.core.settings import KeyPath, SettingsError, parse_settings
from archwright.core.text_files import read_text
from archwright.core.user_code import load_reference, unload_user_code
from archwright.optimizers.config import validate_optimizer_options
from archwright.search_spaces.base import Architecture
from archwright.workers.config import ModelSettings
from archwright.workers.hyperparameters import validate_decisions

MAX_JOB_FILE_BYTES = 2**18
JobSource = str | os.PathLike[str] | Mapping[str, Any]
"""The path of a job file, or its contents as a dict."""
Overrides = Mapping[str, Any] | Iterable[str]
"""Dotted keys with their values: a dict, or strings such as `search.trials=20`."""

_PLUGIN_KEYS = ("space.kind", "task.kind", "search.strategy")


@dataclass(frozen=True)
class JobFile:
    """A loaded job file.

    Attributes:
        job: Its settings, with absolute paths.
        directory: The file's directory, or the current directory for a dict.
        stem: The file's stem, which is the default job name.
    """

    job: Job
    directory: Path
    stem: str


def load_job(
    source: JobSource, overrides: Overrides = (), get_best_architecture: Callable[[str], Architecture] | None = None
) -> JobFile:
    """Read and validate a job file, and resolve its paths and named architectures.

    Args:
        source: The path of a job file, or its contents.
        overrides: Settings that replace the file's.
        get_best_architecture: Returns the best architecture of the job with a given name, for `job:NAME`.

    Raises:
        InputError: If the file can't be read or a setting is invalid. The message gives the setting's line.
    """
    if isinstance(source, Mapping):
        document = None
        raw_settings = to_raw_value(source)
        directory = Path.cwd()
        stem = "job"
    else:
        file_path = Path(source).expanduser()
        document = _read_document(file_path)
        raw_settings = document.value
        directory = file_path.resolve().parent
        stem = file_path.stem
    if not isinstance(raw_settings, dict):
        raise InputError(f"{source} should have a `space` section and a `task` section")

    parsed_overrides = parse_overrides(overrides)
    raw_settings = {key: value for key, value in raw_settings.items() if value is not None}
    raw_settings = apply_overrides(raw_settings, parsed_overrides)
    format_location = partial(_format_location, document, list(parsed_overrides))

    raw_settings = _import_plugin_files(raw_settings, directory, format_location)
    job = parse_settings(Job, raw_settings, format_location)
    job = job.relocate_paths(partial(_to_absolute_path, directory))
    job = parse_settings(Job, _infer_from_data(job), format_location)
    job = parse_settings(Job, _resolve_architectures(job, get_best_architecture), format_location)
    _validate_required_settings(job, format_location)
    _validate_strategy(job, format_location)
    _validate_training_settings(job)
    return JobFile(job, directory, stem)


def parse_overrides(overrides: Overrides) -> dict[str, Any]:
    """Return the values of `overrides` by dotted key. The value in a `key=value` string is parsed as YAML.

    Raises:
        InputError: If a string has no equals sign, or its value is invalid YAML.
    """
    if isinstance(overrides, Mapping):
        return dict(to_raw_value(overrides))
    values = {}
    for override in overrides:
        if "=" not in override:
            raise InputError(f"an override must have the form key=value, such as search.trials=20, got {override!r}")
        key, _, text = override.partition("=")
        values[key.strip()] = YamlDocument(text, key).value
    return values


def require_files(paths: Iterable[str]) -> None:
    """Raise `InputError` unless each of `paths` is an existing file or directory."""
    for path in paths:
        if not Path(path).exists():
            raise InputError(f"no such file or directory: {path}")


def _read_document(file_path: Path) -> YamlDocument:
    path_with_suffix = Path(f"{file_path}.yaml")
    if not file_path.exists() and path_with_suffix.exists():
        raise InputError(f"no such file: {file_path}; did you mean {path_with_suffix}?")
    return YamlDocument(read_text(file_path, MAX_JOB_FILE_BYTES), str(file_path))


def _format_location(document: YamlDocument | None, overridden_keys: list[str], key_path: KeyPath) -> str:
    """Return the prefix of an error message about `key_path`: `--set`, or the file and line."""
    override_paths = [tuple(key.split(".")) for key in overridden_keys]
    is_overridden = any(_is_prefix(path, key_path) or _is_prefix(key_path, path) for path in override_paths)
    # An error about a whole section of the file keeps its line, even if one of the section's keys is overridden.
    is_section_of_file = document is not None and len(key_path) == 1 and key_path in document.line_numbers
    if is_overridden and not is_section_of_file:
        return "--set "
    return document.format_location(key_path) if document else ""


def _is_prefix(prefix: KeyPath, key_path: KeyPath) -> bool:
    return key_path[: len(prefix)] == prefix


def _to_absolute_path(directory: Path, path: str) -> str:
    posix_path = Path(path.replace("\\", "/")).expanduser()
    return os.path.normpath(directory / posix_path)


def _import_plugin_files(
    raw_settings: dict[str, Any], directory: Path, format_location: Callable[[KeyPath], str]
) -> dict[str, Any]:
    """Import each `file.py:Class` kind from the job's directory, and return the settings with its absolute path.

    Validation needs these classes, so their paths are resolved before validation, unlike the job's other paths.
    """
    references = {key: reference for key, reference in find_references(raw_settings).items() if key in _PLUGIN_KEYS}
    if references:
        unload_user_code()  # A file may have been edited since this process last loaded a job.
    absolute_references = {}
    for key, reference in references.items():
        absolute_references[key] = relocate_reference(reference, partial(_to_absolute_path, directory))
        try:
            load_reference(absolute_references[key], directory)
        except InputError as error:
            key_path = tuple(key.split("."))
            raise SettingsError(key_path, str(error), format_location(key_path)) from error
    return apply_overrides(raw_settings, absolute_references)


def _infer_from_data(job: Job) -> dict[str, Any]:
    """Return the job's raw settings, including the settings that its task infers from the data."""
    raw_settings = job.model_dump()
    inferred = job.task.infer_settings(job.space, job.limits, job.search.seed)
    if inferred:
        raw_settings["space"] = inferred.raw_space
        raw_settings["search"]["goal"] = job.search.goal or infer_goal(inferred.metric_name)
    return raw_settings


def _resolve_architectures(job: Job, get_best_architecture: Callable[[str], Architecture] | None) -> dict[str, Any]:
    """Return the job's raw settings, with names such as `lstm` and `job:NAME` replaced by architectures."""
    space, baselines = job.space.resolve_references(job.baselines, get_best_architecture or _reject_job_reference)
    return job.model_dump() | {"space": space.model_dump(), "baselines": baselines}


def _reject_job_reference(job_name: str) -> Architecture:
    raise InputError(f"job:{job_name} can't be resolved without a store")


def _validate_required_settings(job: Job, format_location: Callable[[KeyPath], str]) -> None:
    """Require the settings that are optional only until they have been inferred or resolved."""
    try:
        job.space.validate_complete()
    except ValueError as error:
        raise InputError(f"{format_location(('space',))}{error}") from error
    invalid_baselines = [baseline for baseline in job.baselines if not isinstance(baseline, dict)]
    if invalid_baselines:
        error_message = f"each must be an architecture, such as {{width: 64}}, got {invalid_baselines[0]!r:.80}"
        raise SettingsError(("baselines",), error_message, format_location(("baselines",)))
    if job.search.goal is None:
        raise InputError(
            f"{format_location(('search',))}search.goal is required, since the direction of this task's score is not "
            "known. Under `search:`, add the line `goal: max` if higher is better, or `goal: min` for a loss or error"
        )


def _validate_strategy(job: Job, format_location: Callable[[KeyPath], str]) -> None:
    """Check that the strategy exists. Parsing looks it up only if the strategy's defaults are needed."""
    try:
        job.search.get_strategy_class()
    except InputError as error:
        key_path = ("search", "strategy")
        raise SettingsError(key_path, str(error), format_location(key_path)) from error


def _validate_training_settings(job: Job) -> None:
    """Reject settings that would otherwise fail at a trial's first step."""
    decisions = job.space.build_space().decisions
    validate_optimizer_options(job.search.controller.optimizer)
    if isinstance(job.task, ModelSettings):
        validate_optimizer_options(job.task.optimizer)
        validate_decisions(job.task, decisions)
