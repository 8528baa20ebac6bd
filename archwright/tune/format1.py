"""Reading the trials of a format 1 searcher checkpoint, which stores decision values by name, without the space."""

from typing import Any

from ray.tune.search import sample
from ray.tune.search.variant_generator import parse_spec_vars

from archwright.tune.configs import format_path, map_leaves


def decode_config(param_space: dict[str, Any], decisions: dict[str, Any]) -> dict[str, Any]:
    """Return the config that the stored `decisions` encode in `param_space`."""
    values_by_path = {}
    _, domains, _ = parse_spec_vars(param_space)
    for path, domain in domains:
        value = decisions[format_path(path)]
        if isinstance(domain, sample.Categorical) and _is_stored_by_index(domain.categories):
            value = domain.categories[int(value)]
        values_by_path[path] = value
    config: dict[str, Any] = map_leaves(param_space, lambda _, leaf: leaf, overrides=values_by_path)
    return config


def _is_stored_by_index(categories: list[Any]) -> bool:
    is_primitive = all(type(category) in (str, int, float, bool) for category in categories)
    are_distinct_primitives = is_primitive and len(set(categories)) == len(categories)
    return not are_distinct_primitives
