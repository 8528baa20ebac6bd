"""Class labels from the cells of a table or from arrays, for data of any modality."""

import logging
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from archwright.core.errors import InputError
from archwright.workers.data.dataset import Array
from archwright.workers.data.target_detection import validate_not_multilabel, validate_not_regression

_MISSING_MARKERS = frozenset(
    ("", "na", "n/a", "#n/a", "#na", "<na>", "nan", "null", "-", "?", "#value!", "#ref!", "#div/0!")
)
_INTEGRAL_DECIMAL = re.compile(r"([+-]?\d{1,30})[.,]0+", re.ASCII)
_SCIENTIFIC = re.compile(r"[+-]?\d(\.\d+)?e[+-]\d\d?", re.ASCII | re.IGNORECASE)
_MAX_UNLABELED_FRACTION = 0.05
_MIN_SYLLABLE_CLASS_COUNT = 3

logger = logging.getLogger(__name__)


def normalize_labels(
    raw_labels: Sequence[Any], source: str, target: str | None = None, column_name: str = ""
) -> list[str | None]:
    """Return each label as a class name, or None where it is missing (blank, NA, #N/A, NaN).

    Args:
        raw_labels: One value for each example. `1`, `1.0` and `"1.0"` are the same class.
        source: Names the labels' origin in error messages.
        target: `task.target`. With "multiclass", labels that look like quantities or tag lists are classes.
        column_name: The labels' column or array. A name such as `age` marks numbers as a quantity.

    Raises:
        InputError: The labels are a regression or multilabel target.
    """
    values = [_convert_to_text(label, source) for label in raw_labels]
    names = _format_labels(set(values))
    labels = [names[value] for value in values]
    if target is None:
        counts = Counter(label for label in labels if label is not None)
        validate_not_regression(counts, source, column_name)
        validate_not_multilabel(counts, source)
    return labels


def normalize_label_case(labels: Iterable[str]) -> dict[str, str]:
    """Map each label to the most common one that differs from it only in case, character width or a final period.

    Single letters keep their case: `a` and `A` are two classes of handwriting. Each replacement is logged.
    """
    canonical_labels_by_key: dict[str, str] = {}
    canonical_labels = {}
    for label, _ in Counter(labels).most_common():
        key = unicodedata.normalize("NFKC", label)
        if len(key) > 1:
            key = key.casefold().removesuffix(".")
        canonical_labels[label] = canonical_labels_by_key.setdefault(key, label)
        if canonical_labels[label] != label:
            logger.warning("%r is read as %r", label, canonical_labels[label])
    return canonical_labels


def is_missing_label(text: str) -> bool:
    """Return whether a cell is blank or a marker such as NA. `none` is a class."""
    return text.casefold() in _MISSING_MARKERS


def decode_label_array(array: Array, source: str, target: str | None = None) -> list[str | None]:
    """Return the class names of an array of shape (N,) or (N, 1), or the column indices of a one-hot (N, K) array.

    Args:
        array: One label or one row for each example.
        source: Names the array in error messages.
        target: `task.target`, as in `normalize_labels`.

    Raises:
        InputError: The array is multi-hot, or holds quantities.
    """
    array = np.asarray(array)
    if array.ndim == 1 or array.shape[1:] == (1,):
        return normalize_labels(array.ravel().tolist(), source, target)
    if array.ndim != 2 or array.dtype.kind not in "biuf":
        raise InputError(f"{source}: labels must be one class for each image or one-hot rows, got shape {array.shape}")
    indices = decode_one_hot(array, source, target)
    return [None if index is None else str(index) for index in indices]


def decode_one_hot(matrix: Array, source: str, target: str | None = None) -> list[int | None]:
    """Return each row's class index, or None for a row of zeros. A row of probabilities gives its argmax.

    Args:
        matrix: Shape (N, K).
        source: Names the matrix in error messages.
        target: `task.target`. With "multiclass", any number of rows may be all zeros.

    Raises:
        InputError: The matrix is a regression or multilabel target.
    """
    row_sums = matrix.sum(axis=1, dtype=float)
    if not np.isin(matrix, (0, 1)).all():
        holds_probabilities = matrix.min() >= 0 and np.allclose(row_sums, 1, atol=0.01)
        if holds_probabilities and (matrix.max(axis=1) > 0.5).all():
            return list(matrix.argmax(axis=1).tolist())
        raise InputError(
            f"{source} has {matrix.shape[1]} numbers for each image, which is a regression target; "
            "regression is not supported yet"
        )
    multilabel_count = np.count_nonzero(row_sums > 1)
    if multilabel_count:
        raise InputError(
            f"{source} is a multilabel target: {multilabel_count:,} of {len(matrix):,} rows have more than one label; "
            "multilabel classification is not supported yet"
        )
    unlabeled_count = np.count_nonzero(row_sums == 0)
    if unlabeled_count > _MAX_UNLABELED_FRACTION * len(matrix) and target is None:
        raise InputError(
            f"{source} looks like a multilabel target, which is not supported yet: {unlabeled_count:,} of "
            f"{len(matrix):,} rows have no label. To exclude those rows, set task.target: multiclass"
        )
    indices = matrix.argmax(axis=1).tolist()
    return [index if row_sum else None for index, row_sum in zip(indices, row_sums, strict=True)]


def _convert_to_text(label: Any, source: str) -> str:
    if hasattr(label, "tolist"):
        label = label.tolist()
    if isinstance(label, list | tuple | set):
        if len(label) != 1:
            raise InputError(f"{source} is a multilabel target, such as {label!r:.60}, which is not supported yet")
        (label,) = label
    if isinstance(label, bytes):
        return label.decode(errors="replace")
    return "" if label is None else str(label)


def _format_labels(values: set[str]) -> dict[str, str | None]:
    """Return the class name of each value, or None if it marks a missing label."""
    texts = {value: format_label(value) for value in values}
    class_names = {text for text in texts.values() if not is_missing_label(text)}
    # A missing-value marker is a class if other classes have its form: the syllable `na` among `ka` and `ni`, the
    # chemical element `Na` among `Fe` and `Cl`, or the symbol `-` among `+` and `=`.
    two_letter_name_counts_by_case = Counter(
        _get_letter_case(name) for name in class_names if len(name) == 2 and name.isalpha()
    )
    has_symbols = any(len(name) == 1 and not name.isalnum() for name in class_names)
    for text in set(texts.values()) - class_names:
        is_syllable = (
            text.casefold() == "na"
            and two_letter_name_counts_by_case[_get_letter_case(text)] >= _MIN_SYLLABLE_CLASS_COUNT
        )
        if is_syllable or (len(text) == 1 and has_symbols):
            class_names.add(text)
    return {value: text if text in class_names else None for value, text in texts.items()}


def _get_letter_case(text: str) -> tuple[bool, ...]:
    return tuple(map(str.isupper, text))


def format_label(value: str) -> str:
    """Return a cell with its spaces normalized, and an integral number such as `1.0` written as an integer."""
    text = unicodedata.normalize("NFC", " ".join(value.split()))
    integral_decimal = _INTEGRAL_DECIMAL.fullmatch(text)
    if integral_decimal:
        return str(int(integral_decimal[1]))
    if _SCIENTIFIC.fullmatch(text) and float(text).is_integer():
        return str(int(float(text)))
    return text
