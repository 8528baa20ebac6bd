"""The mapping from a search space's decisions to training hyperparameters."""

from collections.abc import Mapping, Sequence
from typing import Any

from archwright.core.errors import InputError
from archwright.core.user_code import get_source_file
from archwright.optimizers.config import validate_optimizer_options
from archwright.search_spaces.base import Architecture, Decision
from archwright.workers.config import ModelSettings

# The dotted path of the setting that each conventional decision name controls. A job stored in format 1 uses only
# `_FORMAT_1_PATHS_BY_DECISION`, so that its resumed trials train with the same settings as its earlier trials.
_FORMAT_1_PATHS_BY_DECISION = {
    "learning_rate": "optimizer.lr",
    "lr": "optimizer.lr",
    "weight_decay": "optimizer.weight_decay",
    "batch_size": "batch_size",
}
_PATHS_BY_DECISION = _FORMAT_1_PATHS_BY_DECISION | {
    "epochs": "epochs",
    "num_epochs": "epochs",
    "n_epochs": "epochs",
    "max_epochs": "epochs",
    "schedule": "optimizer.schedule.kind",
    "scheduler": "optimizer.schedule.kind",
    "lr_schedule": "optimizer.schedule.kind",
    "lr_scheduler": "optimizer.schedule.kind",
    "batchsize": "batch_size",
    "optimizer": "optimizer.name",
    "max_grad_norm": "optimizer.max_grad_norm",
    "max_unit_norm": "optimizer.max_unit_norm",
    "flip": "flip",
}

# Names that could be a hyperparameter or an input of the user's `build`, each with the hyperparameter's explicit name.
_EXPLICIT_NAMES_BY_AMBIGUOUS_NAME = {
    "momentum": "optimizer.options.momentum",
    "warmup": "optimizer.schedule.warmup",
    "shift": "task.shift",
    "precision": "task.precision",
}


def get_decision_overrides(settings: ModelSettings, architecture: Architecture) -> dict[str, Any]:
    """Return the task settings, by dotted path, that the decisions of `architecture` set."""
    if settings.reader_version == 1:
        return {path: architecture[name] for name, path in _FORMAT_1_PATHS_BY_DECISION.items() if name in architecture}
    overrides: dict[str, Any] = {}
    for name, value in architecture.items():
        if name in _PATHS_BY_DECISION:
            path = _PATHS_BY_DECISION[name]
            if isinstance(value, dict):  # The value is a whole section, such as `optimizer: {name: sgd, lr: 0.1}`.
                section_path, _, _ = path.rpartition(".")
                overrides |= {f"{section_path}.{key}": setting for key, setting in value.items()}
            else:
                overrides[path] = value
        elif name.startswith(("optimizer.", "task.")):
            overrides[name.removeprefix("task.")] = value
    return overrides


def validate_decisions(settings: ModelSettings, decisions: Sequence[Decision]) -> None:
    """Validate every value of each decision that sets a hyperparameter.

    Args:
        settings: The job's `task` section.
        decisions: All decisions of the search space.

    Raises:
        InputError: A decision's name is ambiguous, or one of its values is invalid for the setting that it controls.
    """
    for decision in decisions:
        if decision.name in _EXPLICIT_NAMES_BY_AMBIGUOUS_NAME:
            explicit_name = _EXPLICIT_NAMES_BY_AMBIGUOUS_NAME[decision.name]
            raise InputError(
                f"the decision {decision.name} is ambiguous: it could be a training hyperparameter or an input of "
                f"`build`. Name it {explicit_name} for the hyperparameter, or anything else for `build`"
            )
        is_hyperparameter = bool(get_decision_overrides(settings, {decision.name: decision.values[0]}))
        if not is_hyperparameter:
            continue
        for parent_assignment in _list_parent_assignments(decision, decisions):
            for value in decision.values:
                _validate_decision_value(settings, decision.name, value, parent_assignment)


def validate_overrides(settings: ModelSettings, overrides: Mapping[str, Any]) -> None:
    """Validate the overrides of one trial.

    Args:
        settings: The job's `task` section.
        overrides: Task settings by dotted path.

    Raises:
        InputError: A path is unknown or can't differ between trials, or a value is invalid.
    """
    trial_settings = settings.with_overrides(overrides)
    for path in overrides:
        top_level_key, _, _ = path.partition(".")
        if top_level_key not in settings.per_trial_settings:
            raise InputError(f"{path} is fixed for the whole job")
    validate_optimizer_options(trial_settings.optimizer)


def _list_parent_assignments(decision: Decision, decisions: Sequence[Decision]) -> list[Architecture]:
    """Return each `{parent name: value}` under which `decision` is active, or `[{}]` if it is unconditional."""
    if decision.condition is None:
        return [{}]
    parent = decisions[decision.condition.index]
    return [{parent.name: parent.values[token]} for token in decision.condition.tokens]


def _validate_decision_value(settings: ModelSettings, name: str, value: Any, parent_assignment: Architecture) -> None:
    # The parent is included because a value's validity can depend on it, as an optimizer's options do on its name.
    overrides = get_decision_overrides(settings, parent_assignment | {name: value})
    if get_source_file(str(overrides.get("optimizer.name"))):
        raise InputError(
            f"the decision {name} names a file, got {value!r}; a custom optimizer must be set in task.optimizer"
        )
    try:
        validate_overrides(settings, overrides)
    except InputError as error:
        raise InputError(
            f"the decision {name} sets a training hyperparameter, where {value!r} is invalid: {error}. "
            "Rename the decision if it is only for `build`"
        ) from None
