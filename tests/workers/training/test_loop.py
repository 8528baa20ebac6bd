import pytest
import torch

from archwright.core.states import TrialState
from archwright.workers import trial_context
from archwright.workers.tasks.base import EvaluationResult
from archwright.workers.training.checkpoint import deserialize_tensors
from tests.helpers.training import SMALL_NETWORK, create_digits_settings, create_worker, run_trial


@pytest.fixture
def checkpoint_every_epoch(monkeypatch):
    monkeypatch.setattr(trial_context, "CHECKPOINT_INTERVAL_SECONDS", 0)


def test_loop_learns_to_classify_digits():
    worker = create_worker(create_digits_settings(epochs=4, train_size=512))
    assert run_trial(worker, SMALL_NETWORK).score > 0.6  # Chance is 0.1.


def test_loop_uses_the_learning_rate_of_a_decision():
    worker = create_worker(create_digits_settings(epochs=4, train_size=512))
    assert run_trial(worker, SMALL_NETWORK | {"learning_rate": 1e-7}).score < 0.3


@pytest.mark.parametrize("optimizer", ["muon", "nesterov", "adam"])
@pytest.mark.parametrize("completed_epoch_count", [1, 3])
def test_resumed_trial_equals_an_uninterrupted_one(checkpoint_every_epoch, optimizer, completed_epoch_count):
    worker = create_worker(create_digits_settings(epochs=3, score_epochs=2, optimizer=optimizer))
    reports = []
    expected = run_trial(worker, SMALL_NETWORK, reports.append)
    completed_reports = reports[:completed_epoch_count]
    resumed_reports = []

    resumed = run_trial(
        worker,
        SMALL_NETWORK,
        resumed_reports.append,
        curve=[report.score for report in completed_reports],
        checkpoint=completed_reports[-1].checkpoint,
    )

    assert resumed.state is TrialState.DONE
    assert resumed.score == expected.score
    assert resumed.weights == expected.weights
    assert len(resumed_reports) == 3 - completed_epoch_count


@pytest.mark.parametrize(("goal", "scores"), [("max", [0.9, 0.5, 0.7, 0.6]), ("min", [0.1, 0.8, 0.7, 0.9])])
def test_loop_returns_the_best_of_the_last_score_epochs(monkeypatch, goal, scores):
    worker = create_worker(create_digits_settings(epochs=4, score_epochs=3))
    epoch_indices = iter(range(4))

    def train_epoch(train_step, is_intermediate):
        """Set every weight to the epoch's index, which identifies the epoch in the result."""
        epoch = next(epoch_indices)
        for param in train_step.model.parameters():
            torch.nn.init.constant_(param, epoch)
        return EvaluationResult(scores[epoch], {"epoch": epoch})

    monkeypatch.setattr(type(worker.task.settings), "goal", goal)
    monkeypatch.setattr(worker.task, "train_epoch", train_epoch)

    result = run_trial(worker, SMALL_NETWORK)

    assert result.score == 0.7
    assert result.metrics["epoch"] == 2
    assert deserialize_tensors(result.weights)["network.classifier.bias"].tolist() == [2] * 10


def test_loop_ignores_pruning_at_the_last_epoch():
    result = run_trial(create_worker(create_digits_settings(epochs=1)), SMALL_NETWORK, lambda report: True)
    assert result.state is TrialState.DONE


def test_loop_computes_the_final_score_in_float32():
    worker = create_worker(create_digits_settings(epochs=1, train_size=32, precision="bfloat16"))
    result = run_trial(worker, SMALL_NETWORK)
    with torch.no_grad():
        float32_result = worker.task.evaluate_model(worker.task.restore_model(SMALL_NETWORK, result.weights), "valid")
    assert result.metrics["loss"] == float32_result.metrics["loss"]
