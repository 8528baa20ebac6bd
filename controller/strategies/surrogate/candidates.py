"""Candidate generators, which search a discrete space for high acquisition values."""

from collections.abc import Callable

import numpy as np

from archwright.controller.strategies.surrogate.encoding import FloatArray
from archwright.search_spaces.base import Space, TokenBatch, Tokens

NEIGHBORS_PER_PARENT = 48
LOCAL_SEARCH_STEPS = 2
LOCAL_SEARCH_BEAM_WIDTH = 4


def generate_neighbors(
    space: Space, parents: TokenBatch, active_decision_count: int, rng: np.random.Generator
) -> TokenBatch:
    """Return `NEIGHBORS_PER_PARENT` random single-decision mutations of each row of `parents`.

    Args:
        space: The search space.
        parents: Shape (parent_count, decision_count).
        active_decision_count: The number of leading decisions that the neighbors set.
        rng: The random generator for the mutations.
    """
    return space.mutate_tokens(parents.repeat(NEIGHBORS_PER_PARENT, axis=0), active_decision_count, rng)


def run_local_search(
    initial_candidates: TokenBatch,
    get_neighbors: Callable[[TokenBatch], TokenBatch],
    evaluate_batch: Callable[[TokenBatch], FloatArray],
    filter_unseen: Callable[[TokenBatch], list[Tokens]],
) -> list[Tokens]:
    """Run a beam search that repeatedly adds the neighbors of the best candidates.

    Args:
        initial_candidates: The starting points, shape (candidate_count, decision_count).
        get_neighbors: Returns neighbors of the rows of a batch.
        evaluate_batch: Returns the acquisition value of each row of a batch.
        filter_unseen: Returns the distinct rows of a batch that have no trial.

    Returns:
        Every unseen candidate that was evaluated, in order of decreasing acquisition value.
    """
    value_by_candidate: dict[Tokens, float] = {}

    def add_and_rank_candidates(batch: TokenBatch) -> list[Tokens]:
        new_candidates = [tokens for tokens in filter_unseen(batch) if tokens not in value_by_candidate]
        if new_candidates:
            values = evaluate_batch(np.array(new_candidates)).tolist()
            value_by_candidate.update(zip(new_candidates, values, strict=True))
        return sorted(value_by_candidate, key=value_by_candidate.__getitem__, reverse=True)

    ranked_candidates = add_and_rank_candidates(initial_candidates)
    if not ranked_candidates:
        return []
    for _ in range(LOCAL_SEARCH_STEPS):
        beam = np.array(ranked_candidates[:LOCAL_SEARCH_BEAM_WIDTH])
        ranked_candidates = add_and_rank_candidates(get_neighbors(beam))
    return ranked_candidates
