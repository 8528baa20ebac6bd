import pytest
import torch
from torch import nn

from archwright.workers.profiling.flops import count_flops, count_unfused_flops

TOKEN_COUNT = 5
WIDTH = 8
FEEDFORWARD_WIDTH = 16


@pytest.mark.parametrize("count_module_flops", [count_flops, count_unfused_flops])
def test_flop_counters_count_convolutions_and_linear_layers(count_module_flops):
    module = nn.Sequential(nn.Conv2d(4, 8, kernel_size=3, stride=2, groups=2), nn.Flatten(), nn.Linear(72, 10))
    # The convolution has 8 x 3 x 3 outputs, each of which reads 2 x 3 x 3 inputs.
    convolution_output_count = 8 * 3 * 3
    multiply_add_count = convolution_output_count * (2 * 3 * 3) + convolution_output_count * 10
    assert count_module_flops(module, (torch.ones(1, 4, 8, 8),)) == 2 * multiply_add_count


@pytest.mark.parametrize(
    ("module", "multiply_adds_per_token"),
    [
        # Four gates, each with an input matrix and a recurrent matrix.
        (nn.LSTM(WIDTH, WIDTH, batch_first=True), 8 * WIDTH**2),
        (
            nn.TransformerEncoderLayer(WIDTH, 2, FEEDFORWARD_WIDTH, batch_first=True),
            # Four attention projections, two attention products, and two feed-forward layers.
            4 * WIDTH**2 + 2 * TOKEN_COUNT * WIDTH + 2 * WIDTH * FEEDFORWARD_WIDTH,
        ),
    ],
    ids=["lstm", "transformer"],
)
def test_count_flops_includes_layers_with_fused_kernels(module, multiply_adds_per_token):
    inputs = (torch.ones(1, TOKEN_COUNT, WIDTH),)
    assert count_flops(module.eval(), inputs) == 2 * TOKEN_COUNT * multiply_adds_per_token


def test_count_flops_enables_the_fused_kernels_again():
    count_flops(nn.Linear(2, 2), (torch.ones(1, 2),))
    assert torch.backends.mha.get_fastpath_enabled()
    assert torch.backends.mkldnn.enabled
