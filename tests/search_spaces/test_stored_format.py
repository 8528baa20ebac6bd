"""Journals store tokens and blobs store weights by key, so both must keep the meaning that they had in format 1.

format_1_spaces.json was written by the code of commit 722c544, and must not be regenerated.
"""

import json
from pathlib import Path

import pytest

from archwright.search_spaces.base import FeedForwardSpace, NetworkSpec
from archwright.search_spaces.cell.architecture import PREDEFINED_CELLS
from archwright.search_spaces.cell.tree import Tree
from archwright.search_spaces.registry import parse_space_settings

RECORDS = json.loads(Path(__file__).with_name("format_1_spaces.json").read_text())


def build_space(name):
    return parse_space_settings(RECORDS[name]["settings"]).build_space()


@pytest.mark.parametrize("name", RECORDS)
def test_decisions_and_values_keep_their_order(name):
    decisions = [[decision.name, list(decision.values)] for decision in build_space(name).decisions]
    assert decisions == RECORDS[name]["decisions"]


@pytest.mark.parametrize("name", RECORDS)
def test_stored_tokens_decode_to_the_same_json(name):
    architecture = build_space(name).decode(RECORDS[name]["tokens"])
    assert json.dumps(architecture) == json.dumps(RECORDS[name]["architecture"])


@pytest.mark.parametrize("name", [name for name, record in RECORDS.items() if record["weight_shapes"]])
def test_weights_keep_their_keys_and_shapes(name):
    space = build_space(name)
    architecture = RECORDS[name]["architecture"]
    if isinstance(space, FeedForwardSpace):
        model = space.build_network(architecture, NetworkSpec(input_shape=(3, 8, 8), output_count=4))
    else:
        model = space.build_cell(architecture, width=5, init_scale=0.1)
    shapes = [(key, list(tensor.shape)) for key, tensor in model.state_dict().items()]
    assert shapes == list(RECORDS[name]["weight_shapes"].items())


def test_cell_matrices_keep_their_leaf_order():
    assert Tree(PREDEFINED_CELLS["nas"]).leaf_order == [1, 0, 2, 5, 7, 4, 6, 3]
