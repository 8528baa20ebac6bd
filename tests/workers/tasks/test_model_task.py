import pytest

from archwright.workers.config import Limits
from archwright.workers.tasks import model as model_module
from archwright.workers.trial_context import TrialFailedError
from tests.helpers.training import SMALL_NETWORK, create_conv_layer, create_digits_settings, create_worker


@pytest.fixture(scope="module")
def task():
    return create_worker(create_digits_settings(epochs=3, batch_size=32, train_size=128, valid_size=64)).task


@pytest.fixture
def huge_network():
    """A network with about 6.5 trillion parameters."""
    return {"layers": [create_conv_layer(4096, inputs=range(1, index), size=31) for index in range(1, 30)]}


def test_measure_costs_counts_parameters_and_flops(task):
    costs = task.measure_costs(SMALL_NETWORK, Limits())
    # Two layers of 16 filters of 3 x 3, on 8 x 8 images with one channel and 10 classes.
    filter_weight_count = 9 * 16 + 9 * 16 * 16
    normalization_weight_count = 2 * 2 * 16  # A scale and a bias for each filter of each layer.
    classifier_weight_count = 16 * 10
    classifier_bias_count = 10
    assert (
        costs["params"]
        == filter_weight_count + normalization_weight_count + classifier_weight_count + classifier_bias_count
    )
    assert costs["flops"] == 2 * (8 * 8 * filter_weight_count + classifier_weight_count)


def test_measure_costs_stops_at_the_parameter_limit_without_allocating(task, huge_network):
    assert list(task.measure_costs(huge_network, Limits(params=1000))) == ["params"]


def test_measure_costs_raises_for_a_model_that_exceeds_the_memory(task, huge_network):
    with pytest.raises(TrialFailedError, match="too large to train"):
        task.measure_costs(huge_network, Limits())


def test_with_overrides_applies_a_decision_to_a_copy(task):
    trial_task = task.with_overrides(SMALL_NETWORK | {"learning_rate": 0.001}, {})
    assert trial_task.settings.optimizer.lr == 0.001
    assert task.settings.optimizer.lr == 0.2


def test_with_overrides_prefers_an_override_to_a_decision(task):
    trial_task = task.with_overrides(SMALL_NETWORK | {"learning_rate": 0.001}, {"optimizer.lr": 0.1})
    assert trial_task.settings.optimizer.lr == 0.1


def test_estimate_trial_seconds_extrapolates_to_all_steps_and_validation(task, monkeypatch):
    monkeypatch.setattr(model_module, "measure_step_seconds", lambda train_step, batches: 1.0)
    # 5 epochs of 4 steps, and a validation split of half the size at 0.4 times the cost per example.
    assert task.estimate_trial_seconds(SMALL_NETWORK | {"epochs": 5}) == pytest.approx(20 * 1.2)
