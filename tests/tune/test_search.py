"""`ArchwrightSearch` under Tune's `Searcher` contract."""

import itertools
import json
import math
import os
import pickle
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from ray import tune
from ray.tune.search import ConcurrencyLimiter

from archwright import InputError
from archwright.tune import ArchwrightSearch
from tests.controller import grid_strategy

UNIT_INTERVAL = {"x": tune.uniform(0, 1)}
THREE_VALUES = {"x": tune.choice([1, 2, 3])}


def create_searcher(space, mode="min", metric="loss", **arguments):
    searcher = ArchwrightSearch(**arguments)
    assert searcher.set_search_properties(metric, mode, space)
    return searcher


def run_eight_trials(searcher, complete_trial):
    """Run trials on UNIT_INTERVAL, and report each through `complete_trial(trial_id, x)`."""
    for trial_id in "abcdefgh":
        complete_trial(trial_id, searcher.suggest(trial_id)["x"])


def suggest_after_results(complete_trial, **arguments):
    searcher = create_searcher(UNIT_INTERVAL, **arguments)
    run_eight_trials(searcher, lambda trial_id, x: complete_trial(searcher, trial_id, x))
    return searcher.suggest("next")


def report_distance(searcher, trial_id, x):
    searcher.on_trial_complete(trial_id, {"loss": abs(x - 0.3)})


def test_constructor_keeps_its_positional_order():
    searcher = ArchwrightSearch("loss", "min", "random", 3, space=UNIT_INTERVAL)
    assert searcher.suggest("a") == create_searcher(UNIT_INTERVAL, strategy="random", seed=3).suggest("a")
    assert searcher.suggest("b") != create_searcher(UNIT_INTERVAL, strategy="random", seed=3).suggest("b")


@pytest.mark.parametrize(("mode", "sign"), [("min", 1), ("max", -1)])
@pytest.mark.slow
def test_search_approaches_the_optimum_in_the_direction_of_mode(mode, sign):
    def complete_trial(searcher, trial_id, x):
        searcher.on_trial_complete(trial_id, {"loss": sign * abs(x - 0.3)})

    assert suggest_after_results(complete_trial, mode=mode)["x"] == pytest.approx(0.3, abs=0.1)


def report_nested_metric(searcher, trial_id, x):
    searcher.on_trial_complete(trial_id, {"eval": {"loss": abs(x - 0.3)}})


def report_flattened_metric(searcher, trial_id, x):
    searcher.on_trial_complete(trial_id, {"eval/loss": abs(x - 0.3)})


def report_before_early_stop(searcher, trial_id, x):
    searcher.on_trial_result(trial_id, {"eval/loss": 9})
    searcher.on_trial_result(trial_id, {"eval/loss": abs(x - 0.3)})
    searcher.on_trial_result(trial_id, {"other": 1})
    searcher.on_trial_complete(trial_id)


def report_anonymous_metric(searcher, trial_id, x):
    searcher.on_trial_complete(trial_id, {"_metric": abs(x - 0.3)})


@pytest.mark.parametrize(
    ("metric", "complete_trial"),
    [
        ("eval/loss", report_nested_metric),
        ("eval/loss", report_flattened_metric),
        ("eval/loss", report_before_early_stop),
        (None, report_anonymous_metric),
    ],
)
@pytest.mark.slow
def test_search_is_the_same_for_every_way_of_reporting_the_metric(metric, complete_trial):
    assert suggest_after_results(complete_trial, metric=metric) == suggest_after_results(report_distance)


@pytest.mark.parametrize(
    "failure",
    [{}, {"result": {"other": 0}}, {"result": {"loss": math.nan}}, {"result": {"loss": -1}, "error": True}],
    ids=str,
)
@pytest.mark.slow
def test_trial_without_a_score_ranks_last(failure):
    def complete_trial(searcher, trial_id, x):
        if x > 0.5:
            searcher.on_trial_complete(trial_id, **failure)
        else:
            report_distance(searcher, trial_id, x)

    assert suggest_after_results(complete_trial)["x"] < 0.5


