"""The behavior that every task must have, checked on each built-in kind and on third-party ones."""

import json
import os
import pickle
import re
import runpy
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import archwright
from archwright.config.job import parse_job
from archwright.config.loader import load_job
from archwright.core.errors import InputError
from archwright.core.user_code import unload_user_code
from archwright.workers.tasks.registry import TASKS
from tests.helpers.workspace import Workspace

pytestmark = pytest.mark.xdist_group("task_contract")

CONV_SPACE = {"kind": "conv", "layers": 1, "heights": [1], "widths": [3], "filters": [4, 6]}
CELL_SPACE = {"kind": "cell", "cells": ["lstm", "nas"]}
CHOICES_SPACE = {"kind": "choices", "choices": {"x": [1, 4]}}
RECURRENT_TASK = {"hidden": 8, "layers": 1, "epochs": 1}
SIGNAL_TASK = {"data": "data.signals", "epochs": 2, "batch_size": 8}

# Each job's space has two architectures.
JOBS = {
    "images": {"space": CONV_SPACE, "task": {"kind": "images", "data": "images.npz", "epochs": 1}},
    "text": {"space": CELL_SPACE, "task": {"kind": "text", "data": "story.txt", **RECURRENT_TASK}},
    "translation": {"space": CELL_SPACE, "task": {"kind": "translation", "data": "corpus", **RECURRENT_TASK}},
    "table": {"space": {"kind": "choices"}, "task": {"kind": "table", "data": "table.csv"}},
    "custom": {
        "space": CHOICES_SPACE,
        "task": {"kind": "custom", "evaluate": "training.py:evaluate"},
        "search": {"goal": "max"},
    },
    "entry_point_with_model": {"space": CONV_SPACE, "task": {"kind": "signals", **SIGNAL_TASK}},
    "file_with_model": {"space": CONV_SPACE, "task": {"kind": "plugins.py:SignalSettings", **SIGNAL_TASK}},
    "file_without_model": {"space": CHOICES_SPACE, "task": {"kind": "plugins.py:DistanceSettings", "data": "optimum"}},
}
INSTALLED_MODULE_NAME = "archwright_signals"
MODEL_FILES = {"model.onnx", "model.pt2", "model.safetensors", "architecture.json", "labels.json", "model_card.md"}
EXPECTED_EXPORT_FILES = {
    "images": MODEL_FILES,
    "text": MODEL_FILES,
    "translation": MODEL_FILES | {"encoder.onnx", "encoder.pt2"},
    "entry_point_with_model": MODEL_FILES,
    "file_with_model": MODEL_FILES,
}
EXPECTED_LABELS = {
    "images": ["0", "1"],
    "text": ["<unk>", "<eos>", "the", "cat"],
    "translation": {"source": ["<pad>", "<unk>", "<eos>", "man"], "target": ["<pad>", "<unk>", "<eos>", "mann"]},
    "entry_point_with_model": ["low", "high"],
    "file_with_model": ["low", "high"],
}


def write_data_files(directory):
    rng = np.random.default_rng(0)
    labels = np.arange(48) % 2
    np.savez(directory / "images.npz", x=rng.integers(0, 256, (48, 8, 8), dtype=np.uint8), y=labels)
    np.savetxt(directory / "data.signals", np.column_stack([labels, rng.normal(labels[:, None], size=(48, 8))]))
    (directory / "story.txt").write_text("the the cat\n" * 100)
    (directory / "corpus").mkdir()
    for language, word in (("en", "man"), ("de", "mann")):
        lines = [" ".join([word] * length) for length in range(1, 21)]
        (directory / "corpus" / f"train.{language}").write_text("\n".join(lines))
    (directory / "table.csv").write_text("x,val_acc\n1,0.5\n4,0.6\n")
    (directory / "optimum").write_text("3")


def write_code_files(directory):
    """Write the jobs' code, and in `site-packages` a distribution that registers the task `signals`."""
    (directory / "training.py").write_text("def evaluate(architecture, trial):\n    return architecture['x']\n")
    plugin_source = Path(__file__).with_name("task_plugins.py")
    shutil.copy(plugin_source, directory / "plugins.py")
    dist_info = directory / "site-packages" / f"{INSTALLED_MODULE_NAME}-1.0.dist-info"
    dist_info.mkdir(parents=True)
    shutil.copy(plugin_source, dist_info.parent / f"{INSTALLED_MODULE_NAME}.py")
    for plugin_directory in (directory, dist_info.parent):
        shutil.copy(plugin_source.with_name("signal_task.py"), plugin_directory)
    (dist_info / "METADATA").write_text(f"Name: {INSTALLED_MODULE_NAME}\nVersion: 1.0\n")
    entry_points = f"[archwright.tasks]\nsignals = {INSTALLED_MODULE_NAME}:SignalSettings\n"
    (dist_info / "entry_points.txt").write_text(entry_points)


@contextmanager
def activate_project(directory):
    """Use the project's store and its installed plugin, without changing the current directory."""
    with Workspace(directory).activate():
        sys.path.append(str(directory / "site-packages"))
        try:
            yield
        finally:
            sys.modules.pop(INSTALLED_MODULE_NAME, None)
            sys.modules.pop("signal_task", None)


@pytest.fixture(scope="module")
def project_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("tasks")
    write_data_files(directory)
    write_code_files(directory)
    for name, raw_settings in JOBS.items():
        search = {"strategy": "random", "trials": 2} | raw_settings.get("search", {})
        Workspace(directory).write_job_file(raw_settings | {"search": search}, name)
    return directory


@pytest.fixture
def project(project_directory):
    with activate_project(project_directory):
        yield project_directory


