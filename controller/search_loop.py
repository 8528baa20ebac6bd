"""The scheduling of a search's work for its replicas, shared by `Searcher` and jobs."""

from archwright.controller.history import TrialHistory
from archwright.controller.messages import PolicyUpdateBatch, ProposalRequest
from archwright.controller.strategies.base import Strategy


class SearchLoop:
    """Turns a growing `TrialHistory` into work for replicas, and issues each item once.

    It does no I/O. In each iteration the caller:

    1. passes the batches from `take_policy_updates` to `Replica.apply_update`;
    2. passes the request from `create_request` to `Replica.create_proposal`;
    3. passes the proposal to `TrialHistory.register_proposal`.

    A job runs the work from `take_background_work` after step 3, while its workers train. `Searcher` has no idle time,
    so it runs that work within step 2, where it improves the proposal.

    Args:
        history: The search's trials. The caller registers proposals and results in it.
        strategy_class: Provides the class attributes that determine batch sizes, concurrency and background work.
        samples: The maximum number of architectures in one proposal.
        first_proposal_id: For a resumed job, one more than the highest id that it has used.
        first_background_index: For a resumed job, the number of results whose background work is not to be repeated.
    """

    def __init__(
        self,
        history: TrialHistory,
        strategy_class: type[Strategy],
        samples: int,
        first_proposal_id: int = 0,
        first_background_index: int = 0,
    ) -> None:
        self._history = history
        self._strategy_class = strategy_class
        self._max_batch_size = samples
        self._next_proposal_id = first_proposal_id
        self._background_cursor = first_background_index
        self._update_cursor = 0
        self._observation_cursor_by_actor: dict[int, int] = {}

    @property
    def allows_concurrent_proposals(self) -> bool:
        """Whether a request may be sent while another has not been answered."""
        return self._strategy_class.allows_concurrent_proposals

    def take_policy_updates(self) -> list[PolicyUpdateBatch]:
        """Return the history's policy updates that no earlier call has returned."""
        batches = self._history.policy_updates[self._update_cursor :]
        self._update_cursor += len(batches)
        return batches

    def create_request(self, actor_index: int, needed_count: int) -> ProposalRequest:
        """Create the next proposal request, with the observations that its recipient has not yet received.

        Args:
            actor_index: Identifies the `Replica` object that will receive the request.
            needed_count: The number of architectures that could start training now.
        """
        cursor = self._observation_cursor_by_actor.get(actor_index, 0)
        observations = self._history.observations[cursor:]
        self._observation_cursor_by_actor[actor_index] = cursor + len(observations)
        request = ProposalRequest(self._next_proposal_id, self._get_batch_size(needed_count), observations)
        self._next_proposal_id += 1
        return request

    def take_background_work(self, result_count: int) -> range:
        """Return the indices below `result_count` that no earlier call has returned.

        Returns:
            The argument for `Replica.run_background_work`. Empty if the strategy has no background work.
        """
        if not self._strategy_class.has_background_work or result_count <= self._background_cursor:
            return range(0)
        result_indices = range(self._background_cursor, result_count)
        self._background_cursor = result_count
        return result_indices

    def reset_actor(self, actor_index: int) -> None:
        """Make the actor's next request include every observation. Call this after replacing its `Replica`."""
        self._observation_cursor_by_actor.pop(actor_index, None)

    def _get_batch_size(self, needed_count: int) -> int:
        if self._strategy_class.requires_full_batches:
            return self._max_batch_size
        # Proposing only what is needed now lets later proposals use more results.
        return min(needed_count, self._max_batch_size)
