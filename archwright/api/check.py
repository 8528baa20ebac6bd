"""Validation of a job, and an estimate of its running time, before it is run."""

import json
import tempfile
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from archwright.api.job_code import call_with_job_code
from archwright.api.queries import load_job_file
from archwright.api.sampling import estimate_mean_trial_seconds, find_feasible_samples, sample_architectures
from archwright.cluster.resources import ResourcePlan, count_gpu_slots, plan_resources
from archwright.config.job import Job
from archwright.config.loader import JobSource, Overrides, require_files
from archwright.core.errors import ChildProcessDiedError, InputError, UserCodeError
from archwright.core.system import get_cpu_count
from archwright.core.user_code import load_reference
from archwright.search_spaces.base import Architecture
from archwright.workers.config import ModelSettings
from archwright.workers.data.dataset import DatasetSummary

if TYPE_CHECKING:
    from archwright.workers.tasks.model import ModelTask

_STARTUP_SECONDS = 10.0


@dataclass(frozen=True)
class Check:
    """The result of `check` for a valid job.

    Attributes:
        data: A description of the dataset.
        data_summary: The dataset's target, splits, classes and shape.
        metric: The name of the score.
        goal: max or min.
        space: The kind of the search space.
        architectures: The number of architectures in the space.
        decisions: The number of decisions in the space.
        sample: A random architecture.
        sample_description: `sample` on one line.
        trials: The number of trials that the search will run.
        workers: The number of workers that `run` would start on this machine.
        seconds: The estimated duration of the search on this machine without early stopping, or None if the task does
            not use the built-in training loop.
        limits: A sentence that says how many random architectures are within the limits. Empty if there are no limits.
    """

    data: str
    data_summary: DatasetSummary
    metric: str
    goal: str
    space: str
    architectures: int
    decisions: int
    sample: Architecture
    sample_description: str
    trials: int
    workers: int
    seconds: float | None
    limits: str

    def to_dict(self) -> dict[str, Any]:
        """Return the documented fields, which `archwright check --json` prints."""
        return {
            "data": {
                "target": self.data_summary.target,
                "splits": self.data_summary.splits,
                "classes": self.data_summary.classes,
                "shape": self.data_summary.shape,
                "ignored": self.data_summary.ignored,
                "description": self.data,
            },
            "metric": self.metric,
            "goal": self.goal,
            "space": self.space,
            "architectures": self.architectures,
            "decisions": self.decisions,
            "sample": self.sample,
            "trials": self.trials,
            "workers": self.workers,
            "seconds": self.seconds,
            "limits": self.limits,
        }


@dataclass(frozen=True)
class _LocalResources:
    """The resources that `run` would use on this machine. `gpu_count` is 0 unless the workers use a GPU."""

    plan: ResourcePlan
    gpu_count: int

    @property
    def concurrent_trial_count(self) -> int:
        # Workers that share a GPU or a CPU are time-sliced, so they add no throughput.
        slot_count = self.gpu_count or get_cpu_count() // self.plan.thread_count
        return max(min(self.plan.worker_count, slot_count), 1)


def check_job(job: JobSource, *, set: Overrides = (), store: str | None = None) -> Check:
    """Validate a job, read its data and import its code. For built-in training, also estimate its running time.

    Args:
        job: The path of a job file, or its settings as a dict.
        set: Settings to override: a dict keyed by dotted path, or strings such as "search.trials=20".
        store: The URL of the store that `job:NAME` references are looked up in.

    Raises:
        InputError: If the job, its data or its code is invalid, no sampled architecture is within the limits, or a
            custom model can't be exported.
    """
    job_file = load_job_file(job, set, store)
    require_files(job_file.job.list_paths())
    try:
        return call_with_job_code(partial(_inspect_job, job_file.job), job_file.job.model_dump(), job_file.directory)
    except (UserCodeError, ChildProcessDiedError) as error:
        raise InputError(f"the job's code failed:\n{error}") from error


def _inspect_job(job: Job) -> Check:
    for reference in job.list_references():
        load_reference(reference)
    dataset = job.task.read_data(job.search.seed)
    space = job.space.build_space()
    samples = sample_architectures(space, job.search.seed)
    trial_count = min(job.search.trials, space.size)
    resources = _plan_local_resources(job)

    has_model = isinstance(job.task, ModelSettings)
    limits_summary = ""
    search_seconds = None
    if has_model or job.limits.active_limits:
        task = job.task.create_task(dataset.metadata, space)
        task.load_data(dataset, "cuda" if resources.gpu_count else "cpu")
        feasible = find_feasible_samples(task, samples, job.limits)
        if job.limits.active_limits:
            feasible_count = len(feasible.architectures)
            limits_summary = f"{feasible_count} of {feasible.measured_count} random networks are within them"
        if has_model:
            model_task = cast("ModelTask[Any]", task)
            search_seconds = _estimate_search_seconds(model_task, feasible.architectures, trial_count, resources)
            if model_task.is_custom_model:
                _validate_exportable(model_task, feasible.architectures[0])

    assert job.search.goal
    return Check(
        data=dataset.description,
        data_summary=dataset.summary,
        metric=job.task.get_metric_name(dataset.metadata),
        goal=job.search.goal,
        space=job.space.kind,
        architectures=space.size,
        decisions=len(space.decisions),
        sample=samples[0],
        sample_description=space.format_architecture(samples[0]),
        trials=trial_count,
        workers=resources.plan.worker_count,
        seconds=search_seconds,
        limits=limits_summary,
    )


def _plan_local_resources(job: Job) -> _LocalResources:
    gpu_count = 0
    if isinstance(job.task, ModelSettings):
        import torch

        gpu_count = torch.cuda.device_count()
    plan = plan_resources(job, {"CPU": get_cpu_count(), "GPU": gpu_count}, is_local=True)
    if not (gpu_count and plan.gpus_per_worker):
        return _LocalResources(plan, gpu_count=0)
    # `run` starts no more workers than Ray can place on the GPUs.
    worker_count = min(plan.worker_count, count_gpu_slots(gpu_count, plan.gpus_per_worker))
    return _LocalResources(replace(plan, worker_count=worker_count), gpu_count)


def _estimate_search_seconds(
    task: ModelTask[Any], architectures: list[Architecture], trial_count: int, resources: _LocalResources
) -> float | None:
    trial_seconds = estimate_mean_trial_seconds(task, architectures, resources.plan.thread_count)
    if trial_seconds is None:
        return None
    concurrent_trial_count = min(resources.concurrent_trial_count, trial_count)
    return _STARTUP_SECONDS + trial_seconds * trial_count / concurrent_trial_count


def _validate_exportable(task: ModelTask[Any], architecture: Architecture) -> None:
    from archwright.exporting.errors import ExportError
    from archwright.exporting.onnx import write_graphs  # Imports torch and onnxruntime.

    with tempfile.TemporaryDirectory() as temp_directory:
        try:
            write_graphs(task, task.build_model(architecture).eval(), Path(temp_directory))
        except ExportError as error:
            raise InputError(
                f"`export` would fail after the search, as it does for {json.dumps(architecture)}: {error}"
            ) from error
