"""The base class of tasks that train a torch module with Archwright's training loop."""

import copy
import math
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self, override

import torch
from torch import Tensor, nn

from archwright.optimizers.optimizer import Optimizer
from archwright.search_spaces.base import Architecture
from archwright.workers.config import Limits, ModelSettings
from archwright.workers.data.dataset import Dataset
from archwright.workers.hyperparameters import get_decision_overrides
from archwright.workers.profiling.flops import count_flops, count_unfused_flops
from archwright.workers.profiling.latency import measure_latency_ms
from archwright.workers.profiling.parameters import count_parameters
from archwright.workers.tasks.base import EvaluationResult, Task
from archwright.workers.training import devices
from archwright.workers.training.checkpoint import deserialize_tensors
from archwright.workers.training.loop import run_training_loop
from archwright.workers.training.train_step import Batch, LossFunction, TrainStep, measure_step_seconds
from archwright.workers.trial_context import TrialContext

_EVALUATION_COST_RATIO = 0.4  # The time to evaluate an example, divided by the time to train on it.
_LATENCY_REPEAT_COUNT = 3
_PRECISE_LATENCY_REPEAT_COUNT = 21  # Used with `limits.latency_ms`, where the measurement can reject an architecture.


@dataclass(frozen=True)
class ExportSpec:
    """A module with the signature under which it is profiled and exported.

    Attributes:
        module: The module to call.
        inputs: Example inputs by name, in the order of the module's arguments.
        output_names: The name of each output.
        dynamic_axes: For each input, the names of the axes whose size may vary, by axis index.
    """

    module: nn.Module
    inputs: dict[str, Tensor]
    output_names: tuple[str, ...]
    dynamic_axes: tuple[dict[int, str], ...]


