"""The record of a search: its trials, their results, and the policy updates that follow from them."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from archwright.controller.config import SearchSettings
from archwright.controller.messages import Observation, PolicyUpdateBatch, Proposal
from archwright.controller.ranking import RankKey, get_rank_key
from archwright.controller.strategies.policy.rewards import AdvantageEstimator
from archwright.core.states import FailureKind, TrialState
from archwright.search_spaces.base import Architecture, Tokens

_UNFINISHED_STATES = (TrialState.QUEUED, TrialState.RUNNING)


@dataclass(eq=False)
class Trial:
    """The training and evaluation of one architecture."""

    id: int
    tokens: Tokens
    state: TrialState = TrialState.QUEUED
    score: float | None = None
    metrics: dict[str, Any] = field(default_factory=dict)
    curve: list[float] = field(default_factory=list)
    """The score after each reported epoch."""
    constraint_ratio: float | None = None
    """The largest ratio of a cost to its limit. None in a job without limits."""
    error: str | None = None
    failure_kind: FailureKind | None = None
    seconds: float = 0.0
    """The running time, summed over all attempts."""
    architecture: Architecture = field(default_factory=dict)
    """The decoded `tokens`. `TrialHistory` has no space, so its caller sets this and `description`."""
    description: str = ""
    """The architecture, formatted as one line."""

    @property
    def is_finished(self) -> bool:
        """Whether the trial is done, pruned, failed or rejected."""
        return self.state not in _UNFINISHED_STATES


@dataclass
class _PendingBatch:
    """The trials of a proposal that requires a gradient, until they have all finished."""

    replica_index: int
    proposal_id: int
    trials: list[Trial]


class TrialHistory:
    """Assigns trials to proposed architectures, and derives observations and policy updates from their results.

    It uses no clock and no I/O, so the same sequence of calls always produces the same state.

    Args:
        search: Provides the goal, the soft cost and the reward.
        budget: The maximum number of trials, excluding rejected trials.

    Attributes:
        trials: Every trial by its tokens, in order of id.
        observations: The append-only log of queued and finished trials.
        policy_updates: The append-only log of finished batches that require a gradient.
        result_count: The number of finished trials, including rejected trials.
    """

    def __init__(self, search: SearchSettings, budget: float = math.inf) -> None:
        self.search = search
        self.budget = budget
        self.trials: dict[Tokens, Trial] = {}
        self.observations: list[Observation] = []
        self.policy_updates: list[PolicyUpdateBatch] = []
        self.result_count = 0
        self._rejected_count = 0
        self._batch_count = 0
        self._advantage_estimator = AdvantageEstimator(search.reward, search.controller.baseline_decay)
        self._pending_batch_by_id: dict[int, _PendingBatch] = {}
        self._batch_ids_by_trial_id: dict[int, list[int]] = defaultdict(list)

    @property
    def remaining_budget(self) -> float:
        """The number of trials that may still be created."""
        return self.budget - (len(self.trials) - self._rejected_count)

    def register_proposal(self, proposal: Proposal, replica_index: int, proposal_id: int) -> list[Trial]:
        """Register the proposal's samples and, if none of them is new, its fallback samples.

        Returns:
            The new trials.
        """
        new_trials = self.register_batch(proposal.samples, proposal.requires_gradient, replica_index, proposal_id)
        return new_trials or self.register_batch(proposal.fallback_samples, requires_gradient=False)

    def register_batch(
        self, samples: Iterable[Tokens], requires_gradient: bool, replica_index: int = 0, proposal_id: int = 0
    ) -> list[Trial]:
        """Create a queued trial for each unseen sample, until the budget is exhausted.

        Args:
            samples: A sample that already has a trial reuses it. An unseen sample beyond the budget is dropped.
            requires_gradient: Whether to append to `policy_updates` when the samples' trials have all finished.
            replica_index: The replica that will compute that gradient.
            proposal_id: Identifies the weights from which the replica sampled.

        Returns:
            The new trials.
        """
        batch_trials = []
        new_trials = []
        for tokens in samples:
            if tokens not in self.trials and self.remaining_budget > 0:
                new_trials.append(self._create_trial(tokens))
            if tokens in self.trials:
                batch_trials.append(self.trials[tokens])
        self._batch_count += 1
        if requires_gradient and batch_trials:
            self._add_pending_batch(self._batch_count, _PendingBatch(replica_index, proposal_id, batch_trials))
        return new_trials

    def finish_trial(self, trial: Trial) -> None:
        """Record the result that the caller has written into `trial`. Call this once per trial."""
        self.result_count += 1
        if trial.state == TrialState.REJECTED:
            self._rejected_count += 1
        self.observations.append(self.get_observation(trial))
        for batch_id in self._batch_ids_by_trial_id.pop(trial.id, ()):
            self._close_batch_if_finished(batch_id)

    def flush_stale_batches(self, max_age: int = 0) -> None:
        """Create policy updates from the finished trials of old batches, without waiting for their other trials.

        Args:
            max_age: A batch is stale once this many later batches have been registered.
        """
        for batch_id, batch in self._pending_batch_by_id.items():
            if self._batch_count - batch_id < max_age:
                break
            finished_trials = [trial for trial in batch.trials if trial.is_finished]
            if finished_trials:
                batch.trials = [trial for trial in batch.trials if not trial.is_finished]
                self._append_policy_update(batch, finished_trials)

    def get_observation(self, trial: Trial) -> Observation:
        """Return the current state of `trial`, with its scores converted to objective values."""
        curve = tuple(self.compute_objective(score, trial) for score in trial.curve)
        objective_value = None if trial.score is None else self.compute_objective(trial.score, trial)
        return Observation(trial.tokens, trial.state, curve, objective_value, trial.constraint_ratio)

    def compute_objective(self, score: float, trial: Trial) -> float:
        """Return `score`, signed so that higher is better and adjusted by the soft cost in `trial.metrics`, if any."""
        signed_score = -score if self.search.goal == "min" else score
        soft_cost = self.search.cost
        if soft_cost is None:
            return signed_score
        cost = trial.metrics.get(soft_cost.metric)
        if not (isinstance(cost, int | float) and cost > 0):
            return signed_score
        factor = math.pow(cost / soft_cost.target, soft_cost.weight)
        # A factor below 1 must lower the objective value, whatever its sign.
        if signed_score > 0:
            return signed_score * factor
        return signed_score / factor

    def get_rank_key(self, trial: Trial) -> RankKey:
        """Return a key that sorts trials from worst to best."""
        return get_rank_key(self.get_observation(trial))

    def _create_trial(self, tokens: Tokens) -> Trial:
        trial = Trial(id=len(self.trials) + 1, tokens=tokens)
        self.trials[tokens] = trial
        self.observations.append(Observation(tokens, TrialState.QUEUED))
        return trial

    def _add_pending_batch(self, batch_id: int, batch: _PendingBatch) -> None:
        self._pending_batch_by_id[batch_id] = batch
        for trial in batch.trials:
            if not trial.is_finished:
                self._batch_ids_by_trial_id[trial.id].append(batch_id)
        self._close_batch_if_finished(batch_id)

    def _close_batch_if_finished(self, batch_id: int) -> None:
        batch = self._pending_batch_by_id.get(batch_id)
        if batch is not None and all(trial.is_finished for trial in batch.trials):
            del self._pending_batch_by_id[batch_id]
            self._append_policy_update(batch, batch.trials)

    def _append_policy_update(self, batch: _PendingBatch, trials: list[Trial]) -> None:
        observations = [self.get_observation(trial) for trial in trials]
        update = PolicyUpdateBatch(
            id=len(self.policy_updates),
            replica_index=batch.replica_index,
            proposal_id=batch.proposal_id,
            samples=[trial.tokens for trial in trials],
            advantages=self._advantage_estimator.estimate_advantages(observations),
        )
        self.policy_updates.append(update)
