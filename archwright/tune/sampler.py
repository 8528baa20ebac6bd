"""The proposal of points of a Tune space, without duplicates."""

from collections.abc import Hashable, Iterator
from functools import partial
from typing import Any

import numpy as np

from archwright.controller.config import STRATEGIES
from archwright.controller.goals import Goal
from archwright.controller.searcher import Searcher
from archwright.controller.strategies.surrogate.initial_design import INITIAL_DESIGN_SIZE
from archwright.search_spaces.base import Architecture
from archwright.search_spaces.values import MAX_VALUES
from archwright.tune.numeric import NumericDomain
from archwright.tune.space import TuneSpace
from archwright.tune.templates import Cell, Point, fill_template

MAX_RANDOM_ATTEMPTS = 100
"""After this many random points that all have a trial, the space is enumerated."""


class PointSampler:
    """Lets a `Searcher` choose a grid cell (a bin or option for each parameter), and samples a point within it.

    `Searcher` proposes each cell at most once, and receives only the first result in each cell. When it has proposed
    every cell, the bins are refined. Whenever `Searcher` would sample cells uniformly, points are sampled from Tune's
    own distribution instead, in which cells are not equally likely.

    Args:
        space: The Tune space. The sampler refines its bins in place.
        strategy: The name of the `Searcher`'s strategy.
        seed: Seeds the `Searcher`.
        goal: Whether to maximize or minimize the score.
    """

    def __init__(self, space: TuneSpace, strategy: str, seed: int, goal: Goal) -> None:
        self._space = space
        self._uses_results = STRATEGIES.get_class(strategy).uses_results
        self._create_searcher = partial(Searcher, strategy=strategy, seed=seed, goal=goal)
        self._point_by_key: dict[Hashable, Point] = {}
        self._results: list[tuple[Point, float | None]] = []
        self._enumerated_points = space.iterate_points()
        self._reset_searcher()

    def add_point(self, point: Point) -> None:
        """Record that `point` has a trial."""
        self._point_by_key[_to_hashable(point)] = point
        self._occupied_cell_keys.add(_to_hashable(self._space.get_cell(point)))

    def add_result(self, point: Point, score: float | None) -> None:
        """Record the score of `point`. None, NaN and infinity are failures."""
        self._results.append((point, score))
        self._report_result(point, score)

    def propose_point(self, rng: np.random.Generator) -> Point | None:
        """Return a point whose config has no trial, or None if the space is exhausted."""
        return next(filter(self._is_unseen, self._iterate_candidates(rng)), None)

    def _iterate_candidates(self, rng: np.random.Generator) -> Iterator[Point]:
        # Between the initial design and the first result, a strategy could only sample cells uniformly.
        awaits_first_result = not self._results and len(self._point_by_key) >= INITIAL_DESIGN_SIZE
        while self._uses_results and not awaits_first_result:
            architectures = self._searcher.ask()
            if architectures:
                cell = self._get_cell(architectures[0])
                if _to_hashable(cell) not in self._occupied_cell_keys:
                    yield self._space.sample_point(rng, cell)
            elif self._space.refine_bins():
                self._reset_searcher()
            else:
                break
        for _ in range(MAX_RANDOM_ATTEMPTS):
            yield self._space.sample_point(rng)
        for point in self._enumerated_points:  # noqa: UP028 (`yield from` would close the shared iterator)
            yield point

    def _reset_searcher(self) -> None:
        self._labels = _create_labels(self._space)
        self._searcher = self._create_searcher(self._create_choices())
        self._occupied_cell_keys = {_to_hashable(self._space.get_cell(point)) for point in self._point_by_key.values()}
        self._scored_cell_keys: set[Hashable] = set()
        for point, score in self._results:
            self._report_result(point, score)

    def _report_result(self, point: Point, score: float | None) -> None:
        cell = self._space.get_cell(point)
        if _to_hashable(cell) not in self._scored_cell_keys:
            self._scored_cell_keys.add(_to_hashable(cell))
            self._searcher.tell({name: self._labels[name][index] for name, index in cell.items()}, score)

    def _is_unseen(self, point: Point) -> bool:
        if self._space.has_functions:
            return True
        # The options of a choice may overlap, so several points can have the same config.
        config = fill_template(self._space.template, point)
        canonical_point = self._space.encode_config(config)
        return _to_hashable(canonical_point) not in self._point_by_key

    def _get_cell(self, architecture: Architecture) -> Cell:
        return {name: self._labels[name].index(label) for name, label in architecture.items()}

    def _create_choices(self) -> dict[str, Any]:
        choices: dict[str, Any] = {}
        for parameter in self._space.parameters:
            choices[parameter.id] = {"values": self._labels[parameter.id]}
            if parameter.condition:
                parent_id, option_index = parameter.condition
                choices[parameter.id]["when"] = {parent_id: self._labels[parent_id][option_index]}
        return choices


def _to_hashable(coordinates: Point | Cell) -> Hashable:
    return frozenset(coordinates.items())


def _create_labels(space: TuneSpace) -> dict[str, list[Any]]:
    """Return, by parameter id, the decision values that represent the parameter's bins in `Searcher`.

    `Searcher` treats integers as ordinal and strings as categorical, and groups the decisions that have equal values.
    Each distinct domain therefore gets a separate range of `MAX_VALUES` labels.
    """
    group_by_signature: dict[Hashable, int] = {}
    labels: dict[str, list[Any]] = {}
    for parameter in space.parameters:
        domain = parameter.domain
        signature = tuple(domain.edges if isinstance(domain, NumericDomain) else domain.index_by_key)
        group_index = group_by_signature.setdefault(signature, len(group_by_signature))
        first_label = MAX_VALUES * group_index
        label_type = int if isinstance(domain, NumericDomain) or domain.is_ordered else str
        labels[parameter.id] = [label_type(first_label + index) for index in range(domain.bin_count)]
    return labels
