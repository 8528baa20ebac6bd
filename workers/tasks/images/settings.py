"""The settings of the `images` task."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, override

from pydantic import Field, field_validator

from archwright.core.seeding import derive_seed, seed_global_generators
from archwright.core.user_code import get_source_file
from archwright.workers.config import Limits
from archwright.workers.data.dataset import Dataset
from archwright.workers.data.metadata import ImageMetadata
from archwright.workers.tasks.scaffolding import SuggestedSettings
from archwright.workers.tasks.supervised_settings import SupervisedSettings

if TYPE_CHECKING:
    from archwright.workers.tasks.data_probe import DataProbe
    from archwright.workers.tasks.images.task import ImagesTask

SideLength = Annotated[int, Field(ge=1, le=1024)]


class ImagesSettings(SupervisedSettings):
    """Image classification. The score is accuracy."""

    metadata_class = ImageMetadata
    builtin_data = ("digits", "cifar10", "fashion-mnist")
    detection_priority = 1  # Above `table` and `text`, since a label file is a CSV or text file too.
    per_trial_settings = SupervisedSettings.per_trial_settings | {"shift", "flip"}
    usage_template = Path(__file__).with_name("usage.md.jinja")

    kind: Literal["images"]
    data: str
    """A directory, a label file, a zip, tar or .npz file, `file.py:function`, or digits, cifar10, fashion-mnist."""
    layout: str | None = None
    """What the directory levels are, such as `split/class` or `*/class`, or `label_files`. Default: inferred."""
    ignore: list[str] = Field([])
    """Names, relative paths or glob patterns of the files and directories in `data` to exclude."""
    path_column: str | int | None = None
    """The label file's column of image paths or ids: a name, or without a header a number from 1. Default: inferred."""
    label_column: str | int | list[str | int] | None = None
    """The label file's column of classes, or a list of its one-hot columns. Default: inferred."""
    split_column: Literal[False] | str | int | None = None
    """The label file's column of splits. `false` uses none, and ignores split files that can't be read."""
    size: tuple[SideLength, SideLength] | None = None
    """Height and width that images are resized to. Default: their typical size, scaled down to about 64."""
    whitening: Literal["standardize", "decorrelate", "none"] = "standardize"
    """Scales each channel to unit variance, or also decorrelates nearby pixels (ZCA), which helps color photos."""
    shift: int | None = Field(None, ge=0, le=1024)
    """Maximum random translation of training images, in pixels. Default: a sixteenth of the shorter side."""
    flip: bool | None = None
    """Randomly flips training images horizontally. Default: only for CIFAR, since a flip can change a digit's class."""
    duplicates: Literal["near", "exact"] = "near"
    """Which copies of an image stay in one split: recompressed and resized ones too, or only identical ones."""

    @field_validator("layout")
    @classmethod
    def _validate_layout(cls, layout: str | None) -> str | None:
        if layout is None or layout == "label_files":
            return layout
        named_levels = sorted(level for level in layout.split("/") if level != "*")
        if named_levels not in (["class"], ["class", "split"]):
            raise ValueError(f"must be label_files, or levels such as split/*/class with one class, got {layout!r}")
        return layout

    @field_validator("ignore", mode="before")
    @classmethod
    def _normalize_patterns(cls, patterns: Any) -> Any:
        """Accept a single pattern without brackets, and a directory name such as 2019 without quotes."""
        if isinstance(patterns, str | int):
            patterns = [patterns]
        if not isinstance(patterns, list):
            return patterns
        return [str(pattern) if isinstance(pattern, int) else pattern for pattern in patterns]

    @field_validator("size", mode="before")
    @classmethod
    def _expand_square_size(cls, size: Any) -> Any:
        return (size, size) if isinstance(size, int) else size

    @override
    def get_task_class(self) -> "type[ImagesTask]":
        from archwright.workers.tasks.images.task import ImagesTask

        return ImagesTask

    @override
    def read_data(self, seed: int, include_test_split: bool = False) -> Dataset:
        from archwright.workers.data.image.reader import read_images

        if get_source_file(self.data):
            # A `random_split` in the user's function must be reproducible, and only loaded libraries are seeded.
            import torch  # noqa: F401

            seed_global_generators(derive_seed(seed, "data"))
        return read_images(self, seed, include_test_split)

    @override
    def find_data_files(self, data_path: Path) -> list[Path]:
        from archwright.workers.data.image.sources import list_image_files

        return list_image_files(self)

    @override
    def is_label_file(self, file: Path) -> bool:
        from archwright.workers.data.image.discovery.label_formats import LABEL_FILE_SUFFIXES

        return file.suffix.lower() in LABEL_FILE_SUFFIXES

    @classmethod
    @override
    def can_read(cls, probe: "DataProbe") -> bool:
        from archwright.workers.tasks.images.scaffolding import is_image_dataset

        return is_image_dataset(probe)

    @override
    def suggest_settings(self, dataset: Dataset, limits: Limits, compute_scale: float) -> SuggestedSettings:
        from archwright.workers.tasks.images.scaffolding import suggest_image_settings

        return suggest_image_settings(dataset, limits, compute_scale)
