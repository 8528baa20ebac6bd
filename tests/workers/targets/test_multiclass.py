import math

import pytest
import torch
from torch.nn import functional

from archwright.workers.targets.multiclass import MulticlassTarget

IMBALANCED_LABELS = torch.tensor([0] * 9 + [1])
MAJORITY_CLASS_LOGITS = torch.tensor([0.8, 0.2]).log().expand(10, 2)


def test_compute_metrics_gives_a_constant_prediction_a_balanced_accuracy_of_one_half():
    metrics = MulticlassTarget(2, "accuracy").compute_metrics(MAJORITY_CLASS_LOGITS, IMBALANCED_LABELS)
    assert metrics["accuracy"] == 0.9
    assert metrics["balanced_accuracy"] == 0.5


def test_compute_metrics_omits_absent_classes_from_balanced_accuracy():
    labels = torch.tensor([0, 2])
    metrics = MulticlassTarget(3, "accuracy").compute_metrics(functional.one_hot(labels).float(), labels)
    assert metrics["balanced_accuracy"] == 1


@pytest.mark.parametrize(("metric_name", "minority_weight"), [("accuracy", 0.1), ("balanced_accuracy", 0.5)])
def test_criterion_weights_classes_as_the_metric_does(metric_name, minority_weight):
    criterion = MulticlassTarget(2, metric_name).create_criterion(IMBALANCED_LABELS)
    expected_loss = -(1 - minority_weight) * math.log(0.8) - minority_weight * math.log(0.2)
    assert criterion(MAJORITY_CLASS_LOGITS, IMBALANCED_LABELS).item() == pytest.approx(expected_loss)


def test_compute_test_diagnostics_lists_the_worst_classes_first_under_the_stored_keys():
    labels = torch.tensor([0, 0, 0, 0, 1, 1, 1, 1, 2])
    predictions = torch.tensor([0, 0, 0, 2, 0, 2, 2, 1, 2])
    diagnostics = MulticlassTarget(3, "accuracy").compute_test_diagnostics(
        functional.one_hot(predictions).float(), labels
    )
    assert diagnostics == {
        "pictures": 9,
        "hardest": [
            {"label": 1, "pictures": 4, "right": 1, "taken_for": 2},
            {"label": 0, "pictures": 4, "right": 3, "taken_for": 2},
        ],
    }
