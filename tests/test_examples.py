"""The examples and the paper's job files, at reduced sizes. benchmarks/examples.py runs all examples in full."""

import base64
import re
import runpy
import shutil
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from sklearn.datasets import load_digits

import archwright
from archwright.config.loader import load_job
from tests.helpers.digit_images import write_digit_images
from tests.helpers.workspace import Workspace

EXAMPLES_DIRECTORY = Path(__file__).parents[1] / "examples"
CUSTOM_SPACE_FILES = ("custom_space.py", "custom_space.yaml")
PAPER_JOB_FILES = sorted((EXAMPLES_DIRECTORY / "paper").glob("*.yaml"))


@pytest.fixture
def run_script(tmp_path, monkeypatch):
    """Return a function that runs an example in this process, with jobs on the in-process backend."""
    run_job = archwright.run
    retrain_finalists = archwright.train

    def run_example_script(name, *arguments, overrides):
        def run_reduced_job(job, **options):
            merged_overrides = options.get("set", {}) | overrides
            return run_job(job, **options | {"set": merged_overrides, "debug": True})

        monkeypatch.setattr(archwright, "run", run_reduced_job)
        monkeypatch.setattr(archwright, "train", lambda job, **options: retrain_finalists(job, **options, debug=True))
        monkeypatch.setattr(sys, "argv", [name, *arguments])
        monkeypatch.chdir(tmp_path)
        runpy.run_path(str(EXAMPLES_DIRECTORY / name), run_name="__main__")

    return run_example_script


@pytest.fixture(scope="module")
def custom_space_workspace(tmp_path_factory):
    """Run the custom space's job on Ray, from outside the job file's directory."""
    with Workspace(tmp_path_factory.mktemp("custom_space")).activate() as workspace:
        job_directory = workspace.directory / "examples"
        job_directory.mkdir()
        for name in CUSTOM_SPACE_FILES:
            shutil.copy(EXAMPLES_DIRECTORY / name, job_directory)
        options = ["--set", "search.trials=3", "--set", "task.epochs=2", "--set", "cluster.workers=1"]
        workspace.invoke_cli("run", "examples/custom_space.yaml", *options)
        yield workspace


@pytest.mark.slow
@pytest.mark.xdist_group("custom_space")
class TestCustomSpace:
    @pytest.fixture
    def workspace(self, custom_space_workspace, monkeypatch):
        monkeypatch.setenv("ARCHWRIGHT_STORE", custom_space_workspace.sqlite_url)
        return custom_space_workspace

    @pytest.fixture
    def workspace_without_plugin(self, workspace):
        """Hide the space's code, which read-only commands must not need."""
        plugin_path = workspace.directory / "examples" / "custom_space.py"
        hidden_path = plugin_path.rename(plugin_path.with_suffix(".hidden"))
        yield workspace
        hidden_path.rename(plugin_path)

    def test_run_trains_networks_from_the_space(self, workspace):
        trials = workspace.get_trials("custom_space")
        assert [trial["state"] for trial in trials] == ["done"] * 3
        for trial in trials:
            width1 = trial["architecture"]["width1"]
            width2 = trial["architecture"]["width2"]
            # Each linear layer has (inputs + 1) * outputs parameters. There are 64 pixels and 10 classes.
            assert trial["metrics"]["params"] == (64 + 1) * width1 + (width1 + 1) * width2 + (width2 + 1) * 10

    def test_trials_shows_descriptions_from_the_space(self, workspace_without_plugin):
        table = workspace_without_plugin.invoke_cli("trials", "custom_space").stdout
        for trial in workspace_without_plugin.get_trials("custom_space"):
            assert "{width1}-{width2} {activation}".format(**trial["architecture"]) in table

    def test_report_draws_the_graph_from_the_space(self, workspace_without_plugin):
        workspace_without_plugin.invoke_cli("report", "custom_space")
        html = (workspace_without_plugin.directory / "report.html").read_text()
        encoded_diagram = re.search(r'base64,([^"]*)"', html)[1]
        diagram = base64.b64decode(encoded_diagram).decode()
        best_architecture = workspace_without_plugin.get_status("custom_space")["best"]["architecture"]
        assert "linear {width1}, {activation}".format(**best_architecture) in diagram

    def test_export_writes_a_model_that_classifies_digits(self, workspace):
        workspace.invoke_cli("export", "custom_space", "--out", "model")
        session = onnxruntime.InferenceSession(workspace.directory / "model" / "model.onnx")
        digits = load_digits()
        pixels = (digits.images[:, None] * 255 / 16).astype(np.float32)  # Scales 0..16 to 0..255.
        [logits] = session.run(None, {"pixels": pixels})
        assert np.mean(logits.argmax(axis=1) == digits.target) > 0.8


