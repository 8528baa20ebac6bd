"""Zoph and Le's space of recurrent cells."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, override

from archwright.search_spaces.base import Architecture, Decision, RecurrentSpace
from archwright.search_spaces.cell.architecture import (
    ACTIVATIONS,
    COMBINERS,
    EXTENDED_ACTIVATIONS,
    EXTENDED_COMBINERS,
    build_cell_graph,
    count_nodes,
    format_cell,
    parse_cell,
)
from archwright.search_spaces.cell.settings import CellSettings
from archwright.search_spaces.graph import ArchitectureGraph

if TYPE_CHECKING:
    from archwright.search_spaces.recurrent_cell import RecurrentCell


class CellSpace(RecurrentSpace):
    """Recurrent cells whose computation is a binary tree.

    The decisions are each node's combiner and activation, those of the injection of c, and two node indices. If the
    settings list `cells`, the only decision is which of them to train.
    """

    settings_class = CellSettings
    builds_static_models = True
    settings: CellSettings

    def __init__(self, settings: CellSettings) -> None:
        super().__init__(settings)
        self._node_count = count_nodes(settings.base)
        if settings.cells:
            self.decisions = [self._create_listed_cell_decision()]
        else:
            self.decisions = self._create_tree_decisions()
            # A tree of only products outputs nearly zero, and a tree of only sums diverges.
            self.supports_uniform_initial_design = False

    @override
    def build_cell(self, architecture: Architecture, width: int, init_scale: float) -> "RecurrentCell":
        from archwright.search_spaces.cell.network import Cell

        return Cell(architecture, width, width, init_scale)

    @override
    def format_architecture(self, architecture: Architecture) -> str:
        return format_cell(architecture)

    @override
    def to_graph(self, architecture: Architecture) -> ArchitectureGraph:
        return build_cell_graph(architecture)

    @override
    def to_architecture(self, decision_values: Mapping[str, Any]) -> Architecture:
        if self.settings.cells:
            return dict(decision_values["cell"])

        def get_operations(node_name: int | str) -> list[str]:
            return [decision_values[f"{node_name}.combiner"], decision_values[f"{node_name}.activation"]]

        return {
            "nodes": [get_operations(node_index) for node_index in range(self._node_count)],
            "inject": get_operations("inject"),
            "indices": [decision_values["new_c"], decision_values["injected"]],
        }

    @override
    def to_decision_values(self, architecture: Architecture) -> Mapping[str, Any]:
        if self.settings.cells:
            return {"cell": architecture}
        if len(architecture["nodes"]) != self._node_count:
            raise ValueError(f"nodes must have {self._node_count} entries, got {len(architecture['nodes'])}")
        new_c_index, injection_index = architecture["indices"]
        decision_values = {"new_c": new_c_index, "injected": injection_index}
        named_nodes = [*enumerate(architecture["nodes"]), ("inject", architecture["inject"])]
        for node_name, (combiner, activation) in named_nodes:
            decision_values[f"{node_name}.combiner"] = combiner
            decision_values[f"{node_name}.activation"] = activation
        return decision_values

    def _create_listed_cell_decision(self) -> Decision:
        distinct_cells = []
        for cell in map(parse_cell, self.settings.cells):
            if cell not in distinct_cells:
                distinct_cells.append(cell)
        return Decision("cell", tuple(distinct_cells))

    def _create_tree_decisions(self) -> list[Decision]:
        decisions = []
        for node_index in range(self._node_count):
            node_role = "leaf" if node_index < self.settings.base else "inner"
            decisions += self._create_node_decisions(str(node_index), node_role)
        decisions += self._create_node_decisions("inject", "inner")
        node_indices = tuple(range(self._node_count))
        return [*decisions, Decision("new_c", node_indices), Decision("injected", node_indices)]

    def _create_node_decisions(self, node_name: str, node_role: str) -> list[Decision]:
        combiners = EXTENDED_COMBINERS if self.settings.extended else COMBINERS
        activations = EXTENDED_ACTIVATIONS if self.settings.extended else ACTIVATIONS
        return [
            Decision(f"{node_name}.combiner", combiners, group=f"{node_role} combiner"),
            Decision(f"{node_name}.activation", activations, group=f"{node_role} activation"),
        ]
