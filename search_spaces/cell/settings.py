"""The job file's `space` section for the kind `cell`."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, Self, override

from pydantic import Field, JsonValue

from archwright.search_spaces.base import Architecture, SpaceSettings
from archwright.search_spaces.cell.architecture import MAX_LEAVES, MIN_LEAVES, parse_cell
from archwright.search_spaces.values import MAX_VALUES

_JOB_PREFIX = "job:"


class CellSettings(SpaceSettings):
    """Recurrent cells."""

    kind: Literal["cell"]
    base: int = Field(8, ge=MIN_LEAVES, le=MAX_LEAVES)
    """The number of leaves of the cell's tree."""
    extended: bool = False
    """Adds max to the combiners and sin to the activations."""
    cells: list[JsonValue] = Field([], max_length=MAX_VALUES)
    """Trains only these: `lstm`, `nas` (the paper's), `job:NAME` (that job's best), or an architecture."""

    @override
    def resolve_references(
        self, baselines: Sequence[Any], get_best_architecture: Callable[[str], Architecture]
    ) -> tuple[Self, list[Any]]:
        cells = [_resolve_cell(cell, get_best_architecture) for cell in self.cells]
        resolved_baselines = [_resolve_cell(baseline, get_best_architecture) for baseline in baselines]
        return self.model_copy(update={"cells": cells}), resolved_baselines


def _resolve_cell(cell: Any, get_best_architecture: Callable[[str], Architecture]) -> Architecture:
    if isinstance(cell, str) and cell.startswith(_JOB_PREFIX):
        cell = get_best_architecture(cell.removeprefix(_JOB_PREFIX))
    return parse_cell(cell)
