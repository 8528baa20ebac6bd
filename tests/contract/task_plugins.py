"""Third-party tasks for the contract tests, which copy this file into a job's directory."""

from pathlib import Path

import numpy as np

from archwright.workers.config import Reference, TaskSettings
from archwright.workers.data.dataset import Dataset, compute_digest
from archwright.workers.data.metadata import ClassificationMetadata
from archwright.workers.tasks.base import EvaluationResult, Task
from archwright.workers.tasks.supervised_settings import SupervisedSettings


class SignalSettings(SupervisedSettings):
    """Classifies the rows of a `.signals` file, each of which is a label followed by the samples."""

    noise: float = 0.1

    def get_task_class(self):
        from signal_task import SignalTask

        return SignalTask

    def read_data(self, seed, include_test_split=False):
        rows = np.loadtxt(self.data, dtype=np.float32)
        signals = rows[:, None, None, 1:]  # One channel of height 1, so that the `conv` space applies.
        train_indices, valid_indices, test_indices = np.array_split(np.arange(len(rows)), 3)
        labels = rows[:, 0].astype(np.int64)
        arrays = {"inputs": signals, "labels": labels, "train": train_indices, "valid": valid_indices}
        if include_test_split:
            arrays["test"] = test_indices
        metadata = ClassificationMetadata(classes=["low", "high"], shape=signals.shape[1:], metric="accuracy")
        return Dataset(metadata, arrays, description=f"{len(rows)} signals", digest=compute_digest(rows))

    @classmethod
    def can_read(cls, probe):
        return probe.path.suffix == ".signals"


class DistanceTask(Task):
    """A task without a model, whose score is the distance of the decision `x` from the number in its data file."""

    def load_data(self, dataset, device):
        self.optimum = dataset.arrays["optimum"].item()

    def measure_costs(self, architecture, limits):
        return {}

    def train_model(self, architecture, trial):
        return EvaluationResult(abs(architecture["x"] - self.optimum))


class DistanceSettings(TaskSettings):
    goal = "min"

    data: str
    callback: Reference | None = None

    def get_task_class(self):
        return DistanceTask

    def read_data(self, seed, include_test_split=False):
        optimum = np.array([float(Path(self.data).read_text())])
        return Dataset(arrays={"optimum": optimum}, digest=compute_digest(optimum))
