"""The interfaces of search spaces. A space is a sequence of decisions, and an architecture has a value for each."""

import json
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self, override

import numpy as np

from archwright.core.errors import InputError
from archwright.core.settings import Settings
from archwright.search_spaces.decisions import (
    UNUSED,
    Condition,
    Decision,
    TokenBatch,
    Tokens,
    group_decisions,
    to_token_tuples,
    validate_decision_list,
)
from archwright.search_spaces.graph import ArchitectureGraph
from archwright.search_spaces.registry import SPACES, parse_space_settings

if TYPE_CHECKING:
    from torch import nn

    from archwright.search_spaces.recurrent_cell import RecurrentCell

__all__ = [
    "UNUSED",
    "Architecture",
    "Condition",
    "Decision",
    "FeedForwardSpace",
    "NetworkSpec",
    "RecurrentSpace",
    "Space",
    "SpaceSettings",
    "TokenBatch",
    "Tokens",
    "group_decisions",
    "to_token_tuples",
]

Architecture = dict[str, Any]
"""A JSON-serializable description of one model, in a form that its space defines."""


class SpaceSettings(Settings):
    """The job file's `space` section. A space that has options declares them as the fields of a subclass."""

    kind: str

    @classmethod
    @override
    def list_known_keys(cls) -> set[str]:
        builtin_classes = [SPACES.get_class(kind).settings_class for kind in SPACES.builtins]
        return {key for settings_class in (cls, *builtin_classes) for key in settings_class.model_fields}

    def get_space_class(self) -> type["Space"]:
        """Import and return the class of the space that these settings describe."""
        return SPACES.get_class(self.kind)

    def build_space(self) -> "Space":
        """Construct the space.

        Raises:
            InputError: If the space's decisions are missing or invalid.
        """
        space = self.get_space_class()(self)
        if not hasattr(space, "decisions"):
            raise InputError(f"{self.kind} must set `decisions`, as a class attribute or in __init__")
        validate_decision_list(space.decisions)
        return space

    def resolve_references(
        self, baselines: Sequence[Any], get_best_architecture: Callable[[str], Architecture]
    ) -> tuple[Self, list[Any]]:
        """Replace names of architectures by the architectures themselves. By default a space has no such names.

        Args:
            baselines: The job file's `baselines`.
            get_best_architecture: Returns the best architecture of the job with the given name.

        Returns:
            The resolved settings and the resolved baselines.
        """
        return self, list(baselines)

    def validate_complete(self) -> None:
        """Raise ValueError if a setting that the task could have supplied is still missing."""

    @override
    def __reduce__(self) -> tuple[Any, ...]:
        # Another process can import a `file.py:Class` kind only through the registry, not by its module name.
        return parse_space_settings, (self.model_dump(),)


