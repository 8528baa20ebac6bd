"""The messages that the coordinator, the replicas and the parameter server's shards exchange."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from archwright.core.states import TrialState
from archwright.search_spaces.base import Tokens


class Observation(NamedTuple):
    """A trial as a strategy sees it: once when it is queued, and once when it has finished.

    An objective value is a score with the soft cost applied, signed so that higher is always better.
    """

    tokens: Tokens
    state: TrialState
    curve: tuple[float, ...] = ()
    """The objective value after each reported epoch."""
    objective_value: float | None = None
    """None unless the trial is done or pruned."""
    constraint_ratio: float | None = None
    """The largest ratio of a cost to its limit. None in a job without limits."""


@dataclass(frozen=True)
class ProposalRequest:
    """A request to a replica for one batch of architectures."""

    proposal_id: int
    """Unique within a job. It seeds the proposal."""
    count: int
    """The maximum number of samples."""
    observations: Sequence[Observation]
    """The observations that the replica has not yet received, in order."""


@dataclass(frozen=True)
class Proposal:
    """One batch of architectures from a strategy."""

    samples: list[Tokens]
    """May contain duplicates and architectures that already have a trial. Neither counts against the budget."""
    requires_gradient: bool = False
    """Whether the strategy expects a `PolicyUpdateBatch` when the samples' trials have finished."""
    fallback_samples: Sequence[Tokens] = ()
    """Unseen architectures to train if `samples` contains none. They yield no gradient."""
    entropy: float | None = None
    """The policy's mean entropy per architecture, in nats."""


@dataclass(frozen=True)
class PolicyUpdateBatch:
    """Finished samples of one proposal with their advantages: the input of one policy gradient."""

    id: int
    """The index in `TrialHistory.policy_updates`."""
    replica_index: int
    proposal_id: int
    samples: list[Tokens]
    advantages: list[float]


class ShardWeights(NamedTuple):
    """One shard's slice of the policy's flat weight vector."""

    weights: NDArray[np.float32]
    update_count: int
    """The number of optimizer steps that produced `weights`."""


class GradientSlice(NamedTuple):
    """One shard's slice of a policy gradient."""

    gradient: NDArray[np.float32]
    weights_version: int
    """The `update_count` of the weights at which the gradient was computed."""
    gradient_id: int | None = None
    """The id of the `PolicyUpdateBatch`, by which a shard ignores duplicates. None for a gradient without one."""


@dataclass(frozen=True)
class ShardSnapshot:
    """A shard's checkpoint and its statistics."""

    checkpoint: bytes
    update_count: int
    gradient_count: int
    total_staleness: int
    """The number of optimizer steps between a gradient's computation and its arrival, summed over the gradients."""


class ParameterServer(Protocol):
    """A replica's access to all shards of the policy's weights. Every list has one element per shard, in order."""

    def pull_weights(self) -> list[ShardWeights]:
        """Return the current weights."""
        ...

    def push_gradients(self, gradients: Sequence[GradientSlice]) -> list[ShardWeights]:
        """Send each shard its slice of one gradient, and return each shard's resulting weights."""
        ...
