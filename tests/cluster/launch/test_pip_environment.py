"""The `pip` field of a submitted job's runtime environment."""

import subprocess
import sys

import pytest

from archwright.cluster.launch.pip_environment import PipEnvironment


@pytest.mark.parametrize(
    ("lines", "expected"),
    [([], False), (["--pre", "-c pins.txt"], False), (["--pre", "tiny"], True), (["-e /mnt/tiny"], True)],
)
def test_has_packages_ignores_options(lines, expected):
    assert PipEnvironment(lines).has_packages == expected


def test_with_archwright_dependencies_adds_torch_but_not_ray():
    lines = PipEnvironment(["tiny"]).with_archwright_dependencies().to_runtime_env_field()
    assert lines[0] == "tiny"
    assert any(line.startswith("torch") for line in lines)
    assert not any(line.startswith("ray") for line in lines)


@pytest.mark.slow
def test_with_archwright_dependencies_adds_lines_that_pip_accepts_with_hashed_requirements(tmp_path):
    environment = PipEnvironment(["--require-hashes", "pip>=26 --hash=sha256:aa"]).with_archwright_dependencies()
    (tmp_path / "requirements.txt").write_text("\n".join(environment.to_runtime_env_field()["packages"]))
    command = [sys.executable, "-m", "pip", "install", "--dry-run", "--no-index", "--no-deps", "-r", "requirements.txt"]
    assert "already satisfied: torch" in subprocess.check_output(command, cwd=tmp_path, text=True)
