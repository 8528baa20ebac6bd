"""Calling a function in a child process."""

import os
import pickle
from pathlib import Path

import pytest

from archwright import InputError
from archwright.core.child_process import call_in_child_process
from archwright.core.errors import ChildProcessDiedError, UserCodeError
from archwright.core.user_code import load_reference
from tests.helpers.files import write_files


def test_call_in_child_process_uses_cwd_and_leaves_the_caller_unchanged(tmp_path):
    original_directory = Path.cwd()
    original_environment = dict(os.environ)
    assert call_in_child_process(os.getcwd, cwd=tmp_path) == str(tmp_path)
    assert Path.cwd() == original_directory
    assert dict(os.environ) == original_environment


def test_call_in_child_process_resolves_a_relative_python_path_in_the_caller(tmp_path, monkeypatch):
    write_files(tmp_path, {"libraries/helper.py": "VALUE = 7", "job/train.py": "from helper import VALUE"})
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", "libraries")
    assert call_in_child_process(load_reference, "train.py:VALUE", cwd=tmp_path / "job") == 7


def test_call_in_child_process_forwards_output_to_stderr(capsys):
    call_in_child_process(print, "from the child process")
    assert capsys.readouterr() == ("", "from the child process\n")


def test_call_in_child_process_runs_exit_handlers(tmp_path):
    source = "import tempfile\ndirectory = tempfile.TemporaryDirectory(dir='.')\nPATH = directory.name"
    write_files(tmp_path, {"train.py": source})
    temp_path = call_in_child_process(load_reference, "train.py:PATH", cwd=tmp_path)
    assert not (tmp_path / temp_path).exists()


def test_call_in_child_process_raises_an_input_error_unchanged(tmp_path):
    with pytest.raises(InputError, match=r"^no such file: .*/missing\.py$"):
        call_in_child_process(load_reference, "missing.py:evaluate", cwd=tmp_path)


class ArgumentThatFailsToUnpickle:
    def __reduce__(self):
        return pickle.loads, (b"not a pickle",)


def test_call_in_child_process_reports_an_exception_from_unpickling_its_arguments():
    with pytest.raises(UserCodeError, match="UnpicklingError"):
        call_in_child_process(print, ArgumentThatFailsToUnpickle())


def test_call_in_child_process_reports_the_exit_status_of_a_process_that_sends_no_result():
    with pytest.raises(ChildProcessDiedError, match="status 3"):
        call_in_child_process(os._exit, 3)
