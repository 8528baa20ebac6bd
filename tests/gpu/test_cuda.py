"""Tests of training on a GPU. They need a CUDA device, but not Ray."""

from functools import partial

import numpy as np
import pytest
import safetensors.torch
import torch

from archwright.core.states import TrialState
from archwright.optimizers.config import OPTIMIZER_NAMES, OptimizerSettings
from archwright.optimizers.optimizer import Optimizer
from archwright.search_spaces.cell.architecture import PREDEFINED_CELLS
from archwright.search_spaces.cell.network import Cell
from archwright.workers import trial_context
from archwright.workers.messages import TrialMode
from archwright.workers.tasks.images.settings import ImagesSettings
from archwright.workers.tasks.language_modeling.settings import TextSettings
from archwright.workers.tasks.translation.settings import TranslationSettings
from archwright.workers.training import cuda_graphs
from benchmarks.trial_processes import sample_architectures
from tests.helpers.training import SMALL_NETWORK, create_worker, run_trial

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="torch finds no CUDA device")]

DATA_DEPENDENT_MODEL_SOURCE = """
from torch import nn

class DataDependentModel(nn.Linear):
    def forward(self, images):
        scale = 1 if images.mean().item() > 0 else 0.5
        return super().forward(scale * images.flatten(1))

def build(architecture):
    return DataDependentModel(3 * 16 * 16, 2)
"""


@pytest.fixture
def image_settings(tmp_path):
    """A task on two classes of noise images, one of which has horizontal stripes."""
    pixels = np.random.default_rng(0).integers(0, 100, (1000, 16, 16, 3))
    labels = np.arange(1000) % 2
    pixels[labels == 1, ::2] += 100
    np.savez(tmp_path / "stripes.npz", x=pixels, y=labels)
    return ImagesSettings(kind="images", data=str(tmp_path / "stripes.npz"), epochs=3, flip=True)


@pytest.fixture
def corpus_directory(tmp_path):
    """A directory with the same sentences as a text corpus and as both sides of a parallel corpus."""
    text = "".join(f"the cat {index % 20} sat {'and sat ' * (index % 4)}on the mat\n" for index in range(600))
    for file_name in ("corpus.txt", "train.en", "train.de"):
        (tmp_path / file_name).write_text(text)
    return tmp_path


@pytest.fixture
def text_settings(corpus_directory):
    return TextSettings(kind="text", data=str(corpus_directory / "corpus.txt"), hidden=32, epochs=8, bptt=10)


@pytest.fixture
def translation_settings(corpus_directory):
    pytest.importorskip("sacrebleu")
    return TranslationSettings(kind="translation", data=str(corpus_directory), hidden=32, epochs=12)


