"""The settings of the `translation` task."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, override

from pydantic import Field

from archwright.workers.config import Limits
from archwright.workers.data.dataset import Dataset
from archwright.workers.data.metadata import DatasetMetadata, TranslationMetadata
from archwright.workers.tasks.recurrent_settings import RecurrentSettings, suggest_cell_search
from archwright.workers.tasks.scaffolding import SuggestedSettings, format_yaml_value
from archwright.workers.tasks.translation.detection import detect_languages

if TYPE_CHECKING:
    from archwright.workers.tasks.data_probe import DataProbe
    from archwright.workers.tasks.translation.task import TranslationTask

_SUGGESTED_PAIR_COUNT = 10_000


class TranslationSettings(RecurrentSettings):
    """Sentence translation. The score is BLEU, from 0 to 100."""

    goal = "max"
    metadata_class = TranslationMetadata
    detection_priority = 2  # Above `images`, since a parallel corpus may include a few images.
    export_names = ("model", "encoder")
    usage_template = Path(__file__).with_name("usage.md.jinja")

    kind: Literal["translation"]
    data: str
    """A directory of parallel files, one sentence per line: train.en and train.de, and optionally val.* and test.*."""
    source: str = "en"
    """The extension of the source files."""
    target: str = "de"
    """The extension of the target files."""
    layers: int = Field(1, ge=1, le=16)
    """Recurrent layers in the encoder, and in the decoder."""
    vocabulary: int = Field(8000, ge=3, le=1_000_000)
    """Maximum number of distinct words in each language; rarer ones become `<unk>`."""
    max_length: int = Field(100, ge=1, le=1000)
    """Maximum words in a sentence. Longer training pairs are dropped, and longer sources are truncated."""

    @override
    def get_task_class(self) -> "type[TranslationTask]":
        from archwright.workers.tasks.translation.task import TranslationTask

        return TranslationTask

    @override
    def get_metric_name(self, metadata: DatasetMetadata) -> str:
        return "BLEU"

    @override
    def read_data(self, seed: int, include_test_split: bool = False) -> Dataset:
        from archwright.workers.data.text.reader import read_parallel_corpus

        return read_parallel_corpus(self, seed, include_test_split)

    @override
    def find_data_files(self, data_path: Path) -> list[Path]:
        from archwright.workers.data.text.reader import list_pair_files

        return list_pair_files(self)

    @classmethod
    @override
    def can_read(cls, probe: "DataProbe") -> bool:
        return bool(cls.detect_options(probe))

    @classmethod
    @override
    def detect_options(cls, probe: "DataProbe") -> dict[str, Any]:
        return detect_languages(probe.non_image_files)

    @override
    def suggest_settings(self, dataset: Dataset, limits: Limits, compute_scale: float) -> SuggestedSettings:
        task_lines = [f"source: {format_yaml_value(self.source)}", f"target: {format_yaml_value(self.target)}"]
        return suggest_cell_search(task_lines, round(_SUGGESTED_PAIR_COUNT * compute_scale))
