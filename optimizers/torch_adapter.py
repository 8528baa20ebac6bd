"""An adapter from the classes of `torch.optim` to the `UpdateRule` protocol."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, override

import torch
from torch import Tensor

from archwright.optimizers.update_rule import LearningRate, TensorDict, UpdateRule

# A slot is one of an optimizer's per-parameter state tensors, such as Adam's `exp_avg`. Checkpoints store keys such as
# `classifier.weight/exp_avg`, so the separator must not change.
_SLOT_SEPARATOR = "/"

# torch warns when a capturable optimizer runs in eager mode, which the warm-up step before a capture does by design.
warnings.filterwarnings("ignore", "This instance was constructed with capturable=True")


class TorchOptimizerAdapter(UpdateRule):
    """A `torch.optim` optimizer, which is constructed at the first update, when the parameters are known.

    Args:
        optimizer_class: A subclass of `torch.optim.Optimizer`.
        lr: The learning rate.
        **options: Further arguments of `optimizer_class`.
    """

    def __init__(self, optimizer_class: Callable[..., torch.optim.Optimizer], lr: LearningRate, **options: Any) -> None:
        self.lr = lr
        self._optimizer_factory = partial(optimizer_class, lr=lr, **options)
        self._optimizer: torch.optim.Optimizer | None = None
        self._parameter_names: list[str] = []
        self._initial_state: dict[str, Tensor] = {}

    @override
    def update(self, params: TensorDict, grads: TensorDict) -> None:
        if self._optimizer is None:
            self._parameter_names = list(params)
            self._optimizer = self._create_optimizer(params)
        self._optimizer.param_groups[0]["lr"] = self.lr
        for name, param in params.items():
            param.grad = grads.get(name)
        self._optimizer.step()

    @property
    def state(self) -> dict[str, Tensor]:
        """The optimizer's per-parameter tensors, keyed by `PARAMETER_NAME/SLOT_NAME`."""
        if self._optimizer is None:
            return self._initial_state
        tensors = {}
        for parameter_index, slots in self._optimizer.state_dict()["state"].items():
            for slot_name, tensor in slots.items():
                tensors[self._parameter_names[parameter_index] + _SLOT_SEPARATOR + slot_name] = tensor
        return tensors

    @state.setter
    def state(self, tensors: dict[str, Tensor]) -> None:
        self._initial_state = tensors
        self._optimizer = None

    def _create_optimizer(self, params: TensorDict) -> torch.optim.Optimizer:
        capture_options = {"capturable": True} if isinstance(self.lr, Tensor) else {}
        optimizer = self._optimizer_factory(list(params.values()), **capture_options)
        state_dict = optimizer.state_dict()
        for key, tensor in self._initial_state.items():
            parameter_name, _, slot_name = key.rpartition(_SLOT_SEPARATOR)
            slots = state_dict["state"].setdefault(self._parameter_names.index(parameter_name), {})
            slots[slot_name] = tensor
        optimizer.load_state_dict(state_dict)
        return optimizer
