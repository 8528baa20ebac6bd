"""Inference of a label file's split column or split flags, such as `is_test`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from archwright.core.errors import InputError
from archwright.workers.data.image.discovery.columns import Column, get_column, is_one_hot
from archwright.workers.data.image.discovery.directory_names import is_subset_name, is_vehicle_name
from archwright.workers.data.image.discovery.label_columns import has_label_name
from archwright.workers.data.image.discovery.layout import format_names
from archwright.workers.data.image.discovery.options import DiscoveryOptions
from archwright.workers.data.split_names import SPLIT_NAMES, are_abbreviated_splits, find_split_word, infer_splits

_SPLIT_NAME = re.compile(r"(.* )?(split|partition|subset|usage|k?fold)( (name|id|type|\d+))?")
_POSSIBLE_SPLIT_NAME = re.compile(r"part|phase|stage|mode")
_FLAG_PREFIXES = {"is", "in", "for", "use", "used", "flag"}
_MAX_SPLIT_VALUE_COUNT = 20
_MIN_TRAIN_FRACTION = 0.25


@dataclass(frozen=True)
class SplitColumns:
    """The splits that a label file's columns give."""

    row_splits: list[str | None] | None
    """Each row's split, or None if its cell is blank. None instead of a list if no column is used."""
    columns: list[Column]
    """The columns that describe splits, used or not, and therefore can't be labels."""


def read_split_columns(columns: Sequence[Column], options: DiscoveryOptions, file: Path) -> SplitColumns:
    """Return each row's split, from the column that `options.split_column` names or else from inferred columns.

    Raises:
        InputError: A column looks like a split, but its values are not split names, or two such columns disagree.
    """
    if options.split_column not in (None, False):
        column = get_column(columns, options.split_column, "task.split_column", file)
        if column.flags is not None and find_split_word(column.name).split:
            return SplitColumns(_combine_flags([column]), [column])
        return SplitColumns(_parse_split_values(column, file), [column])

    columns = [column for column in columns if column.values]
    is_only_column = len(columns) == 1
    columns = [column for column in columns if column.name.casefold() not in options.label_column_names]
    columns = [column for column in columns if not has_label_name(column)]
    value_columns = [column for column in columns if _has_split_values(column)]
    flag_columns = _find_flag_columns(columns)
    likely_columns = [column for column in columns if _is_likely_split(column, is_only_column=is_only_column)]
    split_columns = list(dict.fromkeys(value_columns + flag_columns + likely_columns))
    if options.split_column is False or not split_columns:
        return SplitColumns(None, split_columns)
    if not value_columns and not flag_columns:
        values = format_names(sorted(likely_columns[0].values))
        raise _create_column_error(likely_columns[0], file, f"has the values {values}")

    alternatives = [_parse_split_values(column, file) for column in value_columns]
    if flag_columns:
        flag_splits = _combine_flags(flag_columns)
        if flag_splits.count("train") < _MIN_TRAIN_FRACTION * len(flag_splits):  # `is_valid` may mean "usable".
            raise _create_column_error(flag_columns[0], file, "holds out most of the rows")
        alternatives.append(flag_splits)
    distinct_alternatives = {tuple(split or "train" for split in row_splits) for row_splits in alternatives}
    if len(distinct_alternatives) > 1:
        names = format_names(column.name for column in value_columns + flag_columns)
        raise InputError(f"{file}: the columns {names} give different splits; name one in task.split_column")
    return SplitColumns(alternatives[0], split_columns)


def has_split_name(column: Column) -> bool:
    """Return whether a column is named like `split`, `partition` or `fold`."""
    return bool(_SPLIT_NAME.fullmatch(column.words))


def _has_split_values(column: Column) -> bool:
    """Return whether a column's values are split names. A single one, as in `bus` and `train`, is not enough."""
    if len(column.values) > _MAX_SPLIT_VALUE_COUNT:
        return False
    splits = infer_splits(column.values)
    if len(splits) == len(column.values):
        return True
    return len(set(splits.values())) > 1 or bool(splits and has_split_name(column))


def _is_likely_split(column: Column, *, is_only_column: bool) -> bool:
    """Return whether a column's name or few values suggest a split, even if they can't be parsed as one."""
    if has_split_name(column):
        return len(column.values) > 1
    if is_only_column or not 1 < len(column.values) <= len(SPLIT_NAMES):
        return False
    if are_abbreviated_splits(column.values) or re.fullmatch("(data ?)?set", column.words):
        return True
    if infer_splits(column.values):
        return not any(map(is_vehicle_name, column.values))
    # The values distinguish a split column from a tumor's `stage` or a scan's `phase`.
    has_subset_values = "0" in column.values or any(map(is_subset_name, column.values))
    return has_subset_values and bool(_POSSIBLE_SPLIT_NAME.fullmatch(column.words))


def _find_flag_columns(columns: Sequence[Column]) -> list[Column]:
    boolean_columns = [column for column in columns if column.flags is not None]
    flag_columns = []
    for column in boolean_columns:
        mention = find_split_word(column.name)
        if mention.split and _FLAG_PREFIXES.issuperset(mention.other_words):
            flag_columns.append(column)
    class_columns = [column for column in boolean_columns if column not in flag_columns]
    for column in flag_columns:  # A column named `train` may be a one-hot class.
        if class_columns and not is_one_hot(class_columns) and is_one_hot([*class_columns, column]):
            return [flag_column for flag_column in flag_columns if flag_column is not column]
    return flag_columns


def _combine_flags(columns: Sequence[Column]) -> list[str | None]:
    """Return each row's split from columns such as `is_test`. Test overrides valid, and valid overrides train."""
    flag_splits = [find_split_word(column.name).split or "train" for column in columns]
    default_split = "test" if "train" in flag_splits else "train"
    splits: list[str | None] = []
    for flags in zip(*(column.flags or () for column in columns), strict=True):
        flagged_splits = [split for split, flag in zip(flag_splits, flags, strict=True) if flag]
        splits.append(max(flagged_splits, key=SPLIT_NAMES.index, default=default_split))
    return splits


def _parse_split_values(column: Column, file: Path) -> list[str | None]:
    splits = infer_splits(column.values)
    unknown_values = sorted(column.values - splits.keys())
    if unknown_values:
        raise _create_column_error(column, file, f"has the values {format_names(unknown_values)}")
    return [splits.get(cell) for cell in column.cells]


def _create_column_error(column: Column, file: Path, problem: str) -> InputError:
    return InputError(
        f"{file}: the column {column.name!r} looks like a split, but {problem}. Write train, valid or test in it, name "
        "the split's column in task.split_column, or set task.split_column: false to draw a random split"
    )
