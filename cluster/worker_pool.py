"""The pool of workers: it starts and stops them, assigns trials, and retries the trials of workers that die."""

import asyncio
import itertools
import logging
from dataclasses import dataclass, field, replace

from archwright.cluster.backends.base import ActorDiedError, ActorOutOfMemoryError, SharedInputs, WorkerHandle
from archwright.cluster.context import CoordinatorContext
from archwright.cluster.resources import ResourcePlan
from archwright.cluster.trial_recording import record_epoch, record_result
from archwright.controller.history import Trial
from archwright.core.seeding import derive_seed
from archwright.core.states import FailureKind, TrialState
from archwright.job.events import TrialStarted, WorkerLost
from archwright.job.retraining import AuxiliaryTrial
from archwright.storage.blob_keys import get_checkpoint_key, get_weights_key
from archwright.workers.messages import EpochReport, TrialMode, TrialResult, TrialSpec

logger = logging.getLogger(__name__)

MAX_WORKER_FAILURES = 3
"""A trial fails after this many of its workers have died. The loss of a whole node does not count."""
_EXTRA_CONSECUTIVE_START_FAILURES = 8
"""The job fails after this many consecutive worker start failures, plus one for each planned worker."""


@dataclass(eq=False)
class _PoolMember:
    id: int
    handle: WorkerHandle
    node_id: str | None = None
    """None until the worker has been scheduled."""
    activity: asyncio.Task[None] = field(init=False)
    """The asyncio task that starts the worker, or that runs its latest trial."""


