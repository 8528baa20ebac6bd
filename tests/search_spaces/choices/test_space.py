import pytest

from archwright import InputError
from archwright.search_spaces.registry import parse_space_settings

CONDITIONAL_CHOICES = {"op": ["conv", "pool"], "size": {"values": [3, 5], "when": {"op": "conv"}}}


def build_space(**choices):
    return parse_space_settings({"kind": "choices", "choices": choices}).build_space()


@pytest.mark.parametrize(
    ("choice", "expected_values"),
    [
        ({"low": 2, "high": 5}, (2, 3, 4, 5)),
        ({"low": 1e-4, "high": 0.1, "log": True, "steps": 4}, (1e-4, 1e-3, 0.01, 0.1)),
        ({"low": 0, "high": 0.5, "steps": 3}, (0, 0.25, 0.5)),
        ({"low": 0.99998, "high": 1.0, "steps": 3}, (0.99998, 0.99999, 1.0)),
    ],
)
def test_range_is_discretized_evenly(choice, expected_values):
    [decision] = build_space(x=choice).decisions
    assert decision.values == expected_values


def test_enumeration_omits_decisions_that_do_not_apply():
    space = build_space(**CONDITIONAL_CHOICES)
    architectures = [space.decode(tokens) for tokens in space.enumerate_tokens(2)]
    assert architectures == [{"op": "conv", "size": 3}, {"op": "conv", "size": 5}, {"op": "pool"}]
    assert space.size == 3


def test_encode_ignores_decisions_that_do_not_apply():
    assert build_space(**CONDITIONAL_CHOICES).encode({"op": "pool", "size": 5}) == (1, -1)


def test_encode_distinguishes_true_from_one():
    space = build_space(flag=[1, True, "1"])
    assert [space.encode({"flag": value}) for value in (1, True, "1")] == [(0,), (1,), (2,)]


def test_encode_rounds_to_the_nearest_value_of_a_range():
    space = build_space(dropout={"low": 0, "high": 0.5, "steps": 3})
    assert space.decode(space.encode({"dropout": 0.3})) == {"dropout": 0.25}


@pytest.mark.parametrize(
    ("architecture", "message"),
    [
        ({"op": "conv"}, "lacks 'size'"),
        ({"op": "conv", "sise": 3}, "did you mean 'size'"),
        ({"op": "conv", "size": 4}, r"size is 4, which is not one of \[3, 5\]"),
    ],
)
def test_encode_rejects_an_architecture_outside_the_space(architecture, message):
    with pytest.raises(InputError, match=message):
        build_space(**CONDITIONAL_CHOICES).encode(architecture)


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ({"size": {"values": [3], "when": {"op": "conv"}}, "op": ["conv"]}, "must come before"),
        ({"op": ["conv"], "size": {"values": [3], "when": {"op": "pool"}}}, "not one of"),
        ({"lr": {"low": 0, "high": 1, "log": True}}, "low must be greater than 0"),
        ({"lr": {"low": 2, "high": 1}}, "must not be greater than high"),
        ({"width": [8, 8.0]}, "listed twice"),
    ],
)
def test_invalid_choices_are_rejected(choices, message):
    with pytest.raises(InputError, match=message):
        build_space(**choices)


def test_decisions_with_equal_values_are_charted_separately():
    assert build_space(x=[1, 2], y=[1, 2]).get_chart_groups() == [[0], [1]]
