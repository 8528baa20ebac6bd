"""The description of a model to export."""

from dataclasses import dataclass
from typing import Any

from archwright.controller.history import Trial
from archwright.search_spaces.base import Architecture


@dataclass(frozen=True)
class ExportedModel:
    """A trained model and the results that its model card reports. Creating one runs no plugin or user code.

    Attributes:
        job_name: The name of the job that trained it.
        raw_settings: The job's settings, as the journal stores them.
        metadata: The dataset's metadata, under its stored keys.
        architecture: The model's architecture.
        overrides: The task settings, by dotted path, with which `train` retrained it.
        weights: The weights in safetensors format.
        search_trial: The search trial that found the architecture.
        retrained: The run of `train` that produced `weights`, or None if they are those of `search_trial`.
        test: The evaluation of `retrained` on the test split, if there is one.
        test_scoring_count: How many times the job has evaluated a model on the test split.
    """

    job_name: str
    raw_settings: dict[str, Any]
    metadata: dict[str, Any]
    architecture: Architecture
    overrides: dict[str, Any]
    weights: bytes
    search_trial: Trial
    retrained: Trial | None
    test: Trial | None
    test_scoring_count: int
