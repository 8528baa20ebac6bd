"""Serialization of weights and training checkpoints in safetensors format."""

from collections.abc import Mapping

import safetensors.torch
import torch
from torch import Tensor, nn

from archwright.optimizers.optimizer import Optimizer
from archwright.optimizers.state_dicts import add_key_prefix, extract_by_key_prefix
from archwright.workers.trial_context import MAX_BLOB_BYTES, TrialFailedError

# These key prefixes are stored in checkpoints, so they must not change.
_MODEL_PREFIX = "model."
_BEST_MODEL_PREFIX = "kept."


def serialize_tensors(tensors: Mapping[str, Tensor]) -> bytes:
    """Serialize tensors that may be on any device, in any memory format, and may share memory."""
    # safetensors rejects tied weights and the channels-last format, so each tensor is copied as contiguous.
    contiguous_tensors = {
        name: tensor.to("cpu", memory_format=torch.contiguous_format, copy=True) for name, tensor in tensors.items()
    }
    return safetensors.torch.save(contiguous_tensors)


def deserialize_tensors(serialized: bytes) -> dict[str, Tensor]:
    """Load the result of `serialize_tensors` on the CPU."""
    return safetensors.torch.load(serialized)


def create_checkpoint(model: nn.Module, optimizer: Optimizer, best_state_dict: Mapping[str, Tensor]) -> bytes:
    """Serialize the state of a training run between two epochs.

    Args:
        model: The model with its current weights.
        optimizer: The model's optimizer.
        best_state_dict: The weights of the best scored epoch so far. Empty before the first scored epoch.
    """
    tensors = add_key_prefix(_MODEL_PREFIX, model.state_dict())
    tensors |= add_key_prefix(_BEST_MODEL_PREFIX, best_state_dict)
    tensors |= optimizer.get_state()
    return serialize_tensors(tensors)


def restore_checkpoint(
    checkpoint: bytes, model: nn.Module, optimizer: Optimizer, device: torch.device
) -> dict[str, Tensor]:
    """Load the result of `create_checkpoint` into `model` and `optimizer`, which train on `device`.

    Returns:
        The checkpoint's `best_state_dict`, on the CPU.
    """
    tensors = deserialize_tensors(checkpoint)
    model.load_state_dict(extract_by_key_prefix(_MODEL_PREFIX, tensors))
    optimizer.restore_state({name: tensor.to(device) for name, tensor in tensors.items()})
    return extract_by_key_prefix(_BEST_MODEL_PREFIX, tensors)


def require_storable_weights(model: nn.Module) -> None:
    """Raise `TrialFailedError` if the state dict of `model` is larger than `MAX_BLOB_BYTES`."""
    size_bytes = sum(tensor.nbytes for tensor in model.state_dict().values())
    if size_bytes > MAX_BLOB_BYTES:
        raise TrialFailedError(
            f"not trained: its weights take {size_bytes / 2**20:,.0f} MiB, and the store holds at most "
            f"{MAX_BLOB_BYTES / 2**20:,.0f} MiB; set limits.params to restrict the search to smaller models"
        )
