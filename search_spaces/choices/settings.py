"""The job file's `space` section for the kind `choices`."""

import math
from typing import Annotated, Any, Literal, Self, override

from pydantic import Discriminator, Field, JsonValue, Tag, model_validator

from archwright.core.settings import Settings
from archwright.search_spaces.base import SpaceSettings
from archwright.search_spaces.values import MAX_VALUES, DistinctValues

MAX_DECISIONS = 1000
_MIN_SIGNIFICANT_DIGITS = 4
_FLOAT_SIGNIFICANT_DIGITS = 17
"""Enough digits to represent any float64 exactly."""


class _ConditionalChoice(Settings):
    when: Annotated[dict[str, JsonValue], Field(min_length=1, max_length=1)] | None = None
    """`{decision: value or values}`: this decision applies only when that earlier one has such a value."""


class ListedChoice(_ConditionalChoice):
    """A decision given as a list of values."""

    values: DistinctValues[JsonValue]
    """The values."""

    def list_values(self) -> tuple[Any, ...]:
        """Return the values in the order of the job file."""
        return tuple(self.values)


class RangeChoice(_ConditionalChoice):
    """A decision given as a numeric range, which is discretized."""

    low: int | float
    """The minimum value. If `low` and `high` are both integers, so are all values."""
    high: int | float
    """The maximum value."""
    log: bool = False
    """Space the values evenly on a logarithmic scale."""
    steps: int = Field(33, ge=2, le=MAX_VALUES)
    """The range is discretized into at most this many values."""
    include: list[int | float] = Field([], max_length=16)
    """Additional values."""

    @model_validator(mode="after")
    def _validate_bounds(self) -> Self:
        if self.low > self.high:
            raise ValueError(f"low ({self.low}) must not be greater than high ({self.high})")
        if self.log and self.low <= 0:
            raise ValueError(f"low must be greater than 0 when log is true, got {self.low}")
        return self

    def list_values(self) -> tuple[Any, ...]:
        """Return the discretized values in ascending order. Stored tokens index them, so they must not change."""
        interior_values = [self._interpolate_bounds(step / (self.steps - 1)) for step in range(1, self.steps - 1)]
        if isinstance(self.low, int) and isinstance(self.high, int):
            rounded_values = [round(value) for value in interior_values]
            return tuple(sorted({self.low, self.high, *rounded_values, *self.include}))
        digit_count = self._count_significant_digits()
        rounded_floats = [float(f"{value:.{digit_count}g}") for value in interior_values]
        return tuple(sorted({float(self.low), float(self.high), *rounded_floats, *self.include}))

    def find_nearest_value(self, value: Any) -> Any:
        """Return the discretized value nearest to `value`, or `value` itself if it is not a number in the range."""
        if not (isinstance(value, int | float) and self.low <= value <= self.high):
            return value
        return min(self.list_values(), key=lambda candidate: abs(candidate - value))

    def _interpolate_bounds(self, fraction: float) -> float:
        if self.log:
            return self.low * math.pow(self.high / self.low, fraction)
        return self.low + (self.high - self.low) * fraction

    def _count_significant_digits(self) -> int:
        """Return enough digits to keep the values distinct, also in a narrow range that is far from zero."""
        if self.low == self.high:
            return _FLOAT_SIGNIFICANT_DIGITS
        magnitude = max(abs(self.low), abs(self.high))
        # The number of leading digits that `low` and `high` have in common.
        shared_digit_count = round(math.log10(magnitude / (self.high - self.low)))
        return _MIN_SIGNIFICANT_DIGITS + max(0, shared_digit_count)


def _get_choice_tag(choice: Any) -> str:
    """Select a member of `Choice`. The parentheses distinguish a tag from a key in an error's key path."""
    if not isinstance(choice, dict | _ConditionalChoice):
        return "(list)"
    return "(values)" if "values" in dict(choice) else "(range)"


Choice = Annotated[
    Annotated[DistinctValues[JsonValue], Tag("(list)")]
    | Annotated[ListedChoice, Tag("(values)")]
    | Annotated[RangeChoice, Tag("(range)")],
    Discriminator(_get_choice_tag),
]


class ChoicesSettings(SpaceSettings):
    """Custom decisions."""

    kind: Literal["choices"]
    choices: dict[str, Choice] = Field({}, max_length=MAX_DECISIONS)
    """Each decision's list of values, `{values, when}`, or `{low, high, log, steps, when}`. A table fills this in."""

    @override
    def validate_complete(self) -> None:
        if not self.choices:
            raise ValueError("space.choices: list at least one decision")
