"""The time to train the paper's cell on one CPU thread, with Archwright and with a node-by-node reference loop."""

import time

import torch
from torch.nn import functional

from archwright.search_spaces.cell.architecture import PREDEFINED_CELLS
from archwright.search_spaces.cell.network import Cell
from archwright.workers.tasks.language_modeling.settings import TextSettings
from benchmarks.reference_models import run_cell_by_node
from benchmarks.speed_table import create_comparison_row
from tests.helpers.training import create_worker

ARCHITECTURE = PREDEFINED_CELLS["nas"]
HIDDEN_SIZES = (64, 200, 650)
REPEAT_COUNT = 11

# The defaults of the `text` task, which the reference loop must match.
SEQUENCE_LENGTH = 35
BATCH_SIZE = 20
LAYER_COUNT = 2
DROPOUT = 0.1
INIT_SCALE_GAIN = 1.6


class _ReferenceCell:
    """A copy of a cell's weights, with one tensor for each matrix, that runs node by node from a zero state."""

    def __init__(self, cell, hidden_size):
        self._w_x = [_copy_as_parameter(matrix) for matrix in cell.w_x]
        self._w_h = [_copy_as_parameter(matrix) for matrix in cell.w_h]
        self._zero_state = torch.zeros(BATCH_SIZE, hidden_size)
        self.params = self._w_x + self._w_h

    def __call__(self, inputs):
        outputs, _ = run_cell_by_node(ARCHITECTURE, self._w_x, self._w_h, inputs, self._zero_state, self._zero_state)
        return outputs


def measure_cells(args):
    """Yield two rows for each hidden size: the cell alone, and a training step of a language model."""
    torch.set_num_threads(1)
    for hidden_size in HIDDEN_SIZES:
        settings = TextSettings(kind="text", data=str(args.data / "ptb"), hidden=hidden_size, train_size=50_000)
        task = create_worker(settings).task
        cell = Cell(ARCHITECTURE, hidden_size, hidden_size, init_scale=INIT_SCALE_GAIN / hidden_size**0.5)
        yield _compare_cell_passes(task, cell, hidden_size)
        yield _compare_training_steps(task, cell, hidden_size)


def _compare_cell_passes(task, cell, hidden_size):
    inputs = torch.randn(SEQUENCE_LENGTH, BATCH_SIZE, hidden_size, requires_grad=True)
    zero_state = torch.zeros(BATCH_SIZE, hidden_size)
    reference_cell = _ReferenceCell(cell, hidden_size)

    def run_archwright_pass():
        with task.create_autocast():
            outputs, _ = cell(inputs, zero_state, zero_state)
        torch.autograd.grad(outputs.sum(), [inputs, *cell.parameters()])

    def run_reference_pass():
        torch.autograd.grad(reference_cell(inputs).sum(), [inputs, *reference_cell.params])

    return _compare_functions(f"ms for the paper's cell, {hidden_size} units", run_archwright_pass, run_reference_pass)


def _compare_training_steps(task, cell, hidden_size):
    model = task.build_model(ARCHITECTURE)
    train_step = task.create_train_step(model)

    # The shape is (SEQUENCE_LENGTH + 1, BATCH_SIZE), since the targets are the inputs shifted by one step.
    token_count = BATCH_SIZE * (SEQUENCE_LENGTH + 1)
    tokens = task.tensors["train"][:token_count].long().view(BATCH_SIZE, -1).T
    embedding = _copy_as_parameter(model.stack.embedding)
    output_bias = _copy_as_parameter(model.output.bias)
    reference_cells = [_ReferenceCell(cell, hidden_size) for _ in range(LAYER_COUNT)]
    params = [embedding, output_bias]
    for reference_cell in reference_cells:
        params += reference_cell.params
    optimizer = torch.optim.Adam(params, lr=0.001)

    def run_archwright_step():
        train_step.train_on_batches([next(task.iterate_batches())])

    def run_reference_step():
        activations = functional.dropout(functional.embedding(tokens[:-1], embedding), DROPOUT)
        for reference_cell in reference_cells:
            activations = functional.dropout(reference_cell(activations), DROPOUT)
        optimizer.zero_grad()
        logits = functional.linear(activations, embedding, output_bias)
        functional.cross_entropy(logits.flatten(0, 1), tokens[1:].flatten()).backward()
        torch.nn.utils.clip_grad_norm_(params, max_norm=1)
        optimizer.step()

    name = f"ms for a language model's step, {hidden_size} units"
    return _compare_functions(name, run_archwright_step, run_reference_step)


def _compare_functions(name, archwright_function, reference_function):
    """Time the two functions alternately, after one warm-up call of each."""
    archwright_function()
    reference_function()
    archwright_durations_ms = []
    reference_durations_ms = []
    for _ in range(REPEAT_COUNT):
        archwright_durations_ms.append(_measure_milliseconds(archwright_function))
        reference_durations_ms.append(_measure_milliseconds(reference_function))
    return create_comparison_row(name, archwright_durations_ms, reference_durations_ms, ".0f")


def _measure_milliseconds(function):
    start_time = time.perf_counter()
    function()
    return 1000 * (time.perf_counter() - start_time)


def _copy_as_parameter(tensor):
    return tensor.detach().clone().requires_grad_()
