"""The options of `run` and `resume`. tests/cluster covers the searches themselves."""

import os
import re

import pytest

import archwright
from archwright.storage.base import open_store

CHOICES = {"x": [1, 2, 3], "y": [0]}
LOGGING_BODY = """
import logging
logging.getLogger("archwright.example").debug("a debug message")
return architecture["x"]
"""


def create_random_search(workspace, body=LOGGING_BODY):
    return workspace.directory / workspace.create_job(body, CHOICES, search={"strategy": "random", "trials": 1})


def test_debug_run_evaluates_in_the_callers_process(workspace):
    result = archwright.run(create_random_search(workspace), debug=True)

    assert result.state == "finished"
    assert [entry["pid"] for entry in workspace.read_evaluation_log()] == [os.getpid()]


def test_quiet_run_prints_nothing(workspace, capsys):
    archwright.run(create_random_search(workspace), debug=True, quiet=True)

    assert capsys.readouterr() == ("", "")


def test_verbose_option_adds_debug_messages_to_the_log_of_that_launch_only(workspace):
    workspace.invoke_cli("run", create_random_search(workspace), "--debug", "--verbose")
    workspace.invoke_cli("resume", "job", "--debug", "--trials", 2)

    debug_lines = [line for line in archwright.logs("job") if "a debug message" in line]
    assert len(workspace.read_evaluation_log()) == 2
    assert len(debug_lines) == 1
    assert re.fullmatch(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d a debug message", debug_lines[0])


def test_resume_of_a_finished_job_without_a_new_total_runs_nothing(workspace):
    workspace.invoke_cli("run", create_random_search(workspace), "--debug")

    result = workspace.invoke_cli("resume", "job")

    assert "give a new total with --trials or --hours" in result.stderr
    assert len(workspace.read_evaluation_log()) == 1


@pytest.mark.parametrize(
    ("options", "expected_error"),
    [
        ({"trials": 0}, "must be at least 1, got 0"),
        ({"hours": 0}, "must be between 0 and 1,000,000, got 0"),
        ({"trials": 2, "address": "http://127.0.0.1:1"}, "ran on this machine"),
    ],
)
def test_resume_rejects_an_invalid_option_and_leaves_the_job_unchanged(workspace, options, expected_error):
    archwright.run(create_random_search(workspace), debug=True)
    status = archwright.status("job")

    with pytest.raises(archwright.InputError, match=expected_error):
        archwright.resume("job", **options)

    assert archwright.status("job") == status
    assert not open_store().get_job_header("job").is_leased
