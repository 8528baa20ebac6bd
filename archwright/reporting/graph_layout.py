"""Automatic layout of an `ArchitectureGraph`. All lengths are in inches, and y increases downward.

A tree whose edges all lead to one root is laid out in levels, with the root at the bottom. Any other graph is laid out
in one column, in topological order, with an arc at the side for each edge that does not join adjacent nodes.
"""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass

from archwright.search_spaces.graph import ArchitectureGraph, GraphEdge

Point = tuple[float, float]
Curve = tuple[Point, Point, Point, Point]
"""The start, the two control points and the end of a cubic Bézier curve."""

_HORIZONTAL_GAP = 0.15
_ROW_GAP = 0.24  # Between the boxes of a column layout.
_LEVEL_GAP = 0.4  # Between the levels of a tree layout.
# An arc's control points are `_ARC_BASE_OFFSET + _ARC_OFFSET_SCALE * row_distance**_ARC_OFFSET_EXPONENT` from the side.
_ARC_BASE_OFFSET = 0.15
_ARC_OFFSET_SCALE = 0.3
_ARC_OFFSET_EXPONENT = 0.65
# The start and end of an arc, as fractions of a box's height from its top. They differ so that arcs don't overlap.
_ARC_START_FRACTION = 0.75
_ARC_END_FRACTION = 0.3


@dataclass(frozen=True)
class Size:
    """The width and height of a node's box."""

    width: float
    height: float


@dataclass(frozen=True)
class Box:
    """A node's rectangle."""

    center_x: float
    top: float
    width: float
    height: float

    @property
    def left(self) -> float:
        """The x of the left side."""
        return self.center_x - self.width / 2

    @property
    def right(self) -> float:
        """The x of the right side."""
        return self.center_x + self.width / 2

    @property
    def bottom(self) -> float:
        """The y of the bottom side."""
        return self.top + self.height


@dataclass(frozen=True)
class Layout:
    """A box for each node of a graph and a curve for each edge, in the graph's order."""

    boxes: list[Box]
    curves: list[Curve]


def compute_layout(graph: ArchitectureGraph, sizes: Sequence[Size]) -> Layout:
    """Position the nodes of `graph` so that no boxes overlap and no edge crosses a box.

    Args:
        graph: Any directed graph. It may have cycles and may be disconnected.
        sizes: The minimum size of each node's box.
    """
    sources_by_target: list[list[int]] = [[] for _ in graph.nodes]
    targets_by_source: list[list[int]] = [[] for _ in graph.nodes]
    for edge in graph.edges:
        sources_by_target[edge.target].append(edge.source)
        targets_by_source[edge.source].append(edge.target)
    order = _sort_topologically(sources_by_target, targets_by_source)
    if order is None:
        return _compute_column_layout(graph.edges, sizes, range(len(graph.nodes)))
    non_root_indices = order[:-1]  # The root of a tree is last in topological order.
    is_tree = all(len(targets_by_source[node_index]) == 1 for node_index in non_root_indices)
    has_branches = any(len(sources) > 1 for sources in sources_by_target)
    if is_tree and has_branches:
        return _compute_tree_layout(graph.edges, sizes, order, sources_by_target)
    return _compute_column_layout(graph.edges, sizes, order)


def _sort_topologically(sources_by_target: list[list[int]], targets_by_source: list[list[int]]) -> list[int] | None:
    """Return the node indices in topological order, lowest first among ties, or None if the graph has a cycle."""
    in_degrees = [len(sources) for sources in sources_by_target]
    ready_indices = [node_index for node_index, in_degree in enumerate(in_degrees) if in_degree == 0]
    order = []
    while ready_indices:
        node_index = heapq.heappop(ready_indices)
        order.append(node_index)
        for target in targets_by_source[node_index]:
            in_degrees[target] -= 1
            if in_degrees[target] == 0:
                heapq.heappush(ready_indices, target)
    return order if len(order) == len(in_degrees) else None


