"""Language modeling with truncated backpropagation through time."""

import math
from collections.abc import Iterator
from typing import override

import torch
from torch import Tensor, nn
from torch.nn import functional

from archwright.search_spaces.base import Space
from archwright.workers.data.metadata import TextMetadata
from archwright.workers.tasks.base import EvaluationResult
from archwright.workers.tasks.language_modeling.model import LanguageModel
from archwright.workers.tasks.language_modeling.settings import TextSettings
from archwright.workers.tasks.model import ExportSpec
from archwright.workers.tasks.recurrent import RecurrentTask, compute_divergence_threshold
from archwright.workers.tasks.recurrent_stack import CellFactory, initialize_unigram_bias
from archwright.workers.tasks.softmax_loss import IGNORE_INDEX, compute_summed_loss
from archwright.workers.training.cuda_graphs import CudaGraphRunner
from archwright.workers.training.train_step import Batch, LossFunction
from archwright.workers.trial_context import TrialFailedError

# Each stream starts with no context, so many short streams would overstate the loss.
_TOKENS_PER_EVALUATION_STREAM = 500


class TextTask(RecurrentTask[TextSettings]):
    """Predicts each token of a text from the preceding tokens.

    A split is divided into `batch_size` contiguous streams, and a batch is a window of `bptt` time steps across them.
    """

    def __init__(self, settings: TextSettings, metadata: TextMetadata, space: Space) -> None:
        super().__init__(settings, metadata, space)
        self._vocabulary_size = len(metadata.vocabulary)
        self.divergence_threshold = compute_divergence_threshold(self._vocabulary_size)

    @override
    def build_model_with_hidden_size(self, build_cell: CellFactory, hidden_size: int) -> nn.Module:
        return LanguageModel(build_cell, self._vocabulary_size, hidden_size, self.settings)

    @override
    def initialize_weights(self, model: nn.Module) -> None:
        assert isinstance(model, LanguageModel)
        initialize_unigram_bias(model.output, self.tensors["train"])

    @override
    def get_export_specs(self, model: nn.Module, batch_size: int) -> dict[str, ExportSpec]:
        assert isinstance(model, LanguageModel)
        inputs = {
            "token": torch.randint(self._vocabulary_size, (batch_size,)),
            "h": model.stack.create_random_state(batch_size),
            "c": model.stack.create_random_state(batch_size),
        }
        dynamic_axes = ({0: "batch"}, {1: "batch"}, {1: "batch"})
        return {"model": ExportSpec(model, inputs, ("scores", "new_h", "new_c"), dynamic_axes)}

    @override
    def count_steps_per_epoch(self) -> int:
        target_count = self.count_examples("train") - 1  # Every token except the first is a target.
        stream_length = math.ceil(target_count / self.settings.batch_size)
        return math.ceil(stream_length / self.settings.bptt)

    @override
    def iterate_batches(self) -> Iterator[Batch]:
        return self._iterate_windows("train", self.settings.batch_size)

    @override
    def create_loss_function(self, model: nn.Module) -> LossFunction:
        stream_count = self.settings.batch_size
        window_length = min(self.settings.bptt, self.count_examples("train") // stream_count)
        tokens_per_window = stream_count * window_length
        compute_window_loss = self._create_stateful_loss(model, stream_count)

        def compute_mean_loss(*window: Tensor) -> Tensor:
            return compute_window_loss(*window) / tokens_per_window

        return compute_mean_loss

    @override
    def evaluate_model(self, model: nn.Module, split: str) -> EvaluationResult:
        target_count = self.count_examples(split) - 1
        stream_count = min(self.settings.batch_size, target_count // _TOKENS_PER_EVALUATION_STREAM + 1)
        compute_window_loss = self._create_stateful_loss(model, stream_count)
        if not self.is_custom_model:
            compute_window_loss = CudaGraphRunner(compute_window_loss)
        total_loss = sum(compute_window_loss(*window) for window in self._iterate_windows(split, stream_count))
        loss = float(total_loss) / target_count
        if math.isnan(loss) or loss >= self.divergence_threshold:
            raise TrialFailedError(f"training diverged: the {split} loss is {loss:.3g}")
        metrics = {"perplexity": math.exp(loss), "bits": loss / math.log(2)}
        score = metrics["perplexity"] if self.settings.unit == "word" else metrics["bits"]
        return EvaluationResult(score, metrics)

    def _iterate_windows(self, split: str, stream_count: int) -> Iterator[Batch]:
        """Return each window's input tokens, its target tokens, and whether it continues a previous window."""
        tokens = self.tensors[split].to(self.device).long()
        input_windows = self._split_into_windows(tokens[:-1], stream_count, padding_value=0)
        target_windows = self._split_into_windows(tokens[1:], stream_count, padding_value=IGNORE_INDEX)
        # The flag is a tensor, since a CUDA graph can't branch in Python.
        is_continuation = torch.arange(len(input_windows), device=self.device) > 0
        return zip(input_windows, target_windows, is_continuation, strict=True)

    def _split_into_windows(self, tokens: Tensor, stream_count: int, padding_value: int) -> tuple[Tensor, ...]:
        """Return consecutive windows of shape (bptt, stream_count). The last may be shorter."""
        padding_length = -len(tokens) % stream_count  # Pads to the next multiple of `stream_count`.
        streams = functional.pad(tokens, (0, padding_length), value=padding_value).view(stream_count, -1)
        return torch.split(streams.T, self.settings.bptt)

    def _create_stateful_loss(self, model: nn.Module, stream_count: int) -> LossFunction:
        """Return a function that sums a window's loss, and carries the detached state over to the next window."""
        assert isinstance(model, LanguageModel)
        # `h` and `c`, stacked along a new first axis and updated in place, since a CUDA graph reads fixed addresses.
        carried_state = model.stack.create_zero_state(stream_count).repeat(2, 1, 1, 1)

        def compute_window_loss(inputs: Tensor, targets: Tensor, is_continuation: Tensor) -> Tensor:
            h, c = torch.where(is_continuation, carried_state, 0)  # The first window starts from a zero state.
            features, h, c = model.stack.run_sequence(inputs, h, c, self.settings.recurrent_dropout)
            torch.stack((h.detach(), c.detach()), out=carried_state)
            return compute_summed_loss(features.flatten(0, 1), model.output, targets.flatten())

        return compute_window_loss
