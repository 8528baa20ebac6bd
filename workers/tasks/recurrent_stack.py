"""The layers that the language and translation models share. Their attribute names are keys of stored weights."""

import math
from collections.abc import Callable
from typing import override

import torch
from torch import Tensor, nn
from torch.nn import functional

from archwright.search_spaces.recurrent_cell import RecurrentCell
from archwright.workers.tasks.recurrent_settings import RecurrentSettings

_INIT_SCALE_GAIN = 1.6  # The default of `task.init_scale` is this divided by the square root of the hidden size.
_RANDOM_STATE_DIVISOR = 10
_UNIGRAM_PSEUDOCOUNT = 0.5  # Additive smoothing, so that an unseen token has a finite log-frequency.
_BATCH_NORM_EPSILON = 1e-8
_BATCH_NORM_INITIAL_SCALE = 0.5

CellFactory = Callable[[int, float], RecurrentCell]
"""Builds an untrained cell, given its hidden size and the scale of its initial weights."""


class RecurrentStack(nn.Module):
    """An embedding followed by a stack of recurrent cells.

    The hidden state `h` and the cell state `c` each have shape (layer_count, batch_size, hidden_size).

    Args:
        build_cell: Builds each layer's cell.
        vocabulary_size: The number of embeddings.
        hidden_size: The width of the embeddings and the cells.
        settings: Gives the layer count, the dropout rate and the scale of the initial weights.
        use_batch_norm: Whether to batch-normalize each layer's output.
    """

    def __init__(
        self,
        build_cell: CellFactory,
        vocabulary_size: int,
        hidden_size: int,
        settings: RecurrentSettings,
        *,
        use_batch_norm: bool = False,
    ) -> None:
        super().__init__()
        init_scale = settings.init_scale or _INIT_SCALE_GAIN / math.sqrt(hidden_size)
        self.embedding = nn.Parameter(torch.empty(vocabulary_size, hidden_size).uniform_(-init_scale, init_scale))
        self.cells = nn.ModuleList(build_cell(hidden_size, init_scale) for _ in range(settings.layers))
        self.norms = nn.ModuleList(
            _create_batch_norm(hidden_size) if use_batch_norm else nn.Identity() for _ in self.cells
        )
        self.dropout = nn.Dropout(settings.dropout)

    def create_zero_state(self, batch_size: int) -> Tensor:
        """Return the initial value of `h` or `c`."""
        return self.embedding.new_zeros(len(self.cells), batch_size, self.embedding.shape[1])

    def create_random_state(self, batch_size: int) -> Tensor:
        """Return a small random `h` or `c`, as an example input for profiling and export."""
        return torch.rand_like(self.create_zero_state(batch_size)) / _RANDOM_STATE_DIVISOR

    def run_sequence(
        self, tokens: Tensor, h: Tensor, c: Tensor, recurrent_dropout: float = 0.0
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Run over `tokens` of shape (step_count, batch_size), with dropout in training mode.

        Returns:
            The top layer's outputs with shape (step_count, batch_size, hidden_size), and the final `h` and `c`.
        """
        features = self.dropout(functional.embedding(tokens, self.embedding))
        final_hidden_states = []
        final_cell_states = []
        for cell, norm, initial_h, initial_c in zip(self.cells, self.norms, h, c, strict=True):
            dropout_mask = None
            if recurrent_dropout and self.training:
                dropout_mask = functional.dropout(torch.ones_like(initial_h), recurrent_dropout)
            outputs, final_c = cell(features, initial_h, initial_c, dropout_mask)
            final_hidden_states.append(outputs[-1])
            final_cell_states.append(final_c)
            normalized_outputs = norm(outputs.flatten(0, 1)).view_as(outputs)
            features = self.dropout(normalized_outputs)
        return features, torch.stack(final_hidden_states), torch.stack(final_cell_states)

    @override
    def forward(self, token: Tensor, h: Tensor, c: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Run one time step without dropout, and return the top layer's output with the next `h` and `c`."""
        features = functional.embedding(token, self.embedding)
        next_hidden_states = []
        next_cell_states = []
        for layer_index, cell in enumerate(self.cells):
            assert isinstance(cell, RecurrentCell)
            next_h, next_c = cell.step(features, h[layer_index], c[layer_index])
            next_hidden_states.append(next_h)
            next_cell_states.append(next_c)
            features = self.norms[layer_index](next_h)
        return features, torch.stack(next_hidden_states), torch.stack(next_cell_states)


def create_output_layer(stack: RecurrentStack, *, tie_weights: bool) -> nn.Linear:
    """Return the projection from the output of `stack` to its vocabulary, optionally tied to its embedding."""
    vocabulary_size, hidden_size = stack.embedding.shape
    layer = nn.Linear(hidden_size, vocabulary_size)
    nn.init.zeros_(layer.bias)
    if tie_weights:
        layer.weight = stack.embedding
    return layer


@torch.no_grad()
def initialize_unigram_bias(output_layer: nn.Linear, tokens: Tensor) -> None:
    """Set the layer's bias to the log-frequencies of `tokens`, so that training doesn't have to learn them."""
    smoothed_counts = tokens.bincount(minlength=output_layer.out_features) + _UNIGRAM_PSEUDOCOUNT
    output_layer.bias.copy_((smoothed_counts / smoothed_counts.mean()).log())


def _create_batch_norm(hidden_size: int) -> nn.BatchNorm1d:
    # Most random cells have a nearly constant output, and many can be trained only if that output is standardized.
    # Standardizing so small a variance requires an epsilon far below torch's default.
    norm = nn.BatchNorm1d(hidden_size, eps=_BATCH_NORM_EPSILON)
    nn.init.constant_(norm.weight, _BATCH_NORM_INITIAL_SCALE)
    return norm