def test_custom_space_example_is_under_80_lines():
    assert sum(len((EXAMPLES_DIRECTORY / name).read_text().splitlines()) for name in CUSTOM_SPACE_FILES) < 80


@pytest.mark.slow
def test_custom_space_runs_under_the_name_of_an_entry_point(workspace, monkeypatch):
    site_directory = workspace.directory / "site-packages"
    metadata_directory = site_directory / "mlp_plugin-1.0.dist-info"
    metadata_directory.mkdir(parents=True)
    (metadata_directory / "METADATA").write_text("Metadata-Version: 2.1\nName: mlp-plugin\nVersion: 1.0\n")
    (metadata_directory / "entry_points.txt").write_text("[archwright.spaces]\nmlp = mlp_plugin:MlpSpace\n")
    shutil.copy(EXAMPLES_DIRECTORY / "custom_space.py", site_directory / "mlp_plugin.py")
    monkeypatch.syspath_prepend(site_directory)
    job = {
        "space": {"kind": "mlp", "depth": 1, "widths": [4]},
        "task": {"kind": "images", "data": "digits", "epochs": 1},
        "search": {"strategy": "random"},
    }
    trials = archwright.run(job, debug=True).trials
    assert sorted(trial.description for trial in trials) == ["4 gelu", "4 relu", "4 tanh"]


@pytest.mark.slow
def test_demo_exceeds_chance_accuracy_on_digits():
    overrides = {"search.trials": 1, "task.epochs": 3}
    assert archwright.run(EXAMPLES_DIRECTORY / "demo.yaml", set=overrides, debug=True).best.score > 0.5


@pytest.mark.slow
def test_own_images_retrains_exports_and_reports(run_script, tmp_path, capsys):
    write_digit_images(tmp_path / "digits")
    run_script("own_images.py", "digits", overrides={"search.trials": 2, "task.epochs": 1})
    assert re.search(r"^test score: [01]\.\d+$", capsys.readouterr().out, re.MULTILINE)
    assert (tmp_path / "model" / "model.onnx").exists()
    assert "Finalists" in (tmp_path / "report.html").read_text()


@pytest.mark.slow
def test_own_model_searches_conditional_decisions_within_the_limit(run_script, tmp_path):
    run_script("own_model.py", overrides={"search.trials": 4, "task.epochs": 1})
    trials = archwright.trials("job")
    assert [trial.state for trial in trials if not trial.baseline] == ["done"] * 4
    assert all(trial.metrics["params"] <= 10_000 for trial in trials)
    assert all(("kernel" in trial.architecture) != ("dropout" in trial.architecture) for trial in trials)
    assert (tmp_path / "model" / "model.onnx").exists()


@pytest.mark.parametrize("job_file", PAPER_JOB_FILES, ids=lambda job_file: job_file.stem)
def test_paper_job_file_has_the_papers_settings(job_file):
    if job_file.stem.startswith("cifar10"):
        expected_cluster = {"shards": 20, "replicas": 100, "samples": 8, "accumulate": 1}
        expected_learning_rate = 0.0006
    else:
        expected_cluster = {"shards": 20, "replicas": 400, "samples": 1, "accumulate": 10}
        expected_learning_rate = 0.0005
    job = load_job(job_file).job
    assert job.cluster.model_dump(include=set(expected_cluster)) == expected_cluster
    assert job.search.controller.optimizer.lr == expected_learning_rate
    assert job.search.strategy == "reinforce"
    assert not job.search.early_stopping
    assert job.space.build_space().size > 1e15


@pytest.mark.slow
@pytest.mark.parametrize("job_file", PAPER_JOB_FILES, ids=lambda job_file: job_file.stem)
def test_paper_job_file_trains_on_a_small_dataset(job_file, tmp_path):
    overrides = {"search.trials": 1, "task.epochs": 1, "cluster": {"samples": 1, "gpus_per_worker": 0}}
    if job_file.stem.startswith("cifar10"):
        overrides |= {"task.data": "digits", "task.train_size": 10, "task.valid_size": 10}
    else:
        corpus_path = tmp_path / "corpus.txt"
        corpus_path.write_text("the dog lay by the door\n" * 300)
        overrides |= {"task.data": corpus_path, "task.valid_size": 200, "task.params": 2000}
    [trial] = archwright.run(job_file, set=overrides, debug=True).trials
    assert trial.state == "done"
