"""A controller replica: one instance of the strategy, driven by the search loop's messages."""

import operator
from collections.abc import Iterable
from dataclasses import replace

from archwright.controller.config import STRATEGIES, SearchSettings
from archwright.controller.messages import ParameterServer, PolicyUpdateBatch, Proposal, ProposalRequest
from archwright.core.errors import InputError
from archwright.search_spaces.base import UNUSED, Space, Tokens


class Replica:
    """Runs the strategy that `search.strategy` names, and checks the proposals of a plugin's strategy.

    All of a replica's state can be rebuilt from the observations and the parameter server, so it can be replaced.

    Args:
        space: The search space.
        search: The job's `search` section.
        parameter_server: Holds the policy's weights. It is not called during construction, and never unless the
            strategy's `uses_policy` is true.

    Raises:
        InputError: If `search.strategy` does not name a strategy.
    """

    def __init__(self, space: Space, search: SearchSettings, parameter_server: ParameterServer) -> None:
        self._space = space
        self._strategy_name = search.strategy
        self.strategy = search.get_strategy_class()(space, search, parameter_server)

    def create_proposal(self, request: ProposalRequest, background_work: range = range(0)) -> Proposal:
        """Add the request's observations to the strategy, and return its next proposal.

        Args:
            request: From `SearchLoop.create_request`.
            background_work: Result indices whose background work runs after the observations have been added, and
                before the proposal.

        Returns:
            A proposal with at least one architecture that this replica has not observed, if the space has one.

        Raises:
            InputError: If the strategy proposes a sample that is not in the space.
        """
        self.strategy.add_observations(request.observations)
        self.run_background_work(background_work)
        proposal = self.strategy.create_proposal(request.count, request.proposal_id)
        if self._strategy_name in STRATEGIES.builtins:
            return proposal
        return self._validate_plugin_proposal(proposal, request)

    def apply_update(self, batch: PolicyUpdateBatch) -> None:
        """Compute the policy gradient of `batch`, and push it to the parameter server."""
        self.strategy.apply_update(batch)

    def run_background_work(self, result_indices: range) -> None:
        """Run the strategy's background work for a range from `SearchLoop.take_background_work`."""
        if result_indices:
            self.strategy.run_background_work(result_indices)

    def _validate_plugin_proposal(self, proposal: Proposal, request: ProposalRequest) -> Proposal:
        """Reject invalid tokens before they are journaled, and add fallback samples if no sample is unseen."""
        if not isinstance(proposal, Proposal):
            raise InputError(f"{self._strategy_name}: create_proposal must return a Proposal, got {proposal!r:.80}")
        samples = [self._validate_sample(sample) for sample in proposal.samples]
        fallback_samples = [self._validate_sample(sample) for sample in proposal.fallback_samples]
        if self.strategy.seen.issuperset([*samples, *fallback_samples]):
            rng = self.strategy.create_rng("fallback", request.proposal_id)
            fallback_samples = self.strategy.sample_unseen(request.count, rng)
        return replace(proposal, samples=samples, fallback_samples=fallback_samples)

    def _validate_sample(self, sample: Iterable[int]) -> Tokens:
        try:
            tokens = tuple(map(operator.index, sample))
        except TypeError:
            raise InputError(
                f"{self._strategy_name}: a sample must be a sequence of integer tokens, got {sample!r:.200}; "
                "space.encode(architecture) returns one"
            ) from None
        value_counts = self._space.value_counts.tolist()
        is_valid = (
            len(tokens) == len(value_counts)
            and all(UNUSED <= token < value_count for token, value_count in zip(tokens, value_counts, strict=True))
            and self._space.is_complete(tokens)
        )
        if not is_valid:
            raise InputError(
                f"{self._strategy_name}: the sample {tokens!r:.200} is not in the space, whose decisions have "
                f"{value_counts!r:.200} values; an inactive decision's token must be {UNUSED}"
            )
        return tokens
