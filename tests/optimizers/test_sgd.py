import pytest
import torch

from archwright.optimizers.sgd import SGD, Momentum

LEARNING_RATES = [0.1, 0.1, 0.01]
GRADIENTS = [2.0, 1.0, 3.0]


def compute_scalar_trajectory(update_rule):
    """Return a weight that starts at 1, after each update with LEARNING_RATES and GRADIENTS."""
    weight = torch.tensor(1.0, dtype=torch.float64)
    trajectory = []
    for lr, gradient in zip(LEARNING_RATES, GRADIENTS, strict=True):
        update_rule.lr = lr
        update_rule.update({"weight": weight}, {"weight": torch.tensor(gradient, dtype=torch.float64)})
        trajectory.append(weight.item())
    return trajectory


def minimize_quadratic(update_rule, step_count=30):
    """Minimize the ill-conditioned x²/20 + y² from (-7, 2), and return the point after each step."""
    point = torch.tensor([-7.0, 2.0])
    curvatures = torch.tensor([0.1, 2.0])
    trajectory = []
    for _ in range(step_count):
        update_rule.update({"point": point}, {"point": curvatures * point})
        trajectory.append(point.clone())
    return torch.stack(trajectory)


def count_sign_changes(values):
    return (values[1:] * values[:-1] < 0).count_nonzero().item()


def count_steps_to_converge(values, tolerance=0.5):
    converged_steps = [step for step, value in enumerate(values.tolist(), start=1) if abs(value) < tolerance]
    assert converged_steps, f"no value is within {tolerance} of zero"
    return converged_steps[0]


def test_sgd_subtracts_the_scaled_gradient():
    assert compute_scalar_trajectory(SGD(0.1)) == pytest.approx([0.8, 0.7, 0.67])


def test_momentum_includes_the_learning_rate_in_the_velocity():
    # The velocity is -0.2, then -0.18 - 0.1 = -0.28, then -0.252 - 0.03 = -0.282.
    assert compute_scalar_trajectory(Momentum(0.1)) == pytest.approx([0.8, 0.52, 0.238])


def test_nesterov_adds_the_decayed_velocity_to_the_gradient_step():
    # The step is -0.18 - 0.2, then -0.252 - 0.1, then -0.2538 - 0.03.
    assert compute_scalar_trajectory(Momentum(0.1, nesterov=True)) == pytest.approx([0.62, 0.268, -0.0158])


def test_momentum_oscillates_less_than_sgd_along_the_steep_axis():
    sgd_y = minimize_quadratic(SGD(0.95))[:, 1]
    momentum_y = minimize_quadratic(Momentum(0.1))[:, 1]
    assert count_sign_changes(sgd_y) == 29  # Each step multiplies y by 1 - 0.95 * 2 = -0.9.
    assert count_sign_changes(momentum_y) < 6


def test_momentum_converges_faster_than_sgd_along_the_flat_axis():
    sgd_x = minimize_quadratic(SGD(0.95))[:, 0]
    momentum_x = minimize_quadratic(Momentum(0.1))[:, 0]
    assert count_steps_to_converge(sgd_x) == 27  # 7 * 0.905**26 = 0.52, and 7 * 0.905**27 = 0.47.
    assert count_steps_to_converge(momentum_x) < 27
