"""Early stopping based on the learning curves of the job's finished trials."""

import math
from bisect import insort
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from statistics import StatisticsError, correlation

MIN_TRIALS_FOR_PRUNING = 8
"""A job with fewer trials than this disables pruning, since such a job is meant to compare final scores."""
TOP_TRIAL_COUNT = 4
"""A trial is pruned only if it is worse, at its latest epoch, than each of this many best finished trials."""
RECENT_TRIAL_COUNT = 32
"""The correlation test uses only the top trials and this many latest finished trials, which bounds its cost."""
CONTROL_TRIAL_INTERVAL = 64
"""Trials whose id is a multiple of this are never pruned, so some finished trials are free of selection bias."""
FIRST_RUNG_FRACTION = 1 / 8
"""A rung is an epoch after which trials are compared. The first one is at this fraction of the epochs."""
MIN_DEFAULT_FIRST_RUNG = 2
RUNG_INTERVAL_FRACTION = 1 / 24
"""The interval between rungs, as a fraction of the epochs."""
TREND_START_FRACTION = 4 / 5
"""A curve's trend is measured from this fraction of its length to its end."""
CRITICAL_Z_SCORE = 1.645
"""The critical value of a one-sided z-test at the 5% level."""


@dataclass(frozen=True, eq=False)
class _FinishedTrial:
    running_best: list[float]
    final_value: float

    def get_best_value(self, epoch: int) -> float:
        """Return the best value up to `epoch`, counted from 1."""
        return self.running_best[min(epoch, len(self.running_best)) - 1]


class LearningCurvePruner:
    """Decides from the finished trials' learning curves whether a running trial can still become the best.

    A curve holds one objective value for each epoch, and higher is better. Curves are compared by their best value so
    far, so one noisy epoch does not cause pruning. The state depends only on the calls to `add_finished_trial`.

    Args:
        min_epochs: The first epoch at which a trial may be pruned. Default: an eighth of the epochs, at least 2.
    """

    def __init__(self, min_epochs: int | None = None) -> None:
        self._min_epochs = min_epochs
        self._top_trials: list[_FinishedTrial] = []
        self._recent_trials: deque[_FinishedTrial] = deque(maxlen=RECENT_TRIAL_COUNT)
        self._epoch_count = 0

    def add_finished_trial(self, curve: Iterable[float], final_value: float) -> None:
        """Record a trial that was not pruned. `final_value` ranks it, and need not be on the scale of `curve`."""
        trial = _FinishedTrial(list(accumulate(curve, max)), final_value)
        if not trial.running_best:
            return
        self._recent_trials.append(trial)
        insort(self._top_trials, trial, key=lambda top_trial: -top_trial.final_value)
        del self._top_trials[TOP_TRIAL_COUNT:]
        self._epoch_count = max(self._epoch_count, len(trial.running_best))

    def is_rung(self, epoch: int) -> bool:
        """Return whether trials are compared after `epoch`, counted from 1. Rungs scale with the longest curve."""
        first_rung = self._min_epochs or max(round(FIRST_RUNG_FRACTION * self._epoch_count), MIN_DEFAULT_FIRST_RUNG)
        interval = max(round(RUNG_INTERVAL_FRACTION * self._epoch_count), 1)
        return epoch in range(first_rung, self._epoch_count, interval)

    def should_prune(self, trial_id: int, curve: Sequence[float]) -> bool:
        """Return whether the trial that has reported `curve` so far should stop."""
        epoch = len(curve)
        is_control_trial = trial_id % CONTROL_TRIAL_INTERVAL == 0
        if not self.is_rung(epoch) or is_control_trial or len(self._top_trials) < TOP_TRIAL_COUNT:
            return False
        top_values = [top_trial.get_best_value(epoch) for top_trial in self._top_trials]
        best_trial_value = top_values[0]  # `_top_trials` is sorted from best to worst final value.
        return (
            max(curve) < min(top_values)
            and self._extrapolate_curve(curve) < best_trial_value
            and self._is_epoch_predictive(epoch)
        )

    def _extrapolate_curve(self, curve: Sequence[float]) -> float:
        """Extend the gain over the curve's last fifth to the final epoch, linearly in the logarithm of the epoch."""
        epoch = len(curve)
        start_epoch = min(round(TREND_START_FRACTION * epoch), epoch - 1)
        best_value = max(curve)
        if start_epoch == 0:
            return best_value
        slope = (best_value - max(curve[:start_epoch])) / math.log(epoch / start_epoch)
        return best_value + slope * math.log(self._epoch_count / epoch)

    def _is_epoch_predictive(self, epoch: int) -> bool:
        """Test whether the ranks at `epoch` correlate with the final ranks (Spearman), among finished trials."""
        distinct_trials = dict.fromkeys([*self._top_trials, *self._recent_trials])
        # If a curve ends by `epoch`, its value there already is its final value, which would inflate the correlation.
        trials = [trial for trial in distinct_trials if len(trial.running_best) > epoch]
        epoch_values = [trial.get_best_value(epoch) for trial in trials]
        final_values = [trial.final_value for trial in trials]
        try:
            rank_correlation = correlation(epoch_values, final_values, method="ranked")
        except StatisticsError:  # Fewer than two trials, or constant values.
            return False
        # Under independence, Spearman's coefficient for n trials has the standard deviation 1 / sqrt(n - 1).
        z_score = rank_correlation * math.sqrt(len(trials) - 1)
        return z_score > CRITICAL_Z_SCORE
