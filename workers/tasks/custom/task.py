"""Training by the user's `evaluate` function."""

import sys
from collections.abc import Mapping
from typing import override

# The worker seeds only the libraries that are loaded, and `evaluate` may import torch after the trial has begun.
import torch  # noqa: F401

from archwright.core import user_code
from archwright.search_spaces.base import Architecture
from archwright.workers.config import Limits
from archwright.workers.data.dataset import Dataset
from archwright.workers.tasks.base import EvaluationResult, Task
from archwright.workers.tasks.custom.settings import CustomSettings
from archwright.workers.trial_context import TrialContext


class CustomTask(Task[CustomSettings]):
    """Calls `task.evaluate` to train and score an architecture, and `task.costs` to measure it."""

    @override
    def load_data(self, dataset: Dataset, device: str) -> None:
        self._evaluate = user_code.load_reference(self.settings.evaluate)
        self._measure_costs = user_code.load_reference(self.settings.costs) if self.settings.costs else None
        # `evaluate` may parse the command line, so it must not see the worker's arguments.
        sys.argv = [str(user_code.get_source_file(self.settings.evaluate))]

    @override
    def measure_costs(self, architecture: Architecture, limits: Limits) -> Mapping[str, float]:
        return self._measure_costs(architecture) if self._measure_costs else {}

    @override
    def train_model(self, architecture: Architecture, trial: TrialContext) -> EvaluationResult:
        result = self._evaluate(architecture, trial)
        if result is None:
            raise TypeError("evaluate returned None; it must return the score")
        if not isinstance(result, Mapping):
            return EvaluationResult(result)
        if "score" not in result:
            raise KeyError(f"evaluate returned a dict with no 'score'; its keys are {list(result)}")
        metrics = dict(result)
        score = metrics.pop("score")
        return EvaluationResult(score, metrics)