@pytest.fixture(scope="module", params=JOBS)
def finished_job_name(request, project_directory):
    """The name of a job whose search has finished."""
    with activate_project(project_directory):
        archwright.run(project_directory / f"{request.param}.yaml", debug=True, quiet=True)
    return request.param


@pytest.fixture(scope="module", params=EXPECTED_EXPORT_FILES)
def export_directory(request, project_directory):
    """The export of a job after a search of one trial and `train`. Its name is the job's key in `JOBS`."""
    name = f"trained-{request.param}"
    job_path = project_directory / f"{request.param}.yaml"
    with activate_project(project_directory):
        archwright.run(job_path, name=name, set={"search.trials": 1}, debug=True, quiet=True)
        archwright.train(name, top=1, seeds=1, debug=True, quiet=True)
        return archwright.export(name, project_directory / "exports" / request.param)


def test_contract_covers_every_builtin_task():
    assert set(TASKS.builtins) <= {raw_settings["task"]["kind"] for raw_settings in JOBS.values()}


@pytest.mark.parametrize("name", JOBS)
def test_settings_round_trip_through_json(project, name):
    job = load_job(project / f"{name}.yaml").job
    assert parse_job(json.loads(json.dumps(job.model_dump(mode="json")))) == job


@pytest.mark.parametrize("name", JOBS)
def test_read_data_is_reproducible_and_its_metadata_round_trips_through_json(project, name):
    settings = load_job(project / f"{name}.yaml").job.task
    dataset = settings.read_data(seed=0)
    assert settings.read_data(seed=0, include_test_split=True).digest == dataset.digest
    assert settings.metadata_class.from_json(dataset.metadata.to_json()) == dataset.metadata


@pytest.mark.slow
def test_run_scores_every_architecture(project, finished_job_name):
    trials = archwright.trials(finished_job_name)
    assert [trial.state for trial in trials] == ["done", "done"], [trial.error for trial in trials]


@pytest.mark.slow
def test_report_is_written_without_the_jobs_code(project, finished_job_name, tmp_path):
    sys.path.remove(str(project / "site-packages"))
    moved_plugin_path = (project / "plugins.py").rename(tmp_path / "plugins.py")
    try:
        report_path = archwright.report(finished_job_name, tmp_path / "report.html")
    finally:
        moved_plugin_path.rename(project / "plugins.py")
    assert finished_job_name in report_path.read_text()


@pytest.mark.slow
def test_export_writes_the_tasks_files(export_directory):
    assert {path.name for path in export_directory.iterdir()} == EXPECTED_EXPORT_FILES[export_directory.name]


@pytest.mark.slow
def test_export_writes_the_tasks_labels(export_directory):
    assert json.loads((export_directory / "labels.json").read_text()) == EXPECTED_LABELS[export_directory.name]


@pytest.mark.slow
def test_model_card_reports_the_test_score_of_train(export_directory):
    assert re.search(r"^\| test score \| \d", (export_directory / "model_card.md").read_text(), re.MULTILINE)


@pytest.mark.slow
def test_model_card_example_runs_or_the_card_lists_the_inputs(export_directory, tmp_path, capsys):
    card = (export_directory / "model_card.md").read_text()
    if export_directory.name not in TASKS.builtins:
        assert "- `inputs`, of shape 1 x 1 x 1 x 8" in card
        return
    shutil.copytree(export_directory, tmp_path / "model")
    os.chdir(tmp_path / "model")
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    Image.new("RGB", (20, 30)).save("image.png")
    Path("example.py").write_text(re.search(r"```python\n(.*)```", card, re.DOTALL)[1])

    runpy.run_path("example.py")

    labels = EXPECTED_LABELS[export_directory.name]
    output_labels = labels["target"] if isinstance(labels, dict) else labels
    assert set(capsys.readouterr().out.split()) <= set(output_labels)


@pytest.mark.slow
def test_export_rejects_a_task_without_a_model(project, tmp_path):
    archwright.run(project / "table.yaml", name="no-model", debug=True, quiet=True)
    with pytest.raises(InputError, match="a table task has no model to export"):
        archwright.export("no-model", tmp_path / "model")


@pytest.mark.slow
def test_builtin_settings_load_without_torch(project):
    code = (
        "import sys\n"
        "from archwright.config.loader import load_job\n"
        "for path in sys.argv[1:]:\n"
        "    load_job(path)\n"
        "print('torch' in sys.modules)"
    )
    job_paths = [project / f"{kind}.yaml" for kind in TASKS.builtins]
    assert subprocess.check_output([sys.executable, "-c", code, *job_paths], text=True) == "False\n"


@pytest.mark.slow
def test_plugin_job_and_settings_unpickle_after_the_plugin_is_unloaded(project):
    job = load_job(project / "file_without_model.yaml").job
    pickled = pickle.dumps((job, job.task))
    unload_user_code()

    unpickled_job, unpickled_settings = pickle.loads(pickled)

    assert unpickled_job.model_dump() == job.model_dump()
    assert unpickled_settings.read_data(seed=0).arrays["optimum"] == 3


def test_list_paths_returns_the_data_plugin_file_and_references_of_a_plugin_task(project):
    job = load_job(project / "file_without_model.yaml", {"task.callback": "training.py:evaluate"}).job
    assert job.list_paths() == [str(project / name) for name in ("optimum", "plugins.py", "training.py")]


@pytest.mark.parametrize(
    ("overrides", "expected_kind"),
    [
        ({}, "signals"),
        ({"task.kind": "plugins.py:SignalSettings"}, "{project}/plugins.py:SignalSettings"),
    ],
)
def test_init_writes_a_job_file_for_a_plugin(project, tmp_path, overrides, expected_kind):
    os.chdir(project)
    job_path = archwright.init("data.signals", tmp_path / "job.yaml", set=overrides)
    assert load_job(job_path).job.task.kind == expected_kind.format(project=project)