@pytest.mark.slow
def test_result_of_a_resumed_trial_replaces_its_failure():
    def complete_trial(searcher, trial_id, x):
        searcher.on_trial_complete(trial_id, error=True)
        report_distance(searcher, trial_id, x)

    assert suggest_after_results(complete_trial)["x"] == pytest.approx(0.3, abs=0.1)


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: create_searcher(UNIT_INTERVAL, mode=None).suggest("a"), "needs mode="),
        (lambda: create_searcher(UNIT_INTERVAL, mode="maximize"), "mode must be"),
        (lambda: ArchwrightSearch(["a", "b"], ["min", "max"]), "one metric"),
        (lambda: ArchwrightSearch("loss", "min").set_search_properties("accuracy", None, UNIT_INTERVAL), "'accuracy'"),
        (lambda: ArchwrightSearch("loss", "min").suggest("a"), "needs a search space"),
        (lambda: ArchwrightSearch(strategy="bayes"), "strategy"),
        (lambda: create_searcher(UNIT_INTERVAL, metric=None).on_trial_result("a", {"loss": 1}), "needs a metric"),
        (
            lambda: create_searcher(UNIT_INTERVAL, points_to_evaluate=[{"xx": 1}]),
            "xx is not in param_space; did you mean 'x'",
        ),
        (lambda: create_searcher(UNIT_INTERVAL, points_to_evaluate=[UNIT_INTERVAL]), "values, not domains"),
        (lambda: create_searcher(UNIT_INTERVAL, points_to_evaluate={"x": 1}), "must be a dict"),
        (lambda: create_searcher(UNIT_INTERVAL).add_evaluated_point({"y": 1}, 0), "no value for x"),
        (lambda: create_searcher(UNIT_INTERVAL).add_evaluated_point({"x": 2}, 0), "x is 2, which is outside"),
        (lambda: create_searcher(UNIT_INTERVAL).add_evaluated_point({"x": 1}, "low"), "must be a number"),
    ],
)
def test_invalid_input_raises_input_error(action, message):
    with pytest.raises(InputError, match=message):
        action()


def test_set_search_properties_rejects_another_metric_after_a_suggestion():
    searcher = create_searcher(THREE_VALUES, strategy="random")
    searcher.suggest("a")
    with pytest.raises(InputError, match=r"metric is 'accuracy'.*1 trial\(s\) for the metric 'loss'"):
        searcher.set_search_properties("accuracy", "max", THREE_VALUES)


def test_set_search_properties_sets_the_objective_but_keeps_the_constructor_space():
    searcher = ArchwrightSearch(space=THREE_VALUES)
    assert not searcher.set_search_properties("loss", "min", {"constant": 1})
    assert (searcher.metric, searcher.mode, list(searcher.suggest("a"))) == ("loss", "min", ["x"])


def test_points_to_evaluate_are_suggested_first_and_unchanged():
    space = {"lr": tune.loguniform(1e-4, 1), "net": {"depth": tune.qrandint(2, 8, 2), "act": tune.choice("ab")}, "k": 1}
    initial_configs = [
        {"lr": 0.0123456789, "net": {"depth": 3, "act": "b"}, "k": 1},
        {"lr": 5.0, "net": {"depth": 4, "act": "z"}, "k": 2},
    ]
    searcher = create_searcher(space, points_to_evaluate=initial_configs)
    assert [searcher.suggest(trial_id) for trial_id in "ab"] == initial_configs
    for trial_id in "ab":
        searcher.on_trial_complete(trial_id, {"loss": 1})
    assert searcher.suggest("c") not in initial_configs


@pytest.mark.parametrize("partial_config", [{"net": {"depth": 7}}, {"net/depth": 7}])
def test_partial_point_to_evaluate_is_completed_by_sampling(partial_config):
    space = {"net": {"depth": tune.randint(1, 9), "width": tune.choice([8])}, "sizes": [tune.randint(4, 5)]}
    config = create_searcher(space, points_to_evaluate=[partial_config]).suggest("a")
    assert config == {"net": {"depth": 7, "width": 8}, "sizes": [4]}


