"""The messages that the coordinator and a worker exchange."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from archwright.core.states import FailureKind, TrialState
from archwright.search_spaces.base import Architecture


class TrialMode(StrEnum):
    """The operation that a trial performs."""

    TRAIN = "train"
    """Train the architecture and score it on the validation split."""
    TEST = "test"
    """Score `TrialSpec.test_weights` on the test split, without training."""


@dataclass(frozen=True)
class TrialSpec:
    """A request to run one trial.

    Attributes:
        id: The trial's id.
        architecture: The architecture to train or test.
        seed: The seed of all random number generators during the trial.
        enforce_constraints: Whether to reject the architecture if it exceeds a limit.
        overrides: Task settings that differ for this trial, by dotted path.
        curve: The scores of the epochs that `checkpoint` covers.
        checkpoint: The last checkpoint of an interrupted attempt, or None to start at epoch 0.
        mode: Whether to train or to test.
        test_weights: The weights to score in mode TEST. If they are None in that mode, the trial fails.
    """

    id: int
    architecture: Architecture
    seed: int
    enforce_constraints: bool = True
    overrides: dict[str, Any] = field(default_factory=dict)
    curve: list[float] = field(default_factory=list)
    checkpoint: bytes | None = None
    mode: TrialMode = TrialMode.TRAIN
    test_weights: bytes | None = None


@dataclass(frozen=True)
class EpochReport:
    """The intermediate result of a running trial.

    Attributes:
        score: The validation score after the epoch.
        checkpoint: The state from which another attempt can resume, or None if this epoch saves none.
        costs: The architecture's known costs, by name.
    """

    score: float
    checkpoint: bytes | None = None
    costs: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class TrialResult:
    """The final result of a trial.

    Attributes:
        state: DONE, PRUNED, FAILED or REJECTED.
        score: The final score, or the last epoch's if the trial was pruned. None if it failed or was rejected.
        metrics: The costs and the task's other metrics, as JSON-compatible values.
        constraint_ratio: The largest ratio of a cost to its limit, or None if no known cost has a limit.
        error: The message or traceback of a failed trial.
        failure_kind: The cause of a failed trial.
        weights: The trained weights in safetensors format, if the task has a model.
        requires_restart: Whether the worker's process must be replaced before it runs another trial.
    """

    state: TrialState
    score: float | None = None
    metrics: dict[str, Any] = field(default_factory=dict)
    constraint_ratio: float | None = None
    error: str | None = None
    failure_kind: FailureKind | None = None
    weights: bytes | None = None
    requires_restart: bool = False
