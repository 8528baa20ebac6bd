"""The `export` command exports only what the job trained, and replaces an earlier export atomically."""

import numpy as np
import pytest

import archwright
from archwright.core.atomic_files import stage_files
from archwright.job.events import EpochReported
from archwright.storage.base import open_store
from archwright.storage.blob_keys import get_weights_key
from tests.helpers.files import write_files

NETWORK_SOURCE = """
from torch import nn
from sizes import INPUT_SIZE

def build(architecture):
    return nn.Sequential(nn.Flatten(), nn.Linear(INPUT_SIZE, 2))
"""
LABELS = np.arange(120) % 2
IMAGES = (np.random.default_rng(0).integers(0, 100, (120, 8, 8)) + 100 * LABELS[:, None, None]).astype(np.uint8)
TEST_LABELS = LABELS[100:]


def save_data(directory, test_labels):
    np.savez(
        directory / "data.npz", x_train=IMAGES[:100], y_train=LABELS[:100], x_test=IMAGES[100:], y_test=test_labels
    )


def read_files(directory):
    return {path.name: path.read_text() for path in directory.iterdir()}


def run_search(workspace, space, **task_fields):
    """Run the job `job`, which has one trial of one epoch."""
    save_data(workspace.directory, TEST_LABELS)
    task = {"kind": "images", "data": "data.npz", "batch_size": 16, "epochs": 1, **task_fields}
    job_file = workspace.write_job_file({"space": space, "task": task, "search": {"strategy": "random", "trials": 1}})
    archwright.run(workspace.directory / job_file, debug=True, quiet=True)


def retrain_and_get_test_score(**options):
    [finalist] = archwright.train("job", top=1, seeds=1, debug=True, quiet=True, **options).finalists.rows
    return finalist.test_score


@pytest.fixture
def finished_search(workspace):
    run_search(workspace, {"kind": "conv", "layers": 1, "filters": [8]})


def test_stage_files_creates_nothing_if_interrupted(tmp_path):
    with pytest.raises(KeyboardInterrupt), stage_files(tmp_path / "exports" / "model") as staging_directory:
        (staging_directory / "model").write_text("partial")
        raise KeyboardInterrupt
    assert not (tmp_path / "exports").exists()


def test_stage_files_keeps_the_previous_files_if_interrupted(tmp_path):
    write_files(tmp_path, {"model": "old", "obsolete": "old"})
    with pytest.raises(KeyboardInterrupt), stage_files(tmp_path, ["obsolete"]) as staging_directory:
        (staging_directory / "model").write_text("partial")
        raise KeyboardInterrupt
    assert read_files(tmp_path) == {"model": "old", "obsolete": "old"}


def test_stage_files_replaces_new_files_and_removes_only_obsolete_ones(tmp_path):
    write_files(tmp_path, {"model": "old", "obsolete": "old", "unrelated": "old"})
    with stage_files(tmp_path, ["obsolete"]) as staging_directory:
        (staging_directory / "model").write_text("new")
    assert read_files(tmp_path) == {"model": "new", "unrelated": "old"}


@pytest.mark.slow
def test_export_rejects_a_change_to_a_file_that_the_model_imports(workspace):
    write_files(workspace.directory, {"network.py": NETWORK_SOURCE, "sizes.py": "INPUT_SIZE = 64"})
    run_search(workspace, {"kind": "choices", "choices": {"unused": [0]}}, build="network.py:build")
    write_files(workspace.directory, {"sizes.py": "INPUT_SIZE = 8 * 8"})
    with pytest.raises(archwright.InputError, match=r"sizes\.py changed"):
        archwright.export("job", workspace.directory / "model")


@pytest.mark.slow
def test_export_rejects_changed_test_data(workspace, finished_search):
    save_data(workspace.directory, 1 - TEST_LABELS)
    with pytest.raises(archwright.InputError, match="the data set changed"):
        archwright.export("job", workspace.directory / "model")


@pytest.mark.slow
def test_train_repeats_its_run_on_changed_data_only_with_accept_changes(workspace, finished_search):
    assert retrain_and_get_test_score(epochs=4) == 1
    save_data(workspace.directory, 1 - TEST_LABELS)
    with pytest.raises(archwright.InputError, match="the data set changed"):
        retrain_and_get_test_score(epochs=4)

    assert retrain_and_get_test_score(epochs=4, accept_changes=True) == 0

    # The runs of `train` have negative trial ids, so the latest run has the smallest id.
    run_ids = {event.trial_id for event in workspace.read_events(EpochReported) if event.trial_id < 0}
    run_ids_with_weights = [run_id for run_id in run_ids if open_store().read_blob("job", get_weights_key(run_id))]
    assert len(run_ids) == 2
    assert run_ids_with_weights == [min(run_ids)]
