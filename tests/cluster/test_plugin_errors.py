"""Jobs whose custom space, strategy or controller optimizer raises an exception or returns an invalid value."""

import textwrap

import pytest

import archwright

SPACE_SOURCE = """
from archwright.search_spaces.base import Decision, Space


class Plugin(Space):
    decisions = [Decision("kernel", ((1, 3), (5, 1), (7, 7)))]

    def format_architecture(self, architecture):
        return "description"

    def to_graph(self, architecture):
        return None

"""


def run_with_space(workspace, extra_methods="", body="return architecture['kernel'][0]", **sections):
    (workspace.directory / "space.py").write_text(SPACE_SOURCE + textwrap.indent(extra_methods, "    "))
    job_file = workspace.create_job(body, search={"strategy": "random"}, space={"kind": "space.py:Plugin"}, **sections)
    return archwright.run(workspace.directory / job_file, debug=True)


def test_task_receives_an_architecture_in_the_form_that_a_replay_gives(workspace):
    result = run_with_space(workspace, body="return dict(score=1, type=type(architecture['kernel']).__name__)")
    assert {trial.metrics["type"] for trial in result.trials} == {"list"}


def test_baseline_matches_a_decision_whose_values_are_tuples(workspace):
    result = run_with_space(workspace, baselines=[{"kernel": [7, 7]}])
    assert (result.best.id, result.best.baseline, len(result.trials)) == (1, True, 3)


def test_architecture_that_is_not_json_is_an_input_error(workspace):
    with pytest.raises(archwright.InputError, match=r"Plugin\.to_architecture must return JSON values"):
        run_with_space(workspace, "def to_architecture(self, decision_values): return {'kernel': {1}}")


@pytest.mark.parametrize(
    ("method_name", "statement"), [("to_graph", "1 / 0"), ("to_graph", "return 3"), ("format_architecture", "pass")]
)
def test_failing_display_method_is_logged_and_the_search_finishes(workspace, method_name, statement):
    result = run_with_space(workspace, f"def {method_name}(self, architecture): {statement}")
    assert (result.state, result.best.score) == ("finished", 7)
    assert any(f"Plugin.{method_name} failed" in line for line in archwright.logs(result.name))


@pytest.mark.slow
def test_error_in_the_final_policy_update_loses_no_result(workspace):
    (workspace.directory / "broken.py").write_text(
        "class Optimizer:\n    def __init__(self, lr): ...\n    def update(self, params, grads): 1 / 0\n"
    )
    search = {"strategy": "reinforce", "trials": 4, "controller": {"optimizer": {"name": "broken.py:Optimizer"}}}
    job_file = workspace.create_job(search=search, cluster={"samples": 2, "accumulate": 5})
    result = archwright.run(workspace.directory / job_file, debug=True)
    assert [trial.state for trial in result.trials] == ["done"] * 4
    assert "ZeroDivisionError" in "".join(archwright.logs(result.name))


def test_interrupt_during_background_work_starts_no_further_trial(workspace):
    (workspace.directory / "strategy.py").write_text(
        "import time\n"
        "from archwright.controller.strategies.random_search import RandomStrategy\n"
        "class Plugin(RandomStrategy):\n"
        "    has_background_work = True\n"
        "    def run_background_work(self, result_indices):\n"
        "        time.sleep(0.1)  # The next trial is queued meanwhile.\n"
        "        raise KeyboardInterrupt\n"
    )
    job_file = workspace.create_job(search={"strategy": "strategy.py:Plugin"})
    with pytest.raises(KeyboardInterrupt):
        archwright.run(workspace.directory / job_file, debug=True)
    assert (workspace.get_status()["state"], len(workspace.read_evaluation_log())) == ("stopped", 1)
