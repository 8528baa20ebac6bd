"""The base class of the strategies that train the LSTM policy."""

import numpy as np

from archwright.controller.config import SearchSettings
from archwright.controller.messages import ParameterServer
from archwright.controller.strategies.base import Strategy
from archwright.search_spaces.base import Space, Tokens

_EXPLORATION_TEMPERATURES = [1.25**exponent for exponent in range(16)]
"""Softmax temperatures, tried in order: a geometric sequence from 1 to about 28."""
_EXPLORATION_BATCH_SIZE = 64


class PolicyStrategy(Strategy):
    """A strategy with a local copy of the policy whose weights the parameter server holds.

    Attributes:
        policy: Samples from that copy, and exchanges weights and gradients with the parameter server.
    """

    uses_policy = True

    def __init__(self, space: Space, search: SearchSettings, parameter_server: ParameterServer) -> None:
        # Imported here so that loading a job file, which reads the class attributes, does not import torch.
        from archwright.controller.strategies.policy.client import PolicyClient

        super().__init__(space, search, parameter_server)
        self.policy = PolicyClient(space, search.controller, parameter_server)

    def sample_unseen_from_policy(self, count: int, rng: np.random.Generator) -> list[Tokens]:
        """Return up to `count` unseen architectures, raising the softmax temperature until the policy samples one."""
        batches = (
            self.policy.sample_tokens(_EXPLORATION_BATCH_SIZE, self.active_decision_count, rng, temperature)
            for temperature in _EXPLORATION_TEMPERATURES
        )
        return self.sample_unseen(count, rng, batches)
