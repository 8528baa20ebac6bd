import safetensors.torch
import torch
from torch import nn

from archwright.core.states import FailureKind
from archwright.optimizers.config import OptimizerSettings
from archwright.optimizers.optimizer import Optimizer
from archwright.workers.training import checkpoint
from tests.helpers.training import SMALL_NETWORK, create_digits_settings, create_worker, run_trial


def test_checkpoint_round_trips_in_the_stored_format():
    stored_tensors = {
        "model.weight": torch.tensor([[1.0]]),
        "kept.weight": torch.tensor([[2.0]]),
        "optimizer.rule.weight": torch.tensor([[3.0]]),
        "optimizer.updates": torch.tensor(4),
    }
    model = nn.Linear(1, 1, bias=False)
    optimizer = Optimizer(OptimizerSettings(name="momentum"))

    stored_checkpoint = safetensors.torch.save(stored_tensors)
    best_state_dict = checkpoint.restore_checkpoint(stored_checkpoint, model, optimizer, torch.device("cpu"))

    assert model.weight.item() == 1
    assert best_state_dict["weight"].item() == 2
    assert optimizer.update_count == 4
    assert checkpoint.create_checkpoint(model, optimizer, best_state_dict) == stored_checkpoint


def test_serialize_tensors_accepts_tied_and_channels_last_weights():
    weight = torch.arange(16.0).view(2, 2, 2, 2).to(memory_format=torch.channels_last)
    tensors = {"encoder": weight, "decoder": weight}
    torch.testing.assert_close(checkpoint.deserialize_tensors(checkpoint.serialize_tensors(tensors)), tensors)


def test_weights_too_large_to_store_fail_the_trial_before_training(monkeypatch):
    monkeypatch.setattr(checkpoint, "MAX_BLOB_BYTES", 1000)
    reports = []
    result = run_trial(create_worker(create_digits_settings()), SMALL_NETWORK, reports.append)
    assert result.failure_kind is FailureKind.INVALID_RESULT
    assert result.error.startswith("not trained: its weights take")
    assert reports == []
