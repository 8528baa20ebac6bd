from functools import partial

import pytest
import torch

from archwright.optimizers.config import OptimizerSettings
from archwright.optimizers.optimizer import Optimizer


@pytest.mark.parametrize(
    ("name", "reference_class"),
    [
        ("adagrad", torch.optim.Adagrad),
        ("rmsprop", torch.optim.RMSprop),
        ("adadelta", torch.optim.Adadelta),
        ("adam", torch.optim.Adam),
        ("adamax", torch.optim.Adamax),
        ("amsgrad", partial(torch.optim.Adam, amsgrad=True)),
    ],
)
def test_adapter_matches_the_torch_optimizer_under_a_schedule(name, reference_class):
    weight = torch.ones(3)
    expected_weight = torch.ones(3, requires_grad=True)
    optimizer = Optimizer(OptimizerSettings(name=name, lr=0.05, schedule="linear"), total_steps=5)
    reference = reference_class([expected_weight], lr=0.05)
    scheduler = torch.optim.lr_scheduler.LinearLR(reference, start_factor=1, end_factor=0, total_iters=5)
    gradients = torch.randn(5, 3, generator=torch.Generator().manual_seed(0))
    gradients[0] *= 100  # The second moment then decreases, which distinguishes AMSGrad from Adam.

    for gradient in gradients:
        optimizer.apply_gradients({"weight": weight}, {"weight": gradient.clone()})
        expected_weight.grad = gradient
        reference.step()
        scheduler.step()

    torch.testing.assert_close(weight, expected_weight.detach(), rtol=0, atol=1e-6)


def test_adapter_skips_a_parameter_that_has_no_gradient():
    params = {"used": torch.ones(1), "unused": torch.ones(1)}
    optimizer = Optimizer(OptimizerSettings(name="adam", lr=0.1))

    optimizer.apply_gradients(params, {"used": torch.ones(1), "unused": torch.ones(1)})
    optimizer.apply_gradients(params, {"used": torch.ones(1)})

    # With a constant gradient, each step of Adam equals the learning rate.
    assert params["used"].item() == pytest.approx(0.8)
    assert params["unused"].item() == pytest.approx(0.9)
