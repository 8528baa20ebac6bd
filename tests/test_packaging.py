"""The installed package. In the repository, several of its subpackages are symbolic links to top-level directories."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

REPOSITORY_ROOT = Path(__file__).parents[1]
PIP_OPTIONS = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--no-compile"]


@pytest.fixture
def checkout(tmp_path_factory):
    checkout = tmp_path_factory.mktemp("packaging") / "checkout"
    ignored_names = shutil.ignore_patterns(".*", "*.egg-info", "build", "__pycache__", "tests")
    return shutil.copytree(REPOSITORY_ROOT, checkout, symlinks=True, ignore=ignored_names)


def list_package_files(parent_directory):
    package_directory = parent_directory / "archwright"
    paths = package_directory.rglob("*", recurse_symlinks=True)
    return {path.relative_to(package_directory) for path in paths if path.is_file()}


def install_package(requirement, site_directory):
    command = [sys.executable, "-m", "pip", "install", *PIP_OPTIONS, "--target", site_directory, requirement]
    subprocess.run(command, check=True)


def test_install_from_git_has_every_file(checkout):
    for arguments in ("init -q", "add .", "-c user.name=test -c user.email=test@example.invalid commit -qm test"):
        subprocess.run(["git", *arguments.split()], cwd=checkout, check=True)
    site_directory = checkout.with_name("site-packages")
    install_package(f"git+{checkout.as_uri()}", site_directory)
    assert list_package_files(site_directory) == list_package_files(checkout)


def test_wheel_runs_user_modules_that_have_the_names_of_its_subpackages(checkout, workspace):
    # By default `build` makes the wheel from the source distribution, so this tests both.
    build_command = [sys.executable, "-m", "build", "--no-isolation", "--outdir", checkout.parent, checkout]
    subprocess.run(build_command, check=True, capture_output=True)
    [wheel_path] = checkout.parent.glob("*.whl")
    site_directory = checkout.with_name("site-packages")
    install_package(wheel_path, site_directory)
    assert list_package_files(site_directory) == list_package_files(checkout)
    shutil.rmtree(checkout)

    for module_name in ("optimizers", "workers", "cluster", "config"):
        (workspace.directory / f"{module_name}.py").write_text("VALUE = 1")
    evaluate_body = """
        import archwright, cluster, config, optimizers, workers
        score = optimizers.VALUE + workers.VALUE + cluster.VALUE + config.VALUE
        return {"score": score, "package_path": archwright.__file__}
    """
    job_file = workspace.create_job(evaluate_body, search={"trials": 1, "strategy": "random"})
    run_command = [site_directory / "bin" / "archwright", "run", job_file, "--debug"]
    environment = os.environ | {"PYTHONPATH": str(site_directory)}
    subprocess.run(run_command, cwd=workspace.directory, env=environment, check=True)
    best = workspace.get_status()["best"]
    assert best["score"] == 4
    assert Path(best["metrics"]["package_path"]).is_relative_to(site_directory)
