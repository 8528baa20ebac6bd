"""The pruning rule, on constructed curves and in short replays. `benchmarks.early_stopping` runs the full replays."""

import numpy as np
import pytest

from archwright.controller.pruners.learning_curve import CONTROL_TRIAL_INTERVAL, RECENT_TRIAL_COUNT, LearningCurvePruner
from benchmarks.early_stopping import (
    RECORDED_CURVE_SETS,
    compute_slow_starter_curve,
    generate_curve_sets,
    read_curves,
    replay_job,
    replay_jobs,
)

LEVELS = [0.5, 0.6, 0.7, 0.8, 0.9]
SEED = 2000


def create_pruner(levels=LEVELS, final_values=None, epoch_count=24, min_epochs=None):
    """Return a pruner with one finished trial for each level, whose curve is constant at that level."""
    pruner = LearningCurvePruner(min_epochs)
    for level, final_value in zip(levels, final_values or levels, strict=True):
        pruner.add_finished_trial([level] * epoch_count, final_value)
    return pruner


@pytest.mark.parametrize(("level", "expected"), [(0.1, True), (0.59, True), (0.6, False), (0.95, False)])
def test_pruner_prunes_only_a_trial_worse_than_the_four_best(level, expected):
    assert create_pruner().should_prune(1, [level] * 3) == expected


@pytest.mark.parametrize(("finished_count", "expected"), [(0, False), (3, False), (4, True)])
def test_pruner_requires_four_finished_trials(finished_count, expected):
    assert create_pruner(LEVELS[:finished_count]).should_prune(1, [0] * 3) == expected


@pytest.mark.parametrize("final_values", [[5, 4, 3, 2, 1], [2, 1, 5, 3, 4], [1] * 5], ids=["reversed", "weak", "tied"])
def test_pruner_prunes_nothing_unless_the_epoch_predicts_the_final_rank(final_values):
    assert not create_pruner(final_values=final_values).should_prune(1, [0] * 3)


def test_pruner_accepts_final_values_on_another_scale():
    assert create_pruner(final_values=[-50, -40, -30, -20, -10]).should_prune(1, [0] * 3)


def test_pruner_keeps_a_trial_whose_extrapolation_exceeds_the_best():
    assert not create_pruner().should_prune(1, [0.1, 0.2, 0.4])
    assert create_pruner().should_prune(1, [0.1, 0.39, 0.4])


def test_pruner_ignores_one_bad_epoch():
    assert not create_pruner().should_prune(1, [0.8, 0.8, 0.0])


def test_pruner_never_prunes_a_control_trial():
    assert not create_pruner().should_prune(3 * CONTROL_TRIAL_INTERVAL, [0] * 3)


@pytest.mark.parametrize(
    ("epoch_count", "min_epochs", "expected"),
    [
        (12, None, range(2, 12)),
        (240, None, range(30, 240, 10)),
        (2, None, []),
        (0, 3, []),
        (4, 1, [1, 2, 3]),
        (12, 9, [9, 10, 11]),
        (240, 205, [205, 215, 225, 235]),
        (12, 12, []),
    ],
)
def test_pruner_starts_at_min_epochs_and_ends_before_the_last_epoch(epoch_count, min_epochs, expected):
    pruner = create_pruner(epoch_count=epoch_count, min_epochs=min_epochs)
    assert [epoch for epoch in range(1, 300) if pruner.should_prune(1, [0] * epoch)] == list(expected)


def test_pruner_excludes_trials_that_ended_before_the_epoch_from_the_correlation():
    pruner = create_pruner(epoch_count=6)
    pruner.add_finished_trial([1] * 24, 1)
    assert pruner.should_prune(1, [0] * 5)
    assert not pruner.should_prune(1, [0] * 6)


def test_pruner_correlates_only_recent_trials_and_top_trials():
    pruner = create_pruner(range(1000))
    assert pruner.should_prune(1, [-1] * 3)
    for index in range(RECENT_TRIAL_COUNT):
        pruner.add_finished_trial([index] * 24, -index)
    assert not pruner.should_prune(1, [-1] * 3)


@pytest.mark.parametrize("worker_count", [1, 4])
def test_pruner_keeps_the_slowest_starter_when_fast_starters_come_first(worker_count):
    widths = [*np.linspace(1, 3, 20), 16]
    best_value, _ = replay_job([compute_slow_starter_curve(width).tolist() for width in widths], worker_count)
    assert best_value == pytest.approx(0.930, abs=0.0005)


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in generate_curve_sets(0, 1) if "slow starters" in name])
def test_pruner_keeps_the_best_of_synthetic_slow_starters(name):
    assert replay_jobs(generate_curve_sets(SEED)[name], 20, SEED).best_kept_fraction >= 0.9


@pytest.mark.slow
@pytest.mark.parametrize(("name", "min_kept_fraction"), list(zip(RECORDED_CURVE_SETS, [0.9, 0.99, 0.85], strict=True)))
def test_pruner_keeps_the_best_recorded_curve_and_saves_epochs(data_directory, name, min_kept_fraction):
    result = replay_jobs(read_curves(data_directory, name), 40, SEED)
    assert result.best_kept_fraction >= min_kept_fraction
    assert result.epoch_fraction <= 0.45
