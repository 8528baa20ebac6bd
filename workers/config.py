"""The job file's `limits` section, and the base classes of its `task` section.

To add a task, subclass `TaskSettings` (or `ModelSettings`, to use the built-in training loop) and register the subclass
in `tasks/registry.py` or as an entry point, or name it in the job file as `file.py:Class`. Importing a settings class
must not import torch, so its methods import the task and the data reader when they are called.
"""

import json
import re
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self, SupportsIndex, override

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    JsonValue,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)
from pydantic_core import to_jsonable_python

from archwright.core.errors import InputError
from archwright.core.overrides import apply_overrides
from archwright.core.settings import Settings, parse_settings
from archwright.core.user_code import get_source_file, validate_reference
from archwright.optimizers.config import OptimizerSettings, ScheduleSettings
from archwright.search_spaces.base import Space, SpaceSettings
from archwright.workers.data.dataset import Dataset
from archwright.workers.data.metadata import DatasetMetadata
from archwright.workers.tasks.registry import TASKS, parse_task_settings
from archwright.workers.tasks.scaffolding import SuggestedSettings

if TYPE_CHECKING:
    from archwright.workers.tasks.base import Task
    from archwright.workers.tasks.data_probe import DataProbe

COST_NAMES = ("params", "flops", "latency_ms")
WARMUP_AND_LINEAR_DECAY = ScheduleSettings(kind="linear", warmup=0.1)
Reference = Annotated[str, AfterValidator(validate_reference)]

_SUFFIX_MULTIPLIERS = {"k": 10**3, "m": 10**6, "g": 10**9}


def _parse_count(value: Any) -> Any:
    """Convert a count such as 100k, 1.5M, 2G or 100,000. Any other value is left for pydantic to validate."""
    if not isinstance(value, str):
        return value
    match = re.fullmatch(r"(?P<number>\d{1,9}(?:\.\d+)?) ?(?P<suffix>[kmg])", value.lower())
    if match:
        return round(float(match["number"]) * _SUFFIX_MULTIPLIERS[match["suffix"]])
    if re.fullmatch(r"\d+(,\d{3})+", value):
        return value.replace(",", "")
    return value


class Limits(Settings):
    """Upper bounds on a model's costs. An architecture that exceeds one is rejected without training."""

    params: Annotated[PositiveInt | None, BeforeValidator(_parse_count)] = None
    """Maximum number of parameters, such as 100000, 100k or 1.5M."""
    flops: Annotated[PositiveInt | None, BeforeValidator(_parse_count)] = None
    """Maximum floating-point operations for one example (a multiply-add counts as two)."""
    latency_ms: PositiveFloat | None = None
    """Maximum milliseconds for one example, on one CPU thread of a worker."""

    @property
    def active_limits(self) -> dict[str, float]:
        """The limits that are set, by cost name."""
        return self.model_dump(exclude_none=True)

    def compute_constraint_ratio(self, costs: Mapping[str, float]) -> float | None:
        """Return the largest ratio of a cost to its limit, or None if none of `costs` has a limit."""
        ratios = [costs[name] / limit for name, limit in self.active_limits.items() if name in costs]
        return max(ratios, default=None)

    def format_costs(self, costs: Mapping[str, float]) -> str:
        """Format the costs that have a limit, such as "params 1,200 (limit 1,000)"."""
        return ", ".join(
            f"{name} {costs[name]:,.10g} (limit {limit:,.10g})"
            for name, limit in self.active_limits.items()
            if name in costs
        )

    def is_exceeded(self, costs: Mapping[str, float]) -> bool:
        """Return whether any of `costs` is greater than its limit."""
        constraint_ratio = self.compute_constraint_ratio(costs)
        return constraint_ratio is not None and constraint_ratio > 1


@dataclass(frozen=True)
class InferredSettings:
    """The parts of a job that a task derives from its data.

    Attributes:
        raw_space: The job's complete `space` section.
        metric_name: The score's name, from which a missing `search.goal` is inferred.
    """

    raw_space: dict[str, Any]
    metric_name: str


