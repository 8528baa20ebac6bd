"""The protocol that built-in and user-defined optimization algorithms implement."""

from collections.abc import Mapping
from typing import Protocol

from torch import Tensor

TensorDict = Mapping[str, Tensor]
"""Tensors by name."""

LearningRate = float | Tensor
"""A float, or a scalar tensor on the GPU if the update is captured in a CUDA graph. A user's class gets a float."""


class UpdateRule(Protocol):
    """An optimization algorithm, constructed as `UpdateRule(lr=..., **options)`.

    An implementation may have the attribute `state`, a dict of tensors by name. Checkpoints store it, and after an
    interruption it is assigned before the next update. The names `lr`, `update` and `state` are public.

    Attributes:
        lr: The learning rate. The schedule assigns it before each update.
    """

    lr: LearningRate

    def update(self, params: TensorDict, grads: TensorDict) -> None:
        """Update the parameters in place.

        Args:
            params: All trainable parameters, by name.
            grads: The gradients of the parameters that the loss depends on, under the same names.
        """
