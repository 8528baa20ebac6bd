from itertools import combinations

import numpy as np
import pytest
from matplotlib.bezier import BezierSegment

from archwright.reporting.graph_layout import Size, compute_layout
from archwright.search_spaces.graph import ArchitectureGraph, GraphEdge, GraphNode

SIZES = [Size(1.0, 0.3), Size(0.4, 0.6), Size(2.5, 0.3), Size(0.7, 0.45), Size(0.5, 0.3), Size(3.0, 0.3)]
EDGES_BY_TOPOLOGY = {
    "chain with skips": [(0, 1), (1, 2), (2, 3), (3, 4), (4, 5), (0, 3), (1, 5), (2, 4)],
    "unbalanced tree": [(0, 4), (1, 4), (2, 4), (4, 5), (3, 5)],
    "reversed chain": [(5, 4), (4, 3), (3, 2), (2, 1), (1, 0)],
    "cycles": [(0, 1), (1, 2), (2, 0), (3, 3), (4, 5), (5, 4)],
    "disconnected": [(0, 2), (1, 2)],
}
ACYCLIC_TOPOLOGIES = [topology for topology in EDGES_BY_TOPOLOGY if topology != "cycles"]
TOLERANCE = 1e-9


def compute_example_layout(topology):
    edges = [GraphEdge(source=source, target=target) for source, target in EDGES_BY_TOPOLOGY[topology]]
    return compute_layout(ArchitectureGraph(nodes=[GraphNode(label="")] * len(SIZES), edges=edges), SIZES)


def is_inside(point, box, margin):
    x, y = point
    return box.left - margin < x < box.right + margin and box.top - margin < y < box.bottom + margin


@pytest.mark.parametrize("topology", EDGES_BY_TOPOLOGY)
def test_boxes_do_not_overlap(topology):
    for first, second in combinations(compute_example_layout(topology).boxes, 2):
        are_side_by_side = first.right < second.left or second.right < first.left
        are_stacked = first.bottom < second.top or second.bottom < first.top
        assert are_side_by_side or are_stacked


@pytest.mark.parametrize("topology", EDGES_BY_TOPOLOGY)
def test_curves_join_their_nodes_without_crossing_a_box(topology):
    layout = compute_example_layout(topology)
    for (source, target), curve in zip(EDGES_BY_TOPOLOGY[topology], layout.curves, strict=True):
        points = BezierSegment(curve)(np.linspace(0, 1, 20))
        assert is_inside(points[0], layout.boxes[source], TOLERANCE)
        assert is_inside(points[-1], layout.boxes[target], TOLERANCE)
        assert not any(is_inside(point, box, -TOLERANCE) for point in points for box in layout.boxes)


@pytest.mark.parametrize("topology", ACYCLIC_TOPOLOGIES)
def test_edges_of_an_acyclic_graph_point_downward(topology):
    boxes = compute_example_layout(topology).boxes
    assert all(boxes[source].bottom < boxes[target].top for source, target in EDGES_BY_TOPOLOGY[topology])


def test_siblings_in_a_tree_share_a_level_in_edge_order():
    first, second, third = compute_example_layout("unbalanced tree").boxes[:3]
    assert first.top == second.top == third.top
    assert first.center_x < second.center_x < third.center_x
