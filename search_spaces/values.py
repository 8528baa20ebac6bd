"""Validation of the lists of values that job files give for decisions."""

import json
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, Field

MAX_VALUES = 1000
"""The maximum number of values of one decision."""


def validate_distinct_values(values: list[Any]) -> list[Any]:
    """Return `values` unchanged.

    Raises:
        ValueError: If `values` is empty or has a duplicate. 8 and 8.0 are duplicates; 1 and True are not.
    """
    if not values:
        raise ValueError("a decision needs at least one value")
    seen_keys = set()
    for value in values:
        normalized_value = float(value) if type(value) is int else value
        key = json.dumps(normalized_value, sort_keys=True, allow_nan=False)
        if key in seen_keys:
            raise ValueError(f"{value!r} is listed twice")
        seen_keys.add(key)
    return values


T = TypeVar("T")
DistinctValues = Annotated[list[T], Field(max_length=MAX_VALUES), AfterValidator(validate_distinct_values)]
