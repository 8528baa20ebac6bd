"""The backend of `--debug`: all of a job's work runs serially on one thread of this process, so breakpoints work."""

import asyncio
import threading
from collections.abc import Callable, Generator, Mapping
from concurrent.futures import Future
from copy import deepcopy
from functools import partial
from queue import SimpleQueue
from typing import Any, Concatenate, override

from archwright.cluster.backends.base import ActorHandle, Backend, PendingCall, SharedInputs, WorkerHandle
from archwright.cluster.resources import ResourcePlan, count_cuda_devices
from archwright.cluster.services import ReplicaService, ShardService
from archwright.config.inputs import require_unchanged_inputs
from archwright.config.job import Job
from archwright.core.system import get_cpu_count
from archwright.workers.data.dataset import Dataset
from archwright.workers.messages import EpochReport, TrialResult, TrialSpec
from archwright.workers.worker import Worker, is_interrupt

_NODE_ID = "in-process"


class CallQueue:
    """Runs the calls that any thread submits, in order, on the thread that created the queue."""

    def __init__(self) -> None:
        self._thread = threading.current_thread()
        self._calls: SimpleQueue[_LocalCall[Any] | None] = SimpleQueue()

    def submit_call[R](self, function: Callable[[], R], *, is_trial: bool = False) -> PendingCall[R]:
        """Queue `function`. A nested call runs immediately, since queuing it would deadlock its caller."""
        call = _LocalCall(function, is_trial=is_trial)
        if threading.current_thread() is self._thread:
            call.run()
        else:
            self._calls.put(call)
        return call

    def run_calls(self, *, skip_trials: bool = False) -> None:
        """Run the submitted calls until `close` is called. After an interrupt, this can be called again."""
        for call in iter(self._calls.get, None):
            if not (skip_trials and call.is_trial):
                call.run()

    def close(self) -> None:
        """Make `run_calls` return, from any thread."""
        self._calls.put(None)


class InProcessBackend(Backend):
    """Runs one trial at a time, with no timeout, since a trial may be paused in a debugger.

    Args:
        call_queue: The queue that runs the work. The coordinator must run on another thread.
    """

    max_worker_count = 1

    def __init__(self, call_queue: CallQueue) -> None:
        self._call_queue = call_queue

    @override
    def get_resources(self) -> Mapping[str, float]:
        return {"CPU": get_cpu_count(), "GPU": count_cuda_devices()}

    @override
    def get_alive_node_ids(self) -> set[str]:
        return {_NODE_ID}

    @override
    def share_dataset(self, dataset: Dataset) -> Any:
        return dataset

    @override
    async def start_shard(self) -> ActorHandle[ShardService]:
        return _LocalActorHandle(ShardService(), self._call_queue)

    @override
    async def start_replica(self) -> ActorHandle[ReplicaService]:
        return _LocalActorHandle(ReplicaService(), self._call_queue)

    @override
    def start_worker(self, plan: ResourcePlan) -> WorkerHandle:
        return _LocalWorker(plan, self._call_queue)

    @override
    async def wait_for_killed_workers(self) -> None:
        await self._call_queue.submit_call(lambda: None)  # This runs after every earlier call has returned.


class _LocalWorker(WorkerHandle):
    def __init__(self, plan: ResourcePlan, call_queue: CallQueue) -> None:
        self._plan = plan
        self._call_queue = call_queue
        self._is_killed = False
        self._prune_decision: Future[bool] = Future()
        self._lock = threading.Lock()

    @override
    async def wait_until_scheduled(self) -> str:
        return _NODE_ID

    @override
    async def import_task(self, job: Job) -> None:
        await self._call_queue.submit_call(job.task.get_task_class)

    @override
    async def load_inputs(self, job: Job, inputs: SharedInputs) -> None:
        self._worker = await self._call_queue.submit_call(partial(self._create_worker, job, inputs))

    @override
    async def run_trial(
        self, spec: TrialSpec, on_epoch: Callable[[EpochReport], bool], timeout_seconds: float | None
    ) -> TrialResult:
        report_epoch = partial(self._report_epoch, asyncio.get_running_loop(), on_epoch)
        spec = deepcopy(spec)  # The task may modify the architecture, which the job state also holds.
        return await self._call_queue.submit_call(partial(self._worker.run_trial, spec, report_epoch), is_trial=True)

    @override
    def kill(self) -> None:
        """Prune the running trial at its next report, since a thread can't be killed."""
        with self._lock:
            self._is_killed = True
            if not self._prune_decision.done():
                self._prune_decision.set_result(True)

    def _create_worker(self, job: Job, inputs: SharedInputs) -> Worker:
        dataset = inputs.dataset_reference
        device = "cuda" if self._plan.gpus_per_worker else "cpu"
        worker = Worker(
            job.task, job.space, job.limits, dataset, device, self._plan.thread_count, propagate_interrupts=True
        )
        require_unchanged_inputs(job, dataset, inputs.fingerprints)
        return worker

    def _report_epoch(
        self, loop: asyncio.AbstractEventLoop, on_epoch: Callable[[EpochReport], bool], report: EpochReport
    ) -> bool:
        """Pass `report` from the trial's thread to the coordinator's, and wait for the pruning decision."""

        def decide_pruning() -> None:
            if self._is_killed:
                return
            try:
                self._prune_decision.set_result(on_epoch(report))
            except Exception as error:
                self._prune_decision.set_exception(error)

        with self._lock:
            if self._is_killed:
                return True
            self._prune_decision = Future()
            loop.call_soon_threadsafe(decide_pruning)
        return self._prune_decision.result()


class _LocalActorHandle[T](ActorHandle[T]):
    def __init__(self, service: T, call_queue: CallQueue) -> None:
        self._service = service
        self._call_queue = call_queue

    @override
    def call[**P, R](self, method: Callable[Concatenate[T, P], R], *args: P.args, **kwargs: P.kwargs) -> PendingCall[R]:
        return self._call_queue.submit_call(partial(method, self._service, *args, **kwargs))

    @override
    def kill(self) -> None:
        pass


class _LocalCall[R](PendingCall[R]):
    def __init__(self, function: Callable[[], R], *, is_trial: bool) -> None:
        self.is_trial = is_trial
        self._function = function
        self._future: Future[R] = Future()

    def run(self) -> None:
        """Run the function, unless the call was canceled. An interrupt leaves the call pending."""
        if not self._future.set_running_or_notify_cancel():
            return
        try:
            self._future.set_result(self._function())
        except BaseException as error:
            if is_interrupt(error):
                raise KeyboardInterrupt from None
            self._future.set_exception(RuntimeError(error) if isinstance(error, SystemExit) else error)

    @override
    def __await__(self) -> Generator[Any, None, R]:
        return asyncio.wrap_future(self._future).__await__()

    @override
    def wait(self) -> R:
        return self._future.result()