class Space(ABC):
    """A set of architectures, defined by a sequence of decisions.

    A subclass sets `decisions`, as a class attribute or in `__init__`. The journal stores tokens, so the order of the
    decisions and of their values must not change while a job of this space may be resumed.

    Args:
        settings: An instance of `settings_class`.

    Attributes:
        settings_class: Validates the job file's `space` section.
        supports_uniform_initial_design: Whether architectures that have one value throughout each group of decisions
            are useful first trials.
    """

    settings_class: ClassVar[type[SpaceSettings]] = SpaceSettings
    supports_uniform_initial_design: bool = True
    decisions: Sequence[Decision]

    def __init__(self, settings: SpaceSettings) -> None:
        self.settings = settings

    @abstractmethod
    def format_architecture(self, architecture: Architecture) -> str:
        """Describe `architecture` on one line. It may be a baseline, which need not lie in the space."""

    @abstractmethod
    def to_graph(self, architecture: Architecture) -> ArchitectureGraph | None:
        """Return the graph that the report draws for `architecture`, or None to have its values tabulated."""

    def to_architecture(self, decision_values: Mapping[str, Any]) -> Architecture:
        """Build an architecture from the values of the decisions. By default it is the mapping itself.

        Args:
            decision_values: By decision name, in the order of the decisions. Unused decisions are absent.
        """
        return dict(decision_values)

    def to_decision_values(self, architecture: Architecture) -> Mapping[str, Any]:
        """Invert `to_architecture`. Entries for decisions that do not apply are ignored."""
        return architecture

    def get_chart_groups(self) -> list[list[int]]:
        """Return, for each panel of the report's chart of choices, the indices of the decisions that it counts."""
        return group_decisions(self.decisions)

    def count_active_decisions(self, architecture_count: int) -> int:
        """Return how many leading decisions are searched after `architecture_count` architectures were proposed.

        A space that grows during the search overrides this method and `list_valid_decision_counts`.
        """
        return len(self.decisions)

    def list_valid_decision_counts(self) -> list[int]:
        """Return every value that `count_active_decisions` can return."""
        return [len(self.decisions)]

    def is_complete(self, tokens: Tokens) -> bool:
        """Return whether `tokens` sets exactly the applicable decisions of a prefix that a proposal may have."""
        used_indices = [index for index, token in enumerate(tokens) if token != UNUSED]
        applicable_indices = [index for index, decision in enumerate(self.decisions) if decision.is_applicable(tokens)]
        for active_decision_count in self.list_valid_decision_counts():
            if used_indices == [index for index in applicable_indices if index < active_decision_count]:
                return True
        return False

    def decode(self, tokens: Sequence[int]) -> Architecture:
        """Return the architecture that `tokens` encodes. There must be one token for each decision."""
        decision_values = {
            decision.name: decision.values[token]
            for decision, token in zip(self.decisions, tokens, strict=True)
            if token != UNUSED
        }
        return self.to_architecture(decision_values)

    def encode(self, architecture: Architecture) -> Tokens:
        """Return the tokens of `architecture`, with UNUSED for each decision that it lacks or that does not apply.

        Raises:
            InputError: If `architecture` is malformed or has a value that is not in its decision's `values`.
        """
        try:
            decision_values = self.to_decision_values(architecture)
        except (KeyError, TypeError, IndexError, ValueError) as error:
            raise InputError(f"{json.dumps(architecture, default=repr)} is not in this space ({error})") from error
        tokens: list[int] = []
        for decision in self.decisions:
            if decision.name in decision_values and decision.is_applicable(tokens):
                tokens.append(decision.get_token(decision_values[decision.name]))
            else:
                tokens.append(UNUSED)
        return tuple(tokens)

    @cached_property
    def value_counts(self) -> TokenBatch:
        """The number of values of each decision, with shape (decision_count,)."""
        return np.array([len(decision.values) for decision in self.decisions])

    @cached_property
    def size(self) -> int:
        """The number of distinct architectures."""
        return self.count_architectures(len(self.decisions))

    def count_architectures(self, active_decision_count: int) -> int:
        """Count the distinct assignments of values to the first `active_decision_count` decisions."""
        decisions = self.decisions[:active_decision_count]
        # Each decision depends on at most one earlier decision, so the conditions form a forest of trees.
        # subtree_counts[i][t] counts the assignments to the decisions that depend on decision i when it has token t.
        subtree_counts = [[1] * len(decision.values) for decision in decisions]
        root_counts = []
        for index in reversed(range(active_decision_count)):
            count = sum(subtree_counts[index])
            condition = decisions[index].condition
            if condition is None:
                root_counts.append(count)
                continue
            for token in condition.tokens:
                subtree_counts[condition.index][token] *= count
        return math.prod(root_counts)

    def enumerate_tokens(self, active_decision_count: int) -> Iterator[Tokens]:
        """Yield each assignment of values to the first `active_decision_count` decisions, in lexicographic order."""
        padding = (UNUSED,) * (len(self.decisions) - active_decision_count)
        stack: list[Tokens] = [()]
        while stack:
            prefix = stack.pop()
            if len(prefix) == active_decision_count:
                yield prefix + padding
                continue
            decision = self.decisions[len(prefix)]
            next_tokens = range(len(decision.values)) if decision.is_applicable(prefix) else [UNUSED]
            stack.extend((*prefix, token) for token in reversed(next_tokens))

    def sample_tokens(self, count: int, active_decision_count: int, rng: np.random.Generator) -> TokenBatch:
        """Return `count` rows with uniformly sampled values for the first `active_decision_count` decisions."""
        return self.complete_tokens(np.full((count, len(self.decisions)), UNUSED), active_decision_count, rng)

    def complete_tokens(self, tokens: TokenBatch, active_decision_count: int, rng: np.random.Generator) -> TokenBatch:
        """Return a valid copy of `tokens`.

        Among the first `active_decision_count` decisions, an applicable one whose token is UNUSED gets a random token.
        Inapplicable decisions and all later decisions become UNUSED.
        """
        random_tokens = rng.integers(self.value_counts, size=tokens.shape)
        completed = np.where(tokens == UNUSED, random_tokens, tokens)
        completed[:, active_decision_count:] = UNUSED
        for index, decision in enumerate(self.decisions[:active_decision_count]):
            if decision.condition:
                is_applicable = np.isin(completed[:, decision.condition.index], decision.condition.tokens)
                completed[~is_applicable, index] = UNUSED
        return completed

    def mutate_tokens(self, tokens: TokenBatch, active_decision_count: int, rng: np.random.Generator) -> TokenBatch:
        """Return a copy of `tokens` with one random decision of each row changed, passed through `complete_tokens`."""
        is_mutable = (tokens != UNUSED) & (self.value_counts > 1)
        rows = np.arange(len(tokens))
        # The maximum of independent random keys selects one mutable decision of each row uniformly.
        random_keys = np.where(is_mutable, rng.random(tokens.shape), 0)
        columns = random_keys.argmax(axis=1)
        value_counts = self.value_counts[columns]
        # An offset from 1 to value_count - 1 changes the token. The minimum of 2 keeps that range non-empty.
        offsets = rng.integers(1, np.maximum(value_counts, 2))
        mutated = tokens.copy()
        mutated[rows, columns] = (tokens[rows, columns] + offsets) % value_counts
        return self.complete_tokens(mutated, active_decision_count, rng)


