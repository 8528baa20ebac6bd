"""The settings of the `text` task."""

from pathlib import Path
from typing import TYPE_CHECKING, Literal, override

from pydantic import Field, PositiveInt

from archwright.workers.config import Limits
from archwright.workers.data.dataset import Dataset
from archwright.workers.data.metadata import DatasetMetadata, TextMetadata
from archwright.workers.tasks.recurrent_settings import DropoutRate, RecurrentSettings, suggest_cell_search
from archwright.workers.tasks.scaffolding import SuggestedSettings

if TYPE_CHECKING:
    from archwright.workers.tasks.data_probe import DataProbe
    from archwright.workers.tasks.language_modeling.task import TextTask

_SUGGESTED_TOKEN_COUNT = 200_000


class TextSettings(RecurrentSettings):
    """Language modeling. The score is perplexity for words, and bits per character for characters."""

    goal = "min"
    metadata_class = TextMetadata
    builtin_data = ("ptb",)
    detection_priority = 0
    per_trial_settings = RecurrentSettings.per_trial_settings | {"bptt", "normalize", "recurrent_dropout"}
    usage_template = Path(__file__).with_name("usage.md.jinja")

    kind: Literal["text"]
    data: str
    """A UTF-8 text file, a directory of them (optionally named with train, valid and test), or ptb."""
    unit: Literal["word", "character"] = "word"
    """What a token is."""
    batch_size: PositiveInt = 20
    """Contiguous streams of text that are processed in parallel."""
    bptt: int = Field(35, ge=1, le=4096)
    """Time steps of truncated backpropagation through time."""
    normalize: bool = True
    """Batch-normalizes each layer's output, which lets far more random cells learn. The paper does not."""
    recurrent_dropout: DropoutRate = 0.0
    """Variational dropout on the hidden state: one mask for all the time steps of a sequence."""

    @override
    def get_task_class(self) -> "type[TextTask]":
        from archwright.workers.tasks.language_modeling.task import TextTask

        return TextTask

    @override
    def get_metric_name(self, metadata: DatasetMetadata) -> str:
        return "perplexity" if self.unit == "word" else "bits_per_character"

    @override
    def get_labels(self, metadata: DatasetMetadata) -> list[str]:
        assert isinstance(metadata, TextMetadata)
        return list(metadata.vocabulary)

    @override
    def read_data(self, seed: int, include_test_split: bool = False) -> Dataset:
        from archwright.workers.data.text.reader import read_text_corpus

        return read_text_corpus(self, seed, include_test_split)

    @override
    def find_data_files(self, data_path: Path) -> list[Path]:
        from archwright.workers.data.text.reader import list_text_files

        return list_text_files(self)

    @classmethod
    @override
    def can_read(cls, probe: "DataProbe") -> bool:
        from archwright.workers.tasks.language_modeling.detection import is_text_corpus

        return is_text_corpus(probe)

    @override
    def suggest_settings(self, dataset: Dataset, limits: Limits, compute_scale: float) -> SuggestedSettings:
        train_size = round(_SUGGESTED_TOKEN_COUNT * compute_scale)
        return suggest_cell_search(["unit: word  # or character"], train_size)
