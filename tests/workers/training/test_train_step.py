import math
from types import SimpleNamespace

import pytest
import torch
from torch import nn

from archwright.optimizers.config import OptimizerSettings
from archwright.optimizers.optimizer import Optimizer
from archwright.workers.training import train_step as train_step_module
from archwright.workers.training.train_step import TrainStep, measure_step_seconds
from archwright.workers.trial_context import TrialFailedError


def create_train_step(divergence_threshold=math.inf):
    """Return SGD at learning rate 0.5 on the loss `(weight + frozen) * input`, with all parameters starting at 1."""
    model = nn.ParameterDict({name: torch.ones(()) for name in ("weight", "frozen", "unused")})
    model["frozen"].requires_grad_(False)
    optimizer = Optimizer(OptimizerSettings(name="sgd", lr=0.5))

    def compute_loss(value):
        return (model["weight"] + model["frozen"]) * value

    return TrainStep(model, optimizer, compute_loss, divergence_threshold)


def create_batches(values):
    return [(torch.tensor(float(value)),) for value in values]


def test_train_on_batches_calls_after_step_following_each_update():
    train_step = create_train_step()
    weights = []
    train_step.train_on_batches(create_batches([1, 2]), lambda: weights.append(train_step.model["weight"].item()))
    assert weights == [0.5, -0.5]


def test_train_on_batches_skips_frozen_and_unused_parameters():
    train_step = create_train_step()
    train_step.train_on_batches(create_batches([1]))
    assert train_step.model["frozen"].item() == 1
    assert train_step.model["unused"].item() == 1


@pytest.mark.parametrize(("threshold", "value"), [(math.inf, math.nan), (math.inf, math.inf), (10, 100)])
def test_train_on_batches_raises_at_the_step_that_diverges(threshold, value):
    with pytest.raises(TrialFailedError, match=r"training diverged: .* at step 2$"):
        create_train_step(threshold).train_on_batches(create_batches([1, value, 1]))


@pytest.mark.parametrize(
    ("start_and_end_times", "expected_seconds", "expected_update_count"),
    [([0, 1.5, 2, 3], 0.25, 5), ([0, 3], 3, 1)],
    ids=["after_warmup", "slow_first_step"],
)
def test_measure_step_seconds_times_the_last_pass(
    monkeypatch, start_and_end_times, expected_seconds, expected_update_count
):
    clock_readings = iter(start_and_end_times)
    monkeypatch.setattr(train_step_module, "time", SimpleNamespace(perf_counter=lambda: next(clock_readings)))
    train_step = create_train_step()
    assert measure_step_seconds(train_step, create_batches([1] * 10)) == expected_seconds
    assert train_step.optimizer.update_count == expected_update_count
