"""The settings that control dataset discovery."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, Self

if TYPE_CHECKING:
    from archwright.workers.tasks.images.settings import ImagesSettings


@dataclass(frozen=True)
class DiscoveryOptions:
    """The keys of the job's `task` section with the same names. None means that the value is inferred."""

    target: str | None = None
    layout: str | None = None
    ignore: Sequence[str] = ()
    path_column: str | int | None = None
    label_column: str | int | list[str | int] | None = None
    split_column: Literal[False] | str | int | None = None

    @classmethod
    def from_settings(cls, settings: ImagesSettings) -> Self:
        """Return the options in a job's `task` section."""
        return cls(
            target=settings.target,
            layout=settings.layout,
            ignore=settings.ignore,
            path_column=settings.path_column,
            label_column=settings.label_column,
            split_column=settings.split_column,
        )

    @property
    def label_column_names(self) -> list[str]:
        """The case-folded names in `label_column`: none, one, or those of the one-hot columns."""
        if self.label_column is None:
            return []
        names = self.label_column if isinstance(self.label_column, list) else [self.label_column]
        return [str(name).casefold() for name in names]
