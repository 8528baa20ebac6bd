"""A job's complete settings."""

import re
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Self, override

from pydantic import (
    BeforeValidator,
    Field,
    JsonValue,
    NonNegativeFloat,
    PositiveFloat,
    SerializeAsAny,
    field_validator,
    model_validator,
)

from archwright.config import paths
from archwright.config.paths import has_user_code, list_paths
from archwright.controller.config import MAX_SAMPLES, SearchSettings
from archwright.core.settings import Settings, parse_settings
from archwright.search_spaces.base import SpaceSettings
from archwright.search_spaces.registry import parse_space_settings
from archwright.workers.config import Limits, TaskSettings
from archwright.workers.tasks.registry import parse_task_settings

__all__ = ["ClusterSettings", "Job", "UploadSettings", "has_user_code", "list_paths", "parse_job"]

_JOB_NAME_PATTERN = re.compile(r"\S(.{0,98}\S)?")  # 1 to 100 characters, with no whitespace at either end.
_REQUIRED_GOAL_BY_REWARD = {"cubed": "max", "inverse_square": "min"}


class ClusterSettings(Settings):
    """The numbers of controller actors and workers, and each worker's resources."""

    shards: int = Field(1, ge=1, le=256)
    """Parameter-server shards (the paper's S)."""
    replicas: int = Field(1, ge=1, le=100_000)
    """Controller replicas (the paper's K)."""
    samples: int = Field(8, ge=1, le=MAX_SAMPLES)
    """Architectures in a batch (the paper's m). Strategies other than `reinforce` propose only one per idle worker."""
    accumulate: int = Field(1, ge=1, le=100_000)
    """Gradients that a shard accumulates for each update."""
    workers: int | None = Field(None, ge=0, le=100_000)
    """Trials that run in parallel. Default: one for each GPU, or else each CPU, but at most a sixth of the trials."""
    cpus_per_worker: PositiveFloat | None = None
    """Default: 1, or an equal fraction of the machine under `run`."""
    gpus_per_worker: NonNegativeFloat | None = None
    """1, or a fraction to share a GPU. Default: 1 if there are GPUs when the job starts, and otherwise 0."""

    @field_validator("gpus_per_worker")
    @classmethod
    def _validate_gpu_count(cls, gpu_count: float | None) -> float | None:
        if gpu_count is not None and gpu_count > 1 and not gpu_count.is_integer():
            raise ValueError(f"must be an integer when greater than 1, got {gpu_count}")
        return gpu_count


class UploadSettings(Settings):
    """The `ship` section: what `submit` uploads to a cluster and installs there."""

    pip: list[str] | None = None
    """Packages that `submit` installs. Default: those of a requirements.txt beside the job file."""
    include: list[str] = Field([])
    """Globs, from the job file's directory, of files that `submit` uploads besides the job's imports and data."""
    exclude: list[str] = Field([])
    """Patterns of names or paths that `submit` doesn't upload, inside the data too."""


class Job(Settings):
    """A validated job file. `model_dump(mode="json")` gives the raw settings that the journal stores."""

    name: str | None = None
    """Default: the file's stem, then stem-2 and so on. An explicit name must not be in use."""
    space: Annotated[SerializeAsAny[SpaceSettings], BeforeValidator(parse_space_settings)]
    task: Annotated[SerializeAsAny[TaskSettings], BeforeValidator(parse_task_settings)]
    search: SearchSettings
    limits: Limits = Limits()
    baselines: list[JsonValue] = Field([], max_length=100)
    """Architectures to compare with, such as your current model. They train first, in full, regardless of limits."""
    cluster: ClusterSettings = ClusterSettings()
    ship: UploadSettings = UploadSettings()

    @model_validator(mode="before")
    @classmethod
    def _add_search_section(cls, raw_settings: Any) -> Any:
        if isinstance(raw_settings, dict):
            return {"search": {}} | raw_settings
        return raw_settings

    @field_validator("name", mode="before")
    @classmethod
    def _validate_name(cls, name: Any) -> Any:
        if isinstance(name, int | float):
            name = str(name)
        if isinstance(name, str) and not (name.isprintable() and _JOB_NAME_PATTERN.fullmatch(name)):
            raise ValueError(f"must be 1 to 100 printable characters with no space at either end, got {name!r:.120}")
        return name

    @model_validator(mode="after")
    def _validate_sections(self) -> Self:
        self._apply_task_goal()
        self.task.validate_space(self.space.get_space_class())
        self.task.validate_costs(self.limits, self.search.cost.metric if self.search.cost else None)
        required_goal = _REQUIRED_GOAL_BY_REWARD.get(self.search.reward)
        if required_goal and self.search.goal not in (required_goal, None):
            raise ValueError(
                f"search.reward: {self.search.reward} requires the goal {required_goal}, got {self.search.goal}"
            )
        return self

    def _apply_task_goal(self) -> None:
        task_goal = self.task.goal
        if task_goal is None or self.search.goal == task_goal:
            return
        if self.search.goal is not None:
            raise ValueError(
                f"search.goal: the goal of the {self.task.kind} task is {task_goal}, not {self.search.goal}"
            )
        # The model is frozen, so normal assignment would raise.
        self.__dict__["search"] = self.search.model_copy(update={"goal": task_goal})

    def relocate_paths(self, map_path: Callable[[str], str]) -> Self:
        """Return this job with `map_path` applied to the path of each file or directory that it names.

        No file is read, so the new paths need not exist on this machine.
        """
        raw_settings = paths.relocate_paths(self.model_dump(), map_path, self.task.builtin_data)
        # Reuse each section's class, since looking up a `file.py:Class` kind would import the file from its new path.
        relocated_sections = {
            "space": parse_settings(type(self.space), raw_settings["space"]),
            "task": parse_settings(type(self.task), raw_settings["task"]),
            "search": parse_settings(SearchSettings, raw_settings["search"]),
        }
        return self.model_copy(update=relocated_sections)

    def list_paths(self) -> list[str]:
        """Return the distinct paths of the job's data and code."""
        return paths.list_paths(self.model_dump(), self.task.builtin_data)

    def list_references(self) -> list[str]:
        """Return the user's functions and classes, each as `file.py:name`."""
        return list(paths.find_references(self.model_dump()).values())

    def list_code_files(self) -> list[str]:
        """Return the distinct paths of the files that `list_references` names."""
        return paths.list_code_files(self.model_dump())

    @override
    def __reduce__(self) -> tuple[Any, ...]:
        # Another process can import a `file.py:Class` kind only through its registry.
        return parse_job, (self.model_dump(mode="json"),)


def parse_job(raw_settings: Mapping[str, Any]) -> Job:
    """Validate a job's raw settings, importing any plugins that they name.

    Args:
        raw_settings: Settings as the journal stores them. Relative paths start at the current directory.

    Raises:
        SettingsError: For the first invalid key.
    """
    return parse_settings(Job, dict(raw_settings))
