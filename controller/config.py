"""The job file's `search` section, and the registry of strategies."""

from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from archwright.controller.goals import Goal
from archwright.core.errors import InputError
from archwright.core.registry import Registry
from archwright.core.settings import Settings, SettingsError
from archwright.optimizers.config import OptimizerSettings

if TYPE_CHECKING:
    from archwright.controller.strategies.base import Strategy

MAX_SAMPLES = 4096
"""The largest number of architectures in one proposal."""
DEFAULT_STRATEGY = "guided"
DEFAULT_MAX_GRAD_NORM = 5

STRATEGIES: Registry[Strategy] = Registry(
    base_class="archwright.controller.strategies.base:Strategy",
    entry_point_group="archwright.strategies",
    builtins={
        "guided": "archwright.controller.strategies.guided:GuidedStrategy",
        "reinforce": "archwright.controller.strategies.reinforce:ReinforceStrategy",
        "evolution": "archwright.controller.strategies.evolution:EvolutionStrategy",
        "random": "archwright.controller.strategies.random_search:RandomStrategy",
    },
)


class SoftCost(Settings):
    """A multiplicative trade-off between the score and a cost, as in MnasNet."""

    metric: str
    """params, flops, latency_ms, or a metric that the task returns."""
    target: PositiveFloat
    """The cost at which the score is unchanged."""
    weight: float = Field(-0.07, lt=0, ge=-10)
    """The score is multiplied by (cost / target) ^ weight, or divided by it where lower is better."""


class ControllerSettings(Settings):
    """The LSTM policy and its training."""

    optimizer: OptimizerSettings
    """The policy's optimizer. Default: Adam at 0.02 under `guided` and 0.003 under `reinforce`, with the gradient norm
    clipped to 5."""
    entropy: NonNegativeFloat
    """Weight of the entropy bonus. Default: 0.3 under `guided`, 0.1 under `reinforce`."""
    baseline_decay: float = Field(0.95, gt=0, lt=1)
    """Decay of the reward baseline, an exponential moving average."""
    hidden: int = Field(35, ge=1, le=1024)
    """Hidden units in each LSTM layer."""
    layers: int = Field(2, ge=1, le=8)
    """Number of LSTM layers."""


class SearchSettings(Settings):
    """The strategy, objective and budget of a search."""

    strategy: str = DEFAULT_STRATEGY
    """guided (Bayesian optimization), reinforce, evolution, random, an installed plugin's name, or `file.py:Class`."""
    trials: int = Field(50, ge=1, le=10_000_000)
    """The budget: distinct architectures trained, whether done, pruned or failed."""
    hours: PositiveFloat | None = None
    """Ends the job after this much running time."""
    goal: Goal | None = None
    """`max` or `min`. Required for a custom task, and for a table whose score is not a well-known metric."""
    seed: int = Field(0, ge=0, lt=2**63)
    """Seeds the strategy, the data split and each trial."""
    early_stopping: bool = True
    """Prunes a trial when the finished trials' learning curves show that it can't become the best."""
    min_epochs: PositiveInt | None = None
    """The first epoch at which a trial may be pruned. Default: an eighth of the epochs, at least 2."""
    reward: Literal["rank", "score", "cubed", "inverse_square"] = "rank"
    """The reward of `reinforce`: a score's rank among recent scores, the score, its cube, or 80 / its square."""
    cost: SoftCost | None = None
    """Trades the score against a cost."""
    controller: ControllerSettings
    """The LSTM policy and its training."""

    @model_validator(mode="before")
    @classmethod
    def _fill_controller_defaults(cls, raw_settings: Any) -> Any:
        if not isinstance(raw_settings, dict):
            return raw_settings
        raw_controller = raw_settings.get("controller", {})
        # Journaled settings are complete, so reading a job never imports a plugin's strategy.
        if not isinstance(raw_controller, dict) or _is_controller_complete(raw_controller):
            return raw_settings
        strategy_class = _resolve_strategy(raw_settings.get("strategy", DEFAULT_STRATEGY))
        default_optimizer = OptimizerSettings(lr=strategy_class.default_lr, max_grad_norm=DEFAULT_MAX_GRAD_NORM)
        controller = {"entropy": strategy_class.default_entropy_weight} | raw_controller
        controller["optimizer"] = default_optimizer.with_overrides(raw_controller.get("optimizer", {}))
        return raw_settings | {"controller": controller}

    def get_strategy_class(self) -> type[Strategy]:
        """Import and return the class that `strategy` names. A built-in class imports neither torch nor SciPy.

        Raises:
            InputError: If `strategy` is unknown, or names something other than a concrete subclass of `Strategy`.
        """
        return STRATEGIES.get_class(self.strategy)

    def estimate_update_count(self, samples: int, accumulate: int = 1) -> int:
        """Estimate the number of policy updates in the whole budget: the length of the learning-rate schedule.

        Args:
            samples: The size of a full batch of architectures.
            accumulate: The number of gradients that a shard averages for each update.
        """
        trials_per_gradient = samples if self.get_strategy_class().requires_full_batches else 1
        return max(self.trials // (accumulate * trials_per_gradient), 1)


def _is_controller_complete(raw_controller: dict[str, Any]) -> bool:
    raw_optimizer = raw_controller.get("optimizer")
    return (
        raw_controller.keys() >= ControllerSettings.model_fields.keys()
        and isinstance(raw_optimizer, dict)
        and raw_optimizer.keys() >= {"lr", "max_grad_norm"}
    )


def _resolve_strategy(name: Any) -> type[Strategy]:
    """Return the strategy class for `name`. An error names the key `strategy` instead of the whole section."""
    try:
        return STRATEGIES.get_class(str(name))
    except InputError as error:
        raise SettingsError(("strategy",), str(error)) from error