def _compute_column_layout(edges: Sequence[GraphEdge], sizes: Sequence[Size], order: Sequence[int]) -> Layout:
    width = max(size.width for size in sizes)
    box_by_node = {}
    top = 0.0
    for node_index in order:
        box_by_node[node_index] = Box(0, top, width, sizes[node_index].height)
        top = box_by_node[node_index].bottom + _ROW_GAP
    boxes = [box_by_node[node_index] for node_index in range(len(sizes))]

    row_by_node = {node_index: row for row, node_index in enumerate(order)}
    curves = []
    for edge in edges:
        source = boxes[edge.source]
        target = boxes[edge.target]
        row_distance = row_by_node[edge.target] - row_by_node[edge.source]
        if row_distance == 1:
            curves.append(_create_downward_curve(source, target, entry_fraction=0.5))
        else:
            is_on_left = row_by_node[edge.source] % 2 == 0  # Alternating sides reduces crossings.
            curves.append(_create_side_arc(source, target, abs(row_distance), is_on_left=is_on_left))
    return Layout(boxes, curves)


def _create_side_arc(source: Box, target: Box, row_distance: int, *, is_on_left: bool) -> Curve:
    # Longer arcs extend further, so that they nest. The growth is sublinear, so that deep networks stay narrow.
    control_offset = _ARC_BASE_OFFSET + _ARC_OFFSET_SCALE * max(row_distance, 1) ** _ARC_OFFSET_EXPONENT
    side_x = source.left if is_on_left else source.right
    control_x = side_x - control_offset if is_on_left else side_x + control_offset
    start_y = source.top + _ARC_START_FRACTION * source.height
    end_y = target.top + _ARC_END_FRACTION * target.height
    return (side_x, start_y), (control_x, start_y), (control_x, end_y), (side_x, end_y)


def _create_downward_curve(source: Box, target: Box, entry_fraction: float) -> Curve:
    """Return a curve from the bottom of `source` to the point at `entry_fraction` of the top side of `target`."""
    end_x = target.left + entry_fraction * target.width
    middle_y = (source.bottom + target.top) / 2
    return (source.center_x, source.bottom), (source.center_x, middle_y), (end_x, source.bottom), (end_x, target.top)


def _compute_tree_layout(
    edges: Sequence[GraphEdge], sizes: Sequence[Size], order: Sequence[int], sources_by_target: list[list[int]]
) -> Layout:
    """Give each subtree its own horizontal interval, with its root at the center."""
    subtree_widths = [size.width + _HORIZONTAL_GAP for size in sizes]
    for node_index in order:
        sources_width = sum(subtree_widths[source] for source in sources_by_target[node_index])
        subtree_widths[node_index] = max(subtree_widths[node_index], sources_width)

    center_x_by_node = [0.0] * len(sizes)
    depths = [0] * len(sizes)
    for node_index in reversed(order):
        sources = sources_by_target[node_index]
        left = center_x_by_node[node_index] - sum(subtree_widths[source] for source in sources) / 2
        for source in sources:
            center_x_by_node[source] = left + subtree_widths[source] / 2
            depths[source] = depths[node_index] + 1
            left += subtree_widths[source]

    level_heights = [0.0] * (max(depths) + 1)
    for depth, size in zip(depths, sizes, strict=True):
        level_heights[depth] = max(level_heights[depth], size.height)
    boxes = []
    for center_x, depth, size in zip(center_x_by_node, depths, sizes, strict=True):
        top = sum(height + _LEVEL_GAP for height in level_heights[depth + 1 :])
        boxes.append(Box(center_x, top, size.width, level_heights[depth]))

    curves = []
    for edge in edges:
        siblings = sources_by_target[edge.target]
        entry_fraction = (siblings.index(edge.source) + 1) / (len(siblings) + 1)
        curves.append(_create_downward_curve(boxes[edge.source], boxes[edge.target], entry_fraction))
    return Layout(boxes, curves)
