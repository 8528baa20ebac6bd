"""The interface of a prediction target."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from torch import Tensor

Criterion = Callable[[Tensor, Tensor], Tensor]
"""Computes the scalar loss of a batch from the model's outputs and the labels."""


class Target(ABC):
    """What a supervised model predicts: the size of its output, its loss and its metrics.

    Args:
        output_count: The number of model outputs for each example.
        metric_name: The key of `compute_metrics` that is the score.
    """

    def __init__(self, output_count: int, metric_name: str) -> None:
        self.output_count = output_count
        self.metric_name = metric_name

    @abstractmethod
    def create_criterion(self, train_labels: Tensor) -> Criterion:
        """Return the training loss, which may depend on the distribution of `train_labels`."""

    @abstractmethod
    def compute_metrics(self, outputs: Tensor, labels: Tensor) -> dict[str, float]:
        """Return the metrics of a split, given its float32 `outputs` of shape (example_count, output_count)."""

    def compute_test_diagnostics(self, outputs: Tensor, labels: Tensor) -> dict[str, Any]:
        """Return JSON-compatible diagnostics that are stored only for the test split. The default is empty."""
        return {}
