"""The output layer fused with its cross-entropy loss. With a large vocabulary, they dominate the step time."""

from typing import Any, override

import torch
from torch import Tensor, nn
from torch.nn import functional

IGNORE_INDEX = -1
_LOGITS_PER_CHUNK = 2**20  # Small enough for a chunk's logits to stay in the CPU cache.


def compute_summed_loss(features: Tensor, output_layer: nn.Linear, targets: Tensor) -> Tensor:
    """Compute `cross_entropy(output_layer(features), targets, reduction="sum")`, in chunks on a CPU.

    Args:
        features: The layer's inputs, with shape (token_count, hidden_size).
        output_layer: The projection to the vocabulary.
        targets: The expected token of each row, or `IGNORE_INDEX` to exclude the row.
    """
    if not features.is_cpu:
        return functional.cross_entropy(output_layer(features), targets, ignore_index=IGNORE_INDEX, reduction="sum")
    dtype = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else features.dtype
    is_included = targets != IGNORE_INDEX
    with torch.autocast("cpu", enabled=False):
        loss: Tensor = _ChunkedLinearCrossEntropy.apply(
            features[is_included], output_layer.weight, output_layer.bias, targets[is_included], dtype
        )
    return loss


class _ChunkedLinearCrossEntropy(torch.autograd.Function):
    """Computes each chunk's gradients during the forward pass, so that the full logits are never materialized.

    Matrix products use `dtype`. The softmax, the loss and the parameters' gradients use the parameters' dtype.
    """

    @staticmethod
    @override
    def forward(
        ctx: Any, features: Tensor, weight: Tensor, bias: Tensor, targets: Tensor, dtype: torch.dtype
    ) -> Tensor:
        # Appending a column of ones to the features makes the bias one more column of the weight matrix.
        augmented_features = functional.pad(features.to(dtype), (0, 1), value=1)
        augmented_weight = torch.cat([weight, bias[:, None]], 1).to(dtype)
        vocabulary_size, augmented_size = augmented_weight.shape
        # Each chunk reads the whole weight matrix, so a chunk's logits should be at least as large as that matrix.
        chunk_row_count = max(_LOGITS_PER_CHUNK // vocabulary_size, augmented_size)

        loss = bias.new_zeros(())
        grad_feature_chunks = [augmented_features[:0]]  # `torch.cat` needs a tensor even if no gradient is computed.
        grad_augmented_weight = torch.zeros_like(augmented_weight, dtype=bias.dtype)
        feature_chunks = augmented_features.split(chunk_row_count)
        target_chunks = targets[:, None].split(chunk_row_count)
        for feature_chunk, target_chunk in zip(feature_chunks, target_chunks, strict=True):
            probabilities = (feature_chunk @ augmented_weight.T).softmax(1, dtype=bias.dtype)
            target_probabilities = probabilities.gather(1, target_chunk)
            loss -= target_probabilities.clamp(min=torch.finfo(bias.dtype).tiny).log().sum()
            if ctx.needs_input_grad[0]:
                # The gradient of the logits is the probabilities minus the one-hot targets.
                minus_ones = probabilities.new_full(target_chunk.shape, -1)
                grad_logits = probabilities.scatter_add_(1, target_chunk, minus_ones).to(dtype)
                grad_feature_chunks.append(grad_logits @ augmented_weight)
                grad_augmented_weight += grad_logits.T @ feature_chunk

        # The last column belongs to the appended ones and the bias.
        ctx.grad_features = torch.cat(grad_feature_chunks)[:, :-1].to(features.dtype)
        ctx.grad_weight = grad_augmented_weight[:, :-1]
        ctx.grad_bias = grad_augmented_weight[:, -1]
        return loss

    @staticmethod
    @override
    def backward(ctx: Any, grad_loss: Tensor) -> tuple[Tensor | None, ...]:
        return ctx.grad_features * grad_loss, ctx.grad_weight * grad_loss, ctx.grad_bias * grad_loss, None, None
