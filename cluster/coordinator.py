"""The coordinator: one event loop that dispatches trials to the workers until the job ends."""

import asyncio
import logging
import threading
import time

from archwright.cluster.backends.base import Backend
from archwright.cluster.context import CoordinatorContext
from archwright.cluster.controller_group import ControllerGroup
from archwright.cluster.inputs import share_inputs
from archwright.cluster.recorder import EventRecorder
from archwright.cluster.resources import count_gpu_slots, plan_resources
from archwright.cluster.task_group import TaskGroup
from archwright.cluster.worker_pool import WorkerPool
from archwright.config.job import parse_job
from archwright.core.errors import ArchwrightError, InputError
from archwright.core.states import RunState
from archwright.core.tracebacks import format_traceback
from archwright.job.events import CoordinatorEnded, CoordinatorStarted
from archwright.job.state import JobState
from archwright.job.status import WorkerCounts
from archwright.job.summary import summarize_job
from archwright.job.termination import (
    RunStatus,
    check_retraining_termination,
    check_search_termination,
    exceeds_failure_limit,
)
from archwright.storage.journal_writer import JournalWriter

logger = logging.getLogger(__name__)

_POLL_INTERVAL_SECONDS = 0.2
_SHORT_TRIAL_SECONDS = 3.0
# The timeouts of the shards' final checkpoint, for a finished job and for a stopped job.
_FINISH_TIMEOUT_SECONDS = 120
_STOP_TIMEOUT_SECONDS = 2


