"""The job file's `space` section for the kind `conv`."""

from typing import Annotated, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from archwright.core.settings import Settings
from archwright.search_spaces.base import SpaceSettings
from archwright.search_spaces.values import MAX_VALUES, DistinctValues, validate_distinct_values

MAX_LAYERS = 64

PixelCount = Annotated[int, Field(ge=1, le=31)]
Depth = Annotated[int, Field(ge=1, le=MAX_LAYERS)]
LayerType = Literal["conv", "max_pool", "avg_pool", "batch_norm", "local_norm"]


class GrowthSettings(Settings):
    """The schedule on which the depth increases during the search."""

    to: Depth
    """The maximum depth."""
    by: PositiveInt = 2
    """Layers added at each step."""
    every: PositiveInt = 1600
    """Architectures between steps."""


class ConvSettings(SpaceSettings):
    """Convolutional networks with skip connections."""

    kind: Literal["conv"]
    layers: Depth = 6
    """The depth, or with `grow` the initial depth."""
    heights: DistinctValues[PixelCount] = Field([1, 3, 5, 7])
    """Filter heights."""
    widths: DistinctValues[PixelCount] = Field([1, 3, 5, 7])
    """Filter widths."""
    strides: DistinctValues[PixelCount] = Field([1])
    """Strides, chosen separately for height and width."""
    filters: DistinctValues[Annotated[int, Field(ge=1, le=4096)]] = Field([24, 36, 48, 64])
    """Filter counts."""
    extra_filters: int = Field(0, ge=0, le=4096)
    """Added to every layer's filter count."""
    types: DistinctValues[LayerType] = Field(["conv"])
    """Layer types: conv, max_pool, avg_pool, batch_norm, local_norm."""
    skips: Literal["search", "all", "none"] = "search"
    """Whether each layer's inputs are decisions, all earlier layers, or only the previous layer."""
    block: PositiveInt = 1
    """The number of layers in each densely connected block."""
    pool_after: list[Depth] = Field([])
    """Layers after which all feature maps pass through a 2x2 max pool."""
    learning_rates: list[PositiveFloat] = Field([], max_length=MAX_VALUES)
    """Makes the model's learning rate a decision."""
    grow: GrowthSettings | None = None
    """The depth schedule."""

    @property
    def max_layers(self) -> int:
        """The depth at the end of the search."""
        return self.grow.to if self.grow else self.layers

    def list_depths(self) -> list[int]:
        """Return the depths that the search passes through, in ascending order."""
        if self.grow is None:
            return [self.layers]
        return [*range(self.layers, self.grow.to, self.grow.by), self.grow.to]

    @model_validator(mode="after")
    def _validate_consistency(self) -> Self:
        if self.max_layers < self.layers:
            raise ValueError(f"grow.to must be at least layers ({self.layers}), got {self.max_layers}")
        if max(self.pool_after, default=0) > self.max_layers:
            raise ValueError(f"pool_after entries must be at most the depth ({self.max_layers}), got {self.pool_after}")
        if "conv" not in self.types:
            raise ValueError(f"types must include conv, got {self.types}")
        if self.learning_rates:
            validate_distinct_values(self.learning_rates)
        return self
