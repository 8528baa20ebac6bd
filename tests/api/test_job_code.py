"""Which calls run a job's code, in which process, and from which copy of its files."""

import os
import shutil
from contextlib import chdir
from pathlib import Path
from types import SimpleNamespace

import pytest

import archwright
from archwright.cluster.debug import run_in_process
from archwright.cluster.launch.archive import unpack_archive
from archwright.storage.blob_keys import ARCHIVE_KEY

pytestmark = pytest.mark.slow

PLUGINS = """
import os

from archwright.search_spaces.base import Decision, FeedForwardSpace
from archwright.workers.tasks.images.settings import ImagesSettings

with open(os.environ["IMPORT_LOG"], "a") as log_file:
    print(os.getpid(), file=log_file)


class Digits(ImagesSettings):
    kind: str


class LinearSpace(FeedForwardSpace):
    decisions = [Decision("bias", (True, False))]

    def build_network(self, architecture, spec):
        from torch import nn

        return nn.Sequential(nn.Flatten(), nn.Linear(64, spec.output_count, bias=architecture["bias"]))

    def format_architecture(self, architecture):
        return "affine" if architecture["bias"] else "linear"

    def to_graph(self, architecture):
        return None
"""
PLUGIN_JOB = {
    "space": {"kind": "plugins.py:LinearSpace"},
    "task": {"kind": "plugins.py:Digits", "data": "digits", "epochs": 1, "train_size": 64, "valid_size": 64},
    "search": {"strategy": "random", "trials": 1},
}
TINY_JOB = {
    "space": {"kind": "conv", "layers": 1, "heights": [1], "widths": [1], "filters": [4]},
    "task": {"kind": "images", "data": "digits", "epochs": 1, "train_size": 64, "valid_size": 64},
    "search": {"strategy": "random", "trials": 1},
}


@pytest.fixture
def fake_cluster(monkeypatch, redis_server, tmp_path_factory):
    """Replace Ray's Jobs API with a launch that runs the job in this process, from its stored archive."""

    def launch_from_archive(jobs_api, store, name, lease_token, target, poll_progress):
        node_directory = tmp_path_factory.mktemp("node")
        unpack_archive(store.read_blob(name, ARCHIVE_KEY), node_directory)
        with chdir(node_directory):
            run_in_process(store.url, name, lease_token, print)

    monkeypatch.setenv("ARCHWRIGHT_STORE", redis_server.url)
    monkeypatch.setattr("archwright.api.launch.launch_remote", launch_from_archive)
    for module_name in ("archwright.api.submit", "archwright.api.relaunch"):
        monkeypatch.setattr(f"{module_name}.JobsApi", lambda address: SimpleNamespace(address=address))


def test_submitted_job_with_plugin_kinds_needs_only_its_archive_and_queries_run_none_of_its_code(
    workspace, fake_cluster, monkeypatch
):
    import_log = workspace.directory / "imports.log"
    monkeypatch.setenv("IMPORT_LOG", str(import_log))
    project_directory = workspace.directory / "project"
    project_directory.mkdir()
    (project_directory / "plugins.py").write_text(PLUGINS)
    workspace.invoke_cli(
        "submit", workspace.write_job_file(PLUGIN_JOB, "project/job"), "--address", "http://127.0.0.1:1"
    )
    shutil.rmtree(project_directory)

    assert "ran on a cluster" in workspace.invoke_cli("train", "job", "--debug", expected_exit_code=2).stderr
    assert archwright.train("job", epochs=1).finalists.test_scorings == 1

    import_log.unlink()
    workspace.invoke_cli("list")
    for command in ("status", "logs", "trials", "report"):
        workspace.invoke_cli(command, "job")
    assert archwright.result("job").best.description in ("affine", "linear")
    assert not import_log.exists()

    assert (archwright.export("job", workspace.directory / "model") / "model.onnx").is_file()
    assert str(os.getpid()) not in import_log.read_text().split()


def test_check_runs_user_code_in_the_job_directory_without_affecting_the_caller(workspace):
    job_path = workspace.directory / workspace.create_job()
    with job_path.with_suffix(".py").open("a") as source_file:
        source_file.write("Path('imported').touch()\nos.environ['SET_BY_JOB'] = '1'\nos.chdir('/')\n")
    working_directory = Path.cwd()

    archwright.check(job_path)

    assert (workspace.directory / "imported").exists()
    assert Path.cwd() == working_directory
    assert "SET_BY_JOB" not in os.environ


def test_library_calls_leave_the_working_directory_and_the_environment_unchanged(workspace, monkeypatch):
    job_path = workspace.directory / workspace.write_job_file(TINY_JOB)
    working_directory = Path.cwd()
    environment = dict(os.environ)

    archwright.run(job_path, debug=True)
    archwright.train("job", epochs=1, debug=True)
    # Unlike a debug run, these calls must not change the directory even temporarily, which other threads would see.
    with monkeypatch.context() as patch:
        patch.setattr(os, "chdir", lambda path: pytest.fail(f"changed the working directory to {path}"))
        archwright.check(job_path)
        archwright.export("job", workspace.directory / "model")
        archwright.report("job", workspace.directory / "report.html")
        archwright.submit(job_path, dry_run=True)

    assert Path.cwd() == working_directory
    changed_names = {name for name, _ in dict(os.environ).items() ^ environment.items()}
    assert changed_names <= {"TORCHINDUCTOR_CACHE_DIR"}  # torch sets this itself when its compiler is imported.
