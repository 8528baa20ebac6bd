"""Removal of temporary directories whose process was killed."""

import subprocess
import sys

from archwright.core.temp_directories import create_temp_directory

SELF_KILLING_SCRIPT = """
import os, pathlib, signal
from archwright.core.temp_directories import create_temp_directory

with create_temp_directory(pathlib.Path.cwd(), "aw"):
    os.kill(os.getpid(), signal.SIGKILL)
"""


def test_create_temp_directory_removes_the_directory_of_a_killed_process(tmp_path):
    subprocess.run([sys.executable, "-c", SELF_KILLING_SCRIPT], cwd=tmp_path, check=False)
    [stale_directory] = tmp_path.glob("aw*")
    with create_temp_directory(tmp_path, "aw"):
        assert not stale_directory.exists()


def test_create_temp_directory_keeps_directories_that_are_in_use_or_unrelated(tmp_path):
    (tmp_path / "awesome").mkdir()
    with create_temp_directory(tmp_path, "aw") as first_directory, create_temp_directory(tmp_path, "aw"):
        assert first_directory.exists()
    assert list(tmp_path.glob("aw*")) == [tmp_path / "awesome"]
