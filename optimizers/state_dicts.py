"""Key prefixes, which let several state dicts share one flat checkpoint."""

from torch import Tensor

from archwright.optimizers.update_rule import TensorDict


def add_key_prefix(prefix: str, tensors: TensorDict) -> dict[str, Tensor]:
    """Return the same tensors with `prefix` prepended to each key."""
    return {prefix + name: tensor for name, tensor in tensors.items()}


def extract_by_key_prefix(prefix: str, tensors: TensorDict) -> dict[str, Tensor]:
    """Return the tensors whose keys start with `prefix`, with the prefix removed."""
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}
