"""The types of a job's status. Their keys are stored beside the journal and printed by `status --json`.

They are dictionaries, and this module imports almost nothing, so that `status` starts quickly.
"""

from typing import Any, NotRequired, TypedDict

from archwright.core.states import RunState


class TrialCounts(TypedDict):
    """The trial budget, and the number of trials in each state."""

    budget: int
    done: int
    pruned: int
    failed: int
    rejected: int
    running: int
    queued: int


class WorkerCounts(TypedDict):
    """The target number of workers, the number that have started, and the number that are running a trial."""

    wanted: int
    ready: int
    busy: int


class ControllerMetrics(TypedDict):
    """The policy's update count, its latest entropy, and the mean staleness of its gradients, in updates."""

    updates: int
    entropy: float | None
    staleness: float | None


class TrialSummary(TypedDict):
    """The result of the best trial or of a baseline."""

    id: int
    score: float | None
    architecture: dict[str, Any]
    description: NotRequired[str]
    """The architecture on one line. Format 1 didn't store it."""
    metrics: dict[str, Any]


class RetrainingSummary(TypedDict):
    """The progress of the latest `train`. `winner` is the id of the search trial whose run won."""

    runs: int
    ended: int
    winner: int | None
    retrained_score: float | None
    test_score: float | None


class JobSummary(TypedDict):
    """What is stored with each commit, so that `status` doesn't have to replay the journal."""

    state: RunState
    """A plain string after it is read from a store: compare it with `==`."""
    reason: str
    mistake: bool
    """Whether the job failed because of invalid input."""
    strategy: str
    space: str
    metric: NotRequired[str]
    """Format 1 didn't store it."""
    goal: str | None
    address: str | None
    submission: str | None
    trials: TrialCounts
    workers: WorkerCounts
    controller: ControllerMetrics
    best: TrialSummary | None
    baselines: list[TrialSummary]
    train: RetrainingSummary | None
    seconds: float
    seconds_left: float | None
    gpu_hours: float


class JobStatus(JobSummary):
    """What `archwright.status` returns."""

    name: str
