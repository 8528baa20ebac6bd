"""A shard of the parameter server: a slice of the policy's weights, with its optimizer state."""

import math
from dataclasses import dataclass

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from archwright.controller.config import SearchSettings
from archwright.controller.messages import GradientSlice, ShardSnapshot, ShardWeights
from archwright.controller.strategies.policy.lstm import LstmPolicy
from archwright.optimizers.optimizer import Optimizer
from archwright.search_spaces.base import Space

# Stored format: the keys of a checkpoint, besides the optimizer's.
_WEIGHTS_KEY = "weights"
_ACCUMULATED_GRADIENT_KEY = "gathered"
_COUNTERS_KEY = "counts"


@dataclass(frozen=True)
class _ParameterSlice:
    """Consecutive whole rows of one parameter. `start` and `stop` index the policy's flat weight vector."""

    name: str
    start: int
    stop: int
    row_shape: tuple[int, ...]


class Shard:
    """Accumulates gradients from any replicas in any order, and applies their mean in one optimizer step.

    Args:
        space: The search space, which determines the policy's shape.
        search: Provides the policy's settings, and the seed of its initial weights.
        index: This shard's index, from 0.
        shard_count: The number of shards.
        gradients_per_update: The number of gradients per optimizer step.
        total_steps: The length of the learning-rate schedule, in optimizer steps.

    Attributes:
        accumulated_count: The number of gradients received since the last optimizer step.
        gradient_count: The number of gradients received in total, excluding duplicates.
    """

    def __init__(
        self,
        space: Space,
        search: SearchSettings,
        index: int = 0,
        shard_count: int = 1,
        gradients_per_update: int = 1,
        total_steps: int = 1,
    ) -> None:
        policy = LstmPolicy(space, search.controller, search.seed)
        slices = _partition_parameters(policy, index, shard_count)
        initial_weights = np.empty(0, dtype=np.float32)
        if slices:
            initial_weights = policy.flat_weights[slices[0].start : slices[-1].stop]
        self._weights = torch.from_numpy(initial_weights.copy())
        self._accumulated_gradient = torch.zeros_like(self._weights)
        self._weight_views = _split_by_parameter(self._weights, slices)
        self._gradient_views = _split_by_parameter(self._accumulated_gradient, slices)
        # Replicas clip the gradient norm, since no shard receives the whole gradient.
        optimizer_settings = search.controller.optimizer.model_copy(update={"max_grad_norm": None})
        self._optimizer = Optimizer(optimizer_settings, total_steps)
        self._gradients_per_update = gradients_per_update
        self.accumulated_count = 0
        self.gradient_count = 0
        self._total_staleness = 0
        # The gradient ids received so far: all ids below the watermark, and those in the set.
        self._id_watermark = 0
        self._ids_above_watermark: set[int] = set()

    def pull_weights(self) -> ShardWeights:
        """Return a copy of the current weights."""
        return ShardWeights(self._weights.numpy().copy(), self._optimizer.update_count)

    def push_gradient(self, gradient_slice: GradientSlice) -> ShardWeights:
        """Accumulate a gradient, unless its `gradient_id` has already been received, and return the current weights."""
        gradient_id = gradient_slice.gradient_id
        if gradient_id is not None:
            if self._has_received(gradient_id):
                return self.pull_weights()
            self._mark_received(gradient_id)
        self._accumulated_gradient.numpy()[:] += gradient_slice.gradient
        self.accumulated_count += 1
        self.gradient_count += 1
        # After a restore from a checkpoint, a replica's weights can be newer than the shard's.
        self._total_staleness += max(self._optimizer.update_count - gradient_slice.weights_version, 0)
        if self.accumulated_count >= self._gradients_per_update:
            self.flush_gradients()
        return self.pull_weights()

    def flush_gradients(self) -> None:
        """Apply the mean of the accumulated gradients, if there are any."""
        if self.accumulated_count == 0:
            return
        self._accumulated_gradient /= self.accumulated_count
        if self._weight_views:
            self._optimizer.apply_gradients(self._weight_views, self._gradient_views)
        else:  # The shard is empty, because there are more shards than rows.
            self._optimizer.update_count += 1
        self._accumulated_gradient.zero_()
        self.accumulated_count = 0

    def find_missing_gradient_ids(self, expected_gradient_count: int) -> list[int]:
        """Return the ids below `expected_gradient_count` of the gradients that this shard has not received."""
        candidate_ids = range(self._id_watermark, expected_gradient_count)
        return [gradient_id for gradient_id in candidate_ids if not self._has_received(gradient_id)]

    def create_snapshot(self) -> ShardSnapshot:
        """Return the statistics, and a checkpoint that includes the accumulated gradients."""
        # Stored format: the order of these counters.
        counters = [self.accumulated_count, self.gradient_count, self._total_staleness, self._id_watermark]
        tensors = {
            _WEIGHTS_KEY: self._weights,
            _ACCUMULATED_GRADIENT_KEY: self._accumulated_gradient,
            _COUNTERS_KEY: torch.tensor([*counters, *self._ids_above_watermark]),
        }
        checkpoint = safetensors.torch.save(tensors | self._optimizer.get_state())
        return ShardSnapshot(checkpoint, self._optimizer.update_count, self.gradient_count, self._total_staleness)

    def restore_checkpoint(self, checkpoint: bytes) -> None:
        """Restore the `checkpoint` of a snapshot, which must come from a shard constructed with the same arguments."""
        tensors = safetensors.torch.load(checkpoint)
        self._weights.copy_(tensors[_WEIGHTS_KEY])
        self._accumulated_gradient.copy_(tensors[_ACCUMULATED_GRADIENT_KEY])
        counters = tensors[_COUNTERS_KEY].tolist()
        self.accumulated_count, self.gradient_count, self._total_staleness, self._id_watermark, *gradient_ids = counters
        self._ids_above_watermark = set(gradient_ids)
        self._optimizer.restore_state(tensors)

    def _has_received(self, gradient_id: int) -> bool:
        return gradient_id < self._id_watermark or gradient_id in self._ids_above_watermark

    def _mark_received(self, gradient_id: int) -> None:
        self._ids_above_watermark.add(gradient_id)
        while self._id_watermark in self._ids_above_watermark:
            self._ids_above_watermark.remove(self._id_watermark)
            self._id_watermark += 1