@pytest.mark.parametrize("strategy", ["guided", "random"])
def test_points_to_evaluate_and_evaluated_points_are_not_repeated(strategy):
    space = {"x": tune.quniform(0.1, 0.3, 0.1)}
    searcher = create_searcher(space, strategy=strategy, points_to_evaluate=[{"x": 0.2}])
    searcher.add_evaluated_point({"x": 3 * 0.1}, 1.0)
    searcher.add_evaluated_point({"x": 0.3}, 2.0)
    assert [searcher.suggest(trial_id) for trial_id in "abc"] == [{"x": 0.2}, {"x": 0.1}, searcher.FINISHED]


def test_points_evaluated_before_the_space_is_known_guide_the_search():
    searcher = ArchwrightSearch()
    for x in (0, 0.15, 0.3, 0.45, 0.6, 0.75, 0.9, 1):
        searcher.add_evaluated_point({"x": x}, abs(x - 0.7))
    searcher.set_search_properties("loss", "min", UNIT_INTERVAL)
    assert searcher.suggest("a")["x"] == pytest.approx(0.7, abs=0.1)


def test_evaluated_trials_add_finished_trials_with_a_nested_metric():
    trials = [
        SimpleNamespace(status="TERMINATED", config={"x": 1, "constant": 0}, last_result={"eval": {"loss": 1}}),
        SimpleNamespace(status="ERROR", config={"x": 2}, last_result={}),
        SimpleNamespace(status="PENDING", config={"x": 3}, last_result={}),
    ]
    searcher = create_searcher(THREE_VALUES)
    with pytest.raises(InputError, match="reported the metric 'loss'"):
        searcher.add_evaluated_trials(trials, "loss")
    searcher.add_evaluated_trials(trials, "eval/loss")
    assert [searcher.suggest(trial_id) for trial_id in "ab"] == [{"x": 3}, searcher.FINISHED]


def restore_searcher(searcher, directory):
    searcher.save_to_dir(str(directory))
    restored = ArchwrightSearch()
    restored.restore_from_dir(str(directory))
    return restored


@pytest.mark.slow
def test_new_instance_restores_objective_space_and_results(tmp_path):
    searcher = create_searcher(UNIT_INTERVAL, mode="max", metric="score")
    run_eight_trials(searcher, lambda trial_id, x: searcher.on_trial_complete(trial_id, {"score": -abs(x - 0.3)}))
    restored = restore_searcher(searcher, tmp_path)
    assert (restored.metric, restored.mode) == ("score", "max")
    assert restored.suggest("next")["x"] == pytest.approx(0.3, abs=0.1)


def test_new_instance_learns_from_the_trials_that_were_running(tmp_path):
    searcher = create_searcher(UNIT_INTERVAL)
    values = {trial_id: searcher.suggest(trial_id)["x"] for trial_id in "abcdefghijkl"}
    restored = restore_searcher(searcher, tmp_path)
    for trial_id, x in values.items():
        report_distance(restored, trial_id, x)
    assert restored.suggest("next")["x"] == pytest.approx(0.3, abs=0.1)


@pytest.mark.parametrize("strategy", ["guided", "random", "evolution", "reinforce"])
@pytest.mark.slow
def test_restore_after_every_suggestion_exhausts_the_space_without_repeats(tmp_path, strategy):
    space = {"x": tune.randint(0, 3), "function": tune.choice([lambda: "first", lambda: "second"])}
    searcher = create_searcher(space, strategy=strategy, points_to_evaluate=[{"x": 2}, {"x": 1}])
    values = []
    for index in range(6):
        config = searcher.suggest(str(index))
        values.append((config["x"], config["function"]()))
        searcher.on_trial_complete(str(index - 2), {"loss": index})
        searcher = restore_searcher(searcher, tmp_path)
    assert [x for x, _ in values[:2]] == [2, 1]
    assert sorted(values) == list(itertools.product(range(3), ["first", "second"]))
    assert searcher.suggest("last") == searcher.FINISHED


