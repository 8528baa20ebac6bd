import pytest
from scipy.special import ndtri

from archwright.controller.messages import Observation
from archwright.controller.strategies.policy.rewards import MovingAverageBaseline, RankReward, compute_score_reward
from archwright.core.states import TrialState
from tests.controller.helpers import create_result


def test_rank_reward_is_the_normal_quantile_of_the_mean_rank():
    rewards = RankReward().compute_rewards([(1000,), (-5,), (2,), (2,)])
    # The quantile of the zero-based rank r among 4 results is (r + 0.5) / 4. The tied results have r = 1.5.
    assert rewards == pytest.approx(ndtri([7 / 8, 1 / 8, 4 / 8, 4 / 8]))


def test_rank_reward_drops_results_outside_its_window():
    rank_reward = RankReward(window_size=1)
    rank_reward.compute_rewards([(9,), (1,)])
    assert rank_reward.compute_rewards([(5,)]) == pytest.approx([ndtri(3 / 4)])


@pytest.mark.parametrize(("reward_kind", "expected"), [("score", 2), ("cubed", 8), ("inverse_square", 20)])
def test_compute_score_reward_applies_the_documented_formula(reward_kind, expected):
    assert compute_score_reward(reward_kind, create_result((0,), 2.0)) == expected


def test_compute_score_reward_is_none_for_a_pruned_trial():
    assert compute_score_reward("score", Observation((0,), TrialState.PRUNED, (2.0,), 2.0)) is None


def test_baseline_subtracts_the_mean_of_earlier_batches():
    baseline = MovingAverageBaseline(decay=0.95)
    baseline.compute_advantages([9, 11])
    # The mean squared deviations from 10 are 1 and then 49, whose mean is 5 ** 2.
    assert baseline.compute_advantages([17]) == pytest.approx([7 / 5])


@pytest.mark.parametrize(
    ("rewards", "expected"), [([1, 3, None], [-1, 1, -2]), ([0, None], [0, -1]), ([None, None], [-1, -1])]
)
def test_baseline_ranks_a_missing_reward_below_all_others(rewards, expected):
    assert MovingAverageBaseline(decay=0.95).compute_advantages(rewards) == pytest.approx(expected)


def test_baseline_clips_an_outlier_to_four_standard_deviations():
    assert max(MovingAverageBaseline(decay=0.95).compute_advantages([0] * 99 + [1])) == 4