@dataclass(frozen=True)
class NetworkSpec:
    """What a task requires of a feed-forward network.

    Attributes:
        input_shape: The shape of one example, without the batch axis: (channels, height, width) for an image.
        output_count: The number of outputs for each example, such as one logit for each class.
        norm_epsilon: The epsilon of normalization layers.
    """

    input_shape: tuple[int, ...]
    output_count: int
    norm_epsilon: float = 1e-5


class FeedForwardSpace(Space):
    """A space of networks that map a batch of examples to a batch of output vectors.

    Attributes:
        builds_static_models: Whether every network can be deep-copied, captured as a CUDA graph, converted to
            channels-last and constructed on the meta device. Tasks use those optimizations only if so.
    """

    builds_static_models: ClassVar[bool] = False

    @abstractmethod
    def build_network(self, architecture: Architecture, spec: NetworkSpec) -> "nn.Module":
        """Build an untrained network that maps (batch_size, *spec.input_shape) to (batch_size, spec.output_count)."""


class RecurrentSpace(Space):
    """A space of recurrent cells, which tasks stack into sequence models.

    Attributes:
        builds_static_models: Whether every cell can be deep-copied, captured as a CUDA graph and constructed on the
            meta device. Tasks use those optimizations only if so.
    """

    builds_static_models: ClassVar[bool] = False

    @abstractmethod
    def build_cell(self, architecture: Architecture, width: int, init_scale: float) -> "RecurrentCell":
        """Build an untrained cell.

        Args:
            architecture: The cell to build.
            width: The size of the cell's input, hidden state and cell state.
            init_scale: Weights should be initialized uniformly in [-init_scale, init_scale].
        """
