"""Overriding settings by dotted path, as `--set`, `--grid` and hyperparameter decisions do."""

import copy
from collections.abc import Mapping
from typing import Any

from archwright.core.errors import InputError

# Sections that may be written as one string, and the key that it sets: `optimizer: sgd` means `{name: sgd}`.
_SHORTHAND_KEYS = {"optimizer": "name", "schedule": "kind"}


def apply_overrides(raw_config: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Return a copy of unvalidated settings with `overrides` applied in order.

    Args:
        raw_config: Settings without their defaults filled in, since a default may depend on an overridden key.
        overrides: Values by dotted path, such as `optimizer.lr`.

    Raises:
        InputError: If a path passes through a value that is not a mapping.
    """
    config = copy.deepcopy(dict(raw_config))
    for path, value in overrides.items():
        *parent_keys, key = path.split(".")
        section = config
        for parent_key in parent_keys:
            if section.get(parent_key) is None:
                section[parent_key] = {}
            elif isinstance(section[parent_key], str) and parent_key in _SHORTHAND_KEYS:
                section[parent_key] = {_SHORTHAND_KEYS[parent_key]: section[parent_key]}
            section = section[parent_key]
            if not isinstance(section, dict):
                raise InputError(f"can't set {path}: {parent_key} is not a mapping")
        section[key] = copy.deepcopy(value)
    return config
