"""A minimal third-party strategy, which tests load by file name and through an entry point."""

from itertools import islice

from archwright.controller.messages import Proposal
from archwright.controller.strategies.base import Strategy


class GridStrategy(Strategy):
    """Proposes the architectures in lexicographic order of their tokens."""

    def create_proposal(self, count, proposal_id):
        all_tokens = self.space.enumerate_tokens(self.active_decision_count)
        unseen_tokens = (tokens for tokens in all_tokens if tokens not in self.seen)
        return Proposal(list(islice(unseen_tokens, count)))