@pytest.fixture
def deterministic_cudnn(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", True)


def load_weights(result):
    assert result.state is TrialState.DONE, result.error
    return safetensors.torch.load(result.weights)


def assert_cuda_graphs_match_eager_mode(settings, architecture, monkeypatch):
    worker = create_worker(settings, device="cuda")
    original_replay = torch.cuda.CUDAGraph.replay
    replay_count = 0

    def replay_with_count(graph):
        nonlocal replay_count
        replay_count += 1
        original_replay(graph)

    with monkeypatch.context() as patch:
        patch.setattr(torch.cuda.CUDAGraph, "replay", replay_with_count)
        graph_result = run_trial(worker, architecture)
        assert replay_count > worker.task.count_steps_per_epoch(), graph_result.error

        replay_count = 0
        patch.setattr(cuda_graphs, "_has_memory_for_capture", lambda: False)
        eager_result = run_trial(worker, architecture)
        assert replay_count == 0

    torch.testing.assert_close(load_weights(graph_result), load_weights(eager_result))
    assert graph_result.score == pytest.approx(eager_result.score)


def test_worker_stores_images_on_the_gpu_as_bytes(image_settings):
    pixels = create_worker(image_settings, device="cuda").task.tensors["pixels"]
    assert pixels.is_cuda
    assert pixels.dtype == torch.uint8


def test_model_trained_on_the_gpu_is_accurate_on_the_cpu(image_settings):
    gpu_result = run_trial(create_worker(image_settings, device="cuda"), SMALL_NETWORK)
    cpu_worker = create_worker(image_settings, include_test_split=True)
    cpu_result = run_trial(cpu_worker, SMALL_NETWORK, mode=TrialMode.TEST, test_weights=gpu_result.weights)
    assert gpu_result.score > 0.95
    assert cpu_result.score > 0.95


def test_resumed_trial_equals_an_uninterrupted_one(image_settings, monkeypatch, deterministic_cudnn):
    monkeypatch.setattr(trial_context, "CHECKPOINT_INTERVAL_SECONDS", 0)
    worker = create_worker(image_settings, device="cuda")
    reports = []
    expected = run_trial(worker, SMALL_NETWORK, reports.append)
    resumed = run_trial(worker, SMALL_NETWORK, curve=[reports[0].score], checkpoint=reports[0].checkpoint)
    torch.testing.assert_close(load_weights(resumed), load_weights(expected))


def test_epoch_synchronizes_only_at_its_end(image_settings):
    task = create_worker(image_settings, device="cuda").task
    train_step = task.create_train_step(task.build_model(SMALL_NETWORK).cuda())
    train_step.train_on_batches(task.iterate_batches())
    torch.cuda.set_sync_debug_mode("warn")
    try:
        with pytest.warns(UserWarning, match="synchroniz") as sync_warnings:
            train_step.train_on_batches(task.iterate_batches())
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert len(sync_warnings) <= 2 < task.count_steps_per_epoch()


def test_cell_outputs_and_gradients_match_the_cpu():
    cell = Cell(PREDEFINED_CELLS["nas"], 8, 8, init_scale=0.4).double()
    inputs = torch.randn(6, 3, 8, dtype=torch.float64)
    h, c = torch.randn(2, 3, 8, dtype=torch.float64)

    def compute_outputs_and_gradients(device):
        cell.to(device)
        outputs, _ = cell(inputs.to(device), h.to(device), c.to(device))
        gradients = torch.autograd.grad(outputs.square().sum(), list(cell.parameters()))
        return [tensor.cpu() for tensor in (outputs, *gradients)]

    expected = compute_outputs_and_gradients("cpu")
    torch.testing.assert_close(compute_outputs_and_gradients("cuda"), expected)


def test_language_model_learns(text_settings):
    assert run_trial(create_worker(text_settings, device="cuda"), PREDEFINED_CELLS["lstm"]).score < 3


def test_translation_model_learns(translation_settings):
    assert run_trial(create_worker(translation_settings, device="cuda"), PREDEFINED_CELLS["lstm"]).score > 30


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_cuda_graphs_match_eager_mode_for_every_layer_type(image_settings, precision, monkeypatch, deterministic_cudnn):
    layer_types = ["conv", "max_pool", "avg_pool", "batch_norm", "local_norm"]
    architectures = sample_architectures({"kind": "conv", "layers": 6, "types": layer_types, "strides": [1, 2]}, 5)
    sampled_types = {layer["type"] for architecture in architectures for layer in architecture["layers"]}
    assert sampled_types == set(layer_types)
    overrides = {"precision": precision, "whitening": "decorrelate", "metric": "balanced_accuracy"}
    for architecture in architectures:
        assert_cuda_graphs_match_eager_mode(image_settings.with_overrides(overrides), architecture, monkeypatch)


@pytest.mark.parametrize("cell_name", ["nas", "lstm"])
def test_cuda_graphs_match_eager_mode_for_a_language_model(text_settings, cell_name, monkeypatch):
    settings = text_settings.with_overrides({"epochs": 2, "bptt": 11, "recurrent_dropout": 0.2})
    assert_cuda_graphs_match_eager_mode(settings, PREDEFINED_CELLS[cell_name], monkeypatch)


@pytest.mark.parametrize("cell_name", ["nas", "lstm"])
def test_cuda_graphs_match_eager_mode_for_a_translation_model(translation_settings, cell_name, monkeypatch):
    settings = translation_settings.with_overrides({"epochs": 3})
    assert_cuda_graphs_match_eager_mode(settings, PREDEFINED_CELLS[cell_name], monkeypatch)


@pytest.mark.parametrize("name", OPTIMIZER_NAMES)
def test_captured_optimizer_matches_the_cpu(name):
    settings = OptimizerSettings(
        name=name, lr=0.1, weight_decay=0.01, schedule="cosine", max_grad_norm=2, max_unit_norm=3
    )
    rng = torch.Generator().manual_seed(0)
    initial_weight = torch.randn(4, 6, generator=rng)
    gradients = torch.randn(8, 4, 6, generator=rng)

    def optimize_weight(device, capture_device):
        weight = initial_weight.to(device, copy=True)
        optimizer = Optimizer(settings, len(gradients), capture_device)

        def update_weight(gradient):
            optimizer.update_parameters({"weight": weight}, {"weight": gradient})

        run_step = cuda_graphs.CudaGraphRunner(update_weight) if optimizer.is_capturable else update_weight
        for gradient in gradients.to(device, copy=True):
            optimizer.advance_schedule()
            run_step(gradient)
        return weight.cpu()

    expected = optimize_weight("cpu", capture_device=None)
    actual = optimize_weight("cuda", capture_device=torch.device("cuda"))
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-4)


def test_custom_model_may_have_data_dependent_control_flow(image_settings, tmp_path):
    source_path = tmp_path / "custom_model.py"
    source_path.write_text(DATA_DEPENDENT_MODEL_SOURCE)
    settings = ImagesSettings(kind="images", data=image_settings.data, epochs=2, shift=0, build=f"{source_path}:build")
    assert run_trial(create_worker(settings, device="cuda"), {}).score > 0.95


def test_done_pruned_and_failed_trials_release_their_memory(image_settings):
    run_small_trial = partial(run_trial, create_worker(image_settings, device="cuda"), SMALL_NETWORK)
    reserved_bytes = []
    for _ in range(3):
        assert run_small_trial().state is TrialState.DONE
        assert run_small_trial(on_epoch=lambda report: True).state is TrialState.PRUNED
        assert run_small_trial(overrides={"optimizer.lr": 1e30}).state is TrialState.FAILED
        torch.cuda.empty_cache()
        reserved_bytes.append(torch.cuda.memory_reserved())
    assert reserved_bytes[2] <= reserved_bytes[1]
