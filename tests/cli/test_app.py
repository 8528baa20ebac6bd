"""The command line's global options, exit codes and hints."""

import inspect
import json
import os

import pytest

import archwright
from archwright.cli.app import app, main
from tests.helpers.stored_jobs import create_unleased_job


def test_each_command_has_a_documented_public_function():
    for command in app.registered_commands:
        function_name = "list_jobs" if command.name == "list" else command.name
        assert function_name in archwright.__all__
        assert inspect.getdoc(getattr(archwright, function_name))


def test_version_option_prints_the_version(workspace):
    assert workspace.invoke_cli("--version").stdout == f"{archwright.__version__}\n"


def test_global_store_option_selects_the_store_without_changing_the_environment(tmp_path, monkeypatch, capsys):
    create_unleased_job("in the first store")
    first_store_url = os.environ["ARCHWRIGHT_STORE"]
    second_store_url = f"sqlite:///{tmp_path}/second.db"
    monkeypatch.setenv("ARCHWRIGHT_STORE", second_store_url)

    with pytest.raises(SystemExit):
        main(["--store", first_store_url, "list", "--json"])

    assert [status["name"] for status in json.loads(capsys.readouterr().out)] == ["in the first store"]
    assert os.environ["ARCHWRIGHT_STORE"] == second_store_url


@pytest.mark.parametrize(
    ("error", "expected_exit_code", "expected_stderr"),
    [
        (archwright.JobFailed("job failed: \x1b[2J"), 1, "job failed: \\x1b[2J\n"),
        (archwright.ArchwrightError("the store is full"), 1, "error: the store is full\n"),
        (archwright.InputError("invalid"), 2, "error: invalid\n"),
        (OSError("read-only"), 2, "error: read-only\n"),
        (KeyboardInterrupt(), 130, ""),
    ],
)
def test_error_sets_the_documented_exit_code(workspace, monkeypatch, error, expected_exit_code, expected_stderr):
    def raise_error(*arguments, **options):
        raise error

    monkeypatch.setattr("archwright.api.control.delete_job", raise_error)

    assert workspace.invoke_cli("delete", "job", expected_exit_code=expected_exit_code).stderr == expected_stderr


@pytest.mark.parametrize(("state", "expected_exit_code"), [("finished", 0), ("failed", 1), ("running", 1)])
def test_status_watch_exits_with_1_for_a_failed_or_lost_job(workspace, state, expected_exit_code):
    create_unleased_job(state=state)

    result = workspace.invoke_cli("status", "job", "--watch", "--json", expected_exit_code=expected_exit_code)

    [line] = result.stdout.splitlines()
    assert json.loads(line)["name"] == "job"


def test_train_passes_each_grid_option_as_a_list(workspace, monkeypatch):
    grids = []

    def record_grid(job, *, grid, **options):
        grids.append(grid)
        return archwright.Result(job, "finished", "", best=None, trials=[], finalists=None)

    monkeypatch.setattr("archwright.api.retrain.retrain_finalists", record_grid)

    workspace.invoke_cli(
        "train", "job", "--grid", "optimizer.lr=1e-3,0.1", "--grid", "epochs=[1, 2]", "--grid", "flip=true"
    )

    assert grids == [{"optimizer.lr": [0.001, 0.1], "epochs": [1, 2], "flip": [True]}]


def test_train_notes_a_newer_run_of_the_same_job_file(workspace):
    for name in ("job", "job-2", "job-3", "job-other"):
        create_unleased_job(name)

    result = workspace.invoke_cli("train", "job", expected_exit_code=2)

    assert result.stderr.startswith("note: this uses job, not the newer job-3\n")
