"""A parameter server whose shards are objects in the calling process."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from archwright.controller.messages import GradientSlice, ShardWeights

if TYPE_CHECKING:
    from archwright.controller.strategies.policy.parameter_server import Shard


class LocalParameterServer:
    """Implements `ParameterServer` with direct method calls.

    Args:
        shards: The shards in order of index. Empty for a strategy that uses no policy.
    """

    def __init__(self, shards: Sequence[Shard] = ()) -> None:
        self.shards = shards

    def pull_weights(self) -> list[ShardWeights]:
        """Return each shard's current weights."""
        return [shard.pull_weights() for shard in self.shards]

    def push_gradients(self, gradients: Sequence[GradientSlice]) -> list[ShardWeights]:
        """Send each shard its slice of one gradient, and return each shard's resulting weights."""
        return [shard.push_gradient(gradient) for shard, gradient in zip(self.shards, gradients, strict=True)]
