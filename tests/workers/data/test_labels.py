"""Class labels, and the detection of other targets."""

import itertools

import numpy as np
import pytest

from archwright import InputError
from archwright.workers.data.labels import decode_label_array, normalize_labels

TAGS = ["cat", "dog", "bird", "fish"]
TAG_PAIRS = list(itertools.combinations(TAGS, 2))


def draw_integers(low, high, count):
    return np.random.default_rng(0).integers(low, high, count).tolist()


def test_normalize_labels_merges_equal_numbers():
    labels = [1, 1.0, "1.0", np.int8(1), b"1", "1.000000e+00", " 2 "]
    assert normalize_labels(labels, "y") == ["1"] * 6 + ["2"]


def test_normalize_labels_maps_missing_values_to_none():
    assert normalize_labels(["cat", "NA", "#N/A", "nan", float("nan"), "", None], "y") == ["cat"] + [None] * 6


@pytest.mark.parametrize(
    "labels",
    [
        ["golden retriever", "labrador retriever", "golden eagle", "pug"],
        ["red apple", "green apple", "red pepper", "green pepper"],
        ["apple", "red apple", "green apple"],
        ["apple", "pepper", "red apple", "green apple", "red pepper", "green pepper"],
        ["dog", "hot dog", "no dog"],
        ["mask", "no mask"],
        ["orange", "juice", "orange juice", "tea", "coffee", "milk", "water"],
        ["T-shirt/top", "Shirt", "Ankle boot", "tench, Tinca tinca"],
        ["grade 1", "grade 2", "stage 1", "stage 2"],
        ["none", "rock", "paper"],
        ["ka", "ki", "na", "ni"],
        ["+", "-", "1"],
        ["A+", "A-", "B+", "AB+", "O-"],
        [str(index) for index in range(100)],
        list(map(str, draw_integers(0, 100, 200))),
        ["-1", "1"],
        ["101", "205", "330"] * 3,
    ],
)
def test_normalize_labels_preserves_class_names(labels):
    assert normalize_labels(labels, "y") == labels


@pytest.mark.parametrize(
    "labels",
    [
        ["cat", "dog", "cat dog"],
        TAGS + [" ".join(pair) for pair in TAG_PAIRS],
        [" ".join(pair) for pair in TAG_PAIRS],
        [*TAGS, "cat dog", "bird fish"],
        ["No Finding", "Mass|Edema"],
        ["sea bird", "cat", "sea bird, cat"],
        ["['cat']", "['cat', 'dog']"],
        ["0", "5", "0 5", "25 0"],
        ["clear primary", "agriculture clear primary", "haze primary", "agriculture haze primary", "cloudy"],
    ],
)
def test_normalize_labels_rejects_tag_lists_unless_the_target_is_multiclass(labels):
    with pytest.raises(InputError, match=r"multilabel.*task\.target: multiclass"):
        normalize_labels(labels, "y")
    assert normalize_labels(labels, "y", "multiclass") == labels


@pytest.mark.parametrize(
    ("labels", "column_name"),
    [
        (draw_integers(0, 5, 100), "age"),
        (draw_integers(0, 5, 100), "cellCount"),
        (draw_integers(18, 80, 100), "label"),
        (draw_integers(18, 80, 5000), ""),
        (draw_integers(1000, 90000, 100), "target"),
        (np.random.default_rng(0).poisson(8, 300).tolist(), "red_cells"),
        ([0.25, 0.5, 1.75], ""),
    ],
)
def test_normalize_labels_rejects_quantities_unless_the_target_is_multiclass(labels, column_name):
    with pytest.raises(InputError, match=r"regression.*task\.target: multiclass"):
        normalize_labels(labels, "y", column_name=column_name)
    assert normalize_labels(labels, "y", "multiclass", column_name) == list(map(str, labels))


@pytest.mark.parametrize(
    "array", [[2, 0, 1], [[2.0], [0.0], [1.0]], np.eye(3)[[2, 0, 1]], np.eye(3)[[2, 0, 1]] * 0.7 + 0.1]
)
def test_decode_label_array_accepts_a_column_or_one_hot_rows(array):
    assert decode_label_array(np.array(array), "y") == ["2", "0", "1"]


@pytest.mark.parametrize(
    ("array", "message"),
    [([[1, 1], [0, 1]], "multilabel"), ([[0, 0], [0, 1]], "multilabel"), ([[3, 1], [0, 17]], "regression")],
)
def test_decode_label_array_rejects_other_targets(array, message):
    with pytest.raises(InputError, match=message):
        decode_label_array(np.array(array), "y")
