"""Heuristics that detect regression and multilabel targets, so that their values are not read as classes."""

import re
from collections import Counter

from archwright.core.errors import InputError
from archwright.workers.data.number_parsing import is_number
from archwright.workers.data.split_names import split_words

_QUANTITY_WORDS = frozenset(
    "age ages boneage count counts price weight height width length area mass volume size score rating angle year "  # noqa: SIM905
    "years months temperature distance depth amount total percent bmi speed quantity duration value".split()
)
_COUNT_PREFIXES = ("num", "n", "number")
_CLASS_WORDS = frozenset(("class", "category", "id", "digit"))
_LABEL_WORDS = frozenset(("label", "labels", "target", "y"))
_MIN_CLASS_SIZE = 5
_MIN_NUMERIC_LABEL_FRACTION = 0.9
_MAX_BALANCED_CLASS_SIZE_RATIO = 1.5
_MAX_SMALL_CLASS_COUNT = 10
_MIN_RECOMBINED_LABEL_FRACTION = 0.8
_MIN_RECOMBINED_LABEL_COUNT = 3
# Punctuation is tried first, since a tag may contain spaces.
_TAG_SEPARATORS = (re.compile(r"\s*[|;,+/&]\s*"), re.compile(r"[\s|;,+/&]+"))
_LIST_LITERAL = re.compile(r"\[(?P<items>.*)\]")
_LIST_ITEM_SEPARATOR = re.compile(r"[,;]|['\d] ['\d]")
_MULTICLASS_HINT = "If each distinct value is one class, set task.target: multiclass"


def validate_not_regression(label_counts: Counter[str], source: str, column_name: str) -> None:
    """Raise `InputError` if the labels look like quantities.

    Args:
        label_counts: The number of examples of each label.
        source: Names the labels' origin in the error message.
        column_name: The name of the labels' column, or an empty string if they have none.
    """
    number_counts: Counter[float] = Counter()
    for label in filter(is_number, label_counts):
        number_counts[float(label.replace(",", "."))] += label_counts[label]
    if not number_counts or number_counts.total() < _MIN_NUMERIC_LABEL_FRACTION * label_counts.total():
        return
    evidence = _find_regression_evidence(number_counts, column_name)
    if evidence:
        raise InputError(
            f"{source} looks like a regression target, which is not supported yet: it has {len(number_counts):,} "
            f"distinct numbers from {min(number_counts):g} to {max(number_counts):g}, and {evidence}. "
            f"{_MULTICLASS_HINT}"
        )


def validate_not_multilabel(label_counts: Counter[str], source: str) -> None:
    """Raise `InputError`, naming `source`, if the labels look like lists of tags."""
    tag_list = _find_tag_list(list(label_counts))
    if tag_list is not None:
        raise InputError(
            f"{source} looks like a multilabel target, which is not supported yet: {tag_list!r} is a list of tags "
            f"that also occur separately. {_MULTICLASS_HINT}"
        )


def _find_regression_evidence(number_counts: Counter[float], column_name: str) -> str | None:
    """Return the reason that the numbers are quantities, or None if they are class indices or class codes."""
    if not all(number.is_integer() for number in number_counts):
        return "they are not integers"
    words = [word for word in split_words(column_name) if not word.isdecimal()]
    if len(number_counts) <= 2 or _CLASS_WORDS.intersection(words):
        return None
    if _QUANTITY_WORDS.intersection(words) or (words and words[0] in _COUNT_PREFIXES):
        return f"{column_name!r} names a quantity"

    smallest_class_size = min(number_counts.values())
    # The fraction of the integers from the minimum to the maximum that occur as labels.
    range_coverage = len(number_counts) / (max(number_counts) - min(number_counts) + 1)
    is_balanced = max(number_counts.values()) <= _MAX_BALANCED_CLASS_SIZE_RATIO * smallest_class_size
    if len(number_counts) <= _MAX_SMALL_CLASS_COUNT and (smallest_class_size > 1 or range_coverage > 0.5):
        return None
    # Class indices cover most of a range that starts near 0.
    if -1 <= min(number_counts) <= 3 and range_coverage >= 0.5:
        is_label_column = not words or bool(_LABEL_WORDS.intersection(words))
        if is_label_column or is_balanced or smallest_class_size >= _MIN_CLASS_SIZE:
            return None
        return "some of them are rare, like the extreme values of a count"
    # Class codes, such as 101, 205 and 330, each have many examples.
    if smallest_class_size >= _MIN_CLASS_SIZE and (is_balanced or range_coverage < 0.5):
        return None
    return "they are not class indices from 0 or 1"


def _find_tag_list(labels: list[str]) -> str | None:
    """Return a label that combines tags, or None if the labels are class names, possibly of several words."""
    for label in labels:
        literal = _LIST_LITERAL.fullmatch(label)
        if "|" in label or (literal and _LIST_ITEM_SEPARATOR.search(literal["items"])):
            return label
    for separator in _TAG_SEPARATORS:
        tags_by_label = {label: [tag for tag in separator.split(label.casefold()) if tag] for label in labels}
        tag_list = _find_tag_combination(tags_by_label)
        if tag_list is not None:
            return tag_list
    return None


def _find_tag_combination(tags_by_label: dict[str, list[str]]) -> str | None:
    """Return a label of several tags if the labels as a whole look like combinations of tags, or else None."""
    label_count = len(tags_by_label)
    combinations = {label: tags for label, tags in tags_by_label.items() if len(set(tags)) > 1}

    # Labels such as `cat dog`, whose tags are all labels themselves.
    single_tags = {tags[0] for tags in tags_by_label.values() if len(tags) == 1}
    composed_labels = [label for label, tags in combinations.items() if single_tags.issuperset(tags)]
    # They must be half of the combinations, and either two labels or a fifth of all the labels.
    min_composed_count = max(0.5 * len(combinations), min(0.2 * label_count, 2))
    if composed_labels and len(composed_labels) >= min_composed_count:
        return composed_labels[0]

    # Labels whose tags all occur in other labels. In names such as `red apple`, a word always has the same position,
    # whereas a tag occurs both before and after others.
    tag_counts = Counter(tag for tags in tags_by_label.values() for tag in set(tags))
    recombined_labels = [label for label, tags in combinations.items() if all(tag_counts[tag] > 1 for tag in tags)]
    leading_tags = {tags[0] for tags in combinations.values()}
    trailing_tags = {tag for tags in combinations.values() for tag in tags[1:]}
    has_free_order = not leading_tags.isdisjoint(trailing_tags)
    min_recombined_count = max(_MIN_RECOMBINED_LABEL_FRACTION * len(combinations), _MIN_RECOMBINED_LABEL_COUNT)
    if len(recombined_labels) >= min_recombined_count and has_free_order and label_count >= len(tag_counts):
        return recombined_labels[0]
    return None
