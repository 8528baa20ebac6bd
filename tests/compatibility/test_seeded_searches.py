"""The same seed must give the same trials as in earlier releases, on every backend."""

import json

import pytest

from tests.compatibility.seeded_searches import EXPECTED_TRIALS_PATH, TRIAL_COUNTS, run_job, run_searcher

pytestmark = pytest.mark.slow

EXPECTED_TRIALS = json.loads(EXPECTED_TRIALS_PATH.read_text())


@pytest.mark.parametrize("strategy", TRIAL_COUNTS)
def test_searcher_repeats_the_recorded_trials(strategy):
    assert run_searcher(strategy) == EXPECTED_TRIALS[f"searcher/{strategy}"]


@pytest.mark.parametrize("strategy", TRIAL_COUNTS)
def test_in_process_job_repeats_the_recorded_trials(strategy, tmp_path):
    assert run_job(strategy, tmp_path, debug=True) == EXPECTED_TRIALS[f"job/{strategy}"]


def test_ray_job_repeats_the_recorded_trials(tmp_path):
    # `guided` is the strategy with background work, whose order a concurrent backend could change.
    assert run_job("guided", tmp_path) == EXPECTED_TRIALS["job/guided"]
