"""The optimizer that models and parameter-server shards share."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from archwright.core import user_code
from archwright.core.errors import InputError
from archwright.optimizers.clipping import apply_max_norm, clip_grad_norm
from archwright.optimizers.config import OptimizerSettings
from archwright.optimizers.lr_schedules import compute_lr_multiplier
from archwright.optimizers.muon import Muon
from archwright.optimizers.sgd import SGD, Momentum
from archwright.optimizers.state_dicts import add_key_prefix, extract_by_key_prefix
from archwright.optimizers.torch_adapter import TorchOptimizerAdapter
from archwright.optimizers.update_rule import TensorDict, UpdateRule

# The keys are `config.OPTIMIZER_NAMES`, which is separate so that a job file can be validated without torch.
_UPDATE_RULE_FACTORIES: dict[str, Callable[..., UpdateRule]] = {
    "sgd": SGD,
    "momentum": Momentum,
    "nesterov": partial(Momentum, nesterov=True),
    "muon": Muon,
    "adagrad": partial(TorchOptimizerAdapter, torch.optim.Adagrad),
    "rmsprop": partial(TorchOptimizerAdapter, torch.optim.RMSprop),
    "adadelta": partial(TorchOptimizerAdapter, torch.optim.Adadelta),
    "adam": partial(TorchOptimizerAdapter, torch.optim.Adam),
    "adamax": partial(TorchOptimizerAdapter, torch.optim.Adamax),
    "amsgrad": partial(TorchOptimizerAdapter, torch.optim.Adam, amsgrad=True),
}
_CAPTURABLE_NAMES = _UPDATE_RULE_FACTORIES.keys() - {"adagrad"}  # torch's Adagrad keeps its step count on the CPU.

# These keys are stored in the checkpoints of trials and shards, so they must not change.
_UPDATE_COUNT_KEY = "optimizer.updates"
_RULE_STATE_PREFIX = "optimizer.rule."


class Optimizer:
    """An update rule with its learning-rate schedule, gradient clipping, weight decay and max-norm constraint.

    Args:
        settings: An `optimizer` section.
        total_steps: The number of updates that the schedule spans.
        capture_device: The GPU on which the caller will capture `update_parameters` in a CUDA graph, or None.

    Attributes:
        update_count: The number of updates so far.
        is_capturable: Whether `capture_device` is set and the update rule supports capture.

    Raises:
        InputError: The update rule doesn't accept `settings.options`, or the user's file doesn't define it.
    """

    def __init__(
        self, settings: OptimizerSettings, total_steps: int = 1, capture_device: torch.device | None = None
    ) -> None:
        self.settings = settings
        self.total_steps = total_steps
        self.update_count = 0
        self.is_capturable = capture_device is not None and settings.name in _CAPTURABLE_NAMES
        # A CUDA graph would treat a float as a constant, but reads a tensor's current value at each replay.
        self._lr_tensor = torch.zeros((), device=capture_device)
        self._update_rule = _create_update_rule(settings)

    def apply_gradients(self, params: TensorDict, grads: TensorDict) -> None:
        """Perform one complete step: `advance_schedule`, then `update_parameters`.

        Args:
            params: All trainable parameters, by name. They are updated in place.
            grads: The gradients of some or all of `params`, under the same names. They may be overwritten.
        """
        self.advance_schedule()
        self.update_parameters(params, grads)

    def advance_schedule(self) -> None:
        """Set the learning rate of the next update and increment `update_count`. Never call it in a CUDA graph."""
        lr = self.settings.lr * compute_lr_multiplier(self.settings.schedule, self.update_count, self.total_steps)
        if self.is_capturable:
            self._update_rule.lr = self._lr_tensor.fill_(lr)
        else:
            self._update_rule.lr = lr
        self.update_count += 1

    @torch.no_grad()
    def update_parameters(self, params: TensorDict, grads: TensorDict) -> None:
        """Update `params` at the current learning rate. The arguments are those of `apply_gradients`."""
        settings = self.settings
        if settings.max_grad_norm:
            clip_grad_norm(list(grads.values()), settings.max_grad_norm)
        if settings.weight_decay:
            torch._foreach_add_(list(grads.values()), [params[name] for name in grads], alpha=settings.weight_decay)
        self._update_rule.update(params, grads)
        if settings.max_unit_norm:
            apply_max_norm(params.values(), settings.max_unit_norm)

    def get_state(self) -> dict[str, Tensor]:
        """Return the tensors that `restore_state` needs, not copied, under keys that start with `optimizer.`."""
        state = add_key_prefix(_RULE_STATE_PREFIX, getattr(self._update_rule, "state", {}))
        state[_UPDATE_COUNT_KEY] = torch.tensor(self.update_count)
        return state

    def restore_state(self, tensors: TensorDict) -> None:
        """Restore the result of `get_state`.

        Args:
            tensors: The state, on the parameters' device. It is not copied. Unrelated keys are ignored.
        """
        self.update_count = int(tensors[_UPDATE_COUNT_KEY])
        rule_state = extract_by_key_prefix(_RULE_STATE_PREFIX, tensors)
        if rule_state:
            self._update_rule.state = rule_state  # type: ignore[attr-defined]


def _create_update_rule(settings: OptimizerSettings) -> UpdateRule:
    factory = _UPDATE_RULE_FACTORIES.get(settings.name)
    if factory is None:
        factory = user_code.load_reference(settings.name)
    try:
        return factory(lr=settings.lr, **settings.options)
    except TypeError as error:
        raise InputError(f"optimizer {settings.name}: {error}") from error
