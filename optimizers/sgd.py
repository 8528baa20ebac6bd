"""Stochastic gradient descent, with and without momentum.

On a GPU, each `torch._foreach_*` call is one fused kernel for all tensors.
"""

from typing import override

import torch
from torch import Tensor

from archwright.optimizers.update_rule import LearningRate, TensorDict, UpdateRule


class SGD(UpdateRule):
    """Gradient descent: `weight -= lr * grad`."""

    def __init__(self, lr: LearningRate) -> None:
        self.lr = lr

    @override
    def update(self, params: TensorDict, grads: TensorDict) -> None:
        torch._foreach_add_([params[name] for name in grads], _compute_gradient_steps(grads, self.lr))


class Momentum(UpdateRule):
    """Gradient descent with momentum: `velocity = momentum * velocity - lr * grad`, then `weight += velocity`.

    The velocity includes the learning rate, so this differs from `torch.optim.SGD` once the learning rate changes.

    Args:
        lr: The learning rate.
        momentum: The decay factor of the velocity.
        nesterov: Whether to use Nesterov's step instead: `weight += momentum * velocity - lr * grad`.

    Attributes:
        state: The velocity of each parameter, by name.
    """

    def __init__(self, lr: LearningRate, momentum: float = 0.9, *, nesterov: bool = False) -> None:
        self.lr = lr
        self.momentum = momentum
        self.nesterov = nesterov
        self.state: dict[str, Tensor] = {}

    @override
    def update(self, params: TensorDict, grads: TensorDict) -> None:
        torch._foreach_add_([params[name] for name in grads], self._compute_steps(grads))

    def _compute_steps(self, grads: TensorDict) -> list[Tensor]:
        """Update the velocities, and return the change of each parameter in the order of `grads`."""
        for name in grads.keys() - self.state.keys():
            self.state[name] = torch.zeros_like(grads[name])
        gradient_steps = _compute_gradient_steps(grads, self.lr)
        velocities = [self.state[name] for name in grads]
        torch._foreach_mul_(velocities, self.momentum)
        torch._foreach_add_(velocities, gradient_steps)
        if not self.nesterov:
            return velocities
        torch._foreach_add_(gradient_steps, velocities, alpha=self.momentum)
        return gradient_steps


def _compute_gradient_steps(grads: TensorDict, lr: LearningRate) -> list[Tensor]:
    """Return `-lr * grad` for each gradient, as new tensors."""
    return list(torch._foreach_mul(list(grads.values()), -lr))