class TaskSettings(Settings):
    """The `task` section, and the declaration of a task kind. Only `get_task_class` must be overridden.

    A field named `data` is a path, a `file.py:function` reference or one of `builtin_data`. It is resolved, uploaded
    and fingerprinted with the job, and so is any other field whose value is a `file.py:name` reference.
    """

    goal: ClassVar[Literal["max", "min"] | None] = None
    """The direction in which the score improves, or None if `search.goal` gives it."""
    space_base_class: ClassVar[type] = Space
    """The interface that the job's search space must implement."""
    default_space_kind: ClassVar[str] = "choices"
    """The space that `init` and error messages suggest."""
    metadata_class: ClassVar[type[DatasetMetadata]] = DatasetMetadata
    """The class of the metadata that `read_data` returns."""
    builtin_data: ClassVar[tuple[str, ...]] = ()
    """The values of `data` that name a built-in dataset instead of a path."""
    uses_gpu: ClassVar[bool] = True
    """Whether workers reserve a GPU by default."""
    runs_in_child_process: ClassVar[bool] = False
    """Whether trials run on the main thread of a separate process, as arbitrary user code requires."""
    detection_priority: ClassVar[int] = 10
    """`init` calls `can_read` on the kinds in descending order of priority. Built-in kinds have lower values."""

    kind: str
    timeout: PositiveFloat | None = None
    """Maximum seconds for one trial of the search."""
    # Version 1 marks a job from a format 1 store. Such a job keeps that release's way of reading and splitting data.
    reader_version: Literal[1, 2] = 2

    @abstractmethod
    def get_task_class(self) -> "type[Task[Any]]":
        """Import and return the class that evaluates architectures."""

    def create_task(self, metadata: DatasetMetadata, space: Space) -> "Task[Any]":
        """Return a task for data with `metadata` and the architectures of `space`. Its data is not loaded yet."""
        return self.get_task_class()(self, metadata, space)

    def get_metric_name(self, metadata: DatasetMetadata) -> str:
        """Return the name of the score."""
        return "score"

    @property
    def data_source(self) -> str | None:
        """The `data` field, or None if this kind has none."""
        return getattr(self, "data", None)

    def read_data(self, seed: int, include_test_split: bool = False) -> Dataset:
        """Read and split the data. The default is an empty dataset.

        Args:
            seed: The job's seed, which determines the splits.
            include_test_split: Whether to return the test split and every training example, as `train` needs.

        Raises:
            InputError: If the data is missing or invalid.
        """
        return Dataset()

    def list_data_files(self) -> list[Path] | None:
        """Return the files that `read_data` uses, or None if the data is built in or comes from a function."""
        source = self.data_source
        if source is None or source in self.builtin_data or get_source_file(source):
            return None
        return self.find_data_files(Path(source))

    def find_data_files(self, data_path: Path) -> list[Path]:
        """Return the files at `data_path` that `read_data` uses. The default is the whole file or directory."""
        return [data_path]

    def is_label_file(self, file: Path) -> bool:
        """Return whether one of `list_data_files` gives labels or splits, so that an upload must not exclude it."""
        return False

    def validate_space(self, space_class: type[Space]) -> None:
        """Raise `InputError` if this task can't use the architectures of `space_class`."""
        if not issubclass(space_class, self.space_base_class):
            raise InputError(
                f"the {self.kind} task needs a {self.default_space_kind} space or another "
                f"{self.space_base_class.__name__}, got {space_class.__name__}"
            )

    def validate_costs(self, limits: Limits, cost_metric: str | None) -> None:
        """Raise `InputError` if this task can't measure the costs in `limits` or `search.cost.metric`."""

    def infer_settings(self, space: SpaceSettings, limits: Limits, seed: int) -> InferredSettings | None:
        """Return the settings that the data determines, if any. It is called once, when a job file is loaded."""
        return None

    @classmethod
    def can_read(cls, probe: "DataProbe") -> bool:
        """Return whether the data given to `init` is recognizably of this kind. The default is False."""
        return False

    @classmethod
    def detect_options(cls, probe: "DataProbe") -> dict[str, Any]:
        """Return the keys of the `task` section, other than `kind` and `data`, that `init` needs to read the data."""
        return {}

    def suggest_settings(self, dataset: Dataset, limits: Limits, compute_scale: float) -> SuggestedSettings:
        """Return this kind's part of the job file that `init` writes.

        Args:
            dataset: The result of `read_data`.
            limits: The limits that the user requested.
            compute_scale: The multiplier of the work per trial on this machine. It is 1 for two CPU cores.
        """
        return SuggestedSettings(space_lines=[f"kind: {self.default_space_kind}"])

    @classmethod
    @override
    def list_known_keys(cls) -> set[str]:
        return {key for kind in TASKS.builtins for key in TASKS.get_class(kind).model_fields}

    @override
    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        if get_source_file(self.kind):  # Another process can import the class only through the registry.
            return parse_task_settings, (self.model_dump(mode="json"),)
        return super().__reduce_ex__(protocol)


