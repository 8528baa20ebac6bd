"""A task's part of the job file that `init` writes."""

import json
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class SuggestedSettings:
    """Suggested settings for a dataset. Sections are unindented lines of YAML, so that they can have comments.

    Attributes:
        space_lines: The `space` section.
        task_lines: The `task` section, without `kind`, `data` and `train_size`.
        train_size: The size of the training subset for the search, or None to use all of the data.
        baseline_names: Predefined architectures to compare with.
    """

    space_lines: list[str]
    task_lines: list[str] = field(default_factory=list)
    train_size: int | None = None
    baseline_names: list[str] = field(default_factory=list)


def format_yaml_value(value: Any) -> str:
    """Format a JSON-compatible value as YAML on one line, with strings quoted."""
    return json.dumps(value, ensure_ascii=False)
