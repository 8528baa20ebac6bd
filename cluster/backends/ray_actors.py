"""The classes that run inside Ray's worker processes. Their names are the titles of those processes."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import override

import ray

from archwright.cluster.launch.embedded_ray import REAL_HOME_VARIABLE
from archwright.cluster.services import ReplicaService, ShardService
from archwright.config.inputs import require_unchanged_inputs
from archwright.config.job import Job
from archwright.core.errors import ChildProcessDiedError, InputError
from archwright.core.imports import pause_garbage_collection
from archwright.core.logging import send_logs_to_stderr
from archwright.core.pickling import enable_pickling_by_value
from archwright.core.watchdog import start_watchdog
from archwright.workers.data.dataset import Dataset
from archwright.workers.messages import EpochReport, TrialResult, TrialSpec
from archwright.workers.worker import configure_thread_environment
from archwright.workers.worker_session import WorkerSession

# A submitted job's directory is uploaded beside the `archwright` package.
_UPLOAD_ROOT = Path(__file__).parents[3]


def enter_job_directory(job_directory: str) -> None:
    """Give the user's code the working directory, home directory and arguments of a script.

    Call this only in Archwright's own processes, and before they receive a `Job`, whose paths may be relative.
    """
    del sys.argv[1:]
    enable_pickling_by_value()
    if REAL_HOME_VARIABLE in os.environ:
        os.environ["HOME"] = os.environ[REAL_HOME_VARIABLE]
    os.chdir(_UPLOAD_ROOT / job_directory)


class RayActor:
    """The set-up that all actor processes share."""

    def __init__(self) -> None:
        start_watchdog()

    def configure_process(self, job_directory: str, *, verbose: bool) -> None:
        """Enter the job's directory, and send log records to the output that Ray forwards to the coordinator."""
        enter_job_directory(job_directory)
        send_logs_to_stderr(verbose=verbose)


class ShardActor(RayActor, ShardService):
    """A parameter-server shard in a process of its own."""

    @override
    def create_shard(self, job: Job, index: int, checkpoint: bytes | None) -> None:
        with pause_garbage_collection():
            super().create_shard(job, index, checkpoint)


class ReplicaActor(RayActor, ReplicaService):
    """A controller replica in a process of its own."""

    @override
    def create_replica(self, job: Job) -> None:
        with pause_garbage_collection():
            super().create_replica(job)


class WorkerActor(RayActor):
    """A worker in a process of its own. A trial's calls return after each epoch, while the trial is suspended."""

    def configure_devices(self, thread_count: int) -> str:
        """Restrict this process to its CPU threads and GPUs, and return the id of its node."""
        self._thread_count = thread_count
        self._device = "cuda" if ray.get_gpu_ids() else "cpu"
        configure_thread_environment(thread_count)
        if self._device == "cpu":
            os.environ["CUDA_VISIBLE_DEVICES"] = ""  # Ray would leave every GPU visible.
        return str(ray.get_runtime_context().get_node_id())

    def import_task(self, job: Job) -> None:
        """Import the task's class, unless a child process will, and check that torch can use the assigned GPU."""
        if job.task.runs_in_child_process:
            return
        with pause_garbage_collection():
            job.task.get_task_class()
        torch = sys.modules.get("torch")
        if self._device == "cuda" and torch and not torch.cuda.is_available():
            raise InputError(
                "Ray assigned a GPU to this worker, but torch can't use CUDA on its node; "
                "set cluster.gpus_per_worker to 0"
            )

    def load_inputs(
        self, job: Job, dataset: Dataset | None, expected_fingerprints: dict[str, str], *, include_test_split: bool
    ) -> None:
        """Load `dataset`. If it is None, because it is too large for the object store, read it on this node."""
        if dataset is None:
            dataset = job.task.read_data(job.search.seed, include_test_split)
        try:
            with _exit_if_child_dies():
                self._session = WorkerSession(
                    job.task, job.space, job.limits, dataset, self._device, self._thread_count
                )
        finally:  # After the code is imported, so that an edit made just before the import is detected.
            require_unchanged_inputs(job, dataset, expected_fingerprints)

    def start_trial(self, spec: TrialSpec) -> EpochReport | TrialResult:
        """Call `WorkerSession.start_trial`."""
        with _exit_if_child_dies():
            return self._session.start_trial(spec)

    def continue_trial(self, should_prune: bool) -> EpochReport | TrialResult:
        """Call `WorkerSession.continue_trial`."""
        with _exit_if_child_dies():
            return self._session.continue_trial(should_prune=should_prune)


@contextmanager
def _exit_if_child_dies() -> Iterator[None]:
    """Exit if the child process that runs `evaluate` has exited, so that the coordinator replaces this actor."""
    try:
        yield
    except ChildProcessDiedError as error:
        print(error, file=sys.stderr, flush=True)
        os._exit(1)
