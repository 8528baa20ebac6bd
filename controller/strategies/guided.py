"""The default strategy: Bayesian optimization with a Gaussian-process surrogate and a learned candidate generator."""

import math
from collections.abc import Sequence
from functools import partial
from typing import override

import numpy as np

from archwright.controller.config import SearchSettings
from archwright.controller.messages import Observation, ParameterServer, Proposal
from archwright.controller.strategies.base import PROPOSAL_SEED_LABEL
from archwright.controller.strategies.policy.base import PolicyStrategy
from archwright.controller.strategies.surrogate.acquisition import evaluate_acquisition, select_batch
from archwright.controller.strategies.surrogate.candidates import generate_neighbors, run_local_search
from archwright.controller.strategies.surrogate.initial_design import INITIAL_DESIGN_SIZE, create_initial_design
from archwright.core.states import TrialState
from archwright.search_spaces.base import Space, TokenBatch, Tokens

# Stored format: these labels are hashed into seeds, so other values change every seeded search.
INITIAL_DESIGN_SEED_LABEL = "opening"
POLICY_STEP_SEED_LABEL = "rehearse"

INCUMBENT_COUNT = 8
"""The number of best results (incumbents) whose neighbors are candidates."""
MAX_CANDIDATES = 256
MAX_PENDING_TRIALS = 64
"""Batch selection conditions on at most this many of the most recent unfinished trials."""

# The policy takes fewer samples and fewer steps in a space with many decisions, which bounds a proposal's cost.
_MIN_POLICY_BATCH_SIZE = 32
_MAX_POLICY_BATCH_SIZE = 128
_TOKENS_PER_POLICY_BATCH = 2048
_DECISIONS_PER_STEP_INTERVAL = 50
"""The interval between policy steps, in results, is the number of decisions divided by this, rounded up."""
_MAX_POLICY_STEPS_PER_CALL = 16


class GuidedStrategy(PolicyStrategy):
    """Proposes the candidates with the highest upper confidence bound (UCB) under the surrogate model.

    After a small initial design, each proposal has three steps:

    1. Generate candidates: samples of the LSTM policy, and neighbors of the best results.
    2. Add candidates by local search on the acquisition function.
    3. Select a batch, conditioning the posterior on the trials that have not finished.

    In the background, REINFORCE trains the policy with the acquisition function as its reward.
    """

    has_background_work = True

    def __init__(self, space: Space, search: SearchSettings, parameter_server: ParameterServer) -> None:
        # Imported here so that loading a job file, which reads the class attributes, does not import SciPy.
        from archwright.controller.strategies.surrogate.model import Surrogate

        super().__init__(space, search, parameter_server)
        self.surrogate = Surrogate(space)
        decision_count = len(space.decisions)
        batch_size = _TOKENS_PER_POLICY_BATCH // decision_count
        self._policy_batch_size = min(max(batch_size, _MIN_POLICY_BATCH_SIZE), _MAX_POLICY_BATCH_SIZE)
        self._results_per_policy_step = math.ceil(decision_count / _DECISIONS_PER_STEP_INTERVAL)

    @override
    def add_observations(self, observations: Sequence[Observation]) -> None:
        super().add_observations(observations)
        for observation in observations:
            if observation.state != TrialState.QUEUED:
                self.surrogate.add_result(observation)

    @override
    def create_proposal(self, count: int, proposal_id: int) -> Proposal:
        if len(self.seen) < INITIAL_DESIGN_SIZE:
            design = create_initial_design(
                self.space, self.active_decision_count, self.create_rng(INITIAL_DESIGN_SEED_LABEL)
            )
            unseen_design = self.filter_unseen(design)
            if unseen_design:
                return Proposal(unseen_design[:count])
        rng = self.create_rng(PROPOSAL_SEED_LABEL, proposal_id)
        if not self.results:
            return Proposal(self.sample_unseen(count, rng))

        policy_samples = self._sample_policy(rng)
        candidates = self.generate_candidates(policy_samples, rng) or self.sample_unseen_from_policy(count, rng)
        pending = list(self.pending)[-MAX_PENDING_TRIALS:]
        samples = select_batch(self.surrogate, candidates, pending, count)
        return Proposal(samples, entropy=self.policy.compute_mean_entropy(policy_samples))

    def generate_candidates(self, policy_samples: TokenBatch, rng: np.random.Generator) -> list[Tokens]:
        """Return unseen architectures in order of decreasing acquisition value. The list may be empty."""
        get_neighbors = partial(
            generate_neighbors, self.space, active_decision_count=self.active_decision_count, rng=rng
        )
        incumbents = np.array([result.tokens for result in self.surrogate.best_results[-INCUMBENT_COUNT:]])
        candidates = run_local_search(
            initial_candidates=np.vstack([policy_samples, get_neighbors(incumbents)]),
            get_neighbors=get_neighbors,
            evaluate_batch=partial(evaluate_acquisition, self.surrogate),
            filter_unseen=self.filter_unseen,
        )
        return candidates[:MAX_CANDIDATES]

    @override
    def run_background_work(self, result_indices: range) -> None:
        step_indices = [index for index in result_indices if index % self._results_per_policy_step == 0]
        for step_index in step_indices[-_MAX_POLICY_STEPS_PER_CALL:]:
            samples = self._sample_policy(self.create_rng(POLICY_STEP_SEED_LABEL, step_index))
            rewards = evaluate_acquisition(self.surrogate, samples)
            # Not scaled to unit variance: as the policy converges, that scaling would outweigh the entropy bonus.
            self.policy.push_gradient(samples, advantages=rewards - rewards.mean())

    def _sample_policy(self, rng: np.random.Generator) -> TokenBatch:
        self.policy.pull_weights()
        return self.policy.sample_tokens(self._policy_batch_size, self.active_decision_count, rng)
