"""The epoch loop: resumption from a checkpoint, reporting, and selection of the best epoch."""

import copy
from functools import partial
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

from archwright.core.seeding import derive_seed
from archwright.workers.config import ModelSettings
from archwright.workers.tasks.base import EvaluationResult
from archwright.workers.training.checkpoint import (
    create_checkpoint,
    require_storable_weights,
    restore_checkpoint,
    serialize_tensors,
)
from archwright.workers.trial_context import TrialContext, TrialPruned

if TYPE_CHECKING:
    from archwright.workers.tasks.model import ModelTask


def run_training_loop(task: "ModelTask[Any]", model: nn.Module, trial: TrialContext) -> EvaluationResult:
    """Train `model` for `task.settings.epochs` epochs, resuming from `trial.checkpoint` if there is one.

    Args:
        task: Supplies the batches, the loss and the metric.
        model: An untrained model on the task's device.
        trial: Receives each epoch's score and checkpoint.

    Returns:
        The validation score, metrics and weights of the best of the last `score_epochs` epochs.

    Raises:
        TrialFailedError: The weights are too large to store, or training diverged.
        TrialPruned: Early stopping ended the trial before its last epoch.
    """
    settings: ModelSettings = task.settings
    require_storable_weights(model)
    task.initialize_weights(model)
    train_step = task.create_train_step(model)
    best_state_dict: dict[str, Tensor] = {}
    best_evaluation = None
    if trial.checkpoint:
        best_state_dict = restore_checkpoint(trial.checkpoint, model, train_step.optimizer, task.device)

    first_scored_epoch = max(settings.epochs - settings.score_epochs, 0)
    select_best = max if settings.goal == "max" else min
    for epoch in range(trial.epoch, settings.epochs):
        # Each epoch has its own seed, so that a resumed trial equals an uninterrupted one.
        torch.manual_seed(derive_seed(trial.seed, epoch))
        is_intermediate = epoch < first_scored_epoch
        evaluation = task.train_epoch(train_step, is_intermediate)
        candidate_scores = [*trial.curve[first_scored_epoch:], evaluation.score]
        if not is_intermediate and evaluation.score == select_best(candidate_scores):
            best_state_dict = copy.deepcopy(model.state_dict())
            best_evaluation = evaluation
        try:
            trial.report(evaluation.score, partial(create_checkpoint, model, train_step.optimizer, best_state_dict))
        except TrialPruned:
            # Ignore pruning after the last epoch. It occurs if `epochs` is a decision, so other trials are longer.
            is_last_epoch = epoch + 1 == settings.epochs
            if not is_last_epoch:
                raise

    if best_evaluation is None:  # The best epoch precedes the checkpoint, which stores its weights but no metrics.
        model.load_state_dict(best_state_dict)
        best_evaluation = task.score_model(model, "valid")
    return EvaluationResult(best_evaluation.score, best_evaluation.metrics, serialize_tensors(best_state_dict))
