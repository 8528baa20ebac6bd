"""The objects that a backend runs as actors. The coordinator names their methods without importing torch."""

from collections.abc import Sequence
from typing import override

from archwright.cluster.backends.base import ActorHandle
from archwright.config.job import Job
from archwright.controller.messages import (
    GradientSlice,
    ParameterServer,
    PolicyUpdateBatch,
    Proposal,
    ProposalRequest,
    ShardSnapshot,
    ShardWeights,
)


class Service:
    """The base class of all services."""

    def answer_ping(self) -> None:
        """Do nothing. The call fails if the actor has died."""


class ShardService(Service):
    """Serves one `Shard` of the parameter server."""

    def create_shard(self, job: Job, index: int, checkpoint: bytes | None) -> None:
        """Create shard number `index`, from `checkpoint` if there is one."""
        from archwright.controller.strategies.policy.parameter_server import Shard

        cluster = job.cluster
        total_steps = job.search.estimate_update_count(cluster.samples, cluster.accumulate)
        self._shard = Shard(job.space.build_space(), job.search, index, cluster.shards, cluster.accumulate, total_steps)
        if checkpoint:
            self._shard.restore_checkpoint(checkpoint)

    def pull_weights(self) -> ShardWeights:
        """Call `Shard.pull_weights`."""
        return self._shard.pull_weights()

    def push_gradient(self, gradient: GradientSlice) -> ShardWeights:
        """Call `Shard.push_gradient`."""
        return self._shard.push_gradient(gradient)

    def flush_gradients(self) -> None:
        """Call `Shard.flush_gradients`."""
        self._shard.flush_gradients()

    def find_missing_gradient_ids(self, expected_gradient_count: int) -> list[int]:
        """Call `Shard.find_missing_gradient_ids`."""
        return self._shard.find_missing_gradient_ids(expected_gradient_count)

    def create_snapshot(self) -> ShardSnapshot:
        """Call `Shard.create_snapshot`."""
        return self._shard.create_snapshot()


class _ShardedParameterServer(ParameterServer):
    """Calls all shards concurrently."""

    def __init__(self) -> None:
        self.shards: Sequence[ActorHandle[ShardService]] = ()

    @override
    def pull_weights(self) -> list[ShardWeights]:
        calls = [shard.call(ShardService.pull_weights) for shard in self.shards]
        return [call.wait() for call in calls]

    @override
    def push_gradients(self, gradients: Sequence[GradientSlice]) -> list[ShardWeights]:
        pairs = zip(self.shards, gradients, strict=True)
        calls = [shard.call(ShardService.push_gradient, gradient) for shard, gradient in pairs]
        return [call.wait() for call in calls]


class ReplicaService(Service):
    """Serves one `Replica` of the controller. Its methods raise `ActorDiedError` if a shard has died."""

    def create_replica(self, job: Job) -> None:
        """Create the replica and its strategy."""
        from archwright.controller.replica import Replica

        self._parameter_server = _ShardedParameterServer()
        self._replica = Replica(job.space.build_space(), job.search, self._parameter_server)

    def connect_shards(self, shards: Sequence[ActorHandle[ShardService]]) -> None:
        """Use `shards` as the parameter server from now on."""
        self._parameter_server.shards = shards

    def create_proposal(self, request: ProposalRequest) -> Proposal:
        """Call `Replica.create_proposal`."""
        return self._replica.create_proposal(request)

    def apply_update(self, batch: PolicyUpdateBatch) -> None:
        """Call `Replica.apply_update`."""
        self._replica.apply_update(batch)

    def run_background_work(self, result_indices: range) -> None:
        """Call `Replica.run_background_work`."""
        self._replica.run_background_work(result_indices)
