"""The interface of a search strategy, and the state that all strategies share."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import ClassVar

import numpy as np

from archwright.controller.config import SearchSettings
from archwright.controller.messages import Observation, ParameterServer, PolicyUpdateBatch, Proposal
from archwright.core.seeding import derive_seed
from archwright.core.states import TrialState
from archwright.search_spaces.base import Space, TokenBatch, Tokens, to_token_tuples

# Stored format: this label is hashed into seeds, so another value changes every seeded search.
PROPOSAL_SEED_LABEL = "propose"

# Rejection sampling draws up to 4 uniform batches, each of 4 * count + 60 architectures.
_UNIFORM_BATCH_COUNT = 4
_UNIFORM_OVERSAMPLING = 4
_UNIFORM_EXTRA_SAMPLES = 60


class Strategy(ABC):
    """Proposes architectures, as tokens, from the results so far. It has no access to models.

    A subclass implements `create_proposal`. A job may run several instances, and replaces one whose process exits. So
    all state must derive from the observations or the parameter server, and all randomness from `create_rng`.

    Args:
        space: The search space.
        search: The job's `search` section.
        parameter_server: Holds the policy's weights. Usable only if `uses_policy` is true, and not in the constructor.

    Attributes:
        seen: The architectures that have a trial, in any state.
        pending: The architectures whose trials have not finished, as an insertion-ordered set.
        results: The finished trials, in order of completion.
    """

    uses_results: ClassVar[bool] = True
    """Whether proposals depend on scores. If not, the Tune searcher samples from Tune's own distributions instead."""
    uses_policy: ClassVar[bool] = False
    """Whether the strategy trains the LSTM policy, and so needs a parameter server."""
    learns_from_rewards: ClassVar[bool] = False
    """Whether `apply_update` also receives the results of architectures that `Searcher.ask` did not propose."""
    requires_full_batches: ClassVar[bool] = False
    """Whether every proposal has `samples` architectures, regardless of the number of idle workers."""
    allows_concurrent_proposals: ClassVar[bool] = False
    """Whether replicas may propose at the same time. If not, each proposal has observed all earlier proposals."""
    has_background_work: ClassVar[bool] = False
    """Whether `run_background_work` is to be called."""
    default_lr: ClassVar[float] = 0.02
    """The default of `search.controller.optimizer.lr`."""
    default_entropy_weight: ClassVar[float] = 0.3
    """The default of `search.controller.entropy`."""

    def __init__(self, space: Space, search: SearchSettings, parameter_server: ParameterServer) -> None:
        self.space = space
        self.search = search
        self.seen: set[Tokens] = set()
        self.pending: dict[Tokens, None] = {}
        self.results: list[Observation] = []

    @property
    def active_decision_count(self) -> int:
        """The number of leading decisions that a proposal sets. It increases over time in a space that grows."""
        return self.space.count_active_decisions(len(self.seen))

    @abstractmethod
    def create_proposal(self, count: int, proposal_id: int) -> Proposal:
        """Return the next batch of architectures.

        Args:
            count: The maximum number of samples.
            proposal_id: Unique within a job. Pass it to `create_rng`.
        """

    def add_observations(self, observations: Sequence[Observation]) -> None:
        """Update `seen`, `pending` and `results`. A method that overrides this must call it."""
        for observation in observations:
            self.seen.add(observation.tokens)
            if observation.state == TrialState.QUEUED:
                self.pending[observation.tokens] = None
            else:
                self.pending.pop(observation.tokens, None)
                self.results.append(observation)

    def apply_update(self, batch: PolicyUpdateBatch) -> None:
        """Learn from a finished batch. Required of a strategy whose proposals set `requires_gradient`."""
        raise NotImplementedError(f"{type(self).__name__} sets requires_gradient, so it must implement apply_update")

    def run_background_work(self, result_indices: range) -> None:
        """Do work that no worker waits for. Required of a strategy that sets `has_background_work`.

        Args:
            result_indices: The zero-based indices of the results that have arrived since the last call to any replica.
        """
        raise NotImplementedError(
            f"{type(self).__name__} sets has_background_work, so it must implement run_background_work"
        )

    def create_rng(self, *labels: object) -> np.random.Generator:
        """Return a random generator whose seed depends only on `search.seed` and on `labels`, which are JSON values."""
        return np.random.default_rng(derive_seed(self.search.seed, *labels))

    def filter_unseen(self, batch: TokenBatch) -> list[Tokens]:
        """Return the distinct rows of `batch` that have no trial, in order."""
        return [tokens for tokens in dict.fromkeys(to_token_tuples(batch)) if tokens not in self.seen]

    def sample_unseen(
        self, count: int, rng: np.random.Generator, preferred_batches: Iterable[TokenBatch] = ()
    ) -> list[Tokens]:
        """Return up to `count` distinct architectures that have no trial, and none only if the space is exhausted.

        Args:
            count: The maximum number of architectures.
            rng: The random generator for uniform sampling.
            preferred_batches: Tried in order before uniform samples. The result comes from the first batch that has
                an unseen row, and an iterator is not advanced beyond that batch.
        """
        for batch in chain(preferred_batches, self._iterate_uniform_batches(count, rng)):
            unseen = self.filter_unseen(batch)
            if unseen:
                return unseen[:count]
        # Hundreds of uniform samples have all been seen, so the space is small enough to enumerate.
        all_tokens = self.space.enumerate_tokens(self.active_decision_count)
        return list(islice((tokens for tokens in all_tokens if tokens not in self.seen), count))

    def _iterate_uniform_batches(self, count: int, rng: np.random.Generator) -> Iterator[TokenBatch]:
        batch_size = _UNIFORM_OVERSAMPLING * count + _UNIFORM_EXTRA_SAMPLES
        for _ in range(_UNIFORM_BATCH_COUNT):
            yield self.space.sample_tokens(batch_size, self.active_decision_count, rng)
