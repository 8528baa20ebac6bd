import json

import numpy as np
import pytest

from archwright.search_spaces.registry import parse_space_settings

ARCHITECTURE = {
    "layers": [
        {"type": "conv", "size": [3, 5], "stride": [1, 1], "filters": 8, "inputs": []},
        {"type": "max_pool", "size": [2, 2], "stride": [2, 1], "inputs": []},
        {"type": "batch_norm", "inputs": [1]},
    ],
    "learning_rate": 0.1,
}


def build_space(**settings):
    return parse_space_settings({"kind": "conv", **settings}).build_space()


def sample_layers(space, architecture_count=0):
    [tokens] = space.sample_tokens(1, space.count_active_decisions(architecture_count), np.random.default_rng(0))
    return space.decode(tokens)["layers"]


def test_size_counts_skip_connections():
    height_combinations = 2**3
    skip_combinations = 2**3
    assert (
        build_space(layers=3, heights=[1, 3], widths=[3], filters=[8]).size == height_combinations * skip_combinations
    )


def test_size_counts_only_the_decisions_of_each_layer_type():
    space = build_space(layers=2, heights=[1, 3], widths=[3], filters=[8, 16], types=["conv", "max_pool", "batch_norm"])
    layer_variant_count = 4 + 2 + 1  # Convolutions, pools and batch normalization.
    architectures = {json.dumps(space.decode(tokens)) for tokens in space.enumerate_tokens(len(space.decisions))}
    skip_combinations = 2
    assert space.size == len(architectures) == skip_combinations * layer_variant_count**2


@pytest.mark.parametrize(("architecture_count", "depth"), [(0, 6), (1599, 6), (1600, 8), (3200, 10), (12_800, 20)])
def test_depth_follows_the_papers_schedule(architecture_count, depth):
    assert len(sample_layers(build_space(layers=6, grow={"to": 20}), architecture_count)) == depth


def test_depth_increases_early_when_a_depth_is_exhausted():
    space = build_space(layers=1, grow={"to": 2}, heights=[1, 3], widths=[3], filters=[8], skips="none")
    assert [len(sample_layers(space, architecture_count)) for architecture_count in range(4)] == [1, 1, 2, 2]
    assert space.size == 2 + 4  # The architectures of depth 1 and of depth 2.


def test_dense_blocks_are_fixed_and_no_connection_bypasses_a_pool():
    layers = sample_layers(build_space(layers=6, block=3, pool_after=[3]))
    assert [layer["inputs"] for layer in layers] == [[], [1], [1, 2], [3], [4], [5], [5, 6]]


def test_format_architecture_shows_every_property():
    expected = "3x5:8 | max_pool 2x2/2x1 | batch_norm<1; learning_rate=0.1"
    assert build_space().format_architecture(ARCHITECTURE) == expected


def test_graph_connects_the_image_and_the_classifier():
    graph = build_space().to_graph(ARCHITECTURE)
    assert [node.label for node in graph.nodes] == [
        "image",
        "1. conv 3 x 5, 8 filters",
        "2. max pool 2 x 2, stride 2 x 1",
        "3. batch norm",
        "average pool, classifier",
    ]
    assert [(edge.source, edge.target) for edge in graph.edges] == [(0, 1), (0, 2), (1, 3), (2, 4), (3, 4)]
