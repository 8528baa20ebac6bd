"""The settings that the language modeling and translation tasks share."""

from typing import Annotated, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from archwright.optimizers.config import OptimizerSettings
from archwright.search_spaces.base import RecurrentSpace
from archwright.workers.config import WARMUP_AND_LINEAR_DECAY, ModelSettings
from archwright.workers.tasks.scaffolding import SuggestedSettings

MAX_HIDDEN_SIZE = 16384
DropoutRate = Annotated[float, Field(ge=0, lt=1)]


class RecurrentSettings(ModelSettings):
    """The settings of a task whose model is an embedding followed by a stack of recurrent cells."""

    space_base_class = RecurrentSpace
    default_space_kind = "cell"
    per_trial_settings = ModelSettings.per_trial_settings.union(
        {"hidden", "params", "layers", "dropout", "tied", "init_scale"}
    )

    hidden: int | None = Field(None, ge=1, le=MAX_HIDDEN_SIZE)
    """Units in each layer and in the embeddings. Default: 128."""
    params: PositiveInt | None = None
    """Instead of `hidden`: the widest model with at most this many parameters."""
    layers: int = Field(2, ge=1, le=16)
    """Recurrent layers."""
    dropout: DropoutRate = 0.1
    """Dropout before, between and after the layers, with a new mask at each time step."""
    tied: bool = True
    """The output layer shares the embedding's weights."""
    init_scale: PositiveFloat | None = None
    """Weights are initialized uniformly within plus and minus this. Default: 1.6 over the square root of the width."""
    vocabulary: int = Field(50_000, ge=3, le=1_000_000)
    """Maximum number of distinct tokens; rarer ones become `<unk>`."""
    optimizer: OptimizerSettings = OptimizerSettings(lr=0.01, max_grad_norm=1, schedule=WARMUP_AND_LINEAR_DECAY)
    """Default: Adam at 0.01, gradient norm clipped to 1, 10% warmup, linear decay to zero."""

    @model_validator(mode="after")
    def _validate_model_size(self) -> Self:
        if self.hidden and self.params:
            raise ValueError(f"set hidden or params, not both; got hidden={self.hidden} and params={self.params}")
        return self


def suggest_cell_search(task_lines: list[str], train_size: int) -> SuggestedSettings:
    """Return the settings that `init` writes for a short search of recurrent cells against an LSTM baseline."""
    return SuggestedSettings(
        space_lines=["kind: cell", "base: 8"],
        task_lines=[*task_lines, "epochs: 2"],
        train_size=train_size,
        baseline_names=["lstm"],
    )
