"""Splits are disjoint, stratified and seeded, and keep duplicates together."""

import numpy as np
import pytest

from archwright import InputError
from archwright.workers.data.splits import EXCLUDED_LABEL, Duplicates, shuffle_stratified, split_examples

CLASS_FRACTIONS = np.array([0.7, 0.2, 0.1])
LABELS = np.repeat([0, 1, 2], [700, 200, 100])
ROWS = np.arange(1000)
NO_DUPLICATES = Duplicates(identical=ROWS, groups=ROWS)
ALL_TRAIN = np.full(1000, "train")


def create_partition(labels=LABELS, source_splits=ALL_TRAIN, duplicates=NO_DUPLICATES, valid_size=None, seed=0):
    return split_examples(labels, source_splits, duplicates, valid_size=valid_size, seed=seed, noun="clips")


def test_split_examples_assigns_each_row_to_exactly_one_split():
    assert sorted(np.concatenate(list(create_partition().rows.values()))) == list(ROWS)


def test_split_examples_holds_out_20_and_10_percent_of_each_class():
    class_sizes = {split: np.bincount(LABELS[rows]).tolist() for split, rows in create_partition().rows.items()}
    assert class_sizes == {"train": [490, 140, 70], "valid": [140, 40, 20], "test": [70, 20, 10]}


def test_split_examples_is_reproducible_from_the_seed():
    first_rows = create_partition(seed=5).rows
    second_rows = create_partition(seed=5).rows
    assert all(np.array_equal(first_rows[split], second_rows[split]) for split in first_rows)


@pytest.mark.parametrize("split", ["valid", "test"])
def test_split_examples_draws_other_rows_with_another_seed(split):
    first_rows = create_partition(seed=0).rows[split]
    second_rows = create_partition(seed=1).rows[split]
    assert np.isin(first_rows, second_rows).mean() < 0.4


def test_split_examples_keeps_the_splits_of_the_source():
    source_splits = np.array(["train", "train", "valid", "test"] * 250)
    for split, rows in create_partition(source_splits=source_splits).rows.items():
        assert sorted(rows) == np.flatnonzero(source_splits == split).tolist()


@pytest.mark.parametrize("source_splits", [ALL_TRAIN, np.array(["train", "valid"] * 500)], ids=["drawn", "given"])
def test_split_examples_limits_valid_to_valid_size(source_splits):
    rows = create_partition(source_splits=source_splits, valid_size=50).rows["valid"]
    assert np.bincount(LABELS[rows]).tolist() == [35, 10, 5]


def test_split_examples_omits_excluded_rows():
    labels = np.where(ROWS < 100, EXCLUDED_LABEL, LABELS)
    assert sorted(np.concatenate(list(create_partition(labels).rows.values()))) == list(range(100, 1000))


def test_split_examples_keeps_each_group_in_one_split():
    groups = ROWS // 4 * 4
    partition = create_partition(duplicates=Duplicates(identical=ROWS, groups=groups))
    assert partition.split_sizes == {"train": 700, "valid": 200, "test": 100}
    assert [len(set(groups[rows])) for rows in partition.rows.values()] == [175, 50, 25]


def test_split_examples_keeps_a_leaked_group_only_in_test_or_else_in_valid():
    source_splits = np.array(["train"] * 600 + ["valid"] * 200 + ["test"] * 200)
    groups = ROWS.copy()
    groups[[600, 800, 801]] = [0, 1, 601]
    partition = create_partition(source_splits=source_splits, duplicates=Duplicates(groups, groups))
    assert np.setdiff1d(ROWS, np.concatenate(list(partition.rows.values()))).tolist() == [0, 1, 601]
    assert partition.notes == [
        "excluded 1 valid clips that are copies of clips in a held-out split",
        "excluded 2 train clips that are copies of clips in a held-out split",
    ]


def test_split_examples_rejects_a_valid_size_that_leaves_no_training_rows():
    with pytest.raises(InputError, match=r"1,000 distinct training clips are too few .* task\.valid_size=999"):
        create_partition(valid_size=999)


def test_shuffle_stratified_preserves_the_class_fractions_in_every_prefix():
    rows = shuffle_stratified(ROWS, LABELS, np.random.default_rng(0))
    cumulative_counts = np.eye(3)[LABELS[rows]].cumsum(axis=0)
    assert abs(cumulative_counts - np.outer(ROWS + 1, CLASS_FRACTIONS)).max() <= 1
