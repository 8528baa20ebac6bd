"""Recognizing an image dataset and choosing settings for it, for `init`."""

import math
from pathlib import Path

from archwright.workers.config import Limits
from archwright.workers.data import formats
from archwright.workers.data.dataset import Dataset
from archwright.workers.data.image import binary_formats
from archwright.workers.data.image.discovery import is_archive
from archwright.workers.data.image.discovery.label_formats import LABEL_FILE_SUFFIXES
from archwright.workers.data.image.discovery.sources import has_image_references
from archwright.workers.data.metadata import ImageMetadata
from archwright.workers.data.table.columns import is_metric_name
from archwright.workers.tasks.data_probe import DataProbe
from archwright.workers.tasks.scaffolding import SuggestedSettings, format_yaml_value

_MAX_WORDS_PER_LABEL_LINE = 5
_FINAL_FEATURE_MAP_SIDE = 8
_MAX_POOL_COUNT = 4
_LAYERS_PER_RESOLUTION = 2
_SUBSET_KILOPIXELS = 6300  # The pixels of all images in the search's training subset, for two CPU cores.
_MIN_SUBSET_SIZE = 2000
_STEPS_PER_TRIAL = 400
_MIN_EPOCHS = 4
_MAX_EPOCHS = 32
_MAX_MEDIAN_FILTER_COUNT = 32
_MEAN_KERNEL_AREA = 16  # Kernel heights and widths are 3 or 5, so the mean of each is 4.
_FILTER_COUNT_FACTORS = (0.5, 0.75, 1, 1.5, 2)  # Relative to the median filter count.
_FILTER_COUNT_MULTIPLE = 4
_MIN_FILTER_COUNT = 2


def is_image_dataset(probe: DataProbe) -> bool:
    """Return whether the data is a function, a directory of images, a label file, or a file of images."""
    if probe.is_function or binary_formats.list_files(probe.path):
        return True
    if probe.path.is_dir():
        is_mostly_text = probe.has_prose_files and probe.image_count < len(probe.text_files)
        return probe.image_count > 0 and not is_mostly_text
    suffix = probe.path.suffix.lower()
    if suffix == ".npz" or is_archive(probe.path):
        return True
    return suffix in LABEL_FILE_SUFFIXES and _is_label_file(probe.path)


def _is_label_file(file: Path) -> bool:
    if formats.is_image_list(file):
        return True
    lines = formats.read_first_lines(file)
    if lines and is_metric_name(lines[0]):
        return False
    word_count = sum(len(line.split(" ")) for line in lines)
    if file.suffix.lower() == ".txt" and word_count > _MAX_WORDS_PER_LABEL_LINE * len(lines):
        return False
    return has_image_references(file)  # This check is last because it scans the file's directory.


def suggest_image_settings(dataset: Dataset, limits: Limits, compute_scale: float) -> SuggestedSettings:
    """Return a space for the dataset's image size, and the minimum training that ranks the space's networks."""
    metadata = dataset.metadata
    assert isinstance(metadata, ImageMetadata)
    _, height, width = metadata.shape
    pool_count = math.ceil(math.log2(min(height, width) / _FINAL_FEATURE_MAP_SIDE))
    pool_count = _clamp_value(pool_count, 1, _MAX_POOL_COUNT)
    layer_count = _LAYERS_PER_RESOLUTION * (pool_count + 1)
    pooled_layer_numbers = list(range(_LAYERS_PER_RESOLUTION, layer_count, _LAYERS_PER_RESOLUTION))

    example_count = len(dataset.arrays["train"])
    subset_size_in_thousands = round(_SUBSET_KILOPIXELS * compute_scale / (height * width))
    subset_size = _clamp_value(1000 * subset_size_in_thousands, _MIN_SUBSET_SIZE, example_count)
    batch_size = _choose_batch_size(example_count)
    epochs = _clamp_value(math.ceil(_STEPS_PER_TRIAL * batch_size / subset_size), _MIN_EPOCHS, _MAX_EPOCHS)
    return SuggestedSettings(
        space_lines=[
            "kind: conv",
            f"layers: {layer_count}",
            f"pool_after: {pooled_layer_numbers}  # halves the image's sides",
            "heights: [3, 5]",
            "widths: [3, 5]",
            f"filters: {_choose_filter_counts(layer_count, limits.params)}",
        ],
        task_lines=[
            f"size: [{height}, {width}]  # height and width",
            f"metric: {metadata.metric}",
            f"flip: {format_yaml_value(metadata.flip_invariant)}  # true if a horizontal flip preserves the class",
            f"batch_size: {batch_size}",
            f"epochs: {epochs}",
        ],
        train_size=subset_size if subset_size < example_count else None,
    )


def _choose_batch_size(example_count: int) -> int:
    if example_count >= 2000:
        return 64
    if example_count >= 256:
        return 32
    return 16


def _choose_filter_counts(layer_count: int, max_params: int | None) -> list[int]:
    """Return multiples of 4 around the filter count at which a network has about `max_params` parameters."""
    median_count: float = _MAX_MEDIAN_FILTER_COUNT
    if max_params:
        # A layer has about `_MEAN_KERNEL_AREA * filter_count**2` parameters.
        median_count = min(math.sqrt(max_params / (_MEAN_KERNEL_AREA * layer_count)), median_count)
    filter_counts = set()
    for factor in _FILTER_COUNT_FACTORS:
        rounded_count = _FILTER_COUNT_MULTIPLE * round(median_count * factor / _FILTER_COUNT_MULTIPLE)
        filter_counts.add(max(rounded_count, _MIN_FILTER_COUNT))
    return sorted(filter_counts)


def _clamp_value(value: int, minimum: int, maximum: int) -> int:
    return min(max(value, minimum), maximum)
