"""The worker, which runs trials one at a time, each from its own seed.

This module does not import torch: a task that needs torch imports it, and a table lookup never does.
"""

import json
import os
import re
import sys
import traceback
from bdb import BdbQuit
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from archwright.core.seeding import seed_global_generators
from archwright.core.states import FailureKind, TrialState
from archwright.core.tracebacks import format_traceback
from archwright.search_spaces.base import SpaceSettings
from archwright.workers.config import Limits, TaskSettings
from archwright.workers.data.dataset import Dataset
from archwright.workers.messages import EpochReport, TrialMode, TrialResult, TrialSpec
from archwright.workers.tasks.base import EvaluationResult, Task
from archwright.workers.trial_context import TrialContext, TrialFailedError, TrialPruned, validate_score

MAX_METRICS_BYTES = 65_536

# torch raises most errors of NVIDIA's libraries as a RuntimeError, so only the text identifies them.
_DEVICE_FAULT_PATTERN = re.compile(
    r"(CUDA|cuDNN|NCCL)( \w+)? error|CU(DNN|BLAS|SOLVER|SPARSE)_STATUS",
    re.IGNORECASE,
)
_OUT_OF_MEMORY_PATTERN = re.compile("out of memory|ALLOC(ATION)?_FAILED")


def configure_thread_environment(thread_count: int) -> None:
    """Set the environment variables of a dedicated worker process. Call this before torch is imported.

    Args:
        thread_count: The size of the OpenMP and MKL thread pools, in this process and its subprocesses.
    """
    os.environ["OMP_NUM_THREADS"] = str(thread_count)
    os.environ["MKL_NUM_THREADS"] = str(thread_count)
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # Huge pages for large tensors: a step takes 5% less time.


def is_interrupt(error: BaseException) -> bool:
    """Return whether `error` means that the user pressed Ctrl-C or quit the debugger."""
    if isinstance(error, KeyboardInterrupt | BdbQuit):
        return True
    if not isinstance(error, SystemExit):
        return False
    # Since Python 3.14, `quit` at a `breakpoint()` calls `sys.exit` instead of raising BdbQuit.
    module_names = [frame.f_globals.get("__name__") for frame, _line_number in traceback.walk_tb(error.__traceback__)]
    return bool(module_names) and module_names[-1] == "pdb"


class Worker:
    """A task with its data loaded, ready to run trials in the calling thread.

    Args:
        settings: The job's `task` section.
        space_settings: The job's `space` section.
        limits: The job's `limits` section.
        dataset: The result of `settings.read_data`.
        device: `cpu` or `cuda`.
        thread_count: The number of CPU threads that torch uses in a trial.
        propagate_interrupts: Whether `KeyboardInterrupt` and quitting the debugger propagate from `run_trial`.
            Otherwise they fail the trial like any other exception.
    """

    def __init__(
        self,
        settings: TaskSettings,
        space_settings: SpaceSettings,
        limits: Limits,
        dataset: Dataset,
        device: str,
        thread_count: int = 1,
        *,
        propagate_interrupts: bool = False,
    ) -> None:
        self.limits = limits
        self.device = device
        self.thread_count = thread_count
        self._propagate_interrupts = propagate_interrupts
        self.task: Task[Any] = settings.create_task(dataset.metadata, space_settings.build_space())
        self.task.load_data(dataset, device)

    def run_trial(self, spec: TrialSpec, on_epoch: Callable[[EpochReport], bool]) -> TrialResult:
        """Run a trial to its end. An exception fails only this trial and is returned in the result.

        Args:
            spec: The trial to run.
            on_epoch: Receives each epoch's report, with the architecture's costs, and returns whether to prune.

        Raises:
            BaseException: An error for which `is_interrupt` is true, and only if `propagate_interrupts` is set.
        """
        # Defined outside the `try` block, since a trial that fails after profiling still reports its costs.
        costs: dict[str, Any] = {}
        constraint_ratio = None
        try:
            self._reset_global_state(spec.seed)
            task = self.task.with_overrides(spec.architecture, spec.overrides)
            if spec.mode is TrialMode.TEST:
                return _score_on_test_split(task, spec)
            enforced_limits = self.limits if spec.enforce_constraints else Limits()
            costs = _to_json_compatible(task.measure_costs(spec.architecture, enforced_limits))
            constraint_ratio = self.limits.compute_constraint_ratio(costs)
            if enforced_limits.is_exceeded(costs):
                result = TrialResult(TrialState.REJECTED)
            else:
                _require_cost_for_each_limit(enforced_limits, costs)
                result = self._run_training(task, spec, lambda report: on_epoch(replace(report, costs=costs)))
        except BaseException as error:
            if self._propagate_interrupts and is_interrupt(error):
                raise
            result = _create_failed_result(error)
        return replace(result, metrics=costs | result.metrics, constraint_ratio=constraint_ratio)

    def _run_training(self, task: Task[Any], spec: TrialSpec, on_epoch: Callable[[EpochReport], bool]) -> TrialResult:
        self._reset_global_state(spec.seed)  # Profiling has consumed random numbers.
        trial = TrialContext(spec, self.device, on_epoch)
        try:
            evaluation = task.train_model(spec.architecture, trial)
        except TrialPruned:
            return TrialResult(TrialState.PRUNED, score=trial.curve[-1])
        return _create_done_result(evaluation)

    def _reset_global_state(self, seed: int) -> None:
        """Reset the random number generators and torch's thread count, so that no trial depends on earlier ones."""
        seed_global_generators(seed)
        torch = sys.modules.get("torch")
        if torch is None:
            return
        torch.set_num_threads(self.thread_count)
        if self.device != "cpu":
            torch.cuda.manual_seed_all(seed)
            torch.cuda.empty_cache()  # Releases memory to the other workers on this GPU.