class WorkerPool:
    """Maintains a requested number of workers. An unschedulable worker stays pending, as demand for the autoscaler.

    Args:
        context: The coordinator's shared objects.
        plan: The resources of each worker.
        inputs_future: The asyncio task that reads and shares the data.
        trial_timeout_seconds: How long one trial may run, or None for no limit.
    """

    def __init__(
        self,
        context: CoordinatorContext,
        plan: ResourcePlan,
        inputs_future: asyncio.Task[SharedInputs],
        trial_timeout_seconds: float | None,
    ) -> None:
        self._context = context
        self._state = context.recorder.state
        self._plan = plan
        self._inputs_future = inputs_future
        self._trial_timeout_seconds = trial_timeout_seconds
        self._worker_ids = itertools.count(1)
        self._failed_start_count = 0
        self.starting_workers: list[_PoolMember] = []
        self.idle_workers: list[_PoolMember] = []
        self.busy_workers: set[_PoolMember] = set()

    @property
    def ready_count(self) -> int:
        """The number of workers that have started."""
        return len(self.idle_workers) + len(self.busy_workers)

    @property
    def unscheduled_count(self) -> int:
        """The number of workers that wait for resources."""
        return sum(worker.node_id is None for worker in self.starting_workers)

    def set_worker_count(self, worker_count: int) -> None:
        """Start or stop workers. A busy worker is stopped only by a later call, once its trial has finished."""
        surplus_count = len(self.starting_workers) + self.ready_count - worker_count
        missing_count = max(-surplus_count, 0)
        for _ in range(missing_count):
            worker = _PoolMember(next(self._worker_ids), self._context.backend.start_worker(self._plan))
            worker.activity = self._context.tasks.start_task(self._start_worker(worker))
            self.starting_workers.append(worker)
        if surplus_count > 0:
            newest_first = [*reversed(self.starting_workers), *reversed(self.idle_workers)]
            unscheduled_first = sorted(newest_first, key=lambda worker: worker.node_id is not None)
            for worker in unscheduled_first[:surplus_count]:
                self._terminate_worker(worker)

    def dispatch_trials(self) -> None:
        """Assign queued trials to idle workers."""
        while self.idle_workers and self._state.queue:
            worker = self.idle_workers.pop(0)
            trial = self._state.queue[0]
            self.busy_workers.add(worker)
            self._context.recorder.record_event(TrialStarted(trial_id=trial.id, worker_id=worker.id))
            logger.debug("trial %d started on worker %d: %s", trial.id, worker.id, trial.description)
            worker.activity = self._context.tasks.start_task(self._run_trial(worker, trial))

    def terminate_workers(self) -> None:
        """Stop all workers, abandoning their trials."""
        for worker in [*self.starting_workers, *self.idle_workers, *self.busy_workers]:
            self._terminate_worker(worker)

    def _terminate_worker(self, worker: _PoolMember) -> None:
        for workers in (self.starting_workers, self.idle_workers, self.busy_workers):
            if worker in workers:
                workers.remove(worker)
        if worker.activity is not asyncio.current_task():
            worker.activity.cancel()
        worker.handle.kill()
        self._context.tasks.notify_change()

    async def _start_worker(self, worker: _PoolMember) -> None:
        job = self._context.job
        try:
            worker.node_id = await worker.handle.wait_until_scheduled()
            await worker.handle.import_task(job)
            await worker.handle.load_inputs(job, await asyncio.shield(self._inputs_future))
        except ActorDiedError as error:
            alive_node_ids = await asyncio.to_thread(self._context.backend.get_alive_node_ids)
            if worker.node_id is None or worker.node_id in alive_node_ids:
                self._failed_start_count += 1
            logger.warning("a worker died while starting: %s", str(error).strip().splitlines()[-1])
            if self._failed_start_count >= _EXTRA_CONSECUTIVE_START_FAILURES + self._plan.worker_count:
                raise
            self._terminate_worker(worker)
            return
        logger.debug("worker %d is ready on node %s", worker.id, worker.node_id)
        self._failed_start_count = 0
        self.starting_workers.remove(worker)
        self.idle_workers.append(worker)
        self._context.tasks.notify_change()

    async def _run_trial(self, worker: _PoolMember, trial: Trial) -> None:
        recorder = self._context.recorder

        def handle_epoch(report: EpochReport) -> bool:
            record_epoch(recorder, trial, report)
            return self._state.should_prune(trial)

        spec = await self._create_trial_spec(trial)
        try:
            result = await worker.handle.run_trial(spec, handle_epoch, self._trial_timeout_seconds)
        except TimeoutError:
            message = f"it exceeded task.timeout of {self._trial_timeout_seconds:g} seconds"
            result = _create_worker_failure(FailureKind.TIMEOUT, message)
        except ActorDiedError as error:
            assert worker.node_id is not None
            if await self._count_worker_failures(trial, worker.node_id) < MAX_WORKER_FAILURES:
                recorder.record_event(WorkerLost(trial_id=trial.id, node_id=worker.node_id))
                logger.warning("trial %d lost its worker and will be retried", trial.id)
                self._terminate_worker(worker)
                return
            cause = "ran out of memory" if isinstance(error, ActorOutOfMemoryError) else "died"
            message = f"its worker process {cause} {MAX_WORKER_FAILURES} times"
            result = _create_worker_failure(FailureKind.WORKER_DIED, message)
        record_result(recorder, self._context.space, trial, result)
        if result.requires_restart:
            self._terminate_worker(worker)
        else:
            self.busy_workers.remove(worker)
            self.idle_workers.append(worker)

    async def _count_worker_failures(self, trial: Trial, latest_node_id: str) -> int:
        """Count the trial's worker failures, the latest included, that occurred on nodes that are still alive."""
        alive_node_ids = await asyncio.to_thread(self._context.backend.get_alive_node_ids)
        node_ids = [*self._state.worker_failure_nodes[trial.id], latest_node_id]
        return sum(node_id in alive_node_ids for node_id in node_ids)

    async def _create_trial_spec(self, trial: Trial) -> TrialSpec:
        recorder = self._context.recorder
        seed_index = trial.seed_index if isinstance(trial, AuxiliaryTrial) else 0
        spec = TrialSpec(
            id=trial.id,
            architecture=trial.architecture,
            seed=derive_seed(self._context.job.search.seed, trial.architecture, seed_index),
            enforce_constraints=self._state.is_search_trial(trial),
            overrides=trial.overrides if isinstance(trial, AuxiliaryTrial) else {},
            curve=list(trial.curve),
        )
        if trial.id in self._state.checkpoint_epochs:
            spec = replace(spec, checkpoint=await recorder.read_blob(get_checkpoint_key(trial.id)))
        retraining = self._state.active_retraining
        if retraining and retraining.winner and trial is retraining.test_trial:
            weights = await recorder.read_blob(get_weights_key(retraining.winner.id))
            spec = replace(spec, mode=TrialMode.TEST, test_weights=weights)
        return spec


def _create_worker_failure(failure_kind: FailureKind, error: str) -> TrialResult:
    return TrialResult(TrialState.FAILED, error=error, failure_kind=failure_kind, requires_restart=True)
