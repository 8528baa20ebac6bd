import subprocess
import sys

import pytest

from archwright import InputError
from archwright.controller.config import SearchSettings
from archwright.core.settings import parse_settings


@pytest.mark.parametrize(("strategy", "lr", "entropy"), [("guided", 0.02, 0.3), ("reinforce", 0.003, 0.1)])
def test_search_settings_have_the_documented_controller_defaults(strategy, lr, entropy):
    controller = SearchSettings(strategy=strategy).controller
    assert (controller.optimizer.lr, controller.optimizer.max_grad_norm, controller.entropy) == (lr, 5, entropy)


def test_search_settings_merge_a_partial_controller_with_the_defaults():
    controller = SearchSettings(strategy="reinforce", controller={"entropy": 0, "optimizer": {"lr": 1}}).controller
    assert (controller.optimizer.lr, controller.optimizer.max_grad_norm, controller.entropy) == (1, 5, 0)


@pytest.mark.parametrize(
    ("strategy", "message"),
    [
        ("gided", "^strategy: unknown value 'gided'; did you mean 'guided'"),
        (3, "^strategy: unknown value '3'"),
        ("missing.py:Strategy", "^strategy: .*missing.py"),
    ],
)
def test_search_settings_attribute_an_unknown_strategy_to_its_key(strategy, message):
    with pytest.raises(InputError, match=message):
        parse_settings(SearchSettings, {"strategy": strategy})


def test_search_settings_from_a_journal_load_without_their_strategy():
    journaled = SearchSettings().model_dump() | {"strategy": "deleted.py:Strategy"}
    assert parse_settings(SearchSettings, journaled).model_dump() == journaled


@pytest.mark.parametrize(("strategy", "expected"), [("guided", 50), ("reinforce", 5)])
def test_estimate_update_count_divides_by_the_trials_per_update(strategy, expected):
    assert SearchSettings(strategy=strategy, trials=100).estimate_update_count(samples=10, accumulate=2) == expected


@pytest.mark.slow
def test_builtin_strategy_classes_and_a_random_search_import_no_heavy_library():
    code = """
import sys
from archwright import Searcher
from archwright.controller.config import STRATEGIES, SearchSettings

for name in STRATEGIES.builtins:
    SearchSettings(strategy=name).get_strategy_class()
Searcher({"width": [1, 2]}, "random", goal="max").ask(2)
print(sorted({"ray", "scipy", "torch"} & sys.modules.keys()))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"
