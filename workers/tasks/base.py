"""The interface of a task, which trains and scores architectures."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from archwright.search_spaces.base import Architecture, Space
from archwright.workers.config import Limits, TaskSettings
from archwright.workers.data.dataset import Dataset
from archwright.workers.data.metadata import DatasetMetadata
from archwright.workers.trial_context import TrialContext


@dataclass(frozen=True)
class EvaluationResult:
    """The score of a model on one split.

    Attributes:
        score: The value that the search optimizes.
        metrics: Other measurements, by name.
        weights: The trained weights in safetensors format, or None if there are none to store.
    """

    score: float
    metrics: Mapping[str, Any] = field(default_factory=dict)
    weights: bytes | None = None


class Task[SettingsT: TaskSettings](ABC):
    """A way to measure, train and score the architectures of a search space.

    A task that trains with Archwright's loop subclasses `ModelTask` instead.

    Args:
        settings: The job's `task` section.
        metadata: The dataset's metadata. It suffices to build a model, so exporting needs no data.
        space: The search space that the architectures belong to.
    """

    def __init__(self, settings: SettingsT, metadata: DatasetMetadata, space: Space) -> None:
        self.settings = settings
        self.metadata = metadata
        self.space = space

    @abstractmethod
    def load_data(self, dataset: Dataset, device: str) -> None:
        """Prepare to run trials. Each worker calls this once, on its main thread.

        Args:
            dataset: The result of `settings.read_data`. Its arrays may be read-only.
            device: `cpu` or `cuda`.
        """

    @abstractmethod
    def measure_costs(self, architecture: Architecture, limits: Limits) -> Mapping[str, float]:
        """Measure an architecture without training it.

        Args:
            architecture: The architecture to measure.
            limits: The enforced limits. Measuring may stop at the first cost that exceeds its limit.

        Returns:
            The known costs by name: any of `params`, `flops` and `latency_ms`.

        Raises:
            TrialFailedError: The architecture can't be built.
        """

    @abstractmethod
    def train_model(self, architecture: Architecture, trial: TrialContext) -> EvaluationResult:
        """Train an architecture and score it on the validation split.

        Args:
            architecture: The architecture to train.
            trial: Holds the checkpoint to resume from, and receives each epoch's score.

        Raises:
            TrialFailedError: The architecture has no valid result, for example because training diverged.
            TrialPruned: `trial.report` ended the trial.
        """

    def test_model(self, architecture: Architecture, weights: bytes) -> EvaluationResult:
        """Score trained weights on the test split.

        Args:
            architecture: The architecture that was trained.
            weights: The `weights` of the result of `train_model`.

        Raises:
            NotImplementedError: The task has no test split. This is the default.
        """
        raise NotImplementedError(f"{type(self).__name__} does not implement test_model")

    def with_overrides(self, architecture: Architecture, overrides: Mapping[str, Any]) -> Self:
        """Return a task with one trial's settings that shares this task's data. The default returns `self`.

        Args:
            architecture: The trial's architecture, whose decisions may set hyperparameters.
            overrides: Task settings by dotted path. They take precedence over the decisions.
        """
        return self
