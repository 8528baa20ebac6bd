"""The backend that runs every shard, replica and worker as a Ray actor."""

import asyncio
from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass
from typing import Any, Concatenate, override

import ray
from ray.exceptions import OutOfMemoryError, RayError, RayTaskError, RuntimeEnvSetupError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from archwright.cluster.backends.base import (
    ActorDiedError,
    ActorHandle,
    ActorOutOfMemoryError,
    Backend,
    PendingCall,
    SharedInputs,
    WorkerHandle,
)
from archwright.cluster.backends.ray_actors import RayActor, ReplicaActor, ShardActor, WorkerActor
from archwright.cluster.resources import ResourcePlan
from archwright.cluster.services import ReplicaService, ShardService
from archwright.config.job import Job
from archwright.core.errors import ArchwrightError
from archwright.job.events import LaunchTarget
from archwright.workers.data.dataset import Dataset
from archwright.workers.messages import EpochReport, TrialResult, TrialSpec

MAX_SHARED_DATASET_BYTES = 1152 * 2**20
"""Each worker reads a larger data set itself, instead of receiving it through the object store."""


class RayBackend(Backend):
    """Runs a job on the Ray cluster that this process is connected to.

    Args:
        target: Where the job was launched.
        verbose: Whether actors log at level DEBUG.
    """

    def __init__(self, target: LaunchTarget, *, verbose: bool) -> None:
        self._target = target
        self._verbose = verbose

    @override
    def get_resources(self) -> Mapping[str, float]:
        resources: Mapping[str, float] = ray.cluster_resources()
        return resources

    @override
    def get_alive_node_ids(self) -> set[str]:
        return {node["NodeID"] for node in ray.nodes() if node["Alive"]}

    @override
    def share_dataset(self, dataset: Dataset) -> Any:
        if dataset.size_bytes > MAX_SHARED_DATASET_BYTES:
            return None
        return ray.put(dataset)

    @override
    async def start_shard(self) -> ActorHandle[ShardService]:
        return await self._start_controller_actor(ShardActor)

    @override
    async def start_replica(self) -> ActorHandle[ReplicaService]:
        return await self._start_controller_actor(ReplicaActor)

    @override
    def start_worker(self, plan: ResourcePlan) -> WorkerHandle:
        # On the user's own machine, workers beyond the CPU count share the CPUs instead of staying pending forever.
        reserved_cpus = 0 if self._target.is_local else plan.cpus_per_worker
        actor = _create_actor(WorkerActor, num_cpus=reserved_cpus, num_gpus=plan.gpus_per_worker)
        return _RayWorker(actor, self._target.job_directory, plan.thread_count, self._verbose)

    @override
    async def wait_for_killed_workers(self) -> None:
        pass  # Ray kills their processes.

    async def _start_controller_actor(self, actor_class: type[RayActor]) -> ActorHandle[Any]:
        # Use the coordinator's node. On a GPU node, the actor could prevent the autoscaler from releasing that node.
        same_node = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
        actor = _create_actor(actor_class, num_cpus=0, scheduling_strategy=same_node)
        await actor.call(RayActor.configure_process, self._target.job_directory, verbose=self._verbose)
        return actor


@dataclass
class _RayWorker(WorkerHandle):
    actor: ActorHandle[WorkerActor]
    job_directory: str
    thread_count: int
    verbose: bool

    @override
    async def wait_until_scheduled(self) -> str:
        node_id = await self.actor.call(WorkerActor.configure_devices, self.thread_count)
        await self.actor.call(WorkerActor.configure_process, self.job_directory, verbose=self.verbose)
        return node_id

    @override
    async def import_task(self, job: Job) -> None:
        await self.actor.call(WorkerActor.import_task, job)

    @override
    async def load_inputs(self, job: Job, inputs: SharedInputs) -> None:
        await self.actor.call(
            WorkerActor.load_inputs,
            job,
            inputs.dataset_reference,
            inputs.fingerprints,
            include_test_split=inputs.include_test_split,
        )

    @override
    async def run_trial(
        self, spec: TrialSpec, on_epoch: Callable[[EpochReport], bool], timeout_seconds: float | None
    ) -> TrialResult:
        async with asyncio.timeout(timeout_seconds):
            report = await self.actor.call(WorkerActor.start_trial, spec)
            while isinstance(report, EpochReport):
                should_prune = on_epoch(report)
                report = await self.actor.call(WorkerActor.continue_trial, should_prune)
        return report

    @override
    def kill(self) -> None:
        self.actor.kill()


class _RayActorHandle[T](ActorHandle[T]):
    def __init__(self, actor: Any) -> None:
        self._actor = actor

    @override
    def call[**P, R](self, method: Callable[Concatenate[T, P], R], *args: P.args, **kwargs: P.kwargs) -> PendingCall[R]:
        return _RayCall(getattr(self._actor, method.__name__).remote(*args, **kwargs))

    @override
    def kill(self) -> None:
        ray.kill(self._actor)


class _RayCall[R](PendingCall[R]):
    def __init__(self, reference: ray.ObjectRef[R]) -> None:
        self._reference = reference

    @override
    def __await__(self) -> Generator[Any, None, R]:
        try:
            return (yield from self._reference.__await__())
        except RayError as error:
            raise _translate_error(error) from None

    @override
    def wait(self) -> R:
        try:
            return ray.get(self._reference)
        except RayError as error:
            raise _translate_error(error) from None


def _create_actor[T](actor_class: type[T], **options: Any) -> ActorHandle[T]:
    return _RayActorHandle(ray.remote(actor_class).options(enable_task_events=False, **options).remote())


def _translate_error(error: RayError) -> Exception:
    """Return the exception that `PendingCall` documents for Ray's `error`."""
    if isinstance(error, RayTaskError):
        if isinstance(error.cause, ArchwrightError | ActorDiedError):
            return error.cause
        frames = str(error).partition("\n")[2]  # The first line names the actor, with terminal color codes.
        return ArchwrightError(f"Traceback (most recent call last):\n{frames.rstrip()}")
    if isinstance(error, RuntimeEnvSetupError):
        return ArchwrightError(str(error))
    if isinstance(error, OutOfMemoryError):
        return ActorOutOfMemoryError(str(error))
    return ActorDiedError(str(error))