def add_raw_optimizer(raw_settings: dict[str, Any]) -> dict[str, Any]:
    """Return a `task` section with a copy of its `optimizer` under `raw_optimizer`, unless it has that key already."""
    return {"raw_optimizer": to_jsonable_python(raw_settings.get("optimizer", {}))} | raw_settings


class ModelSettings(TaskSettings):
    """The settings of a task that trains a model with the built-in loop, and so supports `train` and `export`."""

    per_trial_settings: ClassVar[frozenset[str]] = frozenset(
        {"epochs", "batch_size", "optimizer", "score_epochs", "precision"}
    )
    """The keys that decisions and `train --grid` may override. Other keys define the data, score or code."""
    export_names: ClassVar[tuple[str, ...]] = ("model",)
    """The keys of the task's `get_export_specs`, which are the stems of the `.onnx` and `.pt2` files."""
    usage_template: ClassVar[Path | None] = None
    """A Jinja template of the model card's usage section. It receives `settings`, `metadata` and `input_shapes`."""

    data: str
    epochs: int = Field(10, ge=1, le=100_000)
    """Epochs for each trial."""
    train_size: PositiveInt | None = None
    """Training examples or tokens that the search uses. `train` uses all of them."""
    valid_size: PositiveInt | None = None
    """Validation examples or tokens. Default: for text at most 100,000 tokens, and for translation 5,000 pairs."""
    batch_size: PositiveInt = 64
    """Examples in a training step."""
    optimizer: OptimizerSettings = OptimizerSettings(lr=0.003)
    # The `optimizer` section as the user wrote it, without defaults. `with_overrides` starts from it, as `--set` does.
    raw_optimizer: JsonValue = None
    score_epochs: PositiveInt = 1
    """The score is the best of this many last epochs."""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """Precision of training steps; `auto` is bfloat16 where the device supports it. Final scores use float32."""

    @model_validator(mode="before")
    @classmethod
    def _record_raw_optimizer(cls, raw_settings: Any) -> Any:
        if isinstance(raw_settings, dict):
            return add_raw_optimizer(raw_settings)
        return raw_settings

    @field_validator("optimizer", mode="before")
    @classmethod
    def _apply_optimizer_defaults(cls, raw_optimizer: Any) -> Any:
        return cls.model_fields["optimizer"].default.with_overrides(raw_optimizer)

    def with_overrides(self, overrides: Mapping[str, Any]) -> Self:
        """Return these settings with `overrides`, keyed by dotted path, applied as `--set` applies them."""
        raw_settings = self.model_dump()
        raw_settings["optimizer"] = raw_settings.pop("raw_optimizer")
        if get_source_file(self.optimizer.name):  # `raw_optimizer` still has the unresolved path.
            raw_settings = apply_overrides(raw_settings, {"optimizer.name": self.optimizer.name})
        return parse_settings(type(self), apply_overrides(raw_settings, overrides))

    def get_labels(self, metadata: DatasetMetadata) -> Any:
        """Return the contents of the exported `labels.json`. The default is all of `metadata`."""
        return json.loads(metadata.to_json())

    @override
    def validate_costs(self, limits: Limits, cost_metric: str | None) -> None:
        if cost_metric is not None and cost_metric not in COST_NAMES:
            raise InputError(f"search.cost.metric must be one of {', '.join(COST_NAMES)}, got {cost_metric!r}")
