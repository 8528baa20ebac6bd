"""The second phase of a job: the top trials (finalists) are retrained, and the best run (winner) is tested once."""

from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from archwright.controller.history import Trial
from archwright.core.states import TrialState
from archwright.job.events import RetrainingRequest


@dataclass(eq=False)
class AuxiliaryTrial(Trial):
    """A trial outside the search and its budget: a retraining run, or a baseline outside the space.

    Its id is negative.
    """

    source_trial_id: int = 0
    """The trial that it repeats, or 0 for a baseline."""
    overrides: dict[str, Any] = field(default_factory=dict)
    """Task settings that differ from the job's, keyed by dotted path."""
    seed_index: int = 0


@dataclass
class Retraining:
    """The progress of one `train` request."""

    request: RetrainingRequest
    runs: list[AuxiliaryTrial]
    eligible_trial_ids: set[int]
    """The finalists that may win. A baseline outside the space or the limits is retrained only for comparison."""
    queue: deque[Trial] = field(default_factory=deque)
    winner: AuxiliaryTrial | None = None
    test_trial: AuxiliaryTrial | None = None
    """The evaluation of the winner on the test data."""
    is_finished: bool = False
    fingerprints: dict[str, str] = field(default_factory=dict)
    """The hashes of the data and code that the runs used."""

    @property
    def has_test_score(self) -> bool:
        """Whether the winner has been scored on the test data."""
        return self.test_trial is not None and self.test_trial.state is TrialState.DONE

    def group_runs(self) -> list[list[AuxiliaryTrial]]:
        """Return the runs of each finalist and grid point. The runs of a group differ only in their seed."""
        groups = defaultdict(list)
        for run in self.runs:
            groups[run.source_trial_id, repr(run.overrides)].append(run)
        return list(groups.values())

    def select_winner(self, compute_objective: Callable[[float, Trial], float]) -> AuxiliaryTrial | None:
        """Return the best run of the best eligible group, or None if no eligible run succeeded.

        Groups are ranked by their number of successful runs, and then by their mean objective on the validation data.

        Args:
            compute_objective: Maps a trial's score to a value for which higher is better.
        """

        def get_objective(run: Trial) -> float:
            assert run.score is not None
            return compute_objective(run.score, run)

        candidate_groups = []
        for group in self.group_runs():
            successful_runs = [run for run in group if run.state is TrialState.DONE]
            if successful_runs and group[0].source_trial_id in self.eligible_trial_ids:
                candidate_groups.append(successful_runs)
        if not candidate_groups:
            return None
        best_group = max(candidate_groups, key=lambda group: (len(group), fmean(map(get_objective, group))))
        return max(best_group, key=get_objective)