class ModelTask[SettingsT: ModelSettings](Task[SettingsT]):
    """A task that supplies a model, batches, a loss and a metric, and inherits profiling, training and testing.

    Attributes:
        divergence_threshold: A trial fails when its training loss reaches this value, or is NaN.
        device: The training device. Set by `load_data`.
        tensors: The dataset's arrays by name. Large arrays stay on the CPU. Set by `load_data`.
    """

    divergence_threshold = math.inf
    device: torch.device
    tensors: dict[str, Tensor]

    @abstractmethod
    def build_model(self, architecture: Architecture) -> nn.Module:
        """Build an untrained model on torch's default device, using `metadata` but not the data."""

    @abstractmethod
    def get_export_specs(self, model: nn.Module, batch_size: int) -> dict[str, ExportSpec]:
        """Describe the modules to export.

        Args:
            model: A result of `build_model`.
            batch_size: The batch size of the example inputs.

        Returns:
            The specs by file stem. The spec `model` is required, and `measure_costs` profiles it.
        """

    @abstractmethod
    def count_steps_per_epoch(self) -> int:
        """Return the number of batches that `iterate_batches` yields."""

    @abstractmethod
    def iterate_batches(self) -> Iterator[Batch]:
        """Yield the training batches of one epoch, on `device`."""

    @abstractmethod
    def create_loss_function(self, model: nn.Module) -> LossFunction:
        """Return the function that computes the scalar loss of `model` from the tensors of a batch.

        Unless `is_custom_model`, the function must meet the requirements of `CudaGraphRunner`.
        """

    @abstractmethod
    def evaluate_model(self, model: nn.Module, split: str) -> EvaluationResult:
        """Compute the score and metrics of `model` on the split `valid` or `test`. Called by `score_model`."""

    def initialize_weights(self, model: nn.Module) -> None:
        """Initialize the weights of `model` that depend on the training data. The default does nothing."""

    @property
    def is_custom_model(self) -> bool:
        """Whether the model is arbitrary user code, which may not support the meta device or CUDA graph capture."""
        return False

    def count_examples(self, split: str) -> int:
        """Return the number of examples in `split`. The default is the length of the tensor with that name."""
        return len(self.tensors[split])

    @override
    def load_data(self, dataset: Dataset, device: str) -> None:
        devices.configure_malloc()
        self.device = torch.device(device)
        self.tensors = devices.move_to_device(dataset.arrays, self.device)

    @override
    def with_overrides(self, architecture: Architecture, overrides: Mapping[str, Any]) -> Self:
        # A later override takes precedence, so `overrides` must follow those of the decisions.
        decision_overrides = get_decision_overrides(self.settings, architecture)
        all_overrides = {path: value for path, value in decision_overrides.items() if path not in overrides}
        all_overrides.update(overrides)
        if not all_overrides:
            return self
        task = copy.copy(self)
        task.settings = self.settings.with_overrides(all_overrides)
        return task

    @override
    def measure_costs(self, architecture: Architecture, limits: Limits) -> Mapping[str, float]:
        if not self.is_custom_model:
            with torch.device("meta"):  # Allocates no memory.
                parameter_count = count_parameters(self.build_model(architecture))
            if limits.is_exceeded({"params": parameter_count}):
                return {"params": parameter_count}
            devices.require_training_memory(parameter_count, self.device)

        model = self.build_model(architecture).eval()
        export_spec = self.get_export_specs(model, batch_size=1)["model"]
        inputs = tuple(export_spec.inputs.values())
        count_model_flops = count_flops if self.is_custom_model else count_unfused_flops
        costs: dict[str, float] = {
            "flops": count_model_flops(export_spec.module, inputs),
            "params": count_parameters(model),
        }
        if limits.is_exceeded(costs):
            return costs
        repeat_count = _PRECISE_LATENCY_REPEAT_COUNT if limits.latency_ms else _LATENCY_REPEAT_COUNT
        costs["latency_ms"] = measure_latency_ms(export_spec.module, inputs, repeat_count)
        return costs

    @override
    def train_model(self, architecture: Architecture, trial: TrialContext) -> EvaluationResult:
        model = self.build_model(architecture).to(self.device)
        return run_training_loop(self, model, trial)

    @override
    def test_model(self, architecture: Architecture, weights: bytes) -> EvaluationResult:
        model = self.restore_model(architecture, weights).to(self.device)
        return self.score_model(model, "test")

    def create_autocast(self) -> torch.autocast:
        """Return the mixed-precision context of training steps, which is disabled for float32."""
        use_bfloat16 = devices.should_use_bfloat16(self.settings.precision, self.device)
        return torch.autocast(self.device.type, torch.bfloat16, enabled=use_bfloat16)

    def create_train_step(self, model: nn.Module) -> TrainStep:
        """Combine `model`, which must be on `device`, with its loss function and a new optimizer."""
        # A custom model may branch on its inputs, and a CUDA graph would replay only the captured branch.
        should_capture = self.device.type == "cuda" and not self.is_custom_model
        optimizer = Optimizer(
            self.settings.optimizer,
            total_steps=self.settings.epochs * self.count_steps_per_epoch(),
            capture_device=self.device if should_capture else None,
        )
        autocast = self.create_autocast()
        loss_function = autocast(self.create_loss_function(model))
        return TrainStep(model, optimizer, loss_function, self.divergence_threshold)

    def train_epoch(self, train_step: TrainStep, is_intermediate: bool) -> EvaluationResult:
        """Train for one epoch and score the model on the validation split.

        Args:
            train_step: The model and its optimizer.
            is_intermediate: Whether the score is used only for early stopping. A subclass may then return an
                estimate that predicts the final score better than the current weights' score does.
        """
        train_step.train_on_batches(self.iterate_batches())
        return self.score_model(train_step.model, "valid")

    @torch.no_grad()
    def score_model(self, model: nn.Module, split: str) -> EvaluationResult:
        """Call `evaluate_model` in evaluation mode and without gradients."""
        return self.evaluate_model(model.eval(), split)

    def restore_model(self, architecture: Architecture, weights: bytes) -> nn.Module:
        """Build a model on the CPU, in evaluation mode, with the `weights` of the result of `train_model`."""
        model = self.build_model(architecture)
        model.load_state_dict(deserialize_tensors(weights))
        return model.eval()

    def estimate_trial_seconds(self, architecture: Architecture) -> float:
        """Extrapolate the duration of a trial, with its validation passes, from a few timed training steps."""
        task = self.with_overrides(architecture, {})
        train_step = task.create_train_step(task.build_model(architecture).to(self.device))
        step_seconds = measure_step_seconds(train_step, task.iterate_batches())
        training_seconds = step_seconds * train_step.optimizer.total_steps
        validation_ratio = self.count_examples("valid") / self.count_examples("train")
        return training_seconds * (1 + _EVALUATION_COST_RATIO * validation_ratio)
