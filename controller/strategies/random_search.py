"""Random search."""

from typing import override

from archwright.controller.messages import Proposal
from archwright.controller.strategies.base import PROPOSAL_SEED_LABEL, Strategy


class RandomStrategy(Strategy):
    """Samples each decision uniformly, and rejects architectures that already have a trial."""

    uses_results = False

    @override
    def create_proposal(self, count: int, proposal_id: int) -> Proposal:
        rng = self.create_rng(PROPOSAL_SEED_LABEL, proposal_id)
        return Proposal(self.sample_unseen(count, rng))
