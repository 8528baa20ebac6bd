from pathlib import Path

import numpy as np
import pytest

from archwright import InputError
from archwright.config.job import parse_job
from archwright.config.loader import load_job
from tests.helpers.files import write_files

JOB_TEXT = """\
space:
  kind: choices
  choices:
    lr: [1e-3, 0.01]
    flag: [no, yes, on]
    other: ["1", 010, 1_000, true, null, 2024-01-01, 1:30]
task:
  kind: custom
  evaluate: code/train.py:evaluate
search:
  trials: 1e2
  controller: {optimizer: {lr: 1e-3}}
  goal: max
"""
JOB_FILE_NAME = "my jöb.yaml"
IMAGE_JOB = {"space": {"kind": "conv"}, "task": {"kind": "images", "data": "digits"}}
PLUGIN_SOURCE = """
from archwright.workers.config import TaskSettings
from constants import GOAL

class Incomplete(TaskSettings):
    goal = GOAL

class Complete(Incomplete):
    def get_task_class(self):
        raise NotImplementedError
"""


def load_job_from_text(directory, text, *overrides):
    (directory / JOB_FILE_NAME).write_bytes(text.encode())
    return load_job(directory / JOB_FILE_NAME, overrides).job


def load_plugin_job(directory, class_name, goal="max"):
    write_files(directory, {"code/plugin.py": PLUGIN_SOURCE, "constants.py": f"GOAL = {goal!r}"})
    return load_job_from_text(directory, f"space: {{kind: conv}}\ntask:\n  kind: code/plugin.py:{class_name}\n")


def test_load_job_parses_only_plain_numbers_and_keywords(tmp_path):
    assert load_job_from_text(tmp_path, JOB_TEXT).space.choices == {
        "lr": [0.001, 0.01],
        "flag": ["no", "yes", "on"],
        "other": ["1", 10, 1000, True, None, "2024-01-01", "1:30"],
    }


def test_load_job_resolves_paths_from_the_job_files_directory(tmp_path):
    assert load_job_from_text(tmp_path, JOB_TEXT).task.evaluate == f"{tmp_path}/code/train.py:evaluate"


@pytest.mark.parametrize(
    "text",
    [
        pytest.param("\ufeff" + JOB_TEXT, id="byte order mark"),
        pytest.param(JOB_TEXT.replace("\n", "\r\n"), id="CRLF"),
        pytest.param(JOB_TEXT.replace("\n", "  \n\n"), id="trailing whitespace"),
        pytest.param(f"---\n{JOB_TEXT}limits:\n", id="empty section"),
        pytest.param(JOB_TEXT.replace("  ", "\xa0 "), id="non-breaking spaces"),
        pytest.param(JOB_TEXT.replace("code/", "code\\"), id="backslash"),
    ],
)
def test_load_job_accepts_formatting_variants(tmp_path, text):
    assert load_job_from_text(tmp_path, text) == load_job_from_text(tmp_path, JOB_TEXT)


@pytest.mark.parametrize("text", ["1500000", "1.5M", "1500k", "1500 K", "1,500,000", "1.5e6"])
def test_limits_accept_suffixes_and_separators(tmp_path, text):
    job = load_job_from_text(tmp_path, JOB_TEXT, "task.costs=c.py:costs", f"limits.params={text}")
    assert job.limits.params == 1_500_000


def test_load_job_converts_the_python_values_of_a_dict():
    space = {"kind": "conv", "filters": np.array([4, 8]), "heights": range(1, 3), "widths": (3,)}
    job = load_job({"space": space, "task": {"kind": "images", "data": Path("/images")}}).job
    assert job.space.model_dump(include={"filters", "heights", "widths"}) == {
        "filters": [4, 8],
        "heights": [1, 2],
        "widths": [3],
    }
    assert job.task.data == "/images"


def test_load_job_resolves_a_job_reference_through_the_callback():
    raw_settings = {"space": {"kind": "cell"}, "task": {"kind": "text", "data": "ptb"}, "baselines": ["job:earlier"]}
    best_architectures = {"earlier": {"cell": "lstm"}}
    assert load_job(raw_settings, get_best_architecture=best_architectures.get).job.baselines == [{"cell": "lstm"}]


def test_parse_job_restores_the_stored_settings(tmp_path):
    job = load_job_from_text(tmp_path, JOB_TEXT, "search.strategy=reinforce", "search.controller.optimizer.name=sgd")
    assert parse_job(job.model_dump(mode="json")) == job


def test_load_job_imports_the_current_version_of_a_plugin_and_of_its_imports(tmp_path):
    assert load_plugin_job(tmp_path, "Complete", goal="max").search.goal == "max"
    assert load_plugin_job(tmp_path, "Complete", goal="min").search.goal == "min"


@pytest.mark.parametrize(
    ("class_name", "expected_error"),
    [("Incomplete", "must implement get_task_class"), ("Complet", "did you mean 'Complete'"), ("GOAL", "subclass")],
)
def test_load_job_rejects_an_invalid_plugin_with_its_line(tmp_path, class_name, expected_error):
    with pytest.raises(InputError, match=rf"line 3: task\.kind: .*{expected_error}"):
        load_plugin_job(tmp_path, class_name)


