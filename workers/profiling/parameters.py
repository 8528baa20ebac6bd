"""The parameter count of a model."""

from torch import nn


def count_parameters(model: nn.Module) -> int:
    """Return the number of scalar parameters, trainable or not. Tied weights count once, and buffers don't count."""
    return sum(param.numel() for param in model.parameters())
