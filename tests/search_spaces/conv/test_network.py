import json

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from archwright.search_spaces.conv.network import ConvNetwork
from archwright.search_spaces.conv.settings import ConvSettings
from archwright.workers.profiling.parameters import count_parameters
from benchmarks.reference_models import ReferenceConvNetwork

# The result of the paper's first search. Each row has a layer's filter size, filter count and inputs.
PAPER_V1_LAYERS = [
    ((3, 3), 36, []),
    ((3, 3), 48, [1]),
    ((3, 3), 36, [1, 2]),
    ((5, 5), 36, [1, 2, 3]),
    ((3, 7), 48, [3, 4]),
    ((7, 7), 48, [2, 3, 4, 5]),
    ((7, 7), 48, [2, 3, 4, 5, 6]),
    ((7, 3), 36, [1, 6, 7]),
    ((7, 1), 36, [1, 5, 6, 8]),
    ((7, 7), 36, [1, 3, 4, 5, 6, 7, 8, 9]),
    ((5, 7), 36, [1, 2, 5, 6, 7, 8, 9, 10]),
    ((7, 7), 48, [1, 2, 3, 4, 6, 11]),
    ((7, 5), 48, [1, 3, 6, 7, 8, 9, 10, 11, 12]),
    ((7, 5), 48, [3, 7, 12, 13]),
    ((7, 5), 48, [6, 7, 11, 12, 13, 14]),
]
SPACE_SETTINGS = st.fixed_dictionaries(
    {
        "layers": st.integers(1, 6),
        "heights": st.sampled_from([[1, 3, 5, 7], [2, 4]]),
        "filters": st.just([2, 5]),
        "strides": st.sampled_from([[1], [2], [1, 2, 3]]),
        "types": st.sampled_from([["conv"], ["conv", "max_pool", "avg_pool", "batch_norm", "local_norm"]]),
        "skips": st.sampled_from(["search", "search", "all", "none"]),
        "block": st.integers(1, 3),
        "pool_after": st.sampled_from([[], [1], [2, 4]]),
        "learning_rates": st.sampled_from([[], [0.1, 0.01]]),
        "extra_filters": st.integers(0, 1),
    }
).filter(lambda settings: max(settings["pool_after"], default=0) <= settings["layers"])


def create_conv_layer(size, filters, inputs, stride=1):
    return {"type": "conv", "size": list(size), "stride": [stride, stride], "filters": filters, "inputs": inputs}


def build_space(**settings):
    return ConvSettings(kind="conv", **settings).build_space()


def compute_gradients(network, images):
    return torch.autograd.grad(network(images).square().sum(), list(network.parameters()))


@pytest.fixture
def paper_architecture():
    return {"layers": [create_conv_layer(*layer) for layer in PAPER_V1_LAYERS]}


def test_papers_network_has_its_published_size(paper_architecture):
    assert count_parameters(ConvNetwork(paper_architecture, channel_count=3, class_count=10)) == 4_201_630


def test_papers_network_lies_in_the_space(paper_architecture):
    space = build_space(layers=15)
    assert space.decode(space.encode(paper_architecture)) == paper_architecture


@pytest.mark.slow
@given(SPACE_SETTINGS, st.integers(0, 999), st.sampled_from([(1, 25, 37), (3, 8, 8), (3, 1, 2)]))
def test_any_sample_round_trips_and_has_finite_gradients(settings, seed, image_shape):
    space = build_space(**settings)
    for tokens in space.sample_tokens(2, len(space.decisions), np.random.default_rng(seed)).tolist():
        architecture = json.loads(json.dumps(space.decode(tokens)))
        assert list(space.encode(architecture)) == tokens
        network = ConvNetwork(architecture, channel_count=image_shape[0], class_count=4)
        gradients = compute_gradients(network, torch.randn(3, *image_shape))
        assert all(gradient.isfinite().all() for gradient in gradients)


@pytest.mark.slow
@given(st.lists(st.integers(1, 6), min_size=1, max_size=3, unique=True), st.integers(0, 999))
def test_separate_convolutions_equal_the_convolution_of_concatenated_inputs(filter_sizes, seed):
    space = build_space(layers=5, heights=filter_sizes, widths=filter_sizes, strides=[1, 2, 3], filters=[2, 3])
    [tokens] = space.sample_tokens(1, len(space.decisions), np.random.default_rng(seed))
    architecture = space.decode(tokens)
    torch.manual_seed(seed)
    network = ConvNetwork(architecture, 1, 2).double()
    reference = ReferenceConvNetwork(architecture, 1, 2).double()
    reference.load_state_dict(network.state_dict())
    images = torch.randn(4, 1, 11, 14, dtype=torch.float64)
    torch.testing.assert_close(network(images), reference(images))
    torch.testing.assert_close(compute_gradients(network, images), compute_gradients(reference, images))
    torch.testing.assert_close(network.eval()(images), reference.eval()(images))


@pytest.mark.parametrize("channel_count", [1, 3, 12])
@pytest.mark.parametrize(("size", "stride"), [((1, 1), 2), ((1, 1), 3), ((1, 3), 2), ((1, 1), 1)])
def test_float32_cpu_kernels_match_float64_gradients(channel_count, size, stride):
    architecture = {"layers": [create_conv_layer(size, 6, [], stride), create_conv_layer(size, 4, [1], stride)]}
    torch.manual_seed(0)
    network = ConvNetwork(architecture, channel_count, class_count=2).to(memory_format=torch.channels_last)
    images = torch.randn(16, 36, 36, channel_count).permute(0, 3, 1, 2)
    actual = compute_gradients(network, images)
    expected = compute_gradients(network.double(), images.double())
    torch.testing.assert_close(actual, expected, rtol=0.01, atol=0.01, check_dtype=False)
