"""The initial design: the architectures that are trained before the surrogate model has any data."""

import numpy as np

from archwright.search_spaces.base import Space, TokenBatch, group_decisions

INITIAL_DESIGN_SIZE = 4


def create_initial_design(space: Space, active_decision_count: int, rng: np.random.Generator) -> TokenBatch:
    """Return a stratified sample, in which each decision takes as many different values as possible.

    If the space supports it, the decisions of a group have the same value within each architecture: for example, all
    layers have one filter size. This lets the surrogate model estimate each value's main effect.

    Args:
        space: The search space.
        active_decision_count: The number of leading decisions to set.
        rng: The random generator.

    Returns:
        Tokens of shape (INITIAL_DESIGN_SIZE, decision_count). In a small space, rows may repeat.
    """
    decision_count = len(space.decisions)
    if space.supports_uniform_initial_design:
        groups = group_decisions(space.decisions)
    else:
        groups = [[index] for index in range(decision_count)]
    design = np.empty((INITIAL_DESIGN_SIZE, decision_count), dtype=np.int64)
    for group in groups:
        shuffled_tokens = rng.permutation(space.value_counts[group[0]])
        group_tokens = np.resize(shuffled_tokens, INITIAL_DESIGN_SIZE)  # Cycles if there are too few values.
        design[:, group] = rng.permutation(group_tokens)[:, None]
    return space.complete_tokens(design, active_decision_count, rng)