def test_load_job_suggests_the_yaml_extension(tmp_path):
    (tmp_path / "job.yaml").touch()
    with pytest.raises(InputError, match=r"did you mean .*job\.yaml"):
        load_job(tmp_path / "job")


@pytest.mark.parametrize(
    ("old_text", "new_text", "expected_error"),
    [
        ("trials", "trails", "line 11: search.trails: unknown key; did you mean 'trials'"),
        ("search:", "serach:", "line 10: serach: unknown key; did you mean 'search'"),
        ("search:", "seed: 1\nsearch:", "line 10: seed: unknown key; did you mean 'search.seed'"),
        ("search:", "filters: [8]\nsearch:", "line 10: filters: unknown key; did you mean 'space.filters'"),
        ("{lr: 1e-3}", "{rate: 1}", "line 12: search.controller.optimizer.rate: unknown key"),
        ("  trials: 1e2", "  trials: 1\n  trials: 2", "line 12: 'trials' is repeated; it was on line 11"),
        ("[no, yes, on]", "[]", "line 5: space.choices.flag: .*at least one value"),
        ("1e2", "many", "line 11: search.trials: should be a valid integer"),
        ("trials: 1e2", "strategy: guide", "line 11: search.strategy: unknown value 'guide'; did you mean 'guided'"),
        ("kind: custom", "kind: costum", "line 8: task.kind: unknown value 'costum'; did you mean 'custom'"),
        ("  evaluate: code/train.py:evaluate\n", "", "line 7: task.evaluate: this key is required"),
        ("train.py:evaluate", "train.py", "line 9: task.evaluate: .*'train.py:evaluate'"),
        ("  kind: custom", "\tkind: custom", "line 8: .*spaces, not tabs"),
        ("search:", "limits: {params: 9}\nsearch:", "limits need task.costs"),
        ("search:", "baselines: [lstm]\nsearch:", "line 10: baselines: each must be an architecture"),
        ("  goal: max\n", "", "line 10: search.goal is required"),
        ("kind: custom\n  evaluate: code/train.py:evaluate", "kind: images\n  data: digits", "conv space.*task.build"),
        ("search:", 'name: "a\\e[2J"\nsearch:', "line 10: name: must be 1 to 100 printable characters"),
        ("[no, yes, on]", "!!python/object/apply:os.getcwd []", "at least one value"),
    ],
)
def test_load_job_reports_an_invalid_setting(tmp_path, old_text, new_text, expected_error):
    with pytest.raises(InputError, match=expected_error):
        load_job_from_text(tmp_path, JOB_TEXT.replace(old_text, new_text))


@pytest.mark.parametrize(
    ("override", "expected_error"),
    [
        ("search.sede=1", "^--set search.sede: unknown key; did you mean 'seed'"),
        ("epochs=4", "^--set epochs: unknown key; did you mean 'task.epochs'"),
        ("search.trials", "must have the form key=value"),
    ],
)
def test_load_job_prefixes_the_error_of_an_invalid_override_with_the_set_option(tmp_path, override, expected_error):
    with pytest.raises(InputError, match=expected_error):
        load_job_from_text(tmp_path, JOB_TEXT, override)


@pytest.mark.parametrize(
    ("overrides", "expected_error"),
    [
        ({"search.goal": "min"}, "the goal of the images task is max"),
        ({"search.reward": "inverse_square"}, "inverse_square requires the goal min"),
        ({"search.cost": {"metric": "memory", "target": 1}}, "search.cost.metric must be one of params"),
        ({"cluster.gpus_per_worker": 1.5}, "must be an integer when greater than 1, got 1.5"),
        ({"task.optimizer": {"name": "adam", "options": {"beta": [0.9, 0.9]}}}, "optimizer adam: .*'beta'"),
        ({"search.controller.optimizer.options.epsilon": 1}, "optimizer adam: .*'epsilon'"),
        (
            {"space": {"kind": "choices", "choices": {"task.size": [8]}}, "task.build": "model.py:build"},
            "size is fixed for the whole job",
        ),
    ],
)
def test_load_job_rejects_settings_that_would_fail_later(overrides, expected_error):
    with pytest.raises(InputError, match=expected_error):
        load_job(IMAGE_JOB, overrides)


@pytest.mark.parametrize(
    ("content", "expected_error"),
    [
        pytest.param(b"a: &a [*a]", "nests deeper", id="recursive alias"),
        pytest.param(b"[" * 2000, "nests deeper", id="deep nesting"),
        pytest.param(
            JOB_TEXT.replace("[no, yes, on]", str(list(range(1001)))).encode(), "at most 1000", id="long list"
        ),
        pytest.param(JOB_TEXT.encode("utf-16"), "save it as UTF-8", id="UTF-16"),
        pytest.param(b"", "should have a `space` section", id="empty"),
    ],
)
def test_load_job_rejects_a_malformed_file(tmp_path, content, expected_error):
    (tmp_path / "job.yaml").write_bytes(content)
    with pytest.raises(InputError, match=expected_error):
        load_job(tmp_path / "job.yaml")
