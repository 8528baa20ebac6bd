import pytest

from archwright.search_spaces.graph import ArchitectureGraph


def test_from_labels_chains_the_nodes_in_the_stored_format():
    graph = ArchitectureGraph.from_labels(["a", "b", "c"], skip_edges=[(0, 2)])
    assert graph.model_dump(by_alias=True) == {
        "nodes": [{"label": label, "style": "primary"} for label in "abc"],
        "edges": [{"source": 0, "target": 1}, {"source": 1, "target": 2}, {"source": 0, "target": 2}],
    }


def test_graph_rejects_an_edge_to_a_missing_node():
    with pytest.raises(ValueError, match=r"edge \(0, 2\) must have indices less than the node count, 2"):
        ArchitectureGraph.from_labels(["a", "b"], skip_edges=[(0, 2)])
