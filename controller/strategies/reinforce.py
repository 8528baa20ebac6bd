"""The strategy of Zoph and Le (2017): an LSTM policy, trained by REINFORCE on the trials' rewards."""

from collections.abc import Sequence
from typing import override

import numpy as np

from archwright.controller.config import SearchSettings
from archwright.controller.messages import ParameterServer, PolicyUpdateBatch, Proposal, ShardWeights
from archwright.controller.strategies.base import PROPOSAL_SEED_LABEL
from archwright.controller.strategies.policy.base import PolicyStrategy
from archwright.search_spaces.base import Space, to_token_tuples


class ReinforceStrategy(PolicyStrategy):
    """Samples a batch from the policy, and pushes one gradient when all of the batch's trials have finished."""

    learns_from_rewards = True
    requires_full_batches = True
    allows_concurrent_proposals = True
    default_lr = 0.003
    default_entropy_weight = 0.1

    def __init__(self, space: Space, search: SearchSettings, parameter_server: ParameterServer) -> None:
        super().__init__(space, search, parameter_server)
        self._weights_by_proposal_id: dict[int, Sequence[ShardWeights]] = {}

    @override
    def create_proposal(self, count: int, proposal_id: int) -> Proposal:
        rng = self.create_rng(PROPOSAL_SEED_LABEL, proposal_id)
        self.policy.pull_weights()
        self._weights_by_proposal_id[proposal_id] = self.policy.shard_weights
        samples = self.policy.sample_tokens(count, self.active_decision_count, rng)
        fallback_samples = []
        if not self.filter_unseen(samples):
            fallback_samples = self.sample_unseen_from_policy(count, rng)
        return Proposal(
            samples=to_token_tuples(samples),
            requires_gradient=True,
            fallback_samples=fallback_samples,
            entropy=self.policy.compute_mean_entropy(samples),
        )

    @override
    def apply_update(self, batch: PolicyUpdateBatch) -> None:
        sampling_weights = self._weights_by_proposal_id.pop(batch.proposal_id, None)
        if sampling_weights is None:  # For example, the replica that sampled the batch has been replaced.
            self.policy.pull_weights()
        else:
            self.policy.load_weights(sampling_weights)
        self.policy.push_gradient(np.array(batch.samples), np.array(batch.advantages), batch.id)
