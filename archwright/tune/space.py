"""A Tune `param_space` as a flat list of parameters, some of them conditional on a choice."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from ray.tune.search import sample
from ray.tune.search.variant_generator import generate_variants

from archwright.core.errors import InputError
from archwright.search_spaces.choices.settings import MAX_DECISIONS
from archwright.search_spaces.values import MAX_VALUES
from archwright.tune.configs import (
    KeyPath,
    compute_value_key,
    format_path,
    get_value,
    is_function,
    is_grid,
    iterate_leaves,
    map_leaves,
)
from archwright.tune.numeric import NumericDomain
from archwright.tune.templates import (
    CategoricalDomain,
    Cell,
    Parameter,
    Point,
    describe_mismatch,
    match_template,
)


class TuneSpace:
    """Converts between points and Tune's configs. `template` is `param_space` with a `Parameter` for each domain.

    Raises:
        InputError: If `param_space` has no domain, or one that can't be represented.
    """

    def __init__(self, param_space: dict[str, Any]) -> None:
        # Stored format: Tune pickles this class's module, name and attribute names.
        self.parameters: list[Parameter] = []
        self.has_functions = False
        """Whether `sample_from` occurs. Equal points may then give different configs."""
        self.template = self._parse_template(param_space, prefix=(), condition=None)
        if not self.parameters:
            raise InputError("param_space has nothing to search; add a domain such as tune.choice or tune.uniform")

    def sample_point(self, rng: np.random.Generator, cell: Cell | None = None) -> Point:
        """Sample from Tune's distribution, conditionally on `cell` if it is given."""
        point: Point = {}
        for parameter in self.parameters:
            if parameter.is_active(point):
                bin_index = None if cell is None else cell.get(parameter.id)
                point[parameter.id] = parameter.domain.sample_value(rng, bin_index)
        return point

    def iterate_points(self) -> Iterator[Point]:
        """Yield every point of a discrete space, lazily."""
        points: Iterator[Point] = iter([{}])
        for parameter in self.parameters:
            points = _extend_points(points, parameter)
        return points

    def refine_bins(self) -> bool:
        """Refine the bins of every numeric domain. Return whether the bins of any domain have changed."""
        domains = [parameter.domain for parameter in self.parameters]
        has_changed = [domain.refine_bins() for domain in domains if isinstance(domain, NumericDomain)]
        return any(has_changed)

    def get_cell(self, point: Point) -> Cell:
        """Return the grid cell that contains `point`."""
        active_parameters = [parameter for parameter in self.parameters if parameter.id in point]
        return {parameter.id: parameter.domain.get_bin_index(point[parameter.id]) for parameter in active_parameters}

    def resolve_functions(self, config: dict[str, Any]) -> dict[str, Any]:
        """Return `config` with the result of each `sample_from` function. Tune itself resolves placeholders."""
        if self.has_functions:
            _, config = next(generate_variants(config))
        return config

    def encode_config(self, config: dict[str, Any]) -> Point:
        """Return the point of `config`. Constants outside choices are ignored.

        Raises:
            InputError: If `config` lacks a parameter, or has a value outside its domain.
        """
        point: Point = {}
        for path, parameter in iterate_leaves(self.template):
            if not isinstance(parameter, Parameter):
                continue
            value = get_value(config, path)
            coordinates = match_template(parameter, value)
            if coordinates is None:
                raise InputError(f"{format_path(path)} is {value!r:.80}, {describe_mismatch(parameter)}")
            point |= coordinates
        return point

    def _parse_template(self, spec: Any, prefix: KeyPath, condition: tuple[str, int] | None) -> Any:
        return map_leaves(spec, lambda path, leaf: self._parse_leaf(leaf, path, condition), prefix)

    def _parse_leaf(self, leaf: Any, path: KeyPath, condition: tuple[str, int] | None) -> Any:
        name = format_path(path)
        if is_grid(leaf):
            raise InputError(f"{name}: ArchwrightSearch does not support grid_search; use tune.choice")
        if is_function(leaf):
            self.has_functions = True
            return leaf
        if not isinstance(leaf, sample.Domain):
            return leaf
        if type(leaf) is sample.Float or type(leaf) is sample.Integer:
            return self._add_parameter(NumericDomain(name, leaf), condition)
        if type(leaf) is sample.Categorical and type(leaf.get_sampler()) is leaf.default_sampler_cls:
            return self._parse_choice(leaf.categories, path, condition)
        raise InputError(f"{name}: ArchwrightSearch does not support this {type(leaf).__qualname__} domain")

    def _parse_choice(self, categories: list[Any], path: KeyPath, condition: tuple[str, int] | None) -> Parameter:
        if not 1 <= len(categories) <= MAX_VALUES:
            raise InputError(f"{format_path(path)} must have 1 to {MAX_VALUES} categories, got {len(categories)}")
        domain = CategoricalDomain(is_ordered=all(map(_is_orderable, categories)))
        parameter = self._add_parameter(domain, condition)
        if domain.is_ordered:
            categories = sorted(categories)
        for category in categories:
            option_index = domain.index_by_key.setdefault(compute_value_key(category), len(domain.options))
            is_new_option = option_index == len(domain.options)
            if is_new_option:
                domain.options.append(self._parse_template(category, path, (parameter.id, option_index)))
            domain.option_indices.append(option_index)
        return parameter

    def _add_parameter(self, domain: CategoricalDomain | NumericDomain, condition: tuple[str, int] | None) -> Parameter:
        if len(self.parameters) == MAX_DECISIONS:
            raise InputError(f"param_space must have at most {MAX_DECISIONS} domains, got more")
        parameter = Parameter(id=str(len(self.parameters)), domain=domain, condition=condition)
        self.parameters.append(parameter)
        return parameter


def _is_orderable(value: Any) -> bool:
    if isinstance(value, float | np.floating):
        return not np.isnan(value)
    return isinstance(value, int | np.integer) and not isinstance(value, bool)


def _extend_points(points: Iterator[Point], parameter: Parameter) -> Iterator[Point]:
    for point in points:
        if parameter.is_active(point):
            yield from (point | {parameter.id: value} for value in parameter.domain.iterate_values())
        else:
            yield point
