import pytest

from archwright.core.errors import InputError
from archwright.core.settings import parse_settings
from archwright.optimizers.config import OptimizerSettings, validate_optimizer_options


@pytest.mark.parametrize(
    ("raw_config", "expected_lr"),
    [
        ({}, 0.05),
        ("nesterov", 0.05),
        ("Adam", 0.003),
        ({"name": "adam", "lr": 0.5}, 0.5),
    ],
)
def test_with_overrides_keeps_the_lr_only_for_an_optimizer_with_the_same_default(raw_config, expected_lr):
    defaults = OptimizerSettings(name="sgd", lr=0.05, weight_decay=0.01)
    settings = OptimizerSettings(**defaults.with_overrides(raw_config))
    assert settings.lr == expected_lr
    assert settings.weight_decay == 0.01


def test_unknown_optimizer_name_raises_with_a_suggestion():
    with pytest.raises(InputError, match="did you mean 'nesterov'"):
        parse_settings(OptimizerSettings, {"name": "nestorov"})


@pytest.mark.parametrize(("name", "options"), [("sgd", {"betas": [0.9, 0.99]}), ("adam", {"betas": [2.0, 0.99]})])
def test_validate_optimizer_options_rejects_unknown_and_invalid_options(name, options):
    with pytest.raises(InputError, match=f"optimizer {name}: .*beta"):
        validate_optimizer_options(OptimizerSettings(name=name, options=options))
