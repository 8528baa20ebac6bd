"""The conversion of trial results to rewards, and of rewards to the advantages of REINFORCE."""

import math
from bisect import bisect_left, bisect_right, insort
from collections import deque
from collections.abc import Sequence
from statistics import NormalDist, fmean

from archwright.controller.messages import Observation
from archwright.controller.ranking import RankKey, get_rank_key
from archwright.core.states import TrialState

MAX_ADVANTAGE = 4.0
"""Advantages are clipped to this magnitude, in standard deviations."""
RANK_WINDOW_SIZE = 256
_INVERSE_SQUARE_NUMERATOR = 80
"""The constant c of the paper's reward c / perplexity ** 2."""
# These bounds keep the square of every reward finite.
_MAX_OBJECTIVE_MAGNITUDE = 1e50
_MIN_SQUARED_OBJECTIVE = 1e-100
_RELATIVE_SCALE_FLOOR = 1e-12
"""A lower bound on the scale, relative to the baseline, so rounding errors are not scaled up to unit variance."""


class AdvantageEstimator:
    """Converts successive batches of results to advantages.

    Args:
        reward_kind: The value of `search.reward`.
        baseline_decay: The decay of the baseline's moving averages.
    """

    def __init__(self, reward_kind: str, baseline_decay: float) -> None:
        self._reward_kind = reward_kind
        self._rank_reward = RankReward()
        self._baseline = MovingAverageBaseline(baseline_decay)

    def estimate_advantages(self, results: Sequence[Observation]) -> list[float]:
        """Return one advantage for each result, and add the results to the running statistics."""
        rewards: Sequence[float | None]
        if self._reward_kind == "rank":
            rewards = self._rank_reward.compute_rewards([get_rank_key(result) for result in results])
        else:
            rewards = [compute_score_reward(self._reward_kind, result) for result in results]
        return self._baseline.compute_advantages(rewards)


class RankReward:
    """The normal quantile of a result's rank among recent results, which is invariant to monotonic transformations.

    Args:
        window_size: The number of earlier results among which a batch is ranked.
    """

    def __init__(self, window_size: int = RANK_WINDOW_SIZE) -> None:
        self._window_size = window_size
        self._recent_keys: deque[RankKey] = deque()
        self._sorted_keys: list[RankKey] = []

    def compute_rewards(self, rank_keys: Sequence[RankKey]) -> list[float]:
        """Add a batch of results to the window, and return their rewards. Ties get their mean rank."""
        for key in rank_keys:
            self._recent_keys.append(key)
            insort(self._sorted_keys, key)
        rewards = []
        for key in rank_keys:
            mean_rank = (bisect_left(self._sorted_keys, key) + bisect_right(self._sorted_keys, key)) / 2
            rewards.append(NormalDist().inv_cdf(mean_rank / len(self._sorted_keys)))
        while len(self._recent_keys) > self._window_size:
            oldest_key = self._recent_keys.popleft()
            del self._sorted_keys[bisect_left(self._sorted_keys, oldest_key)]
        return rewards


def compute_score_reward(reward_kind: str, result: Observation) -> float | None:
    """Return the reward that is a function of one result's objective value.

    Args:
        reward_kind: "score", or one of the paper's rewards: "cubed" or "inverse_square".
        result: A finished trial.

    Returns:
        None if the trial was pruned, failed or was rejected.
    """
    if result.state != TrialState.DONE or result.objective_value is None:
        return None
    value = min(max(result.objective_value, -_MAX_OBJECTIVE_MAGNITUDE), _MAX_OBJECTIVE_MAGNITUDE)
    if reward_kind == "inverse_square":
        return _INVERSE_SQUARE_NUMERATOR / max(value**2, _MIN_SQUARED_OBJECTIVE)
    if reward_kind == "cubed":
        return value**3
    return value


class MovingAverageBaseline:
    """Standardizes rewards by exponential moving averages of their mean and variance.

    Args:
        decay: The weight of the previous averages in each update.
    """

    def __init__(self, decay: float) -> None:
        self._decay = decay
        self._mean = 0.0
        self._variance = 0.0
        self._batch_count = 0

    def compute_advantages(self, rewards: Sequence[float | None]) -> list[float]:
        """Return the advantages of a batch of rewards, and update the averages.

        A reward of None counts as one standard deviation below both the baseline and the batch's lowest reward.
        """
        valid_rewards = [reward for reward in rewards if reward is not None]
        if not valid_rewards:
            return [-1.0] * len(rewards)
        if self._batch_count == 0:
            self._mean = fmean(valid_rewards)
        baseline = self._mean
        self._update_averages(valid_rewards)
        scale = math.sqrt(self._variance) + _RELATIVE_SCALE_FLOOR * abs(baseline)
        if scale == 0:
            scale = 1.0
        lowest_advantage = min(min(valid_rewards) - baseline, 0) / scale
        failure_advantage = lowest_advantage - 1
        advantages = []
        for reward in rewards:
            advantage = failure_advantage if reward is None else (reward - baseline) / scale
            advantages.append(min(max(advantage, -MAX_ADVANTAGE), MAX_ADVANTAGE))
        return advantages

    def _update_averages(self, rewards: list[float]) -> None:
        self._batch_count += 1
        # The first batches get an arithmetic mean, which removes the bias toward the initial values.
        weight = max(1 - self._decay, 1 / self._batch_count)
        batch_variance = fmean((reward - self._mean) ** 2 for reward in rewards)
        self._variance += weight * (batch_variance - self._variance)
        self._mean += weight * (fmean(rewards) - self._mean)
