import pytest

from archwright.config.job import has_user_code, list_paths, parse_job

PLUGIN_JOB = {
    "space": {"kind": "space.py:Space"},
    "task": {"kind": "task.py:Settings", "data": "data", "optimizer": {"name": "task.py:Optimizer"}},
    "search": {"strategy": "strategy.py:Strategy", "controller": {"optimizer": {"name": "adam"}}},
}


def test_list_paths_lists_plugin_files_without_importing_them():
    assert list_paths(PLUGIN_JOB) == ["data", "task.py", "strategy.py", "space.py"]


@pytest.mark.parametrize(
    ("data", "expected_paths", "expected_has_user_code"),
    [("digits", [], False), ("./digits", ["./digits"], False), ("data.py:load", ["data.py"], True)],
)
def test_data_is_a_builtin_name_a_path_or_a_reference(data, expected_paths, expected_has_user_code):
    raw_settings = {"space": {"kind": "conv"}, "task": {"kind": "images", "data": data}}
    assert list_paths(raw_settings) == expected_paths
    assert has_user_code(raw_settings) == expected_has_user_code


def test_relocate_paths_moves_the_data_and_the_files_of_references():
    task = {"kind": "images", "data": "images", "build": "model.py:build", "optimizer": "rule.py:Rule"}
    job = parse_job({"space": {"kind": "conv"}, "task": task}).relocate_paths(lambda path: f"/new/{path}")
    assert job.task.data == "/new/images"
    assert job.list_references() == ["/new/model.py:build", "/new/rule.py:Rule"]
    assert job.task.with_overrides({"epochs": 2}).optimizer.name == "/new/rule.py:Rule"
