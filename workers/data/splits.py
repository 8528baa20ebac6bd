"""Seeded, stratified train, valid and test splits that keep the duplicates of an example in one split."""

from dataclasses import dataclass

import numpy as np

from archwright.core.errors import InputError
from archwright.workers.data.dataset import Array
from archwright.workers.data.split_names import SPLIT_NAMES

EXCLUDED_LABEL = -1
"""The class index of an example that belongs in no split, because it is unlabeled or unreadable."""
MAX_HELD_OUT_SIZE = 5000


@dataclass(frozen=True)
class Duplicates:
    """Two groupings of the examples. Each array holds, for every row, the lowest row of its group."""

    identical: Array
    """Groups of examples with equal values."""
    groups: Array
    """The same groups, merged with their near-duplicates."""


@dataclass(frozen=True)
class Partition:
    """The assignment of examples to splits."""

    rows: dict[str, Array]
    """The rows of train, valid and test, each in stratified order."""
    notes: list[str]
    """Lines for the user about the duplicates that were excluded or grouped."""

    @property
    def split_sizes(self) -> dict[str, int]:
        """The number of rows in each split."""
        return {split: len(rows) for split, rows in self.rows.items()}


def shuffle_stratified(rows: Array, labels: Array, rng: np.random.Generator) -> Array:
    """Return `rows` shuffled so that every prefix has the classes in their overall proportions.

    Args:
        rows: Indices into `labels`.
        labels: Each example's class index.
        rng: The source of the order within a class, and of tie-breaks between classes.
    """
    rows = rng.permutation(rows)
    rows = rows[labels[rows].argsort(kind="stable")]
    _, class_starts, class_sizes = np.unique(labels[rows], return_index=True, return_counts=True)
    # Spread each class evenly over the interval from 0 to 1, then sort all rows by that position.
    ranks_in_class = np.arange(len(rows)) - class_starts.repeat(class_sizes)
    positions = (ranks_in_class + 0.5) / class_sizes.repeat(class_sizes)
    tie_breakers = rng.random(len(rows))
    return rows[np.lexsort((tie_breakers, positions))]  # The last key is the primary one.


def split_examples(
    labels: Array, source_splits: Array, duplicates: Duplicates, *, valid_size: int | None, seed: int, noun: str
) -> Partition:
    """Return the splits. A held-out split that the source lacks is drawn from train, in whole groups of duplicates.

    By default, valid is 20% and test is 10% of the distinct training examples, and each at most `MAX_HELD_OUT_SIZE`.

    Args:
        labels: Each example's class index, or `EXCLUDED_LABEL`.
        source_splits: Each example's split name in the source.
        duplicates: If the source has a group in several splits, its examples remain only in test, or else in valid.
        valid_size: `task.valid_size`.
        seed: Determines the selection and the order.
        noun: The plural word for the examples in messages, such as "images".

    Raises:
        InputError: There are too few distinct training examples.
    """
    rng = np.random.default_rng(seed)
    groups = duplicates.groups
    source_partition = _remove_leaked_rows(labels, source_splits, groups, noun)
    rows = dict(source_partition.rows)
    train_rows = rows["train"]
    distinct_rows = _get_first_row_per_group(train_rows, duplicates.identical)
    group_sizes = np.bincount(groups[distinct_rows], minlength=len(groups))
    group_count = np.count_nonzero(group_sizes)
    # One row represents each training group that has not been held out.
    available_rows = shuffle_stratified(_get_first_row_per_group(train_rows, groups), labels, rng)
    held_out_sizes = {
        "valid": valid_size or min(len(distinct_rows) // 5, MAX_HELD_OUT_SIZE),  # 20%.
        "test": min(len(distinct_rows) // 10, MAX_HELD_OUT_SIZE),  # 10%.
    }
    for split, held_out_size in held_out_sizes.items():
        if len(rows[split]):
            size_limit = valid_size if split == "valid" else None
            rows[split] = shuffle_stratified(rows[split], labels, rng)[:size_limit]
        else:
            is_selected = _select_groups(group_sizes[groups[available_rows]], held_out_size)
            rows[split] = _append_group_members(available_rows[is_selected], distinct_rows, groups)
            available_rows = available_rows[~is_selected]
    if len(available_rows) < 2 or not len(rows["valid"]):
        requested_size = f"task.valid_size={valid_size:,}" if valid_size else "any"
        raise InputError(
            f"{group_count:,} distinct training {noun} are too few to hold out {requested_size} for validation"
        )

    is_available = np.isin(groups[train_rows], groups[available_rows])
    rows["train"] = shuffle_stratified(train_rows[is_available], labels, rng)

    notes = list(source_partition.notes)
    excluded_copy_count = np.count_nonzero(~is_available & ~np.isin(train_rows, distinct_rows))
    if excluded_copy_count:
        notes.append(f"excluded {excluded_copy_count:,} identical copies of {noun} that were held out from train")
    near_duplicate_count = len(distinct_rows) - group_count
    if near_duplicate_count:
        notes.append(f"kept {near_duplicate_count:,} recompressed or resized copies in one split with their originals")
    return Partition(rows, notes)


def _remove_leaked_rows(labels: Array, source_splits: Array, groups: Array, noun: str) -> Partition:
    """Return the source's splits without the rows whose group also occurs later in `SPLIT_NAMES`."""
    rows = {}
    notes = []
    is_group_assigned = np.zeros(len(groups), bool)
    for split in reversed(SPLIT_NAMES):
        source_rows = np.flatnonzero((source_splits == split) & (labels != EXCLUDED_LABEL))
        rows[split] = source_rows[~is_group_assigned[groups[source_rows]]]
        is_group_assigned[groups[source_rows]] = True
        leak_count = len(source_rows) - len(rows[split])
        if leak_count:
            notes.append(f"excluded {leak_count:,} {split} {noun} that are copies of {noun} in a held-out split")
    return Partition({split: rows[split] for split in SPLIT_NAMES}, notes)


def _get_first_row_per_group(rows: Array, groups: Array) -> Array:
    _, first_indices = np.unique(groups[rows], return_index=True)
    return np.sort(rows[first_indices])


def _append_group_members(first_rows: Array, candidate_rows: Array, groups: Array) -> Array:
    """Return `first_rows`, followed by the other rows of their groups among `candidate_rows`."""
    member_rows = candidate_rows[np.isin(groups[candidate_rows], groups[first_rows])]
    return np.concatenate([first_rows, np.setdiff1d(member_rows, first_rows)])


def _select_groups(group_sizes: Array, example_count: int) -> Array:
    """Return a mask of the first groups that fit in `example_count` examples, or of the first group if none fits."""
    is_selected = np.zeros(len(group_sizes), bool)
    remaining_count = example_count
    for index, group_size in enumerate(group_sizes.tolist()):
        if group_size <= remaining_count:
            is_selected[index] = True
            remaining_count -= group_size
    if example_count and not is_selected.any():
        is_selected[:1] = True
    return is_selected
