"""The events of a job's journal."""

import time
from typing import Annotated, Any, Literal

from pydantic import Field

from archwright.core.states import FailureKind, RunState, TrialState
from archwright.job.outlines import SpaceOutline
from archwright.job.stored_model import StoredModel
from archwright.search_spaces.base import Architecture, Tokens
from archwright.search_spaces.graph import ArchitectureGraph


class LaunchTarget(StoredModel):
    """Where a job runs. Only `job_directory` is set for a job on the local machine."""

    job_directory: str = Field(alias="folder")
    """The working directory of the job's code: absolute for a local job, and otherwise relative to its archive."""
    address: str | None = Field(default=None, alias="address")
    """The URL of the cluster's dashboard."""
    submission_id: str | None = Field(default=None, alias="submission")
    """The id of this launch in Ray's Jobs API."""
    store_url: str | None = Field(default=None, alias="store")
    """The store's URL as the cluster reaches it."""
    pip_requirements: list[str] = Field(default=[], alias="pip")

    @property
    def is_local(self) -> bool:
        """Whether the job runs on the machine that created it."""
        return self.address is None


class DecodedArchitecture(StoredModel):
    """An architecture in the forms that readers need, so that they don't have to load its space."""

    tokens: Tokens | None = Field(alias="tokens")
    """None for a baseline that the search can't propose."""
    architecture: Architecture = Field(alias="architecture")
    description: str = Field(alias="description")
    """The architecture on one line."""


class RetrainingRequest(StoredModel):
    """The runs that `train` requests: one for each finalist, grid point and seed."""

    finalist_ids: list[int] = Field(alias="finalists")
    grid_points: list[dict[str, Any]] = Field(alias="recipes")
    """Overrides of the task's settings, keyed by dotted path."""
    seed_count: int = Field(alias="seeds")
    finalist_epochs: list[int] | None = Field(default=None, alias="finalist_epochs")
    """The epochs of each finalist, where `epochs` is a decision and the grid doesn't set it."""


def _get_timestamp() -> float:
    return round(time.time(), 4)


class BaseEvent(StoredModel):
    """The base class of all events. `time` is the Unix time at which the event was created."""

    time: float = Field(default_factory=_get_timestamp, alias="time")


class JobCreated(BaseEvent):
    """The first event of every journal."""

    type: Literal["job"] = Field(default="job", alias="type")
    raw_settings: dict[str, Any] = Field(alias="settings")
    """The job file with every default filled in, so that a later release resumes the job as it began."""
    space: SpaceOutline = Field(alias="space")
    baselines: list[DecodedArchitecture] = Field(alias="baselines")


class JobLaunched(BaseEvent):
    """`run`, `submit`, `resume` or `train` is about to start a coordinator."""

    type: Literal["launch"] = Field(default="launch", alias="type")
    target: LaunchTarget = Field(alias="place")


class BudgetChanged(BaseEvent):
    """`resume` set new totals for the trials and the running time."""

    type: Literal["budget"] = Field(default="budget", alias="type")
    trial_budget: int = Field(alias="trials")
    hours: float | None = Field(alias="hours")


class RetrainingRequested(BaseEvent):
    """`train` requested the retraining of the finalists. This abandons an unfinished retraining."""

    type: Literal["train"] = Field(default="train", alias="type")
    request: RetrainingRequest = Field(alias="request")


class CoordinatorStarted(BaseEvent):
    """A coordinator began to run the job."""

    type: Literal["start"] = Field(default="start", alias="type")
    gpus_per_worker: float = Field(alias="gpus")


class CoordinatorEnded(BaseEvent):
    """A coordinator shut down gracefully."""

    type: Literal["end"] = Field(default="end", alias="type")
    state: RunState = Field(alias="state")
    reason: str = Field(alias="reason")


class InputsRead(BaseEvent):
    """The coordinator read the data, and hashed both the data and the user's code."""

    type: Literal["data"] = Field(default="data", alias="type")
    fingerprints: dict[str, str] = Field(alias="fingerprints")
    metric_name: str = Field(default="score", alias="metric")


class BatchProposed(BaseEvent):
    """A replica proposed a batch of architectures. The fields are those of `Proposal`."""

    type: Literal["round"] = Field(default="round", alias="type")
    proposal_id: int = Field(alias="ticket")
    replica_index: int = Field(alias="replica")
    samples: list[Tokens] = Field(alias="samples")
    requires_gradient: bool = Field(alias="learns")
    fallback_samples: list[Tokens] = Field(alias="explored")
    entropy: float | None = Field(alias="entropy")
    architectures: list[DecodedArchitecture] = Field(alias="architectures")
    """The samples and fallback samples that are not yet trials."""


class TrialStarted(BaseEvent):
    """A worker began an attempt at a trial."""

    type: Literal["started"] = Field(default="started", alias="type")
    trial_id: int = Field(alias="trial")
    worker_id: int = Field(alias="worker")


class EpochReported(BaseEvent):
    """A running trial reported the score of an epoch, counted from 1."""

    type: Literal["epoch"] = Field(default="epoch", alias="type")
    trial_id: int = Field(alias="trial")
    epoch: int = Field(alias="number")
    score: float = Field(alias="score")
    has_checkpoint: bool = Field(alias="saved")
    costs: dict[str, Any] = Field(alias="costs")


class WorkerLost(BaseEvent):
    """The worker of a running trial died, so the trial is queued again."""

    type: Literal["lost"] = Field(default="lost", alias="type")
    trial_id: int = Field(alias="trial")
    node_id: str = Field(alias="node")


class TrialFinished(BaseEvent):
    """A trial reached a final state. The fields are those of `TrialResult`."""

    type: Literal["ended"] = Field(default="ended", alias="type")
    trial_id: int = Field(alias="trial")
    state: TrialState = Field(alias="state")
    score: float | None = Field(default=None, alias="score")
    metrics: dict[str, Any] = Field(default={}, alias="metrics")
    constraint_ratio: float | None = Field(default=None, alias="load")
    error: str | None = Field(default=None, alias="error")
    failure_kind: FailureKind | None = Field(default=None, alias="failure")


class BestGraphRecorded(BaseEvent):
    """A trial became the best, and its space returned the graph of its architecture for the report."""

    type: Literal["graph"] = Field(default="graph", alias="type")
    graph: ArchitectureGraph = Field(alias="graph")


Event = Annotated[
    JobCreated
    | JobLaunched
    | BudgetChanged
    | RetrainingRequested
    | CoordinatorStarted
    | CoordinatorEnded
    | InputsRead
    | BatchProposed
    | TrialStarted
    | EpochReported
    | WorkerLost
    | TrialFinished
    | BestGraphRecorded,
    Field(discriminator="type"),
]
