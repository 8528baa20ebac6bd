"""The interface between the coordinator and the processes that do a job's work."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Concatenate

from archwright.cluster.resources import ResourcePlan
from archwright.config.job import Job
from archwright.workers.data.dataset import Dataset
from archwright.workers.messages import EpochReport, TrialResult, TrialSpec

if TYPE_CHECKING:
    from archwright.cluster.services import ReplicaService, ShardService


class ActorDiedError(Exception):
    """A process died, or could not be reached. The call may or may not have taken effect."""


class ActorOutOfMemoryError(ActorDiedError):
    """A process was killed because its node ran out of memory."""


class PendingCall[R](ABC):
    """The future result of an actor's method. Await it in the coordinator, or call `wait` in another actor.

    Both raise `ActorDiedError` if the actor died, and any other exception if the method raised one.
    """

    @abstractmethod
    def __await__(self) -> Generator[Any, None, R]: ...

    @abstractmethod
    def wait(self) -> R:
        """Block until the method has returned, and return its result."""


class ActorHandle[T](ABC):
    """A reference to an object of type `T`, whose methods run one at a time, in the order of their submission."""

    @abstractmethod
    def call[**P, R](self, method: Callable[Concatenate[T, P], R], *args: P.args, **kwargs: P.kwargs) -> PendingCall[R]:
        """Submit `method`, given as an attribute of the class `T`, and return at once."""

    @abstractmethod
    def kill(self) -> None:
        """Release the actor's resources."""


@dataclass(frozen=True)
class SharedInputs:
    """The inputs that the coordinator has read and passes to its workers."""

    dataset_reference: Any
    """The result of `Backend.share_dataset`."""
    fingerprints: dict[str, str]
    """The hashes that a worker's own data and code must have."""
    include_test_split: bool


class WorkerHandle(ABC):
    """A reference to one worker. Its coroutines raise `ActorDiedError` if the worker dies."""

    @abstractmethod
    async def wait_until_scheduled(self) -> str:
        """Wait until the worker has its resources, and return the id of its node."""

    @abstractmethod
    async def import_task(self, job: Job) -> None:
        """Import the task's code. This overlaps with the coordinator's reading of the data."""

    @abstractmethod
    async def load_inputs(self, job: Job, inputs: SharedInputs) -> None:
        """Load the data, after which the worker can run trials."""

    @abstractmethod
    async def run_trial(
        self, spec: TrialSpec, on_epoch: Callable[[EpochReport], bool], timeout_seconds: float | None
    ) -> TrialResult:
        """Run one trial.

        Args:
            spec: The trial to run.
            on_epoch: Called on the coordinator's event loop after each epoch. Returns whether to prune the trial.
            timeout_seconds: How long the trial may run, or None for no limit.

        Raises:
            TimeoutError: If the trial ran for longer than `timeout_seconds`. The worker must then be killed.
        """

    @abstractmethod
    def kill(self) -> None:
        """Release the worker's resources, abandoning its trial."""


class Backend(ABC):
    """Starts the actors and workers of one job."""

    max_worker_count: ClassVar[int | None] = None
    """The maximum number of concurrent workers, or None if only the resources limit them."""

    @abstractmethod
    def get_resources(self) -> Mapping[str, float]:
        """Return the total numbers of "CPU" and "GPU". This may block."""

    @abstractmethod
    def get_alive_node_ids(self) -> set[str]:
        """Return the ids of the nodes that are alive. This may block."""

    @abstractmethod
    def share_dataset(self, dataset: Dataset) -> Any:
        """Make `dataset` available to workers, and return the reference for `SharedInputs`."""

    @abstractmethod
    async def start_shard(self) -> ActorHandle[ShardService]:
        """Start an actor for a parameter-server shard."""

    @abstractmethod
    async def start_replica(self) -> ActorHandle[ReplicaService]:
        """Start an actor for controller replicas."""

    @abstractmethod
    def start_worker(self, plan: ResourcePlan) -> WorkerHandle:
        """Request a worker with the resources in `plan`, and return at once."""

    @abstractmethod
    async def wait_for_killed_workers(self) -> None:
        """Wait until no killed worker is still running its trial."""
