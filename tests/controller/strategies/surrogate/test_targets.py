import math

import numpy as np
import pytest
from scipy.special import ndtri

from archwright.controller.messages import Observation
from archwright.controller.strategies.surrogate.targets import compute_normal_scores, impute_final_values
from archwright.core.states import TrialState


def test_compute_normal_scores_gives_ties_their_mean_rank():
    actual = compute_normal_scores(np.array([1e9, -np.inf, 2, 2]))
    # The quantile of the zero-based rank r among 4 values is (r + 0.5) / 4. The tied values have r = 1.5.
    assert actual == pytest.approx(ndtri([7 / 8, 1 / 8, 4 / 8, 4 / 8]))


def test_impute_final_values_interpolates_the_gain_of_done_trials_and_ranks_failures_last():
    results = [
        Observation((0,), TrialState.DONE, (0.1, 0.6), 0.6),
        Observation((1,), TrialState.DONE, (0.5, 0.8), 0.8),
        Observation((2,), TrialState.PRUNED, (0.3,), 0.3),
        Observation((3,), TrialState.FAILED),
    ]
    # The done trials gain 0.5 and 0.3. The pruned trial is midway between them, so it gains 0.4.
    assert impute_final_values(results).tolist() == pytest.approx([0.6, 0.8, 0.7, -math.inf])