class Coordinator:
    """Runs a job, from its current state to its end. Create it on a running event loop, in the job's directory.

    Args:
        state: The job's state, replayed from its journal.
        writer: The holder of the job's lease.
        backend: The backend that runs the work.
        interrupted: Set from any thread to stop the job.
    """

    def __init__(self, state: JobState, writer: JournalWriter, backend: Backend, interrupted: threading.Event) -> None:
        self._state = state
        self._writer = writer
        self._backend = backend
        self._interrupted = interrupted
        self._is_local = state.launch_target.is_local
        self._is_retraining = state.active_retraining is not None or writer.control_flags.retrain

        job = parse_job(state.raw_settings)
        self._resources = backend.get_resources()
        self._plan = plan_resources(job, self._resources, self._is_local)
        self._tasks = TaskGroup()
        self._recorder = EventRecorder(state, writer, on_event=self._tasks.notify_change)
        context = CoordinatorContext(job, job.space.build_space(), backend, self._recorder, self._tasks)
        self._inputs = self._tasks.start_task(
            share_inputs(job, self._recorder, backend, is_retraining=self._is_retraining)
        )
        trial_timeout_seconds = None if self._is_retraining else job.task.timeout
        self._pool = WorkerPool(context, self._plan, self._inputs, trial_timeout_seconds)
        self._controllers = ControllerGroup(context)

    async def run_job(self) -> None:
        """Run until the job finishes, fails or is stopped, and pass its final status to the writer."""
        self._recorder.record_event(CoordinatorStarted(gpus_per_worker=self._plan.gpus_per_worker))
        logger.debug("target: %d workers with %s each", self._target_worker_count, self._plan.format_worker_resources())
        self._tasks.start_task(self._poll_periodically())
        if not self._is_retraining:
            self._tasks.start_task(self._controllers.supervise_actors())
        try:
            final_status = await self._run_until_termination()
            await self._backend.wait_for_killed_workers()
            if not (self._is_retraining or self._tasks.error or self._writer.error):
                await self._checkpoint_controllers(is_finished=final_status.state is RunState.FINISHED)
        finally:
            await self._tasks.cancel_tasks()
        self._recorder.record_event(CoordinatorEnded(state=final_status.state, reason=final_status.reason))
        self._publish_status(final_status)
        logger.info("%s: %s", final_status.state, final_status.reason)

    @property
    def _target_worker_count(self) -> int:
        worker_count = self._writer.control_flags.worker_count
        if worker_count is None:
            worker_count = self._plan.worker_count
        if self._backend.max_worker_count is None:
            return worker_count
        return min(worker_count, self._backend.max_worker_count)

    async def _run_until_termination(self) -> RunStatus:
        try:
            while True:
                final_status = self._check_termination()
                if final_status:
                    return final_status
                self._schedule_work()
                await self._tasks.wait_for_change()
        except Exception as error:  # The events recorded so far must still be published.
            self._tasks.error = self._tasks.error or error
            return to_failure_status(error)
        finally:
            self._pool.terminate_workers()

    async def _poll_periodically(self) -> None:
        """Wake the main loop to check the control flags, the time limit and the size of the cluster."""
        while True:
            await asyncio.sleep(_POLL_INTERVAL_SECONDS)
            if self._pool.starting_workers:
                self._resources = await asyncio.to_thread(self._backend.get_resources)
            self._tasks.notify_change()

    async def _checkpoint_controllers(self, *, is_finished: bool) -> None:
        timeout_seconds = _FINISH_TIMEOUT_SECONDS if is_finished else _STOP_TIMEOUT_SECONDS
        # The journal has every policy update, so a job that resumes from an earlier checkpoint loses nothing.
        try:
            async with asyncio.timeout(timeout_seconds):
                await self._controllers.save_final_checkpoint(flush_gradients=is_finished)
        except TimeoutError:
            logger.debug("the controller's final checkpoint timed out after %g s", timeout_seconds)
        except Exception as error:
            logger.warning("the controller's final checkpoint failed: %s", to_failure_status(error).reason)

    def _schedule_work(self) -> None:
        self._pool.set_worker_count(self._count_usable_workers())
        needed_count = 0
        if not (self._writer.is_stalled or exceeds_failure_limit(self._state)):
            self._pool.dispatch_trials()
            needed_count = len(self._pool.idle_workers) + self._count_prefetched_trials() - len(self._state.queue)
        self._controllers.dispatch_work(needed_count)
        run_state = RunState.RUNNING if self._inputs.done() else RunState.PENDING
        self._publish_status(RunStatus(run_state, self._describe_activity()))

    def _count_usable_workers(self) -> int:
        if self._is_retraining and not self._state.active_retraining:
            return 0  # The inputs of a finished `train` are being checked.
        worker_count = min(self._target_worker_count, self._state.unfinished_trial_count)
        if self._is_local and self._plan.gpus_per_worker:
            return min(worker_count, count_gpu_slots(self._resources.get("GPU", 0), self._plan.gpus_per_worker))
        return worker_count

    def _count_prefetched_trials(self) -> int:
        """Return 1 if trials are so short that waiting for a proposal would lower the throughput, and otherwise 0."""
        if self._pool.ready_count <= 1:
            return 0  # A job with one worker must be reproducible, so its proposals can't depend on timing.
        timeline = self._state.timeline
        has_short_trials = timeline.training_seconds < _SHORT_TRIAL_SECONDS * len(timeline.finished_attempts)
        return 1 if has_short_trials else 0

    def _check_termination(self) -> RunStatus | None:
        gpu_count = self._resources.get("GPU", 0)
        if self._is_local and self._plan.gpus_per_worker > gpu_count:
            reason = (
                f"cluster.gpus_per_worker is {self._plan.gpus_per_worker:g}, but torch finds {gpu_count:g} GPUs here"
            )
            return RunStatus(RunState.FAILED, reason, is_user_error=True)
        if self._tasks.error:
            return to_failure_status(self._tasks.error)
        if self._writer.error:
            return RunStatus(RunState.STOPPED, str(self._writer.error))
        return self._check_phase_termination() or self._check_stop_request()

    def _check_phase_termination(self) -> RunStatus | None:
        if not self._is_retraining:
            return check_search_termination(self._state, time.time())
        # If the inputs were invalid, `TaskGroup.error` is set by the time that the loop next wakes.
        if self._inputs.done() and not self._inputs.exception():
            return check_retraining_termination(self._state)
        return None

    def _check_stop_request(self) -> RunStatus | None:
        if self._writer.control_flags.stop:
            return RunStatus(RunState.STOPPED, "it was asked to stop; continue with `archwright resume`")
        if self._interrupted.is_set():
            return RunStatus(RunState.STOPPED, "its command was interrupted; continue with `archwright resume`")
        return None

    def _describe_activity(self) -> str:
        """Return what the job is doing or waiting for, or an empty string during a normal search."""
        if not self._inputs.done():
            return "reading the data"
        if not self._target_worker_count:
            qualifier = ", once its running trials end" if self._pool.busy_workers else ""
            return f"it is scaled to zero workers{qualifier}"
        if not self._is_local and self._pool.unscheduled_count:
            return self._describe_missing_resources()
        if self._pool.starting_workers:
            return "starting its workers"
        if self._is_retraining:
            return "training the finalists"
        if not self._controllers.is_ready:
            return "starting its controller"
        return ""

    def _describe_missing_resources(self) -> str:
        missing_count = self._pool.unscheduled_count
        noun = "worker" if missing_count == 1 else "workers"
        return (
            f"waiting for {missing_count} more {noun} with {self._plan.format_worker_resources()} each; "
            f"the cluster has {self._resources.get('CPU', 0):g} CPUs and {self._resources.get('GPU', 0):g} GPUs in all"
        )

    def _publish_status(self, run_status: RunStatus) -> None:
        workers = WorkerCounts(
            wanted=self._target_worker_count, ready=self._pool.ready_count, busy=len(self._pool.busy_workers)
        )
        controller_metrics = self._controllers.metrics.copy()
        if self._state.entropies:
            _, controller_metrics["entropy"] = self._state.entropies[-1]
        self._recorder.publish_changes(summarize_job(self._state, run_status, workers, controller_metrics, time.time()))


def to_failure_status(error: BaseException) -> RunStatus:
    """Return the status of a job that `error` ended. Only an unexpected exception is shown with its traceback."""
    if isinstance(error, ArchwrightError):
        return RunStatus(RunState.FAILED, str(error), is_user_error=isinstance(error, InputError))
    return RunStatus(RunState.FAILED, format_traceback(error))
