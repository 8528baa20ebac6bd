import os
import resource
import sys
import zipfile
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch

import archwright
from archwright.config.loader import load_job
from archwright.controller.history import Trial
from archwright.exporting.exported_model import ExportedModel
from archwright.exporting.model_files import find_obsolete_files, list_export_files, write_model_files
from archwright.workers.messages import TrialMode
from tests.helpers.isolation import preserve_process_state
from tests.helpers.training import create_worker, run_trial

pytestmark = pytest.mark.xdist_group("model_files")

# Like many users' models, this one calls `len` on the batch and returns a different structure during training.
NETWORK_SOURCE = """
from torch import nn

class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.head = nn.Linear(3 * 4 * 4, 2)
        self.auxiliary_head = nn.Linear(3 * 4 * 4, 2)

    def forward(self, images):
        features = images.view(len(images), -1)
        if self.training:
            return self.head(features), self.auxiliary_head(features)
        return {"logits": self.head(features)}

def build(architecture):
    return Network()
"""
LABELS = np.arange(80) % 2
# Each channel has its own mean and variance, and the class raises the brightness.
NOISE = np.random.default_rng(0).integers([0, 50, 100], [20, 110, 200], (80, 4, 4, 3))
IMAGES = (NOISE + 50 * LABELS[:, None, None, None]).astype(np.uint8)
SPLIT_SLICES = {"train": slice(0, 40), "val": slice(40, 60), "test": slice(60, 80)}
IMAGE_FILE_NAMES = list_export_files({"task": {"kind": "images", "data": "digits"}})


@pytest.fixture(scope="module")
def job_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("job")
    (directory / "network.py").write_text(NETWORK_SOURCE)
    images = {f"x_{split}": IMAGES[indices] for split, indices in SPLIT_SLICES.items()}
    labels = {f"y_{split}": LABELS[indices] for split, indices in SPLIT_SLICES.items()}
    np.savez(directory / "data.npz", **images, **labels)
    return directory


@pytest.fixture(scope="module")
def exported_model(job_directory):
    """A custom model that has been trained and tested."""
    task = {
        "kind": "images",
        "data": job_directory / "data.npz",
        "build": f"{job_directory}/network.py:build",
        "duplicates": "exact",  # Such small images can be near-duplicates by chance, which would change the splits.
    }
    with preserve_process_state():
        job = load_job({"space": {"kind": "choices", "choices": {"unused": [0]}}, "task": task}).job
        worker = create_worker(job.task, include_test_split=True)
        train_result = run_trial(worker, {})
        test_result = run_trial(worker, {}, mode=TrialMode.TEST, test_weights=train_result.weights)
    trial = Trial(id=1, tokens=(0,), score=train_result.score, metrics=train_result.metrics)
    return ExportedModel(
        job_name="job",
        raw_settings=job.model_dump(mode="json"),
        metadata=worker.task.metadata.to_stored(),
        architecture={},
        overrides={},
        weights=train_result.weights,
        search_trial=trial,
        retrained=trial,
        test=Trial(id=-2, tokens=(0,), score=test_result.score, metrics=test_result.metrics),
        test_scoring_count=1,
    )


@pytest.fixture(scope="module")
def export_directory(exported_model, tmp_path_factory):
    directory = tmp_path_factory.mktemp("export")
    with preserve_process_state():
        write_model_files(exported_model, directory)
    return directory


def run_onnx_model(directory, pixels):
    from archwright.exporting.verification import onnxruntime  # This import disables its telemetry.

    [logits] = onnxruntime.InferenceSession(directory / "model.onnx").run(None, {"pixels": pixels})
    return logits


def run_exported_program(directory, pixels):
    program = torch.export.load(directory / "model.pt2").module()
    return program(torch.from_numpy(pixels)).detach().numpy()


@contextmanager
def limit_file_size(max_bytes):
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, hard_limit))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, (soft_limit, hard_limit))


@pytest.mark.slow
@pytest.mark.parametrize("run_model", [run_onnx_model, run_exported_program])
def test_exported_model_standardizes_raw_pixels_with_the_training_statistics(export_directory, run_model):
    train_images = IMAGES[SPLIT_SLICES["train"]]
    test_images = IMAGES[SPLIT_SLICES["test"]]
    standardized = (test_images - train_images.mean((0, 1, 2))) / train_images.std((0, 1, 2))
    features = standardized.transpose(0, 3, 1, 2).reshape(len(test_images), -1)
    weights = safetensors.torch.load_file(export_directory / "model.safetensors")
    expected_logits = features @ weights["network.head.weight"].numpy().T + weights["network.head.bias"].numpy()

    actual_logits = run_model(export_directory, test_images.transpose(0, 3, 1, 2).astype(np.float32, order="C"))

    np.testing.assert_allclose(actual_logits, expected_logits, rtol=0.01, atol=0.01)


@pytest.mark.slow
def test_exported_files_contain_no_local_paths(export_directory, job_directory):
    contents = [path.read_bytes() for path in export_directory.iterdir()]
    with zipfile.ZipFile(export_directory / "model.pt2") as archive:
        contents += [archive.read(name) for name in archive.namelist()]
    for local_path in (job_directory, sys.prefix, Path(archwright.__file__).parent):
        assert os.fsencode(local_path) not in b"".join(contents)


@pytest.mark.slow
def test_model_card_gives_the_wilson_interval_of_the_test_accuracy(export_directory):
    card = (export_directory / "model_card.md").read_text()
    assert "| test score | 1 |\n| test examples | 20 |" in card
    assert "| 0.839 to 1.000 |" in card  # With no errors, the lower bound is n / (n + 1.96 ** 2).


@pytest.mark.slow
def test_write_model_files_raises_os_error_when_a_file_cannot_grow(exported_model, tmp_path):
    with pytest.raises(OSError, match="File too large"), limit_file_size(4096):
        write_model_files(exported_model, tmp_path)


@pytest.mark.slow
def test_write_model_files_rejects_weights_that_do_not_fit_the_model(exported_model, tmp_path):
    other_weights = safetensors.torch.save({"unknown": torch.zeros(1)})
    with pytest.raises(archwright.InputError, match="the stored weights don't fit the model"):
        write_model_files(replace(exported_model, weights=other_weights), tmp_path)


def test_find_obsolete_files_returns_the_graphs_that_only_the_previous_export_had(tmp_path):
    (tmp_path / "architecture.json").touch()
    previous_card = "The job `` `notes.onnx` ``\n\n## Use\n\n`encoder.onnx` and `model.onnx` each take one word."
    (tmp_path / "model_card.md").write_text(previous_card)
    assert find_obsolete_files(tmp_path, IMAGE_FILE_NAMES) == ["encoder.onnx", "encoder.pt2"]


def test_find_obsolete_files_ignores_unrelated_files(tmp_path):
    (tmp_path / "encoder.onnx").touch()
    assert find_obsolete_files(tmp_path, IMAGE_FILE_NAMES) == []


def test_find_obsolete_files_protects_a_file_that_no_export_wrote(tmp_path):
    (tmp_path / "labels.json").touch()
    with pytest.raises(archwright.InputError, match=r"has a labels\.json that no export wrote"):
        find_obsolete_files(tmp_path, IMAGE_FILE_NAMES)
