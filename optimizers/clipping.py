"""Gradient clipping and the max-norm constraint. Neither synchronizes with the device."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor


def clip_grad_norm(grads: Sequence[Tensor], max_norm: float) -> None:
    """Scale all gradients in place by one factor, so that their global L2 norm is at most `max_norm`."""
    total_norm = torch.nn.utils.get_total_norm(grads)
    scale = (max_norm / total_norm).clamp(max=1)
    torch._foreach_mul_(list(grads), scale)


def apply_max_norm(params: Iterable[Tensor], max_norm: float) -> None:
    """Rescale in place each unit (a row or a filter) whose L2 norm exceeds `max_norm`. Vectors are unchanged."""
    for param in params:
        if param.dim() > 1:
            param.renorm_(p=2, dim=0, maxnorm=max_norm)
