import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from archwright.search_spaces.cell.architecture import PREDEFINED_CELLS
from archwright.search_spaces.cell.network import Cell
from archwright.search_spaces.cell.settings import CellSettings
from benchmarks.reference_models import run_cell_by_node

STEP_COUNT = 4
BATCH_SIZE = 2
INPUT_SIZE = 3
HIDDEN_SIZE = 5


def create_inputs():
    """Return random xs, h and c in float64."""
    shapes = [(STEP_COUNT, BATCH_SIZE, INPUT_SIZE), (BATCH_SIZE, HIDDEN_SIZE), (BATCH_SIZE, HIDDEN_SIZE)]
    return [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]


def assert_outputs_and_gradients_close(actual_outputs, expected_outputs, inputs):
    torch.testing.assert_close(actual_outputs, expected_outputs)
    output_gradients = [torch.randn_like(output) for output in actual_outputs]
    actual_gradients = torch.autograd.grad(actual_outputs, inputs, output_gradients, materialize_grads=True)
    expected_gradients = torch.autograd.grad(expected_outputs, inputs, output_gradients, materialize_grads=True)
    torch.testing.assert_close(actual_gradients, expected_gradients)


def test_step_computes_the_papers_figure_5():
    architecture = {
        "nodes": [["add", "tanh"], ["mul", "relu"], ["mul", "sigmoid"]],
        "inject": ["add", "relu"],
        "indices": [1, 0],
    }
    cell = Cell(architecture, INPUT_SIZE, HIDDEN_SIZE, init_scale=1).double()
    xs, h, c = create_inputs()
    x = xs[0]
    # The matrices have the paper's names.
    w1, w3 = cell.w_x
    w2, w4 = cell.w_h
    expected_c = (x @ w3) * (h @ w4)
    expected_h = torch.sigmoid(torch.relu(torch.tanh(x @ w1 + h @ w2) + c) * torch.relu(expected_c))
    torch.testing.assert_close(cell.step(x, h, c), (expected_h, expected_c))


def test_papers_cell_matches_the_values_of_tensorflows_nas_cell():
    cell = Cell(PREDEFINED_CELLS["nas"], input_size=4, hidden_size=6).requires_grad_(False)
    for parameter in cell.parameters():
        parameter.fill_(0.5)
    x = torch.tensor([[1.0], [2.0], [3.0]]).expand(3, 4)
    initial_state = torch.full((3, 6), 0.1)
    [h], c = cell(x[None], initial_state, initial_state)
    assert torch.allclose(h, torch.tensor([[0.5767508], [0.6189357], [0.6273934]]), atol=1e-6)
    assert torch.allclose(c, torch.tensor([[0.7157977], [0.7804162], [0.7945764]]), atol=1e-6)


@pytest.mark.slow
@given(base=st.integers(2, 9), extended=st.booleans(), has_mask=st.booleans(), seed=st.integers(0, 9999))
def test_forward_and_backward_match_a_node_by_node_loop(base, extended, has_mask, seed):
    torch.manual_seed(seed)
    space = CellSettings(kind="cell", base=base, extended=extended).build_space()
    [tokens] = space.sample_tokens(1, len(space.decisions), np.random.default_rng(seed))
    architecture = space.decode(tokens)
    cell = Cell(architecture, INPUT_SIZE, HIDDEN_SIZE, init_scale=0.4).double()
    xs, h, c = create_inputs()
    mask = torch.rand_like(h) if has_mask else None
    matrix_indices = np.argsort(cell.tree.leaf_order)
    w_x = cell.w_x[matrix_indices].unbind()
    w_h = cell.w_h[matrix_indices].unbind()
    expected_outputs = run_cell_by_node(architecture, w_x, w_h, xs, h, c, mask)
    assert_outputs_and_gradients_close(cell(xs, h, c, mask), expected_outputs, [xs, h, c, cell.w_x, cell.w_h])


def test_bfloat16_products_stay_close_to_float32():
    torch.manual_seed(0)
    cell = Cell(PREDEFINED_CELLS["nas"], input_size=32, hidden_size=32, init_scale=0.25)
    xs, output_gradient = torch.randn(2, 35, 4, 32)
    zeros = torch.zeros(4, 32)

    def compute_outputs_and_gradients(*, use_bfloat16):
        with torch.autocast("cpu", torch.bfloat16, enabled=use_bfloat16):
            h_sequence, _ = cell(xs, zeros, zeros)
        return [h_sequence, *torch.autograd.grad(h_sequence, list(cell.parameters()), output_gradient)]

    expected_tensors = compute_outputs_and_gradients(use_bfloat16=False)
    actual_tensors = compute_outputs_and_gradients(use_bfloat16=True)
    for actual, expected in zip(actual_tensors, expected_tensors, strict=True):
        assert 0 < (actual - expected).norm() < 0.05 * expected.norm()


def test_lstm_matches_pytorch():
    cell = Cell(PREDEFINED_CELLS["lstm"], INPUT_SIZE, HIDDEN_SIZE, init_scale=0.5).double()
    reference = torch.nn.LSTM(INPUT_SIZE, HIDDEN_SIZE, bias=False).double()
    pytorch_gate_order = [0, 1, 3, 2]
    weights = {
        "weight_ih_l0": cell.w_x[pytorch_gate_order].transpose(1, 2).flatten(0, 1),
        "weight_hh_l0": cell.w_h[pytorch_gate_order].transpose(1, 2).flatten(0, 1),
    }
    xs, h, c = create_inputs()
    expected_h_sequence, (_, [expected_c]) = torch.func.functional_call(reference, weights, (xs, (h[None], c[None])))
    assert_outputs_and_gradients_close(
        cell(xs, h, c), (expected_h_sequence, expected_c), [xs, h, c, cell.w_x, cell.w_h]
    )
