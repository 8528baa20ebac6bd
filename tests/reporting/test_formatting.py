import pytest

from archwright.reporting import formatting


@pytest.mark.parametrize(
    ("value", "expected"),
    [(None, "-"), (0.987654321, "0.98765"), (1234.56, "1,234.6"), (-123456.7, "-123,457"), (2e20, "2e+20")],
)
def test_format_number(value, expected):
    assert formatting.format_number(value) == expected


@pytest.mark.parametrize(
    ("seconds", "expected"), [(89, "89 s"), (120, "2 min"), (5400, "1.5 h"), (60 * 3600, "2.5 days")]
)
def test_format_duration(seconds, expected):
    assert formatting.format_duration(seconds) == expected


def test_escape_control_characters_keeps_newlines_tabs_and_letters():
    assert formatting.escape_control_characters("\x1b[2J\r\u202e\x9bé\t\n") == "\\x1b[2J\\r\\u202e\\x9bé\t\n"


def test_format_mapping_quotes_only_nested_strings():
    assert (
        formatting.format_mapping({"op": "conv", "size": [3, "x"], "bias": True}) == 'op=conv size=[3, "x"] bias=true'
    )


@pytest.mark.parametrize(
    ("goal", "best_score", "expected"),
    [
        ("max", 3, "better than yours by 1"),
        ("min", 3, "worse than yours by 1"),
        ("min", 0, "better than yours by 2"),
        ("max", 2, "as good as yours"),
    ],
)
def test_compare_with_baselines_follows_the_goal_and_skips_unscored_ones(goal, best_score, expected):
    baselines = [{"id": 1, "score": None}, {"id": 2, "score": 2}]
    status = {"goal": goal, "best": {"score": best_score}, "baselines": baselines}
    assert formatting.compare_with_baselines(status) == [f"{expected} (your baseline, trial 2, scored 2)"]
