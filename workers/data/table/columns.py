"""Inference of a table's score columns, and parsing of its decision values."""

import math
import re
from collections.abc import Mapping

from archwright.workers.data.csv_table import CsvTable
from archwright.workers.data.labels import normalize_label_case
from archwright.workers.data.number_parsing import DecimalMark, parse_numbers
from archwright.workers.data.split_names import normalize_words

DecisionValues = Mapping[str, int | float | str]
"""The value of each distinct cell of a decision's column."""

# These patterns apply to the output of `normalize_words`, in which `f1` is `f 1`.
_METRIC_WORDS = (
    r"acc(uracy|uracies)?|(log)?loss(es)?|err(ors?)?|r?mse|mae|mape|auc|auroc|f 1|r 2|bleu|m?iou|precision|recall|psnr"
    r"|perplexity|ppl|nll|wer|score|metric|top [15]"
)
_VALID_WORDS = "val|valid|validation|dev|eval"
_TEST_WORDS = "test|testing"
_HYPERPARAMETER_WORDS = (
    r"split|size|frac(tion)?|ratio|share|pct|freq(uency)?|interval|every|steps?|batch(es)?|set|samples|folds?|mode"
    r"|aug(ment(ation)?)?|weight|threshold|patience|crops?|resolution|type|fn|function"
)
_NUMBER_WITH_THOUSANDS = re.compile(r"[+-]?\d{1,3}([,\s']\d{3})+(\.\d+)?")


def find_score_columns(table: CsvTable) -> list[int]:
    """Return the indices of the columns that hold scores, the default score first.

    The order is validation scores, then `score`, then test scores. A metric without a split, such as `accuracy`, is a
    score only if there is no other. A hyperparameter such as `validation_split` is not a score.
    """
    names = {
        index: normalize_words(name) for index, name in enumerate(table.header) if not _is_hyperparameter_name(name)
    }
    score_indices = [index for index in names if _is_split_score(table, index, _VALID_WORDS)]
    score_indices += [index for index, name in names.items() if name == "score"]
    score_indices += [index for index in names if _is_split_score(table, index, _TEST_WORDS)]
    if score_indices:
        return score_indices
    metric_indices = [
        index for index, name in names.items() if re.fullmatch(_METRIC_WORDS, name) and _is_numeric(table, index)
    ]
    return metric_indices if len(metric_indices) == 1 else []


def is_metric_name(name: str) -> bool:
    """Return whether a column's name has a word such as `accuracy` or `loss`."""
    return bool(re.search(rf"\b({_METRIC_WORDS})\b", normalize_words(name)))


def parse_decision_values(cells: list[str], decimal_mark: DecimalMark) -> DecisionValues:
    """Parse a decision's column as numbers, or else as text if any cell is text, a list or a code such as `0110`.

    Args:
        cells: The cells of the column.
        decimal_mark: The mark of the table's other columns. `16,32` is a number only if the mark is a comma.
    """
    # `64 128` is a list of two widths, but no list has an item with a leading zero, like the `024` of `1,024`.
    distinct_cells = set(cells)
    cells_with_thousands = {cell for cell in distinct_cells if _NUMBER_WITH_THOUSANDS.fullmatch(cell)}
    list_separator = r"[\s']" if decimal_mark is DecimalMark.COMMA else r"[,\s']"
    list_cells = {cell for cell in distinct_cells if re.search(list_separator, cell)}
    if any(re.search(r"[,\s']0", cell) for cell in cells_with_thousands):
        list_cells -= cells_with_thousands
    if list_cells or any(re.fullmatch(r"0\d+", cell) for cell in distinct_cells):
        return normalize_label_case(cells)
    return parse_numbers_or_text(cells, decimal_mark)


def parse_numbers_or_text(cells: list[str], decimal_mark: DecimalMark) -> DecisionValues:
    """Parse all the cells as integers, or else as finite floats, or else as text."""
    numbers = {}
    for cell, number in parse_numbers(cells, decimal_mark).items():
        if number is None or not math.isfinite(number):
            return normalize_label_case(cells)
        numbers[cell] = number
    if all(number.is_integer() for number in numbers.values()):
        return {cell: int(number) for cell, number in numbers.items()}
    return numbers


def _is_hyperparameter_name(name: str) -> bool:
    """Return whether a column is named like a hyperparameter: `val_size` or `loss_weight`, but not `val_set_loss`."""
    if is_metric_name(name):
        return bool(re.search(rf"\b({_HYPERPARAMETER_WORDS})$", normalize_words(name)))
    return bool(re.search(rf"\b({_HYPERPARAMETER_WORDS})\b", normalize_words(name)))


def _is_split_score(table: CsvTable, index: int, split_pattern: str) -> bool:
    """Return whether the column `index` is a score on the split whose words `split_pattern` matches."""
    name = table.header[index]
    words = normalize_words(name)
    if is_metric_name(name) and re.search(rf"\b({split_pattern})\b", words):  # `best_dev_f1`
        return True
    if re.match(rf"({split_pattern})($|({_METRIC_WORDS})\b)", words):  # `val` or `valacc`
        return True
    return bool(re.match(rf"({split_pattern})\b", words)) and _is_dependent_variable(table, index)  # `valid_reward`


def _is_numeric(table: CsvTable, index: int) -> bool:
    numbers = list(parse_numbers(table.get_column(index), table.decimal_mark).values())
    return numbers.count(None) < len(numbers) / 2


def _is_dependent_variable(table: CsvTable, index: int) -> bool:
    """Return whether a column is numeric and the columns before it already identify each row."""
    return _is_numeric(table, index) and len({tuple(row[:index]) for row in table.rows}) == len(table.rows)
