"""Regularized evolution (Real et al., 2019)."""

from collections.abc import Iterator
from typing import override

import numpy as np

from archwright.controller.messages import Proposal
from archwright.controller.ranking import get_rank_key
from archwright.controller.strategies.base import PROPOSAL_SEED_LABEL, Strategy
from archwright.search_spaces.base import TokenBatch

POPULATION_SIZE = 20
TOURNAMENT_SIZE = 5
_OVERSAMPLING = 16
"""Offspring per requested sample, since many of them already have a trial."""
_MAX_MUTATIONS = 2


class EvolutionStrategy(Strategy):
    """Mutates the winners of tournaments among the most recent results. The initial population is random."""

    @override
    def create_proposal(self, count: int, proposal_id: int) -> Proposal:
        rng = self.create_rng(PROPOSAL_SEED_LABEL, proposal_id)
        if len(self.seen) < POPULATION_SIZE or not self.results:
            return Proposal(self.sample_unseen(count, rng))
        offspring_batches = self._iterate_offspring(_OVERSAMPLING * count, rng)
        return Proposal(self.sample_unseen(count, rng, offspring_batches))

    def _iterate_offspring(self, batch_size: int, rng: np.random.Generator) -> Iterator[TokenBatch]:
        """Yield a batch of tournament winners with one mutation each, then a batch with two."""
        ranked_results = sorted(self.results[-POPULATION_SIZE:], key=get_rank_key)
        population = np.array([result.tokens for result in ranked_results])
        for mutation_count in range(1, _MAX_MUTATIONS + 1):
            # The population is sorted from worst to best, so the highest index wins a tournament.
            winner_indices = rng.integers(len(population), size=(batch_size, TOURNAMENT_SIZE)).max(axis=1)
            offspring = population[winner_indices]
            for _ in range(mutation_count):
                offspring = self.space.mutate_tokens(offspring, self.active_decision_count, rng)
            yield offspring
