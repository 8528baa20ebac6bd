"""The ask-and-tell interface: a search in the calling process, without Ray or a store."""

import math
from collections import deque
from collections.abc import Mapping
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from archwright.controller.config import DEFAULT_STRATEGY, MAX_SAMPLES, SearchSettings
from archwright.controller.goals import Goal
from archwright.controller.history import TrialHistory
from archwright.controller.local_parameter_server import LocalParameterServer
from archwright.controller.replica import Replica
from archwright.controller.search_loop import SearchLoop
from archwright.core.errors import InputError
from archwright.core.settings import parse_settings
from archwright.core.states import TrialState
from archwright.search_spaces.base import Architecture, Space, Tokens
from archwright.search_spaces.registry import parse_space_settings

MAX_BATCH_AGE = 64
"""After this many later batches, a batch's gradient is computed without the scores that `tell` has not received."""
_EXTERNAL_PROPOSAL_ID = -1
"""The proposal id of an architecture that `tell` receives but `ask` did not propose. No proposal has this id."""


class Searcher:
    """Proposes architectures with `ask`, and receives their scores from `tell`, in any order.

    Calling `tell` for a proposed architecture is optional.

    Args:
        space: A mapping from each decision's name to its values or range, or a job file's `space` section.
        strategy: "guided", "reinforce", "evolution", "random", an installed plugin's name, or `file.py:Class`.
        seed: Seeds the strategy.
        goal: "max" if higher scores are better, or "min". Required.
        samples: The maximum number of architectures in one proposal, which is the batch size of `reinforce`.
        **settings: Other keys of a job file's `search` section.

    Attributes:
        space: The search space.
        parameter_server: Holds the policy's weights. It has no shard if the strategy uses no policy.

    Raises:
        InputError: If an argument is invalid.
    """

    def __init__(
        self,
        space: Mapping[str, Any],
        strategy: str = DEFAULT_STRATEGY,
        seed: int = 0,
        goal: Goal | None = None,
        samples: int = 8,
        **settings: Any,
    ) -> None:
        self.space = _build_space(space)
        if goal is None:
            raise InputError('Searcher needs goal="max" if higher scores are better, or goal="min" for a loss or error')
        if not isinstance(samples, int | np.integer) or not 1 <= samples <= MAX_SAMPLES:
            raise InputError(f"samples must be an integer from 1 to {MAX_SAMPLES}, got {samples!r}")
        search = parse_settings(SearchSettings, {"strategy": strategy, "seed": seed, "goal": goal} | settings)
        self._strategy_class = search.get_strategy_class()
        self.parameter_server = _create_parameter_server(self.space, search, samples)
        self._replica = Replica(self.space, search, self.parameter_server)
        self._history = TrialHistory(search)
        self._loop = SearchLoop(self._history, self._strategy_class, samples)
        self._queue: deque[Tokens] = deque()
        # The controller is created last, since it limits only the thread pools of libraries that are already loaded.
        self._thread_pools = ThreadpoolController()

    def ask(self, count: int = 1) -> list[Architecture]:
        """Return `count` architectures that are new to both `ask` and `tell`, or fewer if the space is exhausted."""
        architectures: list[Architecture] = []
        with self._thread_pools.limit(limits=1):  # The matrices are too small to gain from more threads.
            while len(architectures) < count:
                self._fill_queue(needed_count=count - len(architectures))
                if not self._queue:
                    break
                tokens = self._queue.popleft()
                if not self._history.trials[tokens].is_finished:  # `tell` may have scored it while it was queued.
                    architectures.append(self.space.decode(tokens))
        return architectures

    def tell(self, architecture: Architecture, score: float | None) -> None:
        """Record the score of an architecture.

        Args:
            architecture: Any architecture of the space, whether or not `ask` has returned it.
            score: Its score. None, NaN and infinity mean that its training failed.

        Raises:
            InputError: If `architecture` is not in the space or already has a result, or `score` is not a number.
        """
        tokens = self.space.encode(architecture)
        if not self.space.is_complete(tokens):
            raise InputError(f"{architecture} is not in this space: it lacks a value for some decisions")
        finite_score = _parse_score(score)
        if tokens not in self._history.trials:
            requires_gradient = self._strategy_class.learns_from_rewards
            self._history.register_batch([tokens], requires_gradient, proposal_id=_EXTERNAL_PROPOSAL_ID)
        trial = self._history.trials[tokens]
        if trial.is_finished:
            raise InputError(f"tell has already been called for the architecture {architecture}")
        trial.score = finite_score
        trial.state = TrialState.FAILED if finite_score is None else TrialState.DONE
        self._history.finish_trial(trial)

    @property
    def best(self) -> tuple[Architecture, float] | None:
        """The best architecture so far and its score, or None before the first successful result."""
        trial = max(self._history.trials.values(), key=self._history.get_rank_key, default=None)
        if trial is None or trial.score is None:
            return None
        return self.space.decode(trial.tokens), trial.score

    def _fill_queue(self, needed_count: int) -> None:
        """Run the search loop until the queue has an architecture or the space is exhausted."""
        while not self._queue and len(self._history.trials) < self.space.size:
            self._history.flush_stale_batches(MAX_BATCH_AGE)
            for batch in self._loop.take_policy_updates():
                self._replica.apply_update(batch)
            request = self._loop.create_request(actor_index=0, needed_count=needed_count)
            background_work = self._loop.take_background_work(self._history.result_count)
            proposal = self._replica.create_proposal(request, background_work)
            new_trials = self._history.register_proposal(proposal, replica_index=0, proposal_id=request.proposal_id)
            self._queue.extend(trial.tokens for trial in new_trials)


def _create_parameter_server(space: Space, search: SearchSettings, samples: int) -> LocalParameterServer:
    if not search.get_strategy_class().uses_policy:
        return LocalParameterServer()
    from archwright.controller.strategies.policy.parameter_server import Shard  # Imports torch.

    return LocalParameterServer([Shard(space, search, total_steps=search.estimate_update_count(samples))])


def _parse_score(score: Any) -> float | None:
    """Return `score` as a finite float, or None if it denotes a failure."""
    if score is None:
        return None
    if isinstance(score, str | bytes) or not hasattr(score, "__float__"):
        raise InputError(f"score must be a number or None, got {score!r:.80}")
    return float(score) if math.isfinite(score) else None


def _build_space(raw_space: Mapping[str, Any]) -> Space:
    if not isinstance(raw_space, Mapping) or not raw_space:
        raise InputError(f"space must be a dict of decisions, such as {{'width': [32, 64]}}, got {raw_space!r:.80}")
    if isinstance(raw_space.get("kind"), str):
        settings = parse_space_settings(dict(raw_space))
    else:
        choices = {name: _to_json_compatible(values) for name, values in raw_space.items()}
        settings = parse_space_settings({"kind": "choices", "choices": choices})
    try:
        settings.validate_complete()
    except ValueError as error:
        raise InputError(str(error)) from error
    return settings.build_space()


def _to_json_compatible(value: Any) -> Any:
    """Convert tuples, ranges and NumPy's arrays to lists, and NumPy's scalars to Python numbers."""
    if isinstance(value, list | tuple | range):
        return [_to_json_compatible(element) for element in value]
    if hasattr(value, "tolist"):
        return value.tolist()
    return value
