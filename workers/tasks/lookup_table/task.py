"""Looking up an architecture's score and costs in a table."""

import math
from collections.abc import Mapping
from typing import override

from archwright.search_spaces.base import Architecture
from archwright.workers.config import COST_NAMES, Limits
from archwright.workers.data.dataset import Dataset
from archwright.workers.data.metadata import TableMetadata
from archwright.workers.tasks.base import EvaluationResult, Task
from archwright.workers.tasks.lookup_table.settings import TableSettings
from archwright.workers.trial_context import TrialContext, TrialFailedError


class TableTask(Task[TableSettings]):
    """Returns the numeric columns of an architecture's row as its score, metrics and costs."""

    metadata: TableMetadata

    @override
    def load_data(self, dataset: Dataset, device: str) -> None:
        token_rows = dataset.arrays["tokens"].tolist()
        self._row_index_by_tokens = {tuple(tokens): row_index for row_index, tokens in enumerate(token_rows)}
        self._numeric_rows = dataset.arrays["numbers"]

    def get_row_values(self, architecture: Architecture) -> dict[str, float]:
        """Return the numbers in the row of `architecture`, by column name. Blank cells are omitted.

        Raises:
            TrialFailedError: If the table has no such row.
        """
        try:
            tokens = tuple(values.index(architecture[name]) for name, values in self.metadata.choices.items())
            row_index = self._row_index_by_tokens[tokens]
        except (KeyError, ValueError):
            raise TrialFailedError("the table has no row for this architecture") from None
        cells = zip(self.metadata.columns, self._numeric_rows[row_index].tolist(), strict=True)
        return {column: value for column, value in cells if not math.isnan(value)}

    @override
    def measure_costs(self, architecture: Architecture, limits: Limits) -> Mapping[str, float]:
        return {column: value for column, value in self.get_row_values(architecture).items() if column in COST_NAMES}

    @override
    def train_model(self, architecture: Architecture, trial: TrialContext) -> EvaluationResult:
        metrics = self.get_row_values(architecture)
        if self.metadata.score_column not in metrics:
            raise TrialFailedError("the table has no score for this architecture")
        score = metrics.pop(self.metadata.score_column)
        return EvaluationResult(score, metrics)
