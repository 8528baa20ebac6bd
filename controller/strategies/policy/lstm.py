"""The autoregressive LSTM policy over architectures (Zoph and Le, 2017)."""

from bisect import bisect_left
from dataclasses import dataclass
from typing import override

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from archwright.controller.config import ControllerSettings
from archwright.search_spaces.base import UNUSED, Space, TokenBatch

INITIAL_WEIGHT_BOUND = 0.08
"""The initial weights are uniform in [-INITIAL_WEIGHT_BOUND, INITIAL_WEIGHT_BOUND], as in the paper."""
_PADDING_LOGIT = -1e9
"""Gives a padded value the probability 0. It is finite because -inf would make the entropy NaN (0 * -inf)."""


@dataclass(frozen=True)
class PolicyOutput:
    """Each architecture's log-probability and entropy, summed over its active decisions; shape (batch_size,)."""

    log_prob: Tensor
    entropy: Tensor


class LstmPolicy(nn.Module):
    """Samples one decision per LSTM step from that step's softmax, and feeds the token's embedding to the next step.

    A skip connection is a decision without an LSTM step of its own. Each layer has an anchor: a decision with one
    value, whose step's hidden state represents that layer. The connection from layer j to layer i is sampled directly
    after the anchor of layer i. It is a Bernoulli variable with probability sigmoid(v . tanh(W_prev h_j + W_curr h_i)),
    where h_j and h_i are the hidden states of the two anchors.

    Args:
        space: The search space.
        settings: The LSTM's size.
        seed: Seeds the initial weights.

    Attributes:
        flat_weights: All parameters as one vector. Each parameter is a view of this vector, so assigning to its
            elements updates the parameters.
    """

    def __init__(self, space: Space, settings: ControllerSettings, seed: int = 0) -> None:
        super().__init__()
        decisions = space.decisions
        self._decisions = decisions
        # The indices of the decisions that have an LSTM step, and of those that are skip connections.
        self._step_decision_indices = [index for index, decision in enumerate(decisions) if not decision.anchor_indices]
        self._skip_decision_indices = [index for index, decision in enumerate(decisions) if decision.anchor_indices]
        # For each skip connection, the LSTM steps of its source and target anchors.
        anchor_decision_indices = [decision.anchor_indices for decision in decisions if decision.anchor_indices]
        anchor_steps = np.searchsorted(self._step_decision_indices, anchor_decision_indices).reshape(-1, 2)
        self._skip_source_steps = anchor_steps[:, 0]
        self._skip_target_steps = anchor_steps[:, 1]

        self._value_counts = [len(decisions[decision_index].values) for decision_index in self._step_decision_indices]
        total_value_count = sum(self._value_counts)
        # Each step has one embedding per value, followed by one for UNUSED.
        self._embedding_counts = [value_count + 1 for value_count in self._value_counts]
        self._embedding_offsets = np.cumsum([0, *self._embedding_counts])
        # For each step, the indices of its rows in `softmax_weights` and `softmax_biases`. Steps with fewer values are
        # padded with `total_value_count`, the index of the padding row that `_compute_step_logits` appends.
        softmax_rows = torch.arange(total_value_count).split(self._value_counts)
        self._softmax_rows = nn.utils.rnn.pad_sequence(
            list(softmax_rows), batch_first=True, padding_value=total_value_count
        )

        # Stored format: the parameters' order defines the shards' weights, and their names key the optimizer state.
        hidden_size = settings.hidden
        self.lstm = nn.LSTM(hidden_size, hidden_size, settings.layers, batch_first=True)
        self.embeddings = nn.Parameter(torch.empty(sum(self._embedding_counts), hidden_size))
        # One embedding for each skip connection; "link" is the stored spelling.
        self.link_embeddings = nn.Parameter(torch.empty(len(self._skip_decision_indices), hidden_size))
        self.softmax_weights = nn.Parameter(torch.empty(total_value_count, hidden_size))
        self.softmax_biases = nn.Parameter(torch.empty(total_value_count))
        # W_prev, W_curr and v of the skip-connection probability, in the paper's notation.
        self.w_prev = nn.Linear(hidden_size, hidden_size, bias=False)
        self.w_curr = nn.Linear(hidden_size, hidden_size, bias=False)
        self.v = nn.Parameter(torch.empty(hidden_size))

        weight_count = sum(parameter.numel() for parameter in self.parameters())
        weights = np.random.default_rng(seed).uniform(-INITIAL_WEIGHT_BOUND, INITIAL_WEIGHT_BOUND, weight_count)
        self.flat_weights = weights.astype(np.float32)
        nn.utils.vector_to_parameters(torch.from_numpy(self.flat_weights), self.parameters())

    @override
    def forward(self, tokens: TokenBatch) -> PolicyOutput:
        """Evaluate `tokens`, shape (batch_size, decision_count), by teacher forcing: all steps in one LSTM call."""
        used_decision_indices = np.flatnonzero((tokens != UNUSED).any(axis=0))
        active_decision_count = int(used_decision_indices.max()) + 1
        step_count = bisect_left(self._step_decision_indices, active_decision_count)
        skip_count = bisect_left(self._skip_decision_indices, active_decision_count)
        step_tokens = tokens[:, self._step_decision_indices[:step_count]]
        skip_tokens = tokens[:, self._skip_decision_indices[:skip_count]]

        embedded_tokens = self._embed_tokens(step_tokens, skip_tokens)
        # Each step's input is the embedding of the previous step's token. The first step's input is zero.
        first_input = torch.zeros_like(embedded_tokens[:, :1])
        step_inputs = torch.cat([first_input, embedded_tokens[:, :-1]], dim=1)
        hidden_states, _ = self.lstm(step_inputs)
        step_output = _evaluate_categorical(self._compute_step_logits(hidden_states), step_tokens)
        if skip_count == 0:
            return step_output

        source_states = hidden_states[:, self._skip_source_steps[:skip_count]]
        target_states = hidden_states[:, self._skip_target_steps[:skip_count]]
        skip_logits = self._compute_skip_logits(source_states, target_states)
        # The softmax of (0, x) is (1 - sigmoid(x), sigmoid(x)).
        binary_logits = torch.stack([torch.zeros_like(skip_logits), skip_logits], dim=2)
        skip_output = _evaluate_categorical(binary_logits, skip_tokens)
        return PolicyOutput(step_output.log_prob + skip_output.log_prob, step_output.entropy + skip_output.entropy)

    @torch.inference_mode()
    def sample_tokens(
        self, count: int, active_decision_count: int, rng: np.random.Generator, temperature: float = 1
    ) -> TokenBatch:
        """Sample a batch of architectures.

        Args:
            count: The batch size.
            active_decision_count: The number of leading decisions to sample. The others are UNUSED.
            rng: The only source of randomness.
            temperature: Divides the logits.

        Returns:
            Tokens of shape (count, decision_count).
        """
        tokens = np.full((count, len(self._decisions)), UNUSED)
        softmax_weights = self.softmax_weights.split(self._value_counts)
        softmax_biases = self.softmax_biases.split(self._value_counts)
        embeddings = self.embeddings.split(self._embedding_counts)
        lstm_weights = self.lstm.all_weights

        step_input = torch.zeros(count, self.lstm.hidden_size)
        lstm_states = [(step_input, step_input)] * self.lstm.num_layers  # Each layer's (hidden state, cell state).
        hidden_states = []
        step_count = bisect_left(self._step_decision_indices, active_decision_count)
        for step in range(step_count):
            layer_input = step_input
            for layer, layer_weights in enumerate(lstm_weights):
                lstm_states[layer] = torch.lstm_cell(layer_input, lstm_states[layer], *layer_weights)
                layer_input, _ = lstm_states[layer]
            hidden_states.append(layer_input)

            decision_index = self._step_decision_indices[step]
            logits = functional.linear(hidden_states[step], softmax_weights[step], softmax_biases[step]).numpy()
            # The Gumbel-max trick samples from softmax(logits / temperature).
            perturbed_logits = logits / temperature + rng.gumbel(size=logits.shape)
            tokens[:, decision_index] = perturbed_logits.argmax(axis=1)
            condition = self._decisions[decision_index].condition
            if condition:
                is_active = np.isin(tokens[:, condition.index], condition.tokens)
                tokens[~is_active, decision_index] = UNUSED
            # UNUSED is -1, so it selects the step's last embedding.
            step_input = embeddings[step][torch.from_numpy(tokens[:, decision_index])]

            skip_indices = np.flatnonzero(self._skip_target_steps == step).tolist()
            if skip_indices:
                is_connected = self._sample_skip_connections(hidden_states, skip_indices, rng, temperature)
                first_skip_index = decision_index + 1  # The skip decisions directly follow their target's anchor.
                tokens[:, first_skip_index : first_skip_index + len(skip_indices)] = is_connected
                skip_embedding_sum = torch.from_numpy(is_connected).float() @ self.link_embeddings[skip_indices]
                step_input = step_input + skip_embedding_sum
        return tokens

    @torch.enable_grad()
    def compute_gradient(self, tokens: TokenBatch, advantages: NDArray[np.float64], entropy_weight: float) -> Tensor:
        """Return the gradient of the REINFORCE loss, -mean(advantage * log_prob + entropy_weight * entropy).

        Args:
            tokens: The sampled architectures, shape (batch_size, decision_count).
            advantages: Shape (batch_size,).
            entropy_weight: The weight of the entropy bonus.

        Returns:
            A vector with the layout of `flat_weights`.
        """
        output = self.forward(tokens)
        objective = torch.tensor(advantages, dtype=torch.float32) * output.log_prob + entropy_weight * output.entropy
        loss = -objective.mean()
        gradients = torch.autograd.grad(loss, list(self.parameters()), materialize_grads=True)
        return nn.utils.parameters_to_vector(gradients)

    def _embed_tokens(self, step_tokens: TokenBatch, skip_tokens: TokenBatch) -> Tensor:
        """Return each step's token embedding, plus the embeddings of the skip connections that end at that step."""
        step_count = step_tokens.shape[1]
        first_token_rows = self._embedding_offsets[:step_count]
        unused_token_rows = first_token_rows + self._value_counts[:step_count]
        rows = np.where(step_tokens == UNUSED, unused_token_rows, first_token_rows + step_tokens)
        embedded_tokens = functional.embedding(torch.from_numpy(rows), self.embeddings)
        skip_count = skip_tokens.shape[1]
        if skip_count == 0:
            return embedded_tokens
        embedded_skips = torch.from_numpy(skip_tokens)[..., None] * self.link_embeddings[:skip_count]
        target_steps = torch.from_numpy(self._skip_target_steps[:skip_count])
        return embedded_tokens.index_add(dim=1, index=target_steps, source=embedded_skips)

    def _compute_step_logits(self, hidden_states: Tensor) -> Tensor:
        """Return logits of shape (batch_size, step_count, max_value_count). The padding has probability 0."""
        rows = self._softmax_rows[: hidden_states.shape[1]]
        # Append the padding row: its weights are zero and its bias is _PADDING_LOGIT.
        padded_weights = functional.pad(self.softmax_weights, (0, 0, 0, 1))
        padded_biases = functional.pad(self.softmax_biases, (0, 1), value=_PADDING_LOGIT)
        weights = functional.embedding(rows, padded_weights)
        biases = padded_biases[rows]
        # The axes are batch (b), step (s), hidden unit (h) and value (v).
        return torch.einsum("bsh,svh->bsv", hidden_states, weights) + biases

    def _compute_skip_logits(self, source_states: Tensor, target_states: Tensor) -> Tensor:
        return torch.tanh(self.w_prev(source_states) + self.w_curr(target_states)) @ self.v

    def _sample_skip_connections(
        self, hidden_states: list[Tensor], skip_indices: list[int], rng: np.random.Generator, temperature: float
    ) -> NDArray[np.bool_]:
        """Sample the skip connections that end at the latest step; shape (batch_size, len(skip_indices))."""
        source_states = torch.stack([hidden_states[step] for step in self._skip_source_steps[skip_indices]], dim=1)
        target_state = hidden_states[-1].unsqueeze(1)
        logits = self._compute_skip_logits(source_states, target_state).numpy()
        # A sample of the standard logistic distribution is less than x with probability sigmoid(x).
        is_connected: NDArray[np.bool_] = logits / temperature > rng.logistic(size=logits.shape)
        return is_connected


def _evaluate_categorical(logits: Tensor, tokens: TokenBatch) -> PolicyOutput:
    """Sum the log-probabilities of `tokens` and the entropies over the decisions that are not UNUSED."""
    token_tensor = torch.from_numpy(tokens)
    is_used = token_tensor != UNUSED
    log_probs = logits.log_softmax(dim=2)
    value_indices = token_tensor.clamp(min=0)  # UNUSED becomes a valid index, whose term `is_used` masks.
    token_log_probs = log_probs.gather(2, value_indices.unsqueeze(2)).squeeze(2)
    log_prob = (token_log_probs * is_used).sum(dim=1)
    negative_entropies = (log_probs.exp() * log_probs).sum(dim=2)
    return PolicyOutput(log_prob, entropy=-(negative_entropies * is_used).sum(dim=1))
