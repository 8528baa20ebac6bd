"""Templates: configs with a `Parameter` in place of each of Tune's domains."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from ray.tune.search.sample import Domain

from archwright.core.errors import InputError, format_suggestion
from archwright.tune.configs import (
    KeyPath,
    compute_value_key,
    format_path,
    get_children,
    is_equal,
    is_function,
    is_grid,
    is_placeholder,
    iterate_leaves,
    map_leaves,
)
from archwright.tune.numeric import NumericDomain

Point = dict[str, Any]
"""Maps the id of each active parameter to its numeric value, or to the index of its option."""
Cell = dict[str, int]
"""A cell of the grid over the space. Maps the id of each active parameter to the index of its bin or option."""


# Stored format: Tune pickles the module, names and field names of the two classes below.
@dataclass
class CategoricalDomain:
    """A `tune.choice`. Its options are its distinct categories, and each option is one bin."""

    options: list[Any] = field(default_factory=list)
    """The template of each distinct category."""
    option_indices: list[int] = field(default_factory=list)
    """For each of Tune's categories, the index of its option: a repeated category is sampled more often."""
    index_by_key: dict[Hashable, int] = field(default_factory=dict)
    """The index of each option, by the `compute_value_key` of its category."""
    is_ordered: bool = False
    """Whether all categories are numbers. The options are then sorted."""

    @property
    def bin_count(self) -> int:
        """The number of options."""
        return len(self.options)

    def sample_value(self, rng: np.random.Generator, bin_index: int | None = None) -> int:
        """Return `bin_index` if it is given, or else the option index of a uniformly sampled category."""
        if bin_index is not None:
            return bin_index
        return self.option_indices[rng.integers(len(self.option_indices))]

    def iterate_values(self) -> range:
        """Return every option index."""
        return range(self.bin_count)

    def get_bin_index(self, value: float) -> int:
        """Return the bin of the option index `value`, which is that index."""
        return int(value)


@dataclass(eq=False)
class Parameter:
    """One occurrence of a domain in `param_space`."""

    id: str
    domain: CategoricalDomain | NumericDomain
    condition: tuple[str, int] | None
    """For a domain inside a choice: that choice's id, and the index of the option that holds the domain."""

    def is_active(self, point: Point) -> bool:
        """Return whether `point` selects the option that contains this parameter. True if `condition` is None."""
        if self.condition is None:
            return True
        parent_id, option_index = self.condition
        return point.get(parent_id) == option_index


def fill_template(template: Any, point: Point, overrides: Mapping[KeyPath, Any] | None = None) -> Any:
    """Return `template` with the values of `point` in place of its parameters, and `overrides` applied."""

    def fill_leaf(_: KeyPath, leaf: Any) -> Any:
        if not isinstance(leaf, Parameter):
            return leaf
        if isinstance(leaf.domain, CategoricalDomain):
            return fill_template(leaf.domain.options[point[leaf.id]], point)
        return point[leaf.id]

    return map_leaves(template, fill_leaf, overrides=overrides)


def match_template(template: Any, value: Any) -> Point | None:
    """Return the point for which `fill_template` returns `value`, or None if there is none."""
    if isinstance(template, Parameter):
        return _match_parameter(template, value)
    child_templates = get_children(template)
    if child_templates is None:
        if is_function(template) or is_equal(template, value):
            return {}  # A match that sets no parameter.
        return None
    children = get_children(value)
    if children is None or children.keys() != child_templates.keys():
        return None
    point: Point = {}
    for key, child_template in child_templates.items():
        child_point = match_template(child_template, children[key])
        if child_point is None:
            return None
        point |= child_point
    return point


def _match_parameter(parameter: Parameter, value: Any) -> Point | None:
    domain = parameter.domain
    if isinstance(domain, NumericDomain):
        number = domain.normalize_value(value)
        return None if number is None else {parameter.id: number}
    # An option of the same type has priority: 1 and 1.0 may be different categories.
    preferred_index = domain.index_by_key.get(compute_value_key(value), 0)
    for index in (preferred_index, *range(len(domain.options))):
        point = match_template(domain.options[index], value)
        if point is not None:
            return {parameter.id: index} | point
    return None


def parse_overrides(template: Any, partial_config: Any, path: KeyPath = ()) -> dict[KeyPath, Any]:
    """Return the values of `partial_config` by their paths in `template`. Keys may be nested or joined by "/".

    Raises:
        InputError: If `partial_config` contains a domain, has a key that is not in `template`, or replaces one of
            Tune's placeholders.
    """
    if any(isinstance(leaf, Domain) or is_grid(leaf) for _, leaf in iterate_leaves(partial_config)):
        raise InputError(f"points_to_evaluate must hold values, not domains, got {partial_config!r:.200}")
    child_templates = get_children(template)
    children = get_children(partial_config)
    has_different_length = len(children or ()) != len(child_templates or ())
    # A dict may omit keys, but a list or tuple of a different length replaces the whole sequence, as a leaf does.
    replaces_sequence = has_different_length and not isinstance(partial_config, dict)
    if not child_templates or children is None or replaces_sequence:
        # Tune fails when it resolves a placeholder that another value has replaced.
        if is_placeholder(template) or (
            _has_placeholder(template) and match_template(template, partial_config) is None
        ):
            raise InputError(f"{format_path(path)} is {partial_config!r:.80}, {describe_mismatch(template)}")
        return {path: partial_config}
    key_by_name = {str(key): key for key in child_templates}
    overrides: dict[KeyPath, Any] = {}
    for key, child in children.items():
        name = str(key)
        if name not in key_by_name and "/" in name:
            name, nested_name = name.split("/", 1)
            child = {nested_name: child}
        if name not in key_by_name:
            raise InputError(
                f"{format_path((*path, name))} is not in param_space; {format_suggestion(name, list(key_by_name))}"
            )
        overrides |= parse_overrides(child_templates[key_by_name[name]], child, (*path, key_by_name[name]))
    return overrides


def describe_mismatch(template: Any) -> str:
    """Return the end of an error message about a value that does not match `template`."""
    if _has_placeholder(template):
        return (
            "but Tune replaces the objects and functions in param_space with placeholders before the searcher sees it; "
            "pass the space as ArchwrightSearch(space=...) instead"
        )
    return "which is outside its domain"


def _has_placeholder(template: Any) -> bool:
    for _, leaf in iterate_leaves(template):
        is_choice = isinstance(leaf, Parameter) and isinstance(leaf.domain, CategoricalDomain)
        if is_placeholder(leaf) or (is_choice and _has_placeholder(leaf.domain.options)):
            return True
    return False
