"""A replica's copy of the policy, synchronized with the parameter server."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from archwright.controller.config import ControllerSettings
from archwright.controller.messages import GradientSlice, ParameterServer, ShardWeights
from archwright.controller.strategies.policy.lstm import LstmPolicy
from archwright.optimizers.clipping import clip_grad_norm
from archwright.search_spaces.base import Space, TokenBatch


class PolicyClient:
    """Pulls the policy's weights from the shards, samples from it, and pushes its gradients to the shards.

    Call `pull_weights` or `load_weights` before any other method.

    Args:
        space: The search space.
        settings: The policy's size, entropy weight and gradient clipping.
        parameter_server: Holds the weights.

    Attributes:
        shard_weights: The loaded weights, one element per shard.
    """

    def __init__(self, space: Space, settings: ControllerSettings, parameter_server: ParameterServer) -> None:
        self._settings = settings
        self._parameter_server = parameter_server
        self._network = LstmPolicy(space, settings)
        self.shard_weights: Sequence[ShardWeights] = ()

    def pull_weights(self) -> None:
        """Load the parameter server's current weights."""
        self.load_weights(self._parameter_server.pull_weights())

    def load_weights(self, shard_weights: Sequence[ShardWeights]) -> None:
        """Load weights that the parameter server has returned."""
        self.shard_weights = shard_weights
        np.concatenate([shard.weights for shard in shard_weights], out=self._network.flat_weights)

    def sample_tokens(
        self, count: int, active_decision_count: int, rng: np.random.Generator, temperature: float = 1
    ) -> TokenBatch:
        """Sample `count` architectures from the loaded weights. See `LstmPolicy.sample_tokens`."""
        return self._network.sample_tokens(count, active_decision_count, rng, temperature)

    @torch.inference_mode()
    def compute_mean_entropy(self, tokens: TokenBatch) -> float:
        """Return the policy's entropy in nats, summed over each row's decisions and averaged over the rows."""
        return float(self._network(tokens).entropy.mean())

    def push_gradient(
        self, tokens: TokenBatch, advantages: NDArray[np.float64], gradient_id: int | None = None
    ) -> None:
        """Push the REINFORCE gradient at the loaded weights, and load the weights that the shards return.

        Args:
            tokens: The sampled architectures, shape (batch_size, decision_count).
            advantages: Shape (batch_size,).
            gradient_id: The id of the `PolicyUpdateBatch`, if the samples come from one.
        """
        gradient = self._network.compute_gradient(tokens, advantages, self._settings.entropy)
        # Clipped here, since no shard receives the whole gradient.
        max_grad_norm = self._settings.optimizer.max_grad_norm
        if max_grad_norm:
            clip_grad_norm([gradient], max_grad_norm)
        shard_gradients = gradient.split([len(shard.weights) for shard in self.shard_weights])
        gradient_slices = [
            GradientSlice(shard_gradient.numpy(), shard.update_count, gradient_id)
            for shard_gradient, shard in zip(shard_gradients, self.shard_weights, strict=True)
        ]
        self.load_weights(self._parameter_server.push_gradients(gradient_slices))
