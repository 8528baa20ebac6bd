"""Traversal and comparison of Tune's configs: nested dicts, lists and tuples."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any

import numpy as np
from ray.tune.search import sample

from archwright.core.errors import InputError

KeyPath = tuple[Any, ...]

# Before a searcher sees `param_space`, Tune replaces each object and `sample_from` in it with a (token, hash) tuple.
# Tune restores the original values in each trial's config.
_OBJECT_TOKEN = "__ref_ph"
_FUNCTION_TOKEN = "__fn_ph"


def is_placeholder(value: Any) -> bool:
    """Return whether `value` is Tune's placeholder for an object or a `sample_from` function."""
    if not isinstance(value, tuple) or len(value) != 2:
        return False
    return isinstance(value[0], str) and value[0] in (_OBJECT_TOKEN, _FUNCTION_TOKEN)


def is_function(value: Any) -> bool:
    """Return whether `value` is `sample_from` in any of its forms."""
    if is_placeholder(value):
        return bool(value[0] == _FUNCTION_TOKEN)
    return isinstance(value, sample.Function) or (isinstance(value, dict) and value.keys() == {"eval"})


def is_grid(value: Any) -> bool:
    """Return whether `value` is `grid_search` in any of its forms."""
    if isinstance(value, sample.Domain):
        return bool(value.is_grid())
    return isinstance(value, dict) and value.keys() == {"grid_search"}


def format_path(path: KeyPath) -> str:
    """Join the keys by "/", as Tune does."""
    return "/".join(map(str, path))


def get_children(value: Any) -> dict[Any, Any] | None:
    """Return a container's items by key or index, or None for a leaf."""
    if not isinstance(value, dict | list | tuple) or is_placeholder(value) or is_function(value) or is_grid(value):
        return None
    return value if isinstance(value, dict) else dict(enumerate(value))


def get_value(config: dict[str, Any], path: KeyPath) -> Any:
    """Return the value at `path`, whose keys `config` may nest or join by "/". Raise `InputError` if it is missing."""
    if format_path(path) in config:
        return config[format_path(path)]
    value: Any = config
    for key in path:
        children = get_children(value) or {}
        if key not in children:
            raise InputError(f"{config!r:.200} has no value for {format_path(path)}")
        value = children[key]
    return value


def iterate_leaves(value: Any, path: KeyPath = ()) -> Iterator[tuple[KeyPath, Any]]:
    """Yield the path and value of each leaf of `value`, with `path` as the prefix of every path."""
    children = get_children(value)
    if children is None:
        yield path, value
        return
    for key, child in children.items():
        yield from iterate_leaves(child, (*path, key))


def map_leaves(
    value: Any,
    function: Callable[[KeyPath, Any], Any],
    path: KeyPath = (),
    overrides: Mapping[KeyPath, Any] | None = None,
) -> Any:
    """Copy `value`, replacing each leaf by `function(path, leaf)` and each path in `overrides` by its value."""
    if overrides and path in overrides:
        return overrides[path]
    children = get_children(value)
    if children is None:
        return function(path, value)
    mapped = {key: map_leaves(child, function, (*path, key), overrides) for key, child in children.items()}
    if isinstance(value, dict):
        return mapped
    if hasattr(value, "_make"):  # A named tuple.
        return value._make(mapped.values())
    return list(mapped.values()) if isinstance(value, list) else tuple(mapped.values())


def copy_config(config: Any) -> dict[str, Any]:
    """Copy the containers of `config`, but not its leaves, which may be large. Raise `InputError` for a non-dict."""
    if not isinstance(config, dict):
        raise InputError(f"a search space or a config must be a dict, got {config!r:.80}")
    return {key: map_leaves(value, lambda _, leaf: leaf) for key, value in config.items()}


def compute_value_key(value: Any) -> Hashable:
    """Return a key that is equal for primitives and containers of equal type and content, and for identical objects."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, dict):
        return frozenset((key, compute_value_key(child)) for key, child in value.items())
    if isinstance(value, list | tuple):
        return type(value), tuple(map(compute_value_key, value))
    if isinstance(value, int | float | str | None):
        return repr(value)
    return id(value)


def is_equal(left: Any, right: Any) -> bool:
    """Compare two leaves. NaN equals NaN, a bool equals no number, and arrays are compared by identity."""
    if compute_value_key(left) == compute_value_key(right):
        return True
    if isinstance(left, bool) != isinstance(right, bool):
        return False
    if any(getattr(value, "ndim", 0) for value in (left, right)):
        return False
    equality = left == right  # An arbitrary object may return a non-boolean result.
    return equality is True or equality is np.True_