def _partition_parameters(policy: LstmPolicy, shard_index: int, shard_count: int) -> list[_ParameterSlice]:
    """Return one of `shard_count` contiguous, nearly equal partitions of the weights.

    A row belongs to the shard in which it starts, so that each shard can apply `max_unit_norm` on its own.
    """
    weight_count = len(policy.flat_weights)
    shard_start = weight_count * shard_index // shard_count
    shard_stop = weight_count * (shard_index + 1) // shard_count
    slices = []
    offset = 0
    for name, parameter in policy.named_parameters():
        row_shape = parameter.shape[1:]
        row_size = row_shape.numel()
        first_row = max(math.ceil((shard_start - offset) / row_size), 0)
        stop_row = min(math.ceil((shard_stop - offset) / row_size), len(parameter))
        if first_row < stop_row:
            start = offset + first_row * row_size
            stop = offset + stop_row * row_size
            slices.append(_ParameterSlice(name, start, stop, tuple(row_shape)))
        offset += parameter.numel()
    return slices


def _split_by_parameter(shard_vector: Tensor, slices: list[_ParameterSlice]) -> dict[str, Tensor]:
    """Return views of a vector with a shard's layout, by parameter name."""
    views = {}
    offset = 0
    for parameter_slice in slices:
        size = parameter_slice.stop - parameter_slice.start
        views[parameter_slice.name] = shard_vector[offset : offset + size].view(-1, *parameter_slice.row_shape)
        offset += size
    return views
