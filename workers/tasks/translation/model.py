"""A recurrent encoder and decoder with dot-product attention."""

import math
from typing import override

import torch
from torch import Tensor, nn
from torch.nn import functional

from archwright.workers.data.metadata import TranslationMetadata
from archwright.workers.tasks.recurrent_stack import CellFactory, RecurrentStack, create_output_layer
from archwright.workers.tasks.softmax_loss import IGNORE_INDEX, compute_summed_loss
from archwright.workers.tasks.translation.settings import TranslationSettings

PAD_ID = 0
END_ID = 2  # The `<eos>` token, which is also the decoder's first input.
_MAX_LENGTH_FACTOR = 2
_MAX_LENGTH_OFFSET = 5


class Translator(nn.Module):
    """A translation model. The attribute names are keys of stored weights.

    Attention reads the decoder's output and is not fed back into it, so in training each stack runs over a whole
    sequence at once. Sentences are token ids with shape (batch_size, length), and are padded at the end.
    """

    def __init__(
        self, build_cell: CellFactory, metadata: TranslationMetadata, hidden_size: int, settings: TranslationSettings
    ) -> None:
        super().__init__()
        self.encoder = RecurrentStack(build_cell, len(metadata.source_vocabulary), hidden_size, settings)
        self.decoder = RecurrentStack(build_cell, len(metadata.target_vocabulary), hidden_size, settings)
        self.query = nn.Linear(hidden_size, hidden_size, bias=False)
        self.merge = nn.Linear(2 * hidden_size, hidden_size)
        self.output = create_output_layer(self.decoder, tie_weights=settings.tied)

    @override
    def forward(
        self, token: Tensor, h: Tensor, c: Tensor, memory: Tensor, mask: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Run one decoder step, and return the logits of the next token with the next `h` and `c`."""
        decoder_output, h, c = self.decoder(token, h, c)
        features = self._apply_attention(decoder_output[:, None], memory, mask)[:, 0]
        return self.output(features), h, c

    def add_source_embeddings(self, source: Tensor, encoder_outputs: Tensor) -> Tensor:
        """Return the attention memory: the encoder's outputs with a residual connection from its embeddings."""
        return encoder_outputs + functional.embedding(source, self.encoder.embedding)

    def encode_source(self, source: Tensor) -> Tensor:
        """Return the attention memory of `source`, with shape (batch_size, length, hidden_size)."""
        zero_state = self.encoder.create_zero_state(len(source))
        encoder_outputs, _, _ = self.encoder.run_sequence(source.T, zero_state, zero_state)
        return self.add_source_embeddings(source, encoder_outputs.transpose(0, 1))

    def compute_loss(self, source: Tensor, target: Tensor) -> Tensor:
        """Return the mean cross-entropy of the tokens of `target`, with teacher forcing."""
        zero_state = self.decoder.create_zero_state(len(source))
        # The inputs are the targets shifted right by one step.
        decoder_inputs = functional.pad(target[:, :-1], (1, 0), value=END_ID)
        decoder_outputs, _, _ = self.decoder.run_sequence(decoder_inputs.T, zero_state, zero_state)
        memory = self.encode_source(source)
        features = self._apply_attention(decoder_outputs.transpose(0, 1), memory, source != PAD_ID)
        expected_tokens = target.masked_fill(target == PAD_ID, IGNORE_INDEX)
        total_loss = compute_summed_loss(features.flatten(0, 1), self.output, expected_tokens.flatten())
        return total_loss / target.count_nonzero()  # `PAD_ID` is 0, so padding is not counted.

    def decode_greedily(self, source: Tensor) -> list[list[int]]:
        """Return each sentence's translation without `END_ID`, of at most `2 * source_word_count + 5` words."""
        memory = self.encode_source(source)
        mask = source != PAD_ID
        source_word_counts = mask.sum(1) - 1  # Each source ends with `END_ID`.
        max_lengths = _MAX_LENGTH_FACTOR * source_word_counts + _MAX_LENGTH_OFFSET
        h = self.decoder.create_zero_state(len(source))
        c = self.decoder.create_zero_state(len(source))
        token = torch.full_like(source[:, 0], END_ID)
        is_finished = torch.zeros_like(token, dtype=torch.bool)
        step_tokens: list[Tensor] = []
        while not is_finished.all():
            logits, h, c = self(token, h, c, memory, mask)
            token = torch.where(len(step_tokens) < max_lengths, logits.argmax(1), END_ID)
            is_finished |= token == END_ID
            step_tokens.append(token)
        translations = torch.stack(step_tokens, 1).tolist()
        return [tokens[: tokens.index(END_ID)] for tokens in translations]

    def _apply_attention(self, decoder_outputs: Tensor, memory: Tensor, mask: Tensor) -> Tensor:
        """Combine `decoder_outputs` (batch_size, step_count, hidden_size) with the `memory` where `mask` is true."""
        similarities = self.query(decoder_outputs) @ memory.transpose(1, 2)
        attention_weights = similarities.masked_fill(~mask[:, None], -math.inf).softmax(2)
        context = attention_weights @ memory
        return torch.tanh(self.merge(torch.cat([context, decoder_outputs], 2)))


class EncoderStep(nn.Module):
    """One time step of a translator's encoder, as it is exported."""

    def __init__(self, model: Translator) -> None:
        super().__init__()
        self.model = model

    @override
    def forward(self, token: Tensor, h: Tensor, c: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the attention memory of `token` with the next `h` and `c`."""
        encoder_output, h, c = self.model.encoder(token, h, c)
        return self.model.add_source_embeddings(token, encoder_output), h, c
