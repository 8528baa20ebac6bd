"""The base class of the language modeling and translation tasks."""

import math
from abc import abstractmethod
from bisect import bisect_right
from functools import partial
from typing import override

import torch
from torch import nn

from archwright.search_spaces.base import Architecture, RecurrentSpace
from archwright.workers.profiling.parameters import count_parameters
from archwright.workers.tasks.model import ModelTask
from archwright.workers.tasks.recurrent_settings import MAX_HIDDEN_SIZE, RecurrentSettings
from archwright.workers.tasks.recurrent_stack import CellFactory
from archwright.workers.trial_context import TrialFailedError

DEFAULT_HIDDEN_SIZE = 128
_DIVERGENCE_LOSS_FACTOR = 3
_DIVERGENCE_LOSS_MARGIN = 3  # In nats. It keeps the threshold high for a very small vocabulary.


class RecurrentTask[SettingsT: RecurrentSettings](ModelTask[SettingsT]):
    """Builds models from the cells of a `RecurrentSpace`, with the hidden size from `task.hidden` or `task.params`."""

    space: RecurrentSpace

    @abstractmethod
    def build_model_with_hidden_size(self, build_cell: CellFactory, hidden_size: int) -> nn.Module:
        """Build an untrained model whose embeddings and cells have `hidden_size` units."""

    @property
    @override
    def is_custom_model(self) -> bool:
        return not self.space.builds_static_models

    @override
    def build_model(self, architecture: Architecture) -> nn.Module:
        build_cell = partial(self.space.build_cell, architecture)
        if self.settings.params:
            hidden_size = self._find_max_hidden_size(build_cell, self.settings.params)
        else:
            hidden_size = self.settings.hidden or DEFAULT_HIDDEN_SIZE
        return self.build_model_with_hidden_size(build_cell, hidden_size)

    def _find_max_hidden_size(self, build_cell: CellFactory, max_parameter_count: int) -> int:
        def count_model_parameters(hidden_size: int) -> int:
            with torch.device("cpu" if self.is_custom_model else "meta"):
                return count_parameters(self.build_model_with_hidden_size(build_cell, hidden_size))

        # Counting a custom model's parameters allocates the model, so bound the binary search by doubling first.
        upper_bound = 1
        while upper_bound < MAX_HIDDEN_SIZE and count_model_parameters(upper_bound) <= max_parameter_count:
            upper_bound *= 2
        # The candidates start at 1, so the number of candidates that fit is also the largest one that fits.
        hidden_size = bisect_right(range(1, upper_bound + 1), max_parameter_count, key=count_model_parameters)
        if hidden_size == 0:
            raise TrialFailedError(
                f"task.params is {max_parameter_count:,}, but the smallest model (hidden size 1) has "
                f"{count_model_parameters(1):,} parameters"
            )
        return hidden_size


def compute_divergence_threshold(vocabulary_size: int) -> float:
    """Return a per-token loss so far above that of a uniform prediction that only a diverged model reaches it."""
    uniform_loss = math.log(vocabulary_size)
    return _DIVERGENCE_LOSS_FACTOR * uniform_loss + _DIVERGENCE_LOSS_MARGIN
