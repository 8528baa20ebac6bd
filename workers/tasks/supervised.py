"""Supervised learning on fixed-shape examples of any modality."""

import copy
import itertools
from collections.abc import Iterator
from typing import ClassVar, override

import torch
from torch import Tensor, nn
from torch.optim.swa_utils import update_bn

from archwright.core import user_code
from archwright.search_spaces.base import Architecture, FeedForwardSpace, NetworkSpec
from archwright.workers.data.dataset import Dataset
from archwright.workers.data.metadata import ClassificationMetadata
from archwright.workers.targets.base import Target
from archwright.workers.targets.multiclass import MulticlassTarget
from archwright.workers.tasks.base import EvaluationResult
from archwright.workers.tasks.model import ExportSpec, ModelTask
from archwright.workers.tasks.model_outputs import extract_logits
from archwright.workers.tasks.supervised_settings import SupervisedSettings
from archwright.workers.training.train_step import Batch, LossFunction, TrainStep
from archwright.workers.trial_context import TrialFailedError

_BATCH_NORM_UPDATE_BATCH_COUNT = 4
_GPU_EVALUATION_BATCH_MULTIPLIER = 8
_SHAPE_CHECK_BATCH_SIZE = 2


class SupervisedModel(nn.Module):
    """Wraps a network so that it returns a plain tensor of logits. A subclass may add input normalization.

    Args:
        network: A module from a search space or from `task.build`.
        output_count: The number of logits for each example.
    """

    def __init__(self, network: nn.Module, output_count: int) -> None:
        super().__init__()
        self.network = network
        self.output_count = output_count

    @override
    def forward(self, inputs: Tensor) -> Tensor:
        return extract_logits(self.network(inputs), self.output_count)


