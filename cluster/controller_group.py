"""The shards and replicas of a job: the coordinator sends them work, checkpoints them and replaces those that die."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from archwright.cluster.backends.base import ActorDiedError, ActorHandle
from archwright.cluster.context import CoordinatorContext
from archwright.cluster.services import ReplicaService, Service, ShardService
from archwright.controller.messages import PolicyUpdateBatch, Proposal
from archwright.controller.search_loop import SearchLoop
from archwright.core.system import get_cpu_count
from archwright.job.decoding import decode_samples
from archwright.job.events import BatchProposed
from archwright.storage.blob_keys import get_shard_key

logger = logging.getLogger(__name__)

CHECKPOINT_INTERVAL_SECONDS = 1.0
RESPONSE_TIMEOUT_SECONDS = 2.0
"""A replica that has not responded for this long is skipped when proposals are requested."""
_MAX_FAILED_RECOVERIES = 10
# Replicas share actors: there is at most one actor per CPU, with that limit clamped to this range.
_MIN_REPLICA_ACTOR_LIMIT = 4
_MAX_REPLICA_ACTOR_LIMIT = 16
_FINAL_CHECKPOINT_POLL_SECONDS = 0.01


@dataclass
class _ReplicaActor:
    """An actor that serves one replica, or several if there are more replicas than actors."""

    index: int
    handle: ActorHandle[ReplicaService]
    pending_call_count: int = 0
    last_response_time: float = 0.0

    @property
    def is_unresponsive(self) -> bool:
        return self.pending_call_count > 0 and time.monotonic() - self.last_response_time > RESPONSE_TIMEOUT_SECONDS


class ControllerGroup:
    """Runs the job's `SearchLoop` on the backend's actors.

    Attributes:
        is_ready: Whether all actors have started, and none has failed since.
        metrics: The policy's metrics as of the latest checkpoint.
    """

    def __init__(self, context: CoordinatorContext) -> None:
        self._context = context
        self._state = context.recorder.state
        self._cluster = context.job.cluster
        strategy_class = context.job.search.get_strategy_class()
        self._search_loop = SearchLoop(
            self._state.history,
            strategy_class,
            self._cluster.samples,
            first_proposal_id=max(self._state.proposal_ids, default=-1) + 1,
            first_background_index=self._state.finished_trial_count,
        )
        self._shard_count = self._cluster.shards if strategy_class.uses_policy else 0
        actor_limit = min(max(get_cpu_count(), _MIN_REPLICA_ACTOR_LIMIT), _MAX_REPLICA_ACTOR_LIMIT)
        self._actor_count = min(self._cluster.replicas, actor_limit)
        self._shards: dict[int, ActorHandle[ShardService]] = {}
        self._replica_actors: dict[int, _ReplicaActor] = {}
        self._requested_sample_counts: dict[int, int] = {}  # By the index of each replica that is proposing.
        self._next_replica_index = 0
        self._needs_checkpoint = False
        self._needs_recovery = asyncio.Event()
        self.is_ready = False
        self.metrics = context.recorder.writer.committed_summary["controller"].copy()

    async def supervise_actors(self) -> None:
        """Start the actors, then checkpoint the shards and replace dead actors until canceled."""
        failed_recovery_count = 0
        while True:
            try:
                if not self.is_ready:
                    await self._recover_actors()
                    failed_recovery_count = 0
                elif self._needs_checkpoint:
                    await self._checkpoint_shards()
                async with asyncio.timeout(CHECKPOINT_INTERVAL_SECONDS):
                    await self._needs_recovery.wait()
            except TimeoutError:
                pass
            except ActorDiedError:
                failed_recovery_count += 1
                if failed_recovery_count >= _MAX_FAILED_RECOVERIES:
                    raise
                self._request_recovery()

    def dispatch_work(self, needed_count: int) -> None:
        """Send the policy updates that are due, and request enough proposals for `needed_count` more trials."""
        if not self.is_ready:
            return
        for batch in self._search_loop.take_policy_updates():
            self._dispatch_update(batch)
        needed_count = min(needed_count, self._state.remaining_proposal_count)
        expected_count = sum(
            sample_count
            for replica_index, sample_count in self._requested_sample_counts.items()
            if not self._get_actor(replica_index).is_unresponsive
        )
        while expected_count < needed_count and (expected_count == 0 or self._search_loop.allows_concurrent_proposals):
            replica_index = self._select_free_replica()
            if replica_index is None:
                break
            self._request_proposal(replica_index, needed_count)
            expected_count += self._requested_sample_counts[replica_index]

    async def save_final_checkpoint(self, *, flush_gradients: bool) -> None:
        """Wait until the shards have received every policy update, and checkpoint them.

        Args:
            flush_gradients: Whether the shards first apply the gradients that they have accumulated.
        """
        while True:
            self.dispatch_work(needed_count=0)
            if self.is_ready and not any(actor.pending_call_count for actor in self._replica_actors.values()):
                try:
                    if flush_gradients:
                        await self._call_shards(ShardService.flush_gradients)
                    await self._checkpoint_shards()
                    return
                except ActorDiedError:
                    self._request_recovery()
            await asyncio.sleep(_FINAL_CHECKPOINT_POLL_SECONDS)

    def _get_actor(self, replica_index: int) -> _ReplicaActor:
        return self._replica_actors[replica_index % self._actor_count]

    def _select_free_replica(self) -> int | None:
        """Return the next replica in round-robin order that is responsive and not proposing."""
        for offset in range(self._cluster.replicas):
            replica_index = (self._next_replica_index + offset) % self._cluster.replicas
            is_proposing = replica_index in self._requested_sample_counts
            if not is_proposing and not self._get_actor(replica_index).is_unresponsive:
                self._next_replica_index = replica_index + 1
                return replica_index
        return None

    def _request_proposal(self, replica_index: int, needed_count: int) -> None:
        actor = self._get_actor(replica_index)
        request = self._search_loop.create_request(actor.index, needed_count)
        self._requested_sample_counts[replica_index] = request.count
        on_done = partial(self._handle_proposal, replica_index, request.proposal_id, self._state.finished_trial_count)
        self._track_call(actor, actor.handle.call(ReplicaService.create_proposal, request), on_done)

    def _handle_proposal(
        self, replica_index: int, proposal_id: int, observed_result_count: int, proposal: Proposal | None
    ) -> None:
        del self._requested_sample_counts[replica_index]
        if proposal is None:
            return
        if self._state.remaining_proposal_count:
            self._record_proposal(replica_index, proposal_id, proposal)
        if self.is_ready:
            # Sent after the proposal, so that no worker waits for it.
            result_indices = self._search_loop.take_background_work(observed_result_count)
            if result_indices:
                actor = self._get_actor(replica_index)
                self._track_call(actor, actor.handle.call(ReplicaService.run_background_work, result_indices))

    def _record_proposal(self, replica_index: int, proposal_id: int, proposal: Proposal) -> None:
        all_samples = [*proposal.samples, *proposal.fallback_samples]
        new_samples = [tokens for tokens in all_samples if tokens not in self._state.history.trials]
        event = BatchProposed(
            proposal_id=proposal_id,
            replica_index=replica_index,
            samples=proposal.samples,
            requires_gradient=proposal.requires_gradient,
            fallback_samples=list(proposal.fallback_samples),
            entropy=proposal.entropy,
            architectures=decode_samples(self._context.space, new_samples),
        )
        self._context.recorder.record_event(event)
        logger.debug("replica %d proposed %d new architectures", replica_index, len(event.architectures))

    def _dispatch_update(self, batch: PolicyUpdateBatch) -> None:
        actor = self._get_actor(batch.replica_index)
        self._track_call(actor, actor.handle.call(ReplicaService.apply_update, batch))

    def _track_call[R](
        self, actor: _ReplicaActor, call: Awaitable[R], on_done: Callable[[R | None], None] | None = None
    ) -> None:
        """Await `call` in the background, then pass its result, or None if an actor died, to `on_done`."""

        async def wait_for_response() -> None:
            response = None
            try:
                response = await call
            except ActorDiedError:
                self._request_recovery()
            actor.pending_call_count -= 1
            actor.last_response_time = time.monotonic()
            self._needs_checkpoint = True
            if on_done:
                on_done(response)
            self._context.tasks.notify_change()

        if actor.pending_call_count == 0:
            actor.last_response_time = time.monotonic()
        actor.pending_call_count += 1
        self._context.tasks.start_task(wait_for_response())

    def _request_recovery(self) -> None:
        self.is_ready = False
        self._needs_recovery.set()

    async def _recover_actors(self) -> None:
        """Start every actor that is missing or dead, and resend the updates that any shard lacks."""
        self._needs_recovery.clear()
        # Wait for all recoveries before raising, so that none registers its actor during the next attempt.
        outcomes = await asyncio.gather(
            *map(self._recover_shard, range(self._shard_count)),
            *map(self._recover_replica_actor, range(self._actor_count)),
            return_exceptions=True,
        )
        errors = [outcome for outcome in outcomes if outcome is not None]
        if errors:
            raise errors[0]
        shards = [self._shards[index] for index in range(self._shard_count)]
        for actor in self._replica_actors.values():  # Not awaited: a slow replica must not delay the others.
            self._track_call(actor, actor.handle.call(ReplicaService.connect_shards, shards))

        self._search_loop.take_policy_updates()  # Advance the update cursor. Missing updates are sent again below.
        policy_updates = self._state.history.policy_updates
        missing_ids_by_shard = await self._call_shards(ShardService.find_missing_gradient_ids, len(policy_updates))
        for gradient_id in sorted(set().union(*missing_ids_by_shard)):
            self._dispatch_update(policy_updates[gradient_id])
        self.is_ready = not self._needs_recovery.is_set()
        self._context.tasks.notify_change()

    async def _recover_shard(self, index: int) -> None:
        if index in self._shards and await _probe_actor(self._shards[index], f"shard {index}"):
            return
        checkpoint = await self._context.recorder.read_blob(get_shard_key(index))
        shard = await self._context.backend.start_shard()
        await shard.call(ShardService.create_shard, self._context.job, index, checkpoint)
        self._shards[index] = shard

    async def _recover_replica_actor(self, index: int) -> None:
        if index in self._replica_actors and await _probe_actor(self._replica_actors[index].handle, "a replica"):
            return
        handle = await self._context.backend.start_replica()
        await handle.call(ReplicaService.create_replica, self._context.job)
        self._replica_actors[index] = _ReplicaActor(index, handle)
        self._search_loop.reset_actor(index)

    async def _call_shards[R](self, method: Callable[..., R], *arguments: Any) -> list[R]:
        calls = [self._shards[index].call(method, *arguments) for index in range(self._shard_count)]
        return await asyncio.gather(*calls)

    async def _checkpoint_shards(self) -> None:
        self._needs_checkpoint = False
        snapshots = await self._call_shards(ShardService.create_snapshot)
        if not snapshots:
            return
        for index, snapshot in enumerate(snapshots):
            self._context.recorder.write_blob(get_shard_key(index), snapshot.checkpoint)
        gradient_count = sum(snapshot.gradient_count for snapshot in snapshots)
        self.metrics["staleness"] = sum(snapshot.total_staleness for snapshot in snapshots) / max(gradient_count, 1)
        self.metrics["updates"] = min(snapshot.update_count for snapshot in snapshots)


async def _probe_actor(actor: ActorHandle[Any], actor_name: str) -> bool:
    """Ping `actor`, and return whether it is alive. A timeout counts as alive. A dead actor is released."""
    try:
        async with asyncio.timeout(RESPONSE_TIMEOUT_SECONDS):
            await actor.call(Service.answer_ping)
    except TimeoutError:  # If the actor has died, the next call raises `ActorDiedError`.
        pass
    except ActorDiedError:
        actor.kill()
        logger.warning("%s was lost and is being replaced", actor_name)
        return False
    return True
