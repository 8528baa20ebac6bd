"""Dataset metadata: what a task needs to build a model without reading the data. It is stored with the job."""

import json
from typing import Any, ClassVar, Self, override

from pydantic import BaseModel, ConfigDict, Field


class DatasetMetadata(BaseModel):
    """The base class of each task's metadata, and the metadata of a task that reads no data.

    A field's alias, or else its name, is its key in the stored JSON. Digests and format 1 fingerprints hash that JSON,
    so a renamed field must keep its key as an alias.
    """

    model_config = ConfigDict(frozen=True, populate_by_name=True)

    structural_fields: ClassVar[tuple[str, ...]] = ()
    """The fields that trained models depend on. A job can't resume after one of them has changed."""

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """Parse the output of `to_json`, from this or an earlier release."""
        return cls.model_validate(json.loads(text))

    def to_json(self) -> str:
        """Serialize the metadata under its stored keys."""
        return json.dumps(self.to_stored())

    def to_stored(self) -> dict[str, Any]:
        """Return the JSON-compatible values under their stored keys."""
        return self.model_dump(by_alias=True)

    def find_structural_changes(self, other: Self) -> list[str]:
        """Return the names of the `structural_fields` whose values differ in `other`."""
        return [name for name in self.structural_fields if getattr(self, name) != getattr(other, name)]


class ClassificationMetadata(DatasetMetadata):
    """Metadata of fixed-shape examples with one class each, of any modality."""

    structural_fields: ClassVar[tuple[str, ...]] = ("classes", "shape")

    classes: list[str]
    """Class names, in the order of the model's outputs."""
    shape: list[int]
    """The shape of one model input, channels first."""
    metric: str
    """The score: `accuracy` or `balanced_accuracy`."""


class ImageMetadata(ClassificationMetadata):
    """Metadata of the `images` task. `shape` is channels, height and width."""

    structural_fields: ClassVar[tuple[str, ...]] = ("classes", "shape", "pixel_ranges")

    flip_invariant: bool = Field(alias="mirrored")
    """Whether a horizontal flip is known to preserve an image's class."""
    mean: list[float]
    """The value to subtract from each channel, on the scale of 0 to 255."""
    std: list[float] = Field(alias="deviation")
    """The value to divide each channel by, on the same scale."""
    zca: list[list[list[list[float]]]] | None = None
    """The weights of a ZCA whitening convolution, of shape C x C x 5 x 5, or None for no decorrelation."""
    # `int | float` preserves each number's type, which the stored JSON shows.
    pixel_ranges: dict[str, tuple[int | float, int | float]] | None = None
    """For each value type of the source (uint8, integer or float), the values that were mapped to 0 and 255.

    None with `reader_version` 1, which scales each image or split separately.
    """

    @override
    def to_stored(self) -> dict[str, Any]:
        stored_values = super().to_stored()
        if self.pixel_ranges is None:  # Format 1 had no such key.
            del stored_values["pixel_ranges"]
        return stored_values


class TextMetadata(DatasetMetadata):
    """Metadata of the `text` task."""

    structural_fields: ClassVar[tuple[str, ...]] = ("vocabulary",)

    vocabulary: list[str]
    """The token of each id: `<unk>`, `<eos>`, then the others by decreasing frequency."""


class TranslationMetadata(DatasetMetadata):
    """Metadata of the `translation` task. Each vocabulary is `<pad>`, `<unk>`, `<eos>`, then words by frequency."""

    structural_fields: ClassVar[tuple[str, ...]] = ("source_vocabulary", "target_vocabulary")

    source_vocabulary: list[str] = Field(alias="source")
    target_vocabulary: list[str] = Field(alias="target")


class TableMetadata(DatasetMetadata):
    """Metadata of the `table` task."""

    structural_fields: ClassVar[tuple[str, ...]] = ("choices",)

    choices: dict[str, list[int | float | str]]
    """The sorted values of each decision, in the column order of the array `tokens`."""
    columns: list[str]
    """The lowercase names of the numeric columns, in the column order of the array `numbers`."""
    score_column: str = Field(alias="score")
    """The element of `columns` that is the score."""
