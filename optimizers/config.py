"""The job file's `optimizer` sections. Importing this module does not import torch."""

from typing import Any, Literal

from pydantic import Field, JsonValue, NonNegativeFloat, PositiveFloat, field_validator, model_validator

from archwright.core.errors import InputError, format_suggestion
from archwright.core.settings import Settings
from archwright.core.user_code import get_source_file

OPTIMIZER_NAMES = ("sgd", "momentum", "nesterov", "muon", "adagrad", "rmsprop", "adadelta", "adam", "adamax", "amsgrad")

_DEFAULT_OPTIMIZER_NAME = "adam"
_DEFAULT_LR_BY_NAME = {"sgd": 0.1, "momentum": 0.1, "nesterov": 0.1, "muon": 0.2, "adadelta": 1.0, "adagrad": 0.03}
_FALLBACK_LR = 0.003


class ScheduleSettings(Settings):
    """A learning-rate schedule: a linear warm-up, then a decay."""

    kind: Literal["constant", "linear", "cosine", "step", "exponential"] = "constant"
    """How the learning rate decays after the warm-up."""
    warmup: float = Field(0.0, ge=0, lt=1)
    """Fraction of the steps over which the learning rate increases from zero to its peak."""
    milestones: list[float] = Field([0.5, 0.75])
    """For `step`: the fractions of the steps at which the learning rate is multiplied by `factor`."""
    factor: PositiveFloat = 0.1
    """For `step`, the multiplier at each milestone; for `exponential`, the multiplier over the whole decay."""

    @model_validator(mode="before")
    @classmethod
    def _expand_shorthand(cls, raw_config: Any) -> Any:
        if isinstance(raw_config, str):
            return {"kind": raw_config}
        return raw_config


class OptimizerSettings(Settings):
    """An optimizer, with its learning-rate schedule and regularization."""

    name: str = _DEFAULT_OPTIMIZER_NAME
    """sgd, momentum, nesterov, muon, adagrad, rmsprop, adadelta, adam, adamax, amsgrad, or `file.py:Class`."""
    lr: PositiveFloat
    """The peak learning rate. Default: the section's own for its default optimizer, and otherwise 0.1 for sgd, momentum
    and nesterov, 0.2 for muon, 1 for adadelta, 0.03 for adagrad and 0.003 for the rest."""
    weight_decay: NonNegativeFloat = 0.0
    """L2 regularization: each weight times this coefficient is added to its gradient."""
    schedule: ScheduleSettings = ScheduleSettings()
    """A learning-rate schedule's name, or its settings."""
    max_grad_norm: PositiveFloat | None = None
    """Gradient clipping: the maximum global L2 norm of the gradients."""
    max_unit_norm: PositiveFloat | None = None
    """Max-norm constraint: the maximum L2 norm of each unit's incoming weights."""
    options: dict[str, JsonValue] = Field({})
    """Further arguments of the optimizer, such as `momentum` or `betas`."""

    @model_validator(mode="before")
    @classmethod
    def _fill_default_lr(cls, raw_config: Any) -> Any:
        if not isinstance(raw_config, dict):
            return raw_config
        name = str(raw_config.get("name", _DEFAULT_OPTIMIZER_NAME))
        return {"lr": _get_default_lr(name)} | raw_config

    @field_validator("name")
    @classmethod
    def _validate_name(cls, name: str) -> str:
        if get_source_file(name):
            return name
        if name.lower() not in OPTIMIZER_NAMES:
            raise ValueError(f"unknown optimizer {name!r}; {format_suggestion(name, OPTIMIZER_NAMES)}")
        return name.lower()

    def with_overrides(self, raw_config: Any) -> Any:
        """Merge a job file's `optimizer` section into these settings, which act as its defaults.

        Args:
            raw_config: An optimizer's name, or a dict with some of the fields.

        Returns:
            An unvalidated dict with all fields. A `raw_config` of any other type is returned unchanged, for pydantic
            to accept or reject.
        """
        if isinstance(raw_config, str):
            raw_config = {"name": raw_config}
        if not isinstance(raw_config, dict):
            return raw_config
        defaults = self.model_dump()
        default_lr = _get_default_lr(str(raw_config.get("name", self.name)))
        # `self.lr` was tuned for `self.name`, and can be a thousand times too large for a different optimizer.
        if default_lr != _get_default_lr(self.name):
            defaults["lr"] = default_lr
        return defaults | raw_config


def validate_optimizer_options(settings: OptimizerSettings) -> None:
    """Test a built-in optimizer's `options` with one update. This imports torch only if there are options.

    Raises:
        InputError: The optimizer rejects `settings.options`.
    """
    if not settings.options or get_source_file(settings.name):
        return
    import torch

    from archwright.optimizers.optimizer import Optimizer

    try:
        Optimizer(settings).apply_gradients({"weight": torch.ones(2, 2)}, {"weight": torch.ones(2, 2)})
    except InputError:
        raise
    except (TypeError, ValueError, LookupError, RuntimeError) as error:
        raise InputError(f"optimizer {settings.name}: {error}") from error


def _get_default_lr(optimizer_name: str) -> float:
    return _DEFAULT_LR_BY_NAME.get(optimizer_name.lower(), _FALLBACK_LR)
