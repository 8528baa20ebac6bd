import pytest
import torch

from archwright.core.errors import InputError
from archwright.optimizers.config import OPTIMIZER_NAMES, OptimizerSettings
from archwright.optimizers.optimizer import Optimizer

CUSTOM_OPTIMIZER_SOURCE = """
class SignSum:
    def __init__(self, lr, scale=1):
        self.lr = lr
        self.scale = scale
        self.state = {}

    def update(self, params, grads):
        for name, grad in grads.items():
            self.state[name] = self.state.get(name, 0) + grad.sign()
            params[name] -= self.scale * self.lr * self.state[name]
"""


@pytest.fixture
def optimizer_file(tmp_path):
    file_path = tmp_path / "sign_sum.py"
    file_path.write_text(CUSTOM_OPTIMIZER_SOURCE)
    return file_path


def clone_tensors(tensors):
    return {name: tensor.clone() for name, tensor in tensors.items()}


@pytest.mark.parametrize("name", OPTIMIZER_NAMES)
def test_restored_optimizer_takes_the_same_next_step(name):
    settings = OptimizerSettings(name=name, lr=0.05, schedule="cosine")
    original = Optimizer(settings, total_steps=6)
    original_params = {"weight": torch.ones(3)}
    for step in range(3):
        original.apply_gradients(original_params, {"weight": step * original_params["weight"]})
    restored = Optimizer(settings, total_steps=6)
    restored.restore_state(clone_tensors(original.get_state()))
    restored_params = clone_tensors(original_params)

    original.apply_gradients(original_params, {"weight": torch.tensor([1.0, -2, 3])})
    restored.apply_gradients(restored_params, {"weight": torch.tensor([1.0, -2, 3])})

    assert torch.equal(restored_params["weight"], original_params["weight"])


@pytest.mark.parametrize(
    ("name", "expected_rule_keys"),
    [
        ("sgd", []),
        ("muon", ["optimizer.rule.fc.weight"]),
        (
            "adam",
            [
                "optimizer.rule.fc.weight/step",
                "optimizer.rule.fc.weight/exp_avg",
                "optimizer.rule.fc.weight/exp_avg_sq",
            ],
        ),
    ],
)
def test_optimizer_state_has_the_keys_of_stored_checkpoints(name, expected_rule_keys):
    optimizer = Optimizer(OptimizerSettings(name=name))
    optimizer.apply_gradients({"fc.weight": torch.ones(2, 2)}, {"fc.weight": torch.ones(2, 2)})
    assert set(optimizer.get_state()) == {"optimizer.updates", *expected_rule_keys}


@pytest.mark.parametrize(("max_grad_norm", "expected"), [(1, [-0.6, -0.8]), (10, [-3, -4])])
def test_max_grad_norm_limits_the_global_norm(max_grad_norm, expected):
    params = {"first": torch.zeros(1), "second": torch.zeros(1)}
    optimizer = Optimizer(OptimizerSettings(name="sgd", lr=1, max_grad_norm=max_grad_norm))
    optimizer.apply_gradients(params, {"first": torch.tensor([3.0]), "second": torch.tensor([4.0])})
    assert [params["first"].item(), params["second"].item()] == pytest.approx(expected)


def test_max_unit_norm_rescales_only_the_rows_that_exceed_it():
    params = {"weight": torch.tensor([[3.0, 4.0], [0.3, 0.4]]), "bias": torch.tensor([3.0, 4.0])}
    optimizer = Optimizer(OptimizerSettings(name="sgd", max_unit_norm=1))
    optimizer.apply_gradients(params, {"weight": torch.zeros(2, 2), "bias": torch.zeros(2)})
    torch.testing.assert_close(params["weight"], torch.tensor([[0.6, 0.8], [0.3, 0.4]]))
    assert params["bias"].tolist() == [3, 4]


def test_weight_decay_is_added_to_the_gradient():
    weight = torch.tensor([2.0])
    optimizer = Optimizer(OptimizerSettings(name="sgd", lr=0.1, weight_decay=0.5))
    optimizer.apply_gradients({"weight": weight}, {"weight": torch.tensor([1.0])})
    assert weight.item() == pytest.approx(2 - 0.1 * (1 + 0.5 * 2))  # weight - lr * (grad + decay * weight)


def test_custom_optimizer_receives_its_options_and_the_scheduled_lr(optimizer_file):
    settings = OptimizerSettings(name=f"{optimizer_file}:SignSum", lr=1, schedule="linear", options={"scale": 10})
    optimizer = Optimizer(settings, total_steps=4)
    weight = torch.zeros(1)
    for _ in range(2):
        optimizer.apply_gradients({"weight": weight}, {"weight": torch.tensor([9.0])})
    # Each step is scale * lr * sign_sum. The lr is 1 and then 0.75, and the sum of the signs is 1 and then 2.
    assert weight.item() == -10 * (1 * 1 + 0.75 * 2)


def test_custom_optimizer_state_is_restored(optimizer_file):
    settings = OptimizerSettings(name=f"{optimizer_file}:SignSum", lr=1)
    original = Optimizer(settings)
    original.apply_gradients({"weight": torch.zeros(1)}, {"weight": torch.ones(1)})
    restored = Optimizer(settings)
    restored.restore_state(original.get_state())

    weight = torch.zeros(1)
    restored.apply_gradients({"weight": weight}, {"weight": torch.ones(1)})

    assert weight.item() == -2


def test_misspelled_custom_optimizer_raises_with_a_suggestion(optimizer_file):
    with pytest.raises(InputError, match="did you mean 'SignSum'"):
        Optimizer(OptimizerSettings(name=f"{optimizer_file}:SignSun"))
