"""The architectures of the cell space: the predefined ones, their parsing, their text and their graphs.

A cell is a binary tree. Its architecture has three keys:

- `nodes`: a [combiner, activation] pair for each node, leaves first and the root last. A leaf combines a projection of
  the input x with a projection of the previous h. An inner node combines its two children. The root outputs the new h.
- `inject`: the [combiner, activation] pair that merges the previous c into the output of one node.
- `indices`: the node whose value before activation is the new c, and the node whose output `inject` applies to.
"""

from copy import deepcopy
from typing import Any

from archwright.core.errors import InputError
from archwright.search_spaces.base import Architecture, Decision
from archwright.search_spaces.formatting import format_mapping
from archwright.search_spaces.graph import ArchitectureGraph, GraphEdge, GraphNode

COMBINERS = ("add", "mul")
ACTIVATIONS = ("identity", "tanh", "sigmoid", "relu")
EXTENDED_COMBINERS = (*COMBINERS, "max")
EXTENDED_ACTIVATIONS = (*ACTIVATIONS, "sin")
MIN_LEAVES = 2
MAX_LEAVES = 64

_NAS_LEAVES = "add/sigmoid add/relu add/sigmoid mul/relu add/tanh add/sigmoid add/tanh add/sigmoid"
_NAS_INNER_NODES = "mul/tanh add/tanh mul/tanh add/sigmoid mul/identity add/tanh mul/tanh"
PREDEFINED_CELLS: dict[str, Architecture] = {
    # An LSTM's gates do not form such a tree, so it has a format of its own and lies outside the searched space.
    "lstm": {"cell": "lstm"},
    "nas": {
        "nodes": [node.split("/") for node in f"{_NAS_LEAVES} {_NAS_INNER_NODES}".split()],
        "inject": ["add", "tanh"],
        "indices": [12, 8],
    },
}


def is_lstm(architecture: Architecture) -> bool:
    """Return whether `architecture` is the predefined LSTM."""
    return architecture.get("cell") == "lstm"


def count_leaves(node_count: int) -> int:
    """Return the number of leaves of a tree with `node_count` nodes."""
    return (node_count + 1) // 2


def count_nodes(leaf_count: int) -> int:
    """Return the number of nodes of a tree with `leaf_count` leaves."""
    return 2 * leaf_count - 1


def get_child_indices(node_index: int, leaf_count: int) -> tuple[int, int]:
    """Return the indices of the two children of an inner node."""
    left_index = 2 * (node_index - leaf_count)
    return left_index, left_index + 1


def parse_cell(cell: Any) -> Architecture:
    """Return the architecture of a cell that is given by its predefined name or in full.

    Raises:
        InputError: If `cell` is neither a predefined name nor a valid architecture.
    """
    if isinstance(cell, str) and cell.lower() in PREDEFINED_CELLS:
        return deepcopy(PREDEFINED_CELLS[cell.lower()])
    if cell in PREDEFINED_CELLS.values():
        return dict(cell)
    if not _has_tree_structure(cell):
        raise InputError(
            f"{cell!r} is not a cell; give lstm, nas, job:NAME, or its nodes (an odd number, from "
            f"{count_nodes(MIN_LEAVES)} to {count_nodes(MAX_LEAVES)}, of [combiner, activation] pairs), "
            "inject (one such pair) and indices (two node indices)"
        )
    node_index_decision = Decision("an entry of indices", tuple(range(len(cell["nodes"]))))
    return {
        "nodes": [_parse_operations(str(index), node) for index, node in enumerate(cell["nodes"])],
        "inject": _parse_operations("inject", cell["inject"]),
        "indices": [node_index_decision.get_token(index) for index in cell["indices"]],
    }


def _has_tree_structure(cell: Any) -> bool:
    if not isinstance(cell, dict) or not isinstance(cell.get("nodes"), list):
        return False
    if len(cell["nodes"]) not in map(count_nodes, range(MIN_LEAVES, MAX_LEAVES + 1)):
        return False
    pairs = [*cell["nodes"], cell.get("inject"), cell.get("indices")]
    return all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in pairs)


def _parse_operations(node_name: str, operations: list[str]) -> list[str]:
    combiner, activation = operations
    if combiner not in EXTENDED_COMBINERS:
        raise InputError(f"{node_name}.combiner is {combiner!r}, which is not one of {list(EXTENDED_COMBINERS)}")
    if activation not in EXTENDED_ACTIVATIONS:
        raise InputError(f"{node_name}.activation is {activation!r}, which is not one of {list(EXTENDED_ACTIVATIONS)}")
    return [combiner, activation]


def format_cell(architecture: Architecture) -> str:
    """Describe a cell on one line, for example `add/tanh mul/relu mul/sigmoid; inject add/relu; indices [1, 0]`."""
    if is_lstm(architecture):
        return format_mapping(architecture)
    nodes_text = " ".join("/".join(node) for node in architecture["nodes"])
    return f"{nodes_text}; inject {'/'.join(architecture['inject'])}; indices {architecture['indices']}"


def build_cell_graph(architecture: Architecture) -> ArchitectureGraph:
    """Build a graph with the tree's nodes, at their own indices, followed by a node for the new h."""
    if is_lstm(architecture):
        return ArchitectureGraph.from_labels(["LSTM"])
    node_count = len(architecture["nodes"])
    leaf_count = count_leaves(node_count)
    nodes = [_create_graph_node(architecture, node_index) for node_index in range(node_count)]
    edges = [
        GraphEdge(source=child_index, target=node_index)
        for node_index in range(leaf_count, node_count)
        for child_index in get_child_indices(node_index, leaf_count)
    ]
    nodes.append(GraphNode(label="new h", style="secondary"))
    edges.append(GraphEdge(source=node_count - 1, target=node_count))
    return ArchitectureGraph(nodes=nodes, edges=edges)


def _create_graph_node(architecture: Architecture, node_index: int) -> GraphNode:
    combiner, activation = architecture["nodes"][node_index]
    new_c_index, injection_index = architecture["indices"]
    is_leaf = node_index < count_leaves(len(architecture["nodes"]))
    lines = [f"{combiner}(Wx, W'h)" if is_leaf else combiner]
    if node_index == new_c_index:
        lines.append("= new c")
    lines.append(activation)
    if node_index == injection_index:
        lines.append("{} old c, {}".format(*architecture["inject"]))
    return GraphNode(label="\n".join(lines), style="highlight" if node_index in architecture["indices"] else "primary")
