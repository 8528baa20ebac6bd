"""The settings that supervised tasks share, whatever the modality of their inputs."""

from typing import Any, ClassVar, Literal, override

from pydantic import PositiveFloat, field_validator, model_validator

from archwright.core.errors import InputError
from archwright.optimizers.config import OptimizerSettings
from archwright.search_spaces.base import FeedForwardSpace, Space
from archwright.workers.config import WARMUP_AND_LINEAR_DECAY, ModelSettings, Reference, add_raw_optimizer
from archwright.workers.data.metadata import ClassificationMetadata, DatasetMetadata

_DEFAULT_OPTIMIZER = OptimizerSettings(name="muon", lr=0.2, weight_decay=1e-4, schedule=WARMUP_AND_LINEAR_DECAY)
# A custom model may have a wide linear layer, on which a Muon step costs more than the rest of training.
_CUSTOM_MODEL_OPTIMIZER = OptimizerSettings(
    name="nesterov", lr=0.1, weight_decay=1e-4, schedule=WARMUP_AND_LINEAR_DECAY
)


class SupervisedSettings(ModelSettings):
    """The settings of a `SupervisedTask`. Its `read_data` returns `ClassificationMetadata`."""

    goal = "max"
    space_base_class = FeedForwardSpace
    default_space_kind = "conv"
    metadata_class: ClassVar[type[DatasetMetadata]] = ClassificationMetadata
    per_trial_settings = ModelSettings.per_trial_settings | {"norm_epsilon"}

    target: Literal["multiclass"] | None = None
    """`multiclass` makes each distinct label a class, even if the labels look like quantities or lists of tags."""
    metric: Literal["auto", "accuracy", "balanced_accuracy"] = "auto"
    """`auto` is balanced accuracy when one class has over 1.5 times as many examples as another."""
    build: Reference | None = None
    """`file.py:function` that returns a custom module for an architecture."""
    optimizer: OptimizerSettings = _DEFAULT_OPTIMIZER
    """Default: Muon at 0.2 (with `build`, Nesterov at 0.1), weight decay 1e-4, 10% warmup, linear decay to zero."""
    norm_epsilon: PositiveFloat = 1e-5
    """Batch normalization's epsilon."""

    @model_validator(mode="before")
    @classmethod
    def _apply_custom_model_defaults(cls, raw_settings: Any) -> Any:
        if not (isinstance(raw_settings, dict) and raw_settings.get("build")):
            return raw_settings
        optimizer = _CUSTOM_MODEL_OPTIMIZER.with_overrides(raw_settings.get("optimizer", {}))
        return add_raw_optimizer(raw_settings) | {"optimizer": optimizer}

    @field_validator("target", mode="before")
    @classmethod
    def _validate_target(cls, target: Any) -> Any:
        if target in ("multilabel", "regression"):
            raise ValueError(f"{target} is not supported yet; the only target is multiclass")
        return target

    @override
    def get_metric_name(self, metadata: DatasetMetadata) -> str:
        assert isinstance(metadata, ClassificationMetadata)
        return metadata.metric

    @override
    def get_labels(self, metadata: DatasetMetadata) -> list[str]:
        assert isinstance(metadata, ClassificationMetadata)
        return list(metadata.classes)

    @override
    def validate_space(self, space_class: type[Space]) -> None:
        if self.build:
            return
        try:
            super().validate_space(space_class)
        except InputError as error:
            raise InputError(f"{error}; set task.build to build a custom model from any space") from None
