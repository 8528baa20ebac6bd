"""The number and size of a job's workers, given the resources of the machine or cluster."""

import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from archwright.config.job import Job

_MIN_TRIALS_PER_WORKER = 6  # With fewer, most trials would be proposed before any result is known.
_ROUNDING_TOLERANCE = 1e-6  # Keeps `int` from truncating a quotient that is slightly below an integer.


@dataclass(frozen=True)
class ResourcePlan:
    """The default number of workers, and the resources of each."""

    worker_count: int
    cpus_per_worker: float
    gpus_per_worker: float

    @property
    def thread_count(self) -> int:
        """The number of threads that each worker computes with."""
        return max(int(self.cpus_per_worker), 1)

    def format_worker_resources(self) -> str:
        """Return, for example, "2 CPU and 0.5 GPU"."""
        if self.gpus_per_worker:
            return f"{self.cpus_per_worker:g} CPU and {self.gpus_per_worker:g} GPU"
        return f"{self.cpus_per_worker:g} CPU"


def plan_resources(job: Job, resources: Mapping[str, float], is_local: bool) -> ResourcePlan:
    """Return the job's `cluster` settings, with defaults that suit `resources`.

    Args:
        job: The job's settings.
        resources: The total numbers of "CPU" and "GPU". A missing key means none.
        is_local: Whether the job has exclusive use of the machine, so that its workers divide all the CPUs.
    """
    cpu_count = resources.get("CPU", 0)
    gpu_count = resources.get("GPU", 0)

    gpus_per_worker = job.cluster.gpus_per_worker
    if gpus_per_worker is None:
        gpus_per_worker = 1.0 if gpu_count and job.task.uses_gpu else 0.0

    worker_count = job.cluster.workers
    if worker_count is None:
        if gpus_per_worker:
            capacity = count_gpu_slots(gpu_count, gpus_per_worker)
        else:
            capacity = int(cpu_count / (job.cluster.cpus_per_worker or 1))
        useful_worker_count = max(job.search.trials // _MIN_TRIALS_PER_WORKER, 2)
        worker_count = max(min(capacity, useful_worker_count), 1)

    cpus_per_worker = job.cluster.cpus_per_worker
    if cpus_per_worker is None:
        cpus_per_worker = max(cpu_count // max(worker_count, 1), 1) if is_local else 1
    return ResourcePlan(worker_count, cpus_per_worker, gpus_per_worker)


def count_gpu_slots(gpu_count: float, gpus_per_worker: float) -> int:
    """Return how many workers fit on `gpu_count` devices. A fraction of a GPU must fit within one device."""
    if gpus_per_worker >= 1:
        return int(gpu_count // gpus_per_worker)
    return int(gpu_count) * int(1 / gpus_per_worker + _ROUNDING_TOLERANCE)


def count_cuda_devices() -> int:
    """Return the number of GPUs that torch can use. Ray also counts Apple GPUs, and ignores a CPU-only torch."""
    if not (Path("/dev/nvidiactl").exists() or shutil.which("nvidia-smi")):
        return 0  # This avoids importing torch.
    import torch

    return torch.cuda.device_count()
