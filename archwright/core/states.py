"""The states of trials and jobs, and the kinds of trial failure. The enums' values are stored and public."""

from enum import StrEnum


class TrialState(StrEnum):
    """The life-cycle state of a trial."""

    QUEUED = "queued"
    RUNNING = "running"
    DONE = "done"
    PRUNED = "pruned"
    FAILED = "failed"
    REJECTED = "rejected"
    """The architecture exceeds a limit. It is not trained and does not count against the budget."""


class RunState(StrEnum):
    """The life-cycle state of a job."""

    PENDING = "pending"
    RUNNING = "running"
    FINISHED = "finished"
    STOPPED = "stopped"
    FAILED = "failed"
    LOST = "lost"
    """The coordinator exited unexpectedly. Readers infer this state from an expired lease; it is never stored."""


class FailureKind(StrEnum):
    """The cause of a failed trial."""

    EXCEPTION = "exception"
    """The task's code raised an unexpected exception. The trial's `error` is the traceback."""
    INVALID_RESULT = "invalid_result"
    """The architecture gave no usable result: for example, training diverged or the weights are too large."""
    TIMEOUT = "timeout"
    WORKER_DIED = "worker_died"


ACTIVE_STATES = (RunState.PENDING, RunState.RUNNING)