def _score_on_test_split(task: Task[Any], spec: TrialSpec) -> TrialResult:
    if not spec.test_weights:
        raise TrialFailedError("the winner's weights are not in the store, so it can't be scored on test data")
    return _create_done_result(task.test_model(spec.architecture, spec.test_weights))


def _require_cost_for_each_limit(limits: Limits, costs: Mapping[str, Any]) -> None:
    missing_names = [name for name in limits.active_limits if name not in costs]
    if missing_names:
        name = missing_names[0]
        raise LookupError(f"limits.{name} is set, but the architecture's costs have no {name}; got {list(costs)}")


def _create_done_result(evaluation: EvaluationResult) -> TrialResult:
    return TrialResult(
        TrialState.DONE,
        score=validate_score(evaluation.score),
        metrics=_to_json_compatible(evaluation.metrics),
        weights=evaluation.weights,
    )


def _create_failed_result(error: BaseException) -> TrialResult:
    if isinstance(error, TrialFailedError):
        return TrialResult(TrialState.FAILED, error=str(error), failure_kind=FailureKind.INVALID_RESULT)
    return TrialResult(
        TrialState.FAILED,
        error=format_traceback(error),
        failure_kind=FailureKind.EXCEPTION,
        requires_restart=_is_device_fault(error),
    )


def _to_json_compatible(metrics: Mapping[str, Any]) -> dict[str, Any]:
    """Convert arrays and tensors to lists, NaN and infinities to None, and other unknown types to strings."""
    json_text = json.dumps(dict(metrics), default=_encode_unknown_type)
    if len(json_text) > MAX_METRICS_BYTES:
        raise ValueError(f"the metrics take {len(json_text):,} bytes as JSON; the limit is {MAX_METRICS_BYTES:,}")
    converted_metrics: dict[str, Any] = json.loads(json_text, parse_constant=lambda _constant: None)
    return converted_metrics


def _encode_unknown_type(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    return str(value)


def _is_device_fault(error: BaseException) -> bool:
    """Return whether `error` may have left the CUDA context unusable. An out-of-memory error does not."""
    torch = sys.modules.get("torch")
    if torch is None:
        return False
    if torch.cuda.is_initialized():
        try:
            torch.cuda.synchronize()
        except RuntimeError:
            return True
    if isinstance(error, torch.OutOfMemoryError) or _OUT_OF_MEMORY_PATTERN.search(str(error)):
        return False
    return isinstance(error, RuntimeError) and bool(_DEVICE_FAULT_PATTERN.search(str(error)))
