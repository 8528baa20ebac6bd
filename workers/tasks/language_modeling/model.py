"""A recurrent language model."""

from typing import override

from torch import Tensor, nn

from archwright.workers.tasks.language_modeling.settings import TextSettings
from archwright.workers.tasks.recurrent_stack import CellFactory, RecurrentStack, create_output_layer


class LanguageModel(nn.Module):
    """A recurrent stack followed by a linear output layer. The attribute names are keys of stored weights."""

    def __init__(self, build_cell: CellFactory, vocabulary_size: int, hidden_size: int, settings: TextSettings) -> None:
        super().__init__()
        self.stack = RecurrentStack(
            build_cell, vocabulary_size, hidden_size, settings, use_batch_norm=settings.normalize
        )
        self.output = create_output_layer(self.stack, tie_weights=settings.tied)

    @override
    def forward(self, token: Tensor, h: Tensor, c: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Run one time step, and return the logits of the next token with the next `h` and `c`."""
        features, h, c = self.stack(token, h, c)
        return self.output(features), h, c
