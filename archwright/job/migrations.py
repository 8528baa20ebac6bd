"""Migration of the events of store format 1, on read. Such a job continues in the same journal, in format 2."""

from collections.abc import Container
from typing import Any

from archwright.config.job import parse_job
from archwright.controller.config import STRATEGIES
from archwright.core.errors import InputError
from archwright.core.overrides import apply_overrides
from archwright.core.states import FailureKind, TrialState
from archwright.job.decoding import create_initial_event, decode_samples
from archwright.search_spaces.registry import SPACES, parse_space_settings
from archwright.workers.tasks.registry import TASKS, parse_task_settings


def is_format1_journal(first_event: dict[str, Any]) -> bool:
    """Return whether the journal that begins with the stored `first_event` was created in format 1."""
    return "space" not in first_event


class Format1Migration:
    """Adds what format 1 didn't store. That format had only built-in spaces, so this runs no user code.

    Args:
        first_event: The journal's first event, as stored.
    """

    def __init__(self, first_event: dict[str, Any]) -> None:
        raw_settings = first_event["settings"]
        _validate_builtin(raw_settings["space"]["kind"], SPACES.builtins)
        _validate_builtin(raw_settings["task"]["kind"], TASKS.builtins)
        _validate_builtin(raw_settings["search"]["strategy"], STRATEGIES.builtins)
        self._job = parse_job(_migrate_settings(raw_settings))
        self.space = self._job.space.build_space()

    def migrate_event(self, stored_event: dict[str, Any]) -> dict[str, Any]:
        """Return `stored_event` in format 2. An event that is already in that format is unchanged."""
        match stored_event:
            case {"type": "job"}:
                return create_initial_event(self._job).to_stored() | {"time": stored_event["time"]}
            case {"type": "round"} if "architectures" not in stored_event:
                samples = map(tuple, [*stored_event["samples"], *stored_event["explored"]])
                return stored_event | {"architectures": decode_samples(self.space, samples)}
            case {"type": "ended", "state": TrialState.FAILED} if "failure" not in stored_event:
                return stored_event | {"failure": _infer_failure_kind(stored_event["error"] or "")}
        return stored_event


def describe_format1_architecture(space_kind: str, architecture: dict[str, Any]) -> str:
    """Return the description that a format 1 summary lacks. Built-in spaces need no settings to format it."""
    _validate_builtin(space_kind, SPACES.builtins)
    return parse_space_settings({"kind": space_kind}).build_space().format_architecture(architecture)


def _validate_builtin(kind: str, builtin_kinds: Container[str]) -> None:
    """Raise `InputError` unless `kind` is built in, so that reading an edited store can't import code."""
    if kind not in builtin_kinds:
        raise InputError(f"the stored job is invalid: format 1 has no kind {kind!r:.80}")


def _infer_failure_kind(error: str) -> FailureKind:
    """Classify a failure by its message, since format 1 stored no failure kind."""
    if "Traceback" in error:
        return FailureKind.EXCEPTION
    if error.startswith("it ran past the timeout"):
        return FailureKind.TIMEOUT
    if error.startswith("its trainer's process"):
        return FailureKind.WORKER_DIED
    return FailureKind.INVALID_RESULT


def _migrate_settings(raw_settings: dict[str, Any]) -> dict[str, Any]:
    task = raw_settings["task"]
    if "reader_version" in task:
        return raw_settings
    overrides: dict[str, Any] = {"task.reader_version": 1}
    if "optimizer" in task:  # Format 1 kept only the resolved section, so a default learning rate counts as unset.
        raw_optimizer = {key: value for key, value in task["optimizer"].items() if key != "lr"}
        default_task = parse_task_settings(task | {"optimizer": raw_optimizer}).model_dump()
        if default_task["optimizer"]["lr"] == task["optimizer"]["lr"]:
            overrides["task.raw_optimizer"] = raw_optimizer
    space = raw_settings["space"]
    if "pool_after" in space:  # Format 1 accepted pools after layers that don't exist, and ignored them.
        max_layers = space["grow"]["to"] if space["grow"] else space["layers"]
        overrides["space.pool_after"] = [layer for layer in space["pool_after"] if layer <= max_layers]
    return apply_overrides(raw_settings, overrides)
