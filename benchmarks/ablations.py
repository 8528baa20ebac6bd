"""Ablations of `guided`, each with the same surrogate model but a single candidate generator."""

from typing import override

import numpy as np

from archwright.controller.strategies.guided import GuidedStrategy

EXTRA_POLICY_SAMPLE_COUNT = 768
"""Equals the number of neighbors that `guided` generates for a proposal, so that both have as many candidates."""


class LstmOnlyStrategy(GuidedStrategy):
    """Replaces the neighbors and the local search with more samples of the LSTM policy."""

    @override
    def generate_candidates(self, policy_samples, rng):
        extra_samples = self.policy.sample_tokens(EXTRA_POLICY_SAMPLE_COUNT, self.active_decision_count, rng)
        return self.filter_unseen(np.vstack([policy_samples, extra_samples]))


class MutationOnlyStrategy(GuidedStrategy):
    """Discards the samples of the LSTM policy, and does not train it."""

    has_background_work = False

    @override
    def generate_candidates(self, policy_samples, rng):
        empty_batch = policy_samples[:0]
        return super().generate_candidates(empty_batch, rng)
