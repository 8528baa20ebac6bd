import pytest

from archwright import InputError
from archwright.search_spaces.cell.architecture import PREDEFINED_CELLS, parse_cell
from archwright.search_spaces.cell.settings import CellSettings

SMALL_CELL = {"nodes": [["add", "tanh"], ["max", "sin"], ["mul", "relu"]], "inject": ["add", "relu"], "indices": [1, 0]}


def build_space(**settings):
    return CellSettings(kind="cell", **settings).build_space()


def test_default_space_has_the_papers_size():
    space = build_space()
    node_count = 15
    operation_pair_count = node_count + 1  # Each node and the injection has a [combiner, activation] pair.
    values_per_pair = 2 * 4  # Combiners times activations.
    node_index_count = 2
    assert len(space.decisions) == 2 * operation_pair_count + node_index_count
    assert space.size == values_per_pair**operation_pair_count * node_count**node_index_count


def test_default_space_contains_the_papers_cell():
    space = build_space()
    assert space.decode(space.encode(PREDEFINED_CELLS["nas"])) == PREDEFINED_CELLS["nas"]


def test_encode_rejects_a_tree_of_another_size():
    with pytest.raises(InputError, match="nodes must have 15 entries, got 3"):
        build_space().encode(SMALL_CELL)


def test_listed_cells_are_deduplicated():
    assert build_space(cells=["lstm", "NAS", PREDEFINED_CELLS["nas"]]).size == 2


def test_resolve_references_replaces_names_and_jobs():
    settings = CellSettings(kind="cell", cells=["job:words", "lstm"])
    best_architectures = {"words": SMALL_CELL}
    resolved_settings, baselines = settings.resolve_references(["lstm", "job:words"], best_architectures.get)
    assert resolved_settings.cells == [SMALL_CELL, {"cell": "lstm"}]
    assert baselines == [{"cell": "lstm"}, SMALL_CELL]


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("gru", "'gru' is not a cell"),
        (SMALL_CELL | {"nodes": [["add", "tanh"]] * 4}, "is not a cell"),
        (SMALL_CELL | {"inject": "add"}, "is not a cell"),
        (SMALL_CELL | {"inject": ["sub", "relu"]}, "inject.combiner is 'sub'"),
        (SMALL_CELL | {"nodes": [["add", "gelu"]] * 3}, "0.activation is 'gelu'"),
        (SMALL_CELL | {"indices": [0, 3]}, r"indices is 3, which is not one of \[0, 1, 2\]"),
    ],
)
def test_parse_cell_rejects_an_invalid_cell(cell, message):
    with pytest.raises(InputError, match=message):
        parse_cell(cell)


def test_graph_shows_the_tree_and_both_uses_of_c():
    graph = build_space().to_graph(SMALL_CELL)
    assert [node.label.splitlines() for node in graph.nodes] == [
        ["add(Wx, W'h)", "tanh", "add old c, relu"],
        ["max(Wx, W'h)", "= new c", "sin"],
        ["mul", "relu"],
        ["new h"],
    ]
    assert [(edge.source, edge.target) for edge in graph.edges] == [(0, 2), (1, 2), (2, 3)]