def test_restored_searcher_keeps_its_results_when_given_its_space_again(tmp_path):
    searcher = create_searcher(THREE_VALUES)
    values = [searcher.suggest(trial_id)["x"] for trial_id in "ab"]
    restored = restore_searcher(pickle.loads(pickle.dumps(searcher)), tmp_path)
    assert restored.set_search_properties("loss", "min", THREE_VALUES)
    assert sorted([*values, restored.suggest("c")["x"]]) == [1, 2, 3]


def test_restore_rejects_another_file_format(tmp_path):
    (tmp_path / "checkpoint").write_text("{width: 3}")
    with pytest.raises(InputError, match="not a checkpoint"):
        ArchwrightSearch().restore(tmp_path / "checkpoint")


def test_concurrency_limiter_waits_for_a_completion():
    limiter = ConcurrencyLimiter(ArchwrightSearch(), max_concurrent=2)
    limiter.set_search_properties("loss", "min", THREE_VALUES)
    values = [limiter.suggest(trial_id)["x"] for trial_id in "ab"]
    assert limiter.suggest("c") is None
    limiter.on_trial_complete("a", {"loss": 1})
    assert sorted([*values, limiter.suggest("c")["x"]]) == [1, 2, 3]
    limiter.on_trial_complete("b", error=True)
    assert limiter.suggest("d") == limiter.FINISHED


@pytest.mark.slow
def test_tuner_restore_finishes_an_interrupted_experiment_without_repeats(tmp_path):
    (tmp_path / "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
    environment = os.environ | {
        "HOME": str(tmp_path),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    }
    script = Path(__file__).with_name("tuner_restore_script.py")
    subprocess.run([sys.executable, script], cwd=tmp_path, env=environment, check=True)
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert 3 <= len(summary["interrupted"]) < 8
    assert [5, "int"] in summary["interrupted"] or [5, "float"] in summary["interrupted"]
    assert sorted(summary["restored"]) == [[x, name] for x in range(2, 6) for name in ("float", "int")]
    assert summary["next_suggestion"] == "FINISHED"


@pytest.mark.parametrize("source", ["checkpoint", "pickled searcher"])
def test_format_1_state_is_restored_with_its_finished_and_running_trials(tmp_path, source):
    space = {"net": {"sizes": tune.choice([(8, 8), (16,), (4,)])}}
    running_trials = {"running": {"net/sizes": "2"}}
    finished_trials = [[{"net/sizes": "0"}, 0.5]]
    if source == "checkpoint":
        (tmp_path / "saved").write_text(json.dumps({"asked": running_trials, "told": finished_trials}))
        searcher = create_searcher(space)
        searcher.restore(tmp_path / "saved")
    else:
        searcher = ArchwrightSearch.__new__(ArchwrightSearch)
        state = {"_metric": "loss", "_mode": "min", "_strategy": "guided", "_seed": 0, "_config": space}
        searcher.__setstate__(state | {"_asked": running_trials, "_told": finished_trials})
    assert [searcher.suggest(trial_id) for trial_id in "ab"] == [{"net": {"sizes": (16,)}}, searcher.FINISHED]


def test_format_2_checkpoint_is_restored_with_its_trials_and_remaining_points_to_evaluate():
    # The space is choice([{"depth": randint(1, 4)}, "linear"]). Depth 2 has finished, "linear" is running, and depth 3
    # is in points_to_evaluate. The pickle names the modules, classes and attributes of archwright.tune.
    searcher = ArchwrightSearch()
    searcher.restore(Path(__file__).with_name("format2_checkpoint.pickle"))
    expected = [{"net": {"depth": 3}}, {"net": {"depth": 1}}, searcher.FINISHED]
    assert [searcher.suggest(trial_id) for trial_id in "abc"] == expected


def test_search_uses_a_strategy_from_a_file(monkeypatch):
    monkeypatch.chdir(Path(grid_strategy.__file__).parent)
    searcher = create_searcher(THREE_VALUES, strategy="grid_strategy.py:GridStrategy")
    assert [searcher.suggest(trial_id)["x"] for trial_id in "abc"] == [1, 2, 3]
