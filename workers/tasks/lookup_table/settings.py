"""The settings of the `table` task."""

from typing import TYPE_CHECKING, Literal, override

from pydantic import Field

from archwright.core.errors import InputError
from archwright.search_spaces.base import SpaceSettings
from archwright.search_spaces.choices.space import ChoicesSpace
from archwright.workers.config import InferredSettings, Limits, TaskSettings
from archwright.workers.data.dataset import Dataset
from archwright.workers.data.metadata import DatasetMetadata, TableMetadata
from archwright.workers.tasks.scaffolding import SuggestedSettings

if TYPE_CHECKING:
    from archwright.workers.tasks.data_probe import DataProbe
    from archwright.workers.tasks.lookup_table.task import TableTask


class TableSettings(TaskSettings):
    """A tabular benchmark: scores are looked up, and nothing is trained."""

    space_base_class = ChoicesSpace
    metadata_class = TableMetadata
    uses_gpu = False
    detection_priority = 0

    kind: Literal["table"]
    data: str
    """A CSV file with a row for each architecture."""
    decisions: list[str] = Field([])
    """The decisions' columns. Default: all before the first score."""
    score: str | None = None
    """The score's column. Default: the first named like valid_acc, val_loss or score, or else like test_acc."""

    @override
    def get_task_class(self) -> "type[TableTask]":
        from archwright.workers.tasks.lookup_table.task import TableTask

        return TableTask

    @override
    def get_metric_name(self, metadata: DatasetMetadata) -> str:
        assert isinstance(metadata, TableMetadata)
        return metadata.score_column

    @override
    def read_data(self, seed: int, include_test_split: bool = False) -> Dataset:
        from archwright.workers.data.table.reader import read_table

        return read_table(self, seed, include_test_split)

    @override
    def infer_settings(self, space: SpaceSettings, limits: Limits, seed: int) -> InferredSettings:
        """Make each decision column a decision of the space. `space.choices` may restrict a decision's values."""
        metadata = self.read_data(seed).metadata
        assert isinstance(metadata, TableMetadata)
        raw_space = space.model_dump()
        unknown_decisions = [name for name in raw_space["choices"] if name not in metadata.choices]
        if unknown_decisions:
            raise InputError(
                f"space.choices: {unknown_decisions[0]!r} is not one of the table's decisions, "
                f"{', '.join(metadata.choices)}"
            )
        unknown_costs = [name for name in limits.active_limits if name not in metadata.columns]
        if unknown_costs:
            raise InputError(f"limits.{unknown_costs[0]}: the table has no column of that name")
        raw_space["choices"] = metadata.choices | raw_space["choices"]
        return InferredSettings(raw_space, metadata.score_column)

    @classmethod
    @override
    def can_read(cls, probe: "DataProbe") -> bool:
        # The reader makes the remaining checks: it requires a score column, and rejects a table of features.
        return probe.is_supported_file(".csv", ".tsv")

    @override
    def suggest_settings(self, dataset: Dataset, limits: Limits, compute_scale: float) -> SuggestedSettings:
        return SuggestedSettings(space_lines=["kind: choices  # the table's decision columns"])
