"""What strategies, tasks and the report require of a search space, for every registered space and the example's."""

import json
import pickle
from contextlib import chdir
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
import torch

from archwright.reporting.architecture_diagram import draw_graph
from archwright.search_spaces.base import UNUSED, FeedForwardSpace, NetworkSpec, RecurrentSpace, to_token_tuples
from archwright.search_spaces.graph import ArchitectureGraph
from archwright.search_spaces.registry import SPACES, parse_space_settings


def list_registered_kinds(base_class):
    return [kind for kind in SPACES.list_names() if issubclass(SPACES.get_class(kind), base_class)]


EXAMPLE_KIND = "custom_space.py:MlpSpace"
KINDS = [*SPACES.list_names(), EXAMPLE_KIND]
FEED_FORWARD_KINDS = [*list_registered_kinds(FeedForwardSpace), EXAMPLE_KIND]
RECURRENT_KINDS = list_registered_kinds(RecurrentSpace)
# A space that is not listed here is tested with its default settings.
OPTIONS_BY_KIND = {
    "conv": {"layers": 2, "heights": [1, 3], "widths": [3], "filters": [2, 4], "types": ["conv", "batch_norm"]},
    "cell": {"base": 2},
    "choices": {"choices": {"op": ["conv", "pool"], "size": {"low": 1, "high": 5, "when": {"op": "conv"}}}},
}
MAX_ENUMERATED_COUNT = 1000


@pytest.fixture(scope="module", autouse=True)
def job_directory():
    with chdir(Path(__file__).parents[2] / "examples"):
        yield


@pytest.fixture(scope="module", params=KINDS)
def space(request, job_directory):
    return parse_space_settings({"kind": request.param, **OPTIONS_BY_KIND.get(request.param, {})}).build_space()


@pytest.fixture
def samples(space):
    return space.sample_tokens(20, len(space.decisions), np.random.default_rng(0))


@pytest.fixture
def architecture(space, samples):
    return space.decode(samples[0])


def test_settings_rebuild_the_same_decisions_from_json_and_from_a_pickle(space):
    from_json = parse_space_settings(json.loads(space.settings.model_dump_json()))
    from_pickle = pickle.loads(pickle.dumps(space.settings))
    assert from_json.build_space().decisions == space.decisions
    assert from_pickle.build_space().decisions == space.decisions


def test_samples_round_trip_through_json(space, samples):
    for tokens in to_token_tuples(samples):
        assert space.encode(json.loads(json.dumps(space.decode(tokens)))) == tokens


def test_is_complete_detects_a_missing_decision(space, samples):
    for tokens in to_token_tuples(samples):
        assert space.is_complete(tokens)
        assert not space.is_complete((UNUSED, *tokens[1:]))


def test_mutation_gives_a_different_complete_architecture(space, samples):
    mutations = space.mutate_tokens(samples, len(space.decisions), np.random.default_rng(1))
    for original, mutation in zip(to_token_tuples(samples), to_token_tuples(mutations), strict=True):
        assert space.is_complete(mutation)
        assert space.decode(mutation) != space.decode(original)


def test_enumeration_yields_size_distinct_architectures(space):
    enumerated_tokens = islice(space.enumerate_tokens(len(space.decisions)), MAX_ENUMERATED_COUNT)
    architectures = {json.dumps(space.decode(tokens)) for tokens in enumerated_tokens}
    assert len(architectures) == min(space.size, MAX_ENUMERATED_COUNT)


def test_descriptions_are_single_lines_that_distinguish_architectures(space, samples):
    distinct_samples = set(to_token_tuples(samples))
    descriptions = {space.format_architecture(space.decode(tokens)) for tokens in distinct_samples}
    assert len(descriptions) == len(distinct_samples)
    assert all(len(description.splitlines()) == 1 for description in descriptions)


def test_chart_groups_partition_the_decisions(space):
    charted_indices = sorted(index for group in space.get_chart_groups() for index in group)
    assert charted_indices == list(range(len(space.decisions)))


@pytest.mark.parametrize("space", FEED_FORWARD_KINDS + RECURRENT_KINDS, indirect=True)
def test_graph_is_drawn_from_its_stored_form(space, architecture):
    graph = space.to_graph(architecture)
    stored_graph = ArchitectureGraph.model_validate_json(graph.model_dump_json(by_alias=True))
    [axes] = draw_graph(stored_graph).axes
    assert [text.get_text() for text in axes.texts] == [node.label for node in graph.nodes]


@pytest.mark.parametrize("space", FEED_FORWARD_KINDS, indirect=True)
def test_network_has_the_specified_outputs_and_uses_every_parameter(space, architecture):
    network = space.build_network(architecture, NetworkSpec(input_shape=(3, 6, 7), output_count=5))
    outputs = network(torch.randn(2, 3, 6, 7))
    assert outputs.shape == (2, 5)
    outputs.square().sum().backward()
    assert all(parameter.grad is not None for parameter in network.parameters())


@pytest.mark.parametrize("space", RECURRENT_KINDS, indirect=True)
def test_cell_forward_equals_repeated_steps(space, architecture):
    cell = space.build_cell(architecture, width=4, init_scale=0.5).double()
    xs = torch.randn(3, 2, 4, dtype=torch.float64)
    h, c = torch.randn(2, 2, 4, dtype=torch.float64)
    actual_h_sequence, actual_c = cell(xs, h, c)
    for x, actual_h in zip(xs, actual_h_sequence, strict=True):
        h, c = cell.step(x, h, c)
        torch.testing.assert_close(actual_h, h)
    torch.testing.assert_close(actual_c, c)
