import pytest

from archwright.core.errors import InputError
from archwright.search_spaces.registry import parse_space_settings
from archwright.workers.hyperparameters import get_decision_overrides, validate_decisions
from tests.helpers.training import create_digits_settings


def validate_choices(choices):
    space = parse_space_settings({"kind": "choices", "choices": choices}).build_space()
    validate_decisions(create_digits_settings(), space.decisions)


@pytest.mark.parametrize(
    ("architecture", "expected"),
    [
        ({"width": 8}, {}),
        ({"learning_rate": 0.1, "n_epochs": 2}, {"optimizer.lr": 0.1, "epochs": 2}),
        ({"optimizer": {"name": "sgd", "lr": 0.1}}, {"optimizer.name": "sgd", "optimizer.lr": 0.1}),
        ({"task.shift": 1, "optimizer.options.momentum": 0.5}, {"shift": 1, "optimizer.options.momentum": 0.5}),
    ],
)
def test_get_decision_overrides_maps_decisions_to_setting_paths(architecture, expected):
    assert get_decision_overrides(create_digits_settings(), architecture) == expected


def test_get_decision_overrides_ignores_newer_names_in_a_format_1_job():
    settings = create_digits_settings(reader_version=1)
    assert get_decision_overrides(settings, {"lr": 0.1, "epochs": 2}) == {"optimizer.lr": 0.1}


@pytest.mark.parametrize(
    ("choices", "expected_message"),
    [
        ({"momentum": [0.5, 0.9]}, "Name it optimizer.options.momentum"),
        ({"batch_size": [32, 0]}, "where 0 is invalid"),
        ({"task.whitening": ["none", "standardize"]}, "whitening is fixed for the whole job"),
        ({"optimizer": ["sgd", "custom.py:Optimizer"]}, "names a file"),
    ],
)
def test_validate_decisions_rejects_an_invalid_hyperparameter(choices, expected_message):
    with pytest.raises(InputError, match=expected_message):
        validate_choices(choices)


def test_validate_decisions_validates_a_conditional_decision_with_its_parent():
    def create_choices(parent_value):
        momentum = {"values": [0.5, 0.9], "when": {"optimizer": parent_value}}
        return {"optimizer": ["sgd", "nesterov"], "optimizer.options.momentum": momentum}

    validate_choices(create_choices("nesterov"))
    with pytest.raises(InputError, match="optimizer sgd"):
        validate_choices(create_choices("sgd"))
