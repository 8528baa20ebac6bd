"""The interface between a space of recurrent cells and the tasks that train them."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn


class RecurrentCell(nn.Module, ABC):
    """A recurrent layer with a hidden state `h` and a cell state `c`, each with shape (batch_size, hidden_size).

    A subclass implements `step`, and may override `forward` with a faster equivalent.
    """

    @abstractmethod
    def step(self, x: Tensor, h: Tensor, c: Tensor) -> tuple[Tensor, Tensor]:
        """Return the next `h` and `c` for an input `x` with shape (batch_size, input_size)."""

    def forward(self, xs: Tensor, h: Tensor, c: Tensor, mask: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Run the cell over a sequence.

        Args:
            xs: The inputs, with shape (step_count, batch_size, input_size).
            h: The initial hidden state.
            c: The initial cell state.
            mask: A recurrent dropout mask with the shape of `h`, which multiplies `h` before each step.

        Returns:
            Every step's `h`, with shape (step_count, batch_size, hidden_size), and the last `c`.
        """
        h_sequence = []
        for x in xs:
            h, c = self.step(x, apply_mask(h, mask), c)
            h_sequence.append(h)
        return torch.stack(h_sequence), c


def apply_mask(values: Tensor, mask: Tensor | None) -> Tensor:
    """Multiply `values` by a dropout mask, if there is one."""
    return values if mask is None else values * mask
