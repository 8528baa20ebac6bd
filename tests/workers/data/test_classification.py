"""The modality-independent steps of a classification reader."""

import numpy as np
import pytest

from archwright.workers.data.classification import encode_labels, format_classes, gather_arrays, select_metric
from archwright.workers.data.splits import EXCLUDED_LABEL


def test_encode_labels_sorts_numbers_in_class_names_by_value():
    encoded_labels = encode_labels(["c10", "c2", None, "c1"], ["train"] * 4, declared_classes=(), noun="clips")
    assert encoded_labels.classes == ["c1", "c2", "c10"]
    assert encoded_labels.indices.tolist() == [2, 1, EXCLUDED_LABEL, 0]


def test_encode_labels_keeps_the_order_of_declared_classes():
    encoded_labels = encode_labels(["a", "b"], ["train"] * 2, declared_classes=["b", "c", "a"], noun="clips")
    assert encoded_labels.indices.tolist() == [2, 0]


@pytest.mark.parametrize(
    ("configured_metric", "class_sizes", "expected_metric"),
    [
        ("auto", [10, 15], "accuracy"),
        ("auto", [10, 16], "balanced_accuracy"),
        ("auto", [10, 0], "balanced_accuracy"),
        ("accuracy", [10, 100], "accuracy"),
    ],
)
def test_select_metric_resolves_auto_by_class_balance(configured_metric, class_sizes, expected_metric):
    assert select_metric(configured_metric, np.repeat([0, 1], class_sizes), class_count=2) == expected_metric


def test_gather_arrays_copies_only_the_rows_of_the_splits():
    split_rows = {"train": np.array([3, 0]), "valid": np.array([2])}
    arrays = gather_arrays("signals", np.array([10, 11, 12, 13]), np.array([0, 0, 1, 1]), split_rows)
    actual = {key: array.tolist() for key, array in arrays.items()}
    assert actual == {"signals": [13, 10, 12], "labels": [1, 0, 1], "train": [0, 1], "valid": [2]}


def test_format_classes_truncates_a_long_list():
    assert format_classes("abcdefghijklmno") == "a, b, c, d, e, f, g, h, i, j, k, l and 3 more"
