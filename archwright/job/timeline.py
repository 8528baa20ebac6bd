"""A job's running time, and which worker ran which trial when."""

from dataclasses import dataclass, field


@dataclass
class TrialAttempt:
    """One worker's attempt at a trial. While it runs, `end_time` is the time of its latest epoch."""

    trial_id: int
    worker_id: int
    start_time: float
    end_time: float

    @property
    def seconds(self) -> float:
        """The attempt's duration."""
        return self.end_time - self.start_time


@dataclass
class Timeline:
    """Accumulates durations from the timestamps of events. Time during which no coordinator ran is not counted."""

    last_event_time: float
    gpus_per_worker: float = 0.0
    running_attempts: dict[int, TrialAttempt] = field(default_factory=dict)
    """Keyed by trial id."""
    finished_attempts: list[TrialAttempt] = field(default_factory=list)
    total_seconds: float = 0.0
    search_seconds: float = 0.0
    """The part of `total_seconds` that was not spent retraining."""
    training_seconds: float = 0.0
    """Summed over the finished attempts."""
    gpu_seconds: float = 0.0

    def advance_clock(self, event_time: float, *, is_searching: bool) -> None:
        """Count the time since the previous event as running time."""
        elapsed_seconds = self.get_seconds_since_event(event_time)
        self.total_seconds += elapsed_seconds
        if is_searching:
            self.search_seconds += elapsed_seconds
        self.last_event_time = event_time

    def get_seconds_since_event(self, now: float) -> float:
        """Return the time from the latest event to the Unix time `now`, or zero if the clock was set back."""
        return max(now - self.last_event_time, 0)

    def start_attempt(self, trial_id: int, worker_id: int) -> None:
        """Record that an attempt began at the time of the latest event."""
        self.running_attempts[trial_id] = TrialAttempt(trial_id, worker_id, self.last_event_time, self.last_event_time)

    def extend_attempt(self, trial_id: int) -> None:
        """Record that the trial's attempt was still running at the time of the latest event."""
        self.running_attempts[trial_id].end_time = self.last_event_time

    def finish_attempt(self, trial_id: int) -> TrialAttempt:
        """End the trial's attempt at the time of the latest event, and return it."""
        self.extend_attempt(trial_id)
        attempt = self.running_attempts.pop(trial_id)
        self.finished_attempts.append(attempt)
        self.training_seconds += attempt.seconds
        self.gpu_seconds += attempt.seconds * self.gpus_per_worker
        return attempt
