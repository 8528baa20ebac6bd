"""A job's state, which is a pure function of its journal. The functions in `reducers` update it."""

from collections import Counter, defaultdict, deque
from typing import Any

from archwright.controller.history import Trial, TrialHistory
from archwright.controller.pruners.learning_curve import MIN_TRIALS_FOR_PRUNING, LearningCurvePruner
from archwright.core.states import TrialState
from archwright.job.events import JobCreated, LaunchTarget
from archwright.job.outlines import SettingsOutline
from archwright.job.retraining import AuxiliaryTrial, Retraining
from archwright.job.timeline import Timeline
from archwright.search_spaces.graph import ArchitectureGraph


class JobState:
    """The state that is needed to run, resume and report a job.

    Args:
        event: The journal's first event.

    Attributes:
        trials: Every trial, auxiliary ones included, by id.
        trial_counts: The number of finished search trials in each state.
        best_graph: The diagram of the best trial, or None if its space provides none.
        checkpoint_epochs: For each unfinished trial with a checkpoint, the number of epochs that it covers.
        worker_failure_nodes: For each trial, the id of the node of each worker that died while running it.
        entropies: The policy's entropy at each proposal, as (number of search trials, entropy).
        initial_failures: The trials that failed since the coordinator started. Empty once a trial has succeeded.
    """

    def __init__(self, event: JobCreated) -> None:
        self.raw_settings: dict[str, Any] = event.raw_settings
        self.settings = SettingsOutline.from_raw_settings(event.raw_settings)
        self.space = event.space
        self.hours = self.settings.search.hours
        self.launch_target = LaunchTarget(job_directory=".")
        self.fingerprints: dict[str, str] = {}
        self.metric_name = "score"
        self.timeline = Timeline(event.time)

        self.trials: dict[int, Trial] = {}
        self.baselines: list[Trial] = []
        self.retrainings: list[Retraining] = []
        self.checkpoint_epochs: dict[int, int] = {}
        self.worker_failure_nodes: dict[int, list[str]] = defaultdict(list)

        self.history = TrialHistory(self.settings.search, self.settings.search.trials)
        self.pruner = LearningCurvePruner(self.settings.search.min_epochs)
        self.search_queue: deque[Trial] = deque()
        self.proposal_ids: set[int] = set()
        self.entropies: list[tuple[int, float]] = []
        self.trial_counts: Counter[TrialState] = Counter()
        self.best: Trial | None = None
        self.best_graph: ArchitectureGraph | None = None
        self.initial_failures: list[Trial] = []
        self.consecutive_rejections = 0

    @property
    def active_retraining(self) -> Retraining | None:
        """The retraining in progress, during which the search is paused."""
        if self.retrainings and not self.retrainings[-1].is_finished:
            return self.retrainings[-1]
        return None

    @property
    def latest_won_retraining(self) -> Retraining | None:
        """The latest retraining that has a winner, which `export` writes."""
        return next((retraining for retraining in reversed(self.retrainings) if retraining.winner), None)

    @property
    def queue(self) -> deque[Trial]:
        """The trials of the current phase that wait for a worker."""
        retraining = self.active_retraining
        return retraining.queue if retraining else self.search_queue

    @property
    def finished_trial_count(self) -> int:
        """The number of finished trials that count against the budget."""
        return self.trial_counts.total() - self.trial_counts[TrialState.REJECTED]

    @property
    def has_successful_trial(self) -> bool:
        """Whether a trial that is eligible to be the best has run all its epochs."""
        return self.best is not None and self.best.state is TrialState.DONE

    @property
    def remaining_proposal_count(self) -> int:
        """The number of further architectures that the budget and the space allow in the current phase."""
        if self.active_retraining:
            return 0
        return int(min(self.history.remaining_budget, self.space.size - len(self.history.trials)))

    @property
    def unfinished_trial_count(self) -> int:
        """The number of trials of the current phase that are running, queued or still to be proposed."""
        return self.remaining_proposal_count + len(self.queue) + len(self.timeline.running_attempts)

    def is_search_trial(self, trial: Trial) -> bool:
        """Return whether the strategy proposed `trial`. Limits and pruning apply only to such trials."""
        return not isinstance(trial, AuxiliaryTrial) and trial not in self.baselines

    def is_eligible(self, trial: Trial) -> bool:
        """Return whether `trial` can be the best: it is in the space, has a score and is within the limits."""
        is_within_limits = trial.constraint_ratio is None or trial.constraint_ratio <= 1
        return not isinstance(trial, AuxiliaryTrial) and trial.score is not None and is_within_limits

    def rank_trials(self) -> list[Trial]:
        """Return the eligible trials, best first."""
        return sorted(filter(self.is_eligible, self.trials.values()), key=self.history.get_rank_key, reverse=True)

    def should_prune(self, trial: Trial) -> bool:
        """Return whether `trial` should stop after the epoch that it has just reported."""
        is_enabled = (
            self.settings.search.early_stopping and min(self.history.budget, self.space.size) >= MIN_TRIALS_FOR_PRUNING
        )
        if not (is_enabled and self.pruner.is_rung(len(trial.curve)) and self.is_search_trial(trial)):
            return False
        return self.pruner.should_prune(trial.id, self.history.get_observation(trial).curve)

    def get_next_auxiliary_id(self) -> int:
        """Return the id for a new auxiliary trial. These count down from -1."""
        auxiliary_trial_count = len(self.trials) - len(self.history.trials)
        return -(auxiliary_trial_count + 1)
