"""The PyTorch module of a cell architecture."""

from typing import override

import torch
from torch import Tensor, nn

from archwright.search_spaces.base import Architecture
from archwright.search_spaces.cell.architecture import is_lstm
from archwright.search_spaces.cell.recurrence import Recurrence, compute_leaf_projections
from archwright.search_spaces.cell.tree import LstmGates, Tree, split_into_groups
from archwright.search_spaces.recurrent_cell import RecurrentCell


class Cell(RecurrentCell):
    """A searched cell or an LSTM. As in the paper, it has no biases.

    `w_x[i]` and `w_h[i]` project x and h for the leaf `tree.leaf_order[i]`. Those two attribute names are the keys of
    stored weights.

    Args:
        architecture: An architecture in the format of the cell space.
        input_size: The size of x.
        hidden_size: The size of h and of c.
        init_scale: Weights are initialized uniformly in [-init_scale, init_scale].
    """

    def __init__(self, architecture: Architecture, input_size: int, hidden_size: int, init_scale: float = 0.1) -> None:
        super().__init__()
        self.tree = LstmGates() if is_lstm(architecture) else Tree(architecture)
        leaf_count = self.tree.leaf_count
        self.w_x = nn.Parameter(torch.empty(leaf_count, input_size, hidden_size).uniform_(-init_scale, init_scale))
        self.w_h = nn.Parameter(torch.empty(leaf_count, hidden_size, hidden_size).uniform_(-init_scale, init_scale))

    @override
    def step(self, x: Tensor, h: Tensor, c: Tensor) -> tuple[Tensor, Tensor]:
        x_groups = split_into_groups(compute_leaf_projections(x, self.w_x), self.tree.group_sizes)
        h_groups = split_into_groups(compute_leaf_projections(h, self.w_h), self.tree.group_sizes)
        return self.tree(x_groups, h_groups, c)

    @override
    def forward(self, xs: Tensor, h: Tensor, c: Tensor, mask: Tensor | None = None) -> tuple[Tensor, Tensor]:
        # One matrix product projects the inputs of all time steps for all leaves.
        concatenated_w_x = self.w_x.transpose(0, 1).flatten(1)
        leaf_count, hidden_size, _ = self.w_h.shape
        x_projections = (xs @ concatenated_w_x).unflatten(2, (leaf_count, hidden_size))
        with torch.autocast(xs.device.type, enabled=False):
            h_sequence, c = Recurrence.apply(self.tree, x_projections, self.w_h.to(x_projections.dtype), h, c, mask)
        return h_sequence, c
