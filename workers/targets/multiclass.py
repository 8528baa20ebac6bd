"""Multiclass classification: each example has exactly one class."""

from collections import Counter, defaultdict
from functools import partial
from typing import Any, override

from pydantic import BaseModel, ConfigDict, Field
from torch import Tensor
from torch.nn import functional

from archwright.workers.targets.base import Criterion, Target

# These keys of a test result's metrics are stored in journals, as are the aliases of `ClassResult`.
EXAMPLE_COUNT_KEY = "pictures"
WORST_CLASSES_KEY = "hardest"

_MAX_WORST_CLASSES = 10


class ClassResult(BaseModel):
    """A model's results on the examples of one class. Classes are given by index."""

    model_config = ConfigDict(frozen=True, populate_by_name=True)

    label: int
    example_count: int = Field(alias="pictures")
    correct_count: int = Field(alias="right")
    most_confused_with: int = Field(alias="taken_for")


class MulticlassTarget(Target):
    """Labels are class indices, and outputs are one logit for each class.

    The metric is `accuracy` or `balanced_accuracy`. With `balanced_accuracy`, the loss also weights classes equally.
    """

    @override
    def create_criterion(self, train_labels: Tensor) -> Criterion:
        if self.metric_name != "balanced_accuracy":
            return functional.cross_entropy
        class_sizes = train_labels.bincount(minlength=self.output_count)
        return partial(functional.cross_entropy, weight=1 / class_sizes.clamp(min=1))

    @override
    def compute_metrics(self, outputs: Tensor, labels: Tensor) -> dict[str, float]:
        is_correct = outputs.argmax(1) == labels
        correct_counts = labels[is_correct].bincount(minlength=self.output_count).double()
        class_sizes = labels.bincount(minlength=self.output_count)
        recalls = (correct_counts / class_sizes)[class_sizes > 0]
        return {
            "accuracy": correct_counts.sum().item() / len(labels),
            "balanced_accuracy": recalls.mean().item(),
            "loss": functional.cross_entropy(outputs, labels).item(),
        }

    @override
    def compute_test_diagnostics(self, outputs: Tensor, labels: Tensor) -> dict[str, Any]:
        worst_classes = find_worst_classes(labels.tolist(), outputs.argmax(1).tolist())
        return {
            EXAMPLE_COUNT_KEY: len(labels),
            WORST_CLASSES_KEY: [result.model_dump(by_alias=True) for result in worst_classes],
        }


def find_worst_classes(labels: list[int], predictions: list[int]) -> list[ClassResult]:
    """Return up to `_MAX_WORST_CLASSES` classes that have errors, in ascending order of recall."""
    class_sizes = Counter(labels)
    wrong_predictions: defaultdict[int, Counter[int]] = defaultdict(Counter)
    for label, prediction in zip(labels, predictions, strict=True):
        if prediction != label:
            wrong_predictions[label][prediction] += 1

    results = []
    for label, prediction_counts in wrong_predictions.items():
        most_common_prediction, _ = prediction_counts.most_common(1)[0]
        result = ClassResult(
            label=label,
            example_count=class_sizes[label],
            correct_count=class_sizes[label] - prediction_counts.total(),
            most_confused_with=most_common_prediction,
        )
        results.append(result)
    results.sort(key=lambda result: result.correct_count / result.example_count)
    return results[:_MAX_WORST_CLASSES]