class SupervisedTask[SettingsT: SupervisedSettings](ModelTask[SettingsT]):
    """Trains a network from a `FeedForwardSpace` or from `task.build` to predict a `Target`.

    The dataset's arrays are the examples (named `input_name`), `labels`, and the example indices of the splits `train`,
    `valid` and `test`. This class does not transform the examples. A subclass for a modality overrides
    `augment_examples`, and as needed `to_model_input`, `wrap_network` and `create_sample_input`.
    """

    input_name: ClassVar[str] = "inputs"
    """The name of the array of examples, and of the exported model's input."""

    metadata: ClassificationMetadata

    def augment_examples(self, examples: Tensor) -> Tensor:
        """Randomly transform a training batch, which has the dataset's layout and dtype. The default does nothing."""
        return examples

    def to_model_input(self, examples: Tensor) -> Tensor:
        """Convert a batch from the dataset's layout to float32 with shape (batch_size, *metadata.shape)."""
        return examples.float()

    def wrap_network(self, network: nn.Module) -> nn.Module:
        """Return the model to train and export: `network` after any input normalization."""
        return SupervisedModel(network, self.target.output_count)

    def create_sample_input(self, batch_size: int) -> Tensor:
        """Return a random model input in the data's range, for profiling and for verifying an export."""
        return torch.randn(batch_size, *self.metadata.shape)

    @property
    def target(self) -> Target:
        """What the model predicts."""
        return MulticlassTarget(len(self.metadata.classes), self.metadata.metric)

    @property
    @override
    def is_custom_model(self) -> bool:
        if self.settings.build:
            return True
        assert isinstance(self.space, FeedForwardSpace)
        return not self.space.builds_static_models

    @override
    def load_data(self, dataset: Dataset, device: str) -> None:
        super().load_data(dataset, device)
        if self.settings.build:  # Import the user's file on the main thread, where it may install signal handlers.
            user_code.load_reference(self.settings.build)

    @override
    def build_model(self, architecture: Architecture) -> nn.Module:
        spec = NetworkSpec(tuple(self.metadata.shape), self.target.output_count, self.settings.norm_epsilon)
        if self.settings.build:
            network = _call_build_function(self.settings.build, architecture, spec)
        else:
            assert isinstance(self.space, FeedForwardSpace)
            network = self.space.build_network(architecture, spec)
        if self.is_custom_model:
            _validate_network(network, spec, builder_name=self.settings.build or type(self.space).__name__)
        return self.wrap_network(network)

    @override
    def get_export_specs(self, model: nn.Module, batch_size: int) -> dict[str, ExportSpec]:
        inputs = {self.input_name: self.create_sample_input(batch_size)}
        return {"model": ExportSpec(model, inputs, output_names=("scores",), dynamic_axes=({0: "batch"},))}

    @override
    def count_steps_per_epoch(self) -> int:
        # The last partial batch is dropped, since it would give batch normalization noisy statistics.
        return max(self.count_examples("train") // self.settings.batch_size, 1)

    @override
    def iterate_batches(self) -> Iterator[Batch]:
        train_indices = self.tensors["train"]
        shuffled_indices = train_indices[torch.randperm(len(train_indices), device=train_indices.device)]
        index_batches = shuffled_indices.split(self.settings.batch_size)
        for indices in index_batches[: self.count_steps_per_epoch()]:
            yield self._gather_examples(indices), self.tensors["labels"][indices]

    @override
    def create_loss_function(self, model: nn.Module) -> LossFunction:
        train_labels = self.tensors["labels"][self.tensors["train"]]
        criterion = self.target.create_criterion(train_labels)

        def compute_loss(examples: Tensor, labels: Tensor) -> Tensor:
            inputs = self.to_model_input(self.augment_examples(examples))
            return criterion(model(inputs), labels)

        return compute_loss

    @override
    def train_epoch(self, train_step: TrainStep, is_intermediate: bool) -> EvaluationResult:
        """Train for one epoch. For an intermediate epoch, score the mean of the weights over its steps.

        While the learning rate is high, the mean weights give a far less noisy score than the latest weights.
        """
        if not is_intermediate or self.is_custom_model:  # A custom model may not support deep copying.
            return super().train_epoch(train_step, is_intermediate)
        averaged_model = self._train_with_weight_averaging(train_step)
        batch_count = min(self.count_steps_per_epoch(), _BATCH_NORM_UPDATE_BATCH_COUNT)
        train_inputs = itertools.islice(self._iterate_inputs("train", self.settings.batch_size), batch_count)
        with self.create_autocast():
            update_bn(train_inputs, averaged_model)
            return self.score_model(averaged_model, "valid")

    @override
    def evaluate_model(self, model: nn.Module, split: str) -> EvaluationResult:
        batch_size = self.settings.batch_size
        if self.device.type != "cpu":
            batch_size *= _GPU_EVALUATION_BATCH_MULTIPLIER
        outputs = torch.cat([model(inputs) for inputs in self._iterate_inputs(split, batch_size)]).float()
        if not outputs.isfinite().all():
            raise TrialFailedError("training diverged: the model's outputs are not finite")
        labels = self.tensors["labels"][self.tensors[split]]
        metrics = self.target.compute_metrics(outputs, labels)
        test_diagnostics = self.target.compute_test_diagnostics(outputs, labels) if split == "test" else {}
        return EvaluationResult(metrics[self.target.metric_name], metrics | test_diagnostics)

    def _train_with_weight_averaging(self, train_step: TrainStep) -> nn.Module:
        """Train for one epoch, and return a copy of the model with the running mean of its parameters."""
        averaged_model = copy.deepcopy(train_step.model)
        averaged_params = [param.detach() for param in averaged_model.parameters()]
        current_params = [param.detach() for param in train_step.model.parameters()]
        step_numbers = itertools.count(1)

        def update_average() -> None:
            torch._foreach_lerp_(averaged_params, current_params, 1 / next(step_numbers))

        train_step.train_on_batches(self.iterate_batches(), after_step=update_average)
        return averaged_model

    def _iterate_inputs(self, split: str, batch_size: int) -> Iterator[Tensor]:
        """Yield the model inputs of `split` in order, without augmentation."""
        for indices in self.tensors[split].split(batch_size):
            yield self.to_model_input(self._gather_examples(indices))

    def _gather_examples(self, indices: Tensor) -> Tensor:
        examples = self.tensors[self.input_name]  # A large array stays on the CPU.
        return examples[indices.to(examples.device)].to(self.device, non_blocking=True)


def _call_build_function(reference: str, architecture: Architecture, spec: NetworkSpec) -> nn.Module:
    """Call the user's `task.build` with the optional keyword arguments that its signature declares."""
    build = user_code.load_reference(reference)
    optional_arguments = {"shape": spec.input_shape, "channels": spec.input_shape[0], "classes": spec.output_count}
    parameter_names = user_code.get_parameter_names(build)
    arguments = {name: value for name, value in optional_arguments.items() if name in parameter_names}
    network: nn.Module = build(architecture, **arguments)
    return network


@torch.no_grad()
def _validate_network(network: object, spec: NetworkSpec, builder_name: str) -> None:
    """Check a custom network's type and output shape. The forward pass also initializes lazy modules."""
    if not isinstance(network, nn.Module):
        raise TypeError(f"{builder_name} returned {type(network).__name__}, not a torch.nn.Module")
    output = network.eval()(torch.zeros(_SHAPE_CHECK_BATCH_SIZE, *spec.input_shape))
    actual_shape = tuple(extract_logits(output, spec.output_count).shape)
    expected_shape = (_SHAPE_CHECK_BATCH_SIZE, spec.output_count)
    if actual_shape != expected_shape:
        raise ValueError(
            f"for {_SHAPE_CHECK_BATCH_SIZE} examples of {spec.output_count} classes the model must return "
            f"{expected_shape} scores, not {actual_shape}"
        )
