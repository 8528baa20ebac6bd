"""The training step: forward pass, backward pass and optimizer update."""

import itertools
import math
import time
from collections.abc import Callable, Iterable

import torch
from torch import Tensor, nn

from archwright.optimizers.optimizer import Optimizer
from archwright.workers.training.cuda_graphs import CudaGraphRunner
from archwright.workers.trial_context import TrialFailedError

Batch = tuple[Tensor, ...]
LossFunction = Callable[..., Tensor]
"""Takes the tensors of a batch as positional arguments and returns their scalar loss."""

_GPU_LOSS_CHECK_STEPS = (1, 2, 4, 8, 16, 32)
_TIMED_BATCH_COUNT = 4
_SLOW_STEP_SECONDS = 2.0


class TrainStep:
    """A model with its loss function and optimizer. The step runs as a CUDA graph if the optimizer is capturable.

    Args:
        model: The model to train. Only its parameters that require gradients are updated.
        optimizer: The optimizer that updates them.
        loss_function: Computes the loss of `model` on a batch.
        divergence_threshold: Training fails when the loss reaches this value, or is NaN.
    """

    def __init__(
        self, model: nn.Module, optimizer: Optimizer, loss_function: LossFunction, divergence_threshold: float
    ) -> None:
        self.model = model
        self.optimizer = optimizer
        self._divergence_threshold = divergence_threshold
        params = {name: param for name, param in model.named_parameters() if param.requires_grad}

        # `run_step` must not refer to `self`: a reference cycle would hold GPU memory until garbage collection.
        def run_step(*batch: Tensor) -> Tensor:
            loss = loss_function(*batch)
            all_grads = torch.autograd.grad(loss, list(params.values()), allow_unused=True)
            grads = {name: grad for name, grad in zip(params, all_grads, strict=True) if grad is not None}
            optimizer.update_parameters(params, grads)
            return loss.detach()

        self._run_step: LossFunction = CudaGraphRunner(run_step) if optimizer.is_capturable else run_step

    def train_on_batches(self, batches: Iterable[Batch], after_step: Callable[[], object] | None = None) -> None:
        """Put the model in training mode and take one optimizer step for each batch.

        Args:
            batches: At least one batch, on the model's device.
            after_step: Called after each step.

        Raises:
            TrialFailedError: Training diverged.
        """
        self.model.train()
        for batch in batches:
            self.optimizer.advance_schedule()
            loss = self._run_step(*batch)
            if self._should_check_loss(loss):
                self._check_loss(loss)
            if after_step is not None:
                after_step()
        self._check_loss(loss)

    def _should_check_loss(self, loss: Tensor) -> bool:
        if loss.is_cpu:
            return True
        # Reading the loss synchronizes with the GPU, so it is read only at a few early steps, and only for a task
        # whose models often diverge. Such a task sets a finite `divergence_threshold`.
        return self._divergence_threshold < math.inf and self.optimizer.update_count in _GPU_LOSS_CHECK_STEPS

    def _check_loss(self, loss: Tensor) -> None:
        loss_value = loss.item()
        if math.isnan(loss_value) or loss_value >= self._divergence_threshold:
            step = self.optimizer.update_count
            raise TrialFailedError(f"training diverged: the loss was {loss_value:.3g} at step {step}")


def measure_step_seconds(train_step: TrainStep, batches: Iterable[Batch]) -> float:
    """Return the mean duration of a step after warm-up, by training on the first few of `batches`."""
    timed_batches = list(itertools.islice(batches, _TIMED_BATCH_COUNT))
    # The first pass is a warm-up on one batch, and the last pass is the measurement. A CUDA graph needs two more
    # warm-up passes between them: one in eager mode and one for the capture.
    full_pass_count = 3 if train_step.optimizer.is_capturable else 1
    passes = [timed_batches[:1]] + [timed_batches] * full_pass_count
    for pass_batches in passes:
        start_time = time.perf_counter()
        train_step.train_on_batches(pass_batches)
        step_seconds = (time.perf_counter() - start_time) / len(pass_batches)
        if step_seconds > _SLOW_STEP_SECONDS:  # The warm-up overhead is negligible compared with such a step.
            break
    return step_seconds
