"""Decisions, and the tokens that index their values."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from archwright.core.errors import InputError

Tokens = tuple[int, ...]
"""For each decision, the index of its value, or UNUSED. An architecture has exactly one such encoding."""
TokenBatch = NDArray[np.int64]
"""The tokens of several architectures, with shape (architecture_count, decision_count)."""
UNUSED = -1
"""The token of a decision that does not apply to an architecture."""


@dataclass(frozen=True)
class Condition:
    """Holds when the earlier decision at `index` has one of `tokens`."""

    index: int
    tokens: tuple[int, ...]


@dataclass(frozen=True)
class Decision:
    """One categorical variable of a search space.

    Attributes:
        name: Unique within the space.
        values: The possible values, which must be JSON-serializable.
        group: A name shared by decisions that have the same role and values, such as each layer's filter count.
        condition: When the decision applies. None means always.
        anchor_indices: For a skip connection, whose values are False and True: the indices of the anchors of its
            source and target layers. An anchor is a decision with one value that marks a layer for the LSTM policy.
    """

    name: str
    values: tuple[Any, ...]
    group: str = ""
    condition: Condition | None = None
    anchor_indices: tuple[int, int] | None = None

    @property
    def is_ordered(self) -> bool:
        """Whether all values are numbers."""
        return all(isinstance(value, int | float) and not isinstance(value, bool) for value in self.values)

    def is_applicable(self, tokens: Sequence[int]) -> bool:
        """Return whether the condition holds for `tokens`, which must cover at least the earlier decisions."""
        return self.condition is None or tokens[self.condition.index] in self.condition.tokens

    def get_token(self, value: Any) -> int:
        """Return the index of `value` in `values`. A tuple matches an equal list, and a bool matches no number.

        Raises:
            InputError: If `value` is not in `values`.
        """
        for token, candidate in enumerate(self.values):
            is_equal = candidate == value or (isinstance(candidate, tuple) and list(candidate) == value)
            if is_equal and isinstance(candidate, bool) == isinstance(value, bool):
                return token
        raise InputError(f"{self.name} is {value!r}, which is not one of {list(self.values)}")


def group_decisions(decisions: Sequence[Decision]) -> list[list[int]]:
    """Return the decisions' indices by group, in order of first occurrence. An ungrouped decision is a singleton."""
    groups = defaultdict(list)
    for index, decision in enumerate(decisions):
        groups[decision.group or index].append(index)
    return list(groups.values())


def validate_decision_list(decisions: Sequence[Decision]) -> None:
    """Check the properties of a space's decisions that the strategies and the journal rely on.

    Raises:
        InputError: If a name is repeated, values are missing or not JSON-serializable, a condition does not refer to
            an earlier decision, or the decisions of a group differ in their number of values.
    """
    seen_names = set()
    for index, decision in enumerate(decisions):
        if decision.name in seen_names:
            raise InputError(f"decision names must be unique, got {decision.name!r} twice")
        seen_names.add(decision.name)
        _validate_values(decision)
        if decision.condition and not 0 <= decision.condition.index < index:
            raise InputError(
                f"the condition of decision {decision.name!r} must have an index less than {index}, "
                f"got {decision.condition.index}"
            )
    for indices in group_decisions(decisions):
        value_counts = sorted({len(decisions[index].values) for index in indices})
        if len(value_counts) > 1:
            group = decisions[indices[0]].group
            raise InputError(f"the decisions of group {group!r} must have equally many values, got {value_counts}")


def _validate_values(decision: Decision) -> None:
    if not decision.values:
        raise InputError(f"decision {decision.name!r} must have at least one value")
    try:
        json.dumps(decision.values)
    except TypeError as error:
        raise InputError(f"the values of decision {decision.name!r} must be JSON-serializable: {error}") from None


def to_token_tuples(batch: TokenBatch) -> list[Tokens]:
    """Convert each row of `batch` to a hashable tuple."""
    return [tuple(row) for row in batch.tolist()]
