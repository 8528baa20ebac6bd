"""The parts of a job's settings and space that can be read without the code of its task, space or strategy."""

from dataclasses import dataclass
from typing import Any, Self

from pydantic import Field

from archwright.config.job import ClusterSettings
from archwright.controller.config import SearchSettings
from archwright.job.stored_model import StoredModel
from archwright.search_spaces.base import Space
from archwright.workers.config import Limits

_MAX_SPACE_SIZE = 2**53  # Far above any budget, and exact in every JSON reader.


@dataclass(frozen=True)
class SettingsOutline:
    """The sections of a job's settings that are the same for every kind of task and space."""

    search: SearchSettings
    limits: Limits
    cluster: ClusterSettings
    space_kind: str
    task_kind: str

    @classmethod
    def from_raw_settings(cls, raw_settings: dict[str, Any]) -> Self:
        """Parse the outline from the resolved settings that a journal begins with."""
        return cls(
            search=SearchSettings.model_validate(raw_settings["search"]),
            limits=Limits.model_validate(raw_settings["limits"]),
            cluster=ClusterSettings.model_validate(raw_settings["cluster"]),
            space_kind=raw_settings["space"]["kind"],
            task_kind=raw_settings["task"]["kind"],
        )


class DecisionOutline(StoredModel):
    """The name, values and group of a `Decision`. A token is an index into `values`."""

    name: str = Field(alias="name")
    values: list[Any] = Field(alias="values")
    group: str = Field(alias="group")


class SpaceOutline(StoredModel):
    """The size and the decisions of a search space."""

    size: int = Field(alias="size")
    """The number of distinct architectures, at most 2**53."""
    decisions: list[DecisionOutline] = Field(alias="decisions")
    chart_groups: list[list[int]] = Field(alias="chart_groups")
    """The indices of the decisions that the report counts together."""

    @classmethod
    def from_space(cls, space: Space) -> Self:
        """Return the outline of `space`."""
        decisions = [
            DecisionOutline(name=decision.name, values=list(decision.values), group=decision.group)
            for decision in space.decisions
        ]
        return cls(size=min(space.size, _MAX_SPACE_SIZE), decisions=decisions, chart_groups=space.get_chart_groups())
