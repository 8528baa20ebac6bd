"""Translation, scored by BLEU."""

import math
from collections.abc import Iterator
from typing import override

import torch
from torch import Tensor, nn

from archwright.search_spaces.base import Space
from archwright.workers.data.metadata import TranslationMetadata
from archwright.workers.tasks.base import EvaluationResult
from archwright.workers.tasks.model import ExportSpec
from archwright.workers.tasks.recurrent import RecurrentTask, compute_divergence_threshold
from archwright.workers.tasks.recurrent_stack import CellFactory, initialize_unigram_bias
from archwright.workers.tasks.translation.model import PAD_ID, EncoderStep, Translator
from archwright.workers.tasks.translation.settings import TranslationSettings
from archwright.workers.training.train_step import Batch, LossFunction

_EVALUATION_BATCH_SIZE = 256
_LENGTH_JITTER = 4  # Sentences whose lengths differ by less than this may share a batch.
_GPU_LENGTH_MULTIPLE = 4  # Each batch shape needs its own CUDA graph, so lengths are rounded up.
# The source sentence of the example inputs for profiling and export.
_EXAMPLE_SOURCE_LENGTH = 16
_EXAMPLE_UNPADDED_LENGTH = 12


class TranslationTask(RecurrentTask[TranslationSettings]):
    """Trains a `Translator` on sentence pairs, and scores its greedy translations."""

    metadata: TranslationMetadata

    def __init__(self, settings: TranslationSettings, metadata: TranslationMetadata, space: Space) -> None:
        super().__init__(settings, metadata, space)
        self.divergence_threshold = compute_divergence_threshold(len(metadata.target_vocabulary))

    @override
    def build_model_with_hidden_size(self, build_cell: CellFactory, hidden_size: int) -> nn.Module:
        return Translator(build_cell, self.metadata, hidden_size, self.settings)

    @override
    def initialize_weights(self, model: nn.Module) -> None:
        assert isinstance(model, Translator)
        target_tokens = self.tensors["train.target"]
        initialize_unigram_bias(model.output, target_tokens[target_tokens != PAD_ID])

    @override
    def get_export_specs(self, model: nn.Module, batch_size: int) -> dict[str, ExportSpec]:
        assert isinstance(model, Translator)
        # The encoder and the decoder share `step_inputs`, so each token id must be in both vocabularies.
        shared_id_count = min(len(self.metadata.source_vocabulary), len(self.metadata.target_vocabulary))
        step_inputs = {
            "token": torch.randint(shared_id_count, (batch_size,)),
            "h": model.decoder.create_random_state(batch_size),
            "c": model.decoder.create_random_state(batch_size),
        }
        step_axes = ({0: "batch"}, {1: "batch"}, {1: "batch"})
        attention_inputs = {
            "memory": torch.rand(batch_size, _EXAMPLE_SOURCE_LENGTH, model.query.in_features),
            "mask": (torch.arange(_EXAMPLE_SOURCE_LENGTH) < _EXAMPLE_UNPADDED_LENGTH).repeat(batch_size, 1),
        }
        attention_axes = ({0: "batch", 1: "length"}, {0: "batch", 1: "length"})
        return {
            "model": ExportSpec(
                model, step_inputs | attention_inputs, ("scores", "new_h", "new_c"), step_axes + attention_axes
            ),
            "encoder": ExportSpec(EncoderStep(model).eval(), step_inputs, ("output", "new_h", "new_c"), step_axes),
        }

    @override
    def count_examples(self, split: str) -> int:
        return len(self.tensors[f"{split}.source"])

    @override
    def count_steps_per_epoch(self) -> int:
        return math.ceil(self.count_examples("train") / self.settings.batch_size)

    @override
    def iterate_batches(self) -> Iterator[Batch]:
        sources = self.tensors["train.source"]
        targets = self.tensors["train.target"]
        source_lengths = (sources != PAD_ID).sum(1).cpu()
        target_lengths = (targets != PAD_ID).sum(1).cpu()
        # Bucketing by length minimizes padding, and the jitter varies the batches between epochs.
        sort_keys = target_lengths + _LENGTH_JITTER * torch.rand(len(target_lengths))
        batches = sort_keys.argsort().split(self.settings.batch_size)
        for batch_index in torch.randperm(len(batches)).tolist():
            indices = batches[batch_index]
            source_batch = self._gather_sentences(sources, source_lengths, indices)
            target_batch = self._gather_sentences(targets, target_lengths, indices)
            yield source_batch, target_batch

    @override
    def create_loss_function(self, model: nn.Module) -> LossFunction:
        assert isinstance(model, Translator)
        return model.compute_loss

    @override
    def evaluate_model(self, model: nn.Module, split: str) -> EvaluationResult:
        import sacrebleu

        assert isinstance(model, Translator)
        sources = self.tensors[f"{split}.source"].to(self.device).long()
        hypotheses = [
            " ".join(self.metadata.target_vocabulary[token] for token in tokens)
            for batch in sources.split(_EVALUATION_BATCH_SIZE)
            for tokens in model.decode_greedily(batch)
        ]
        reference_bytes = self.tensors[f"{split}.references"].cpu().numpy().tobytes()
        references = reference_bytes.decode().split("\n")
        # The text is already tokenized, and `force` suppresses sacrebleu's warning about that.
        bleu = sacrebleu.corpus_bleu(hypotheses, [references], tokenize="none", force=True)
        return EvaluationResult(bleu.score, {"bleu": bleu.score, "length_ratio": bleu.ratio})

    def _gather_sentences(self, sentences: Tensor, lengths: Tensor, indices: Tensor) -> Tensor:
        """Return the sentences at `indices` on the training device, truncated after the longest sentence."""
        length_multiple = 1 if self.device.type == "cpu" else _GPU_LENGTH_MULTIPLE
        padded_length = length_multiple * math.ceil(lengths[indices].max() / length_multiple)
        return sentences[indices, :padded_length].to(self.device).long()
