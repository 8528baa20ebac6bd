"""The reader of the `images` task: it loads images from any source, splits them and computes their metadata."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from archwright.core.errors import InputError
from archwright.core.user_code import get_source_file
from archwright.workers.data.classification import encode_labels, format_classes, gather_arrays, select_metric
from archwright.workers.data.dataset import Dataset, DatasetSummary, compute_digest, format_split_sizes
from archwright.workers.data.downloads import locate_data
from archwright.workers.data.image import binary_formats, format1
from archwright.workers.data.image.arrays import convert_arrays, load_digits
from archwright.workers.data.image.dataset import ImageDataset
from archwright.workers.data.image.discovery import DiscoveryOptions, discover_layout, extract_archive, is_archive
from archwright.workers.data.image.discovery.label_formats import LABEL_FILE_SUFFIXES
from archwright.workers.data.image.discovery.scanning import is_image_name
from archwright.workers.data.image.duplicates import find_duplicates
from archwright.workers.data.image.files import read_files
from archwright.workers.data.image.intensity import list_rescaled_types
from archwright.workers.data.image.npz import is_npz_file, read_npz
from archwright.workers.data.image.user_datasets import read_user_datasets
from archwright.workers.data.image.whitening import compute_whitening
from archwright.workers.data.metadata import ImageMetadata
from archwright.workers.data.splits import EXCLUDED_LABEL, Partition, split_examples

if TYPE_CHECKING:
    from archwright.workers.tasks.images.settings import ImagesSettings


def read_images(settings: ImagesSettings, seed: int, include_test_split: bool) -> Dataset:
    """Read and split the images of `task.data`.

    Args:
        settings: The job's `task` section.
        seed: Determines the held-out images and the order of each split.
        include_test_split: Whether to include the test split and to disregard `train_size`.

    Returns:
        A dataset with `ImageMetadata`. Its arrays are `pixels` (N x H x W x C bytes, memory-mapped if large), `labels`
        (N class indices), and under each split's name its row indices into `pixels` and `labels`.

    Raises:
        InputError: The source is missing, unreadable or ambiguous, or is not single-label image classification.
    """
    is_format1 = settings.reader_version == 1
    images = format1.load_images(settings.data, settings.size) if is_format1 else _load_images(settings)
    pixels = images.pixels
    labels = encode_labels(images.labels, images.splits, images.classes, noun="images")
    pixel_digest = images.pixel_digest or compute_digest(pixels)
    digest = compute_digest(pixel_digest, labels.classes, labels.indices, list(images.splits))
    include_near_duplicates = settings.duplicates == "near" and not is_format1
    duplicates = find_duplicates(pixels, labels.indices, digest, include_near_duplicates=include_near_duplicates)
    partition = split_examples(
        labels.indices, np.array(images.splits), duplicates, valid_size=settings.valid_size, seed=seed, noun="images"
    )

    split_rows = partition.rows
    _, height, width, channel_count = pixels.shape
    whitening = compute_whitening(pixels, split_rows["train"], settings.whitening)
    metadata = ImageMetadata(
        classes=labels.classes,
        shape=[channel_count, height, width],
        metric=select_metric(settings.metric, labels.indices[split_rows["train"]], len(labels.classes)),
        flip_invariant=images.flip_invariant,
        mean=whitening.mean,
        std=whitening.std,
        zca=whitening.zca,
        pixel_ranges=None if is_format1 else dict(images.pixel_ranges),
    )
    if not include_test_split:
        split_rows = {"train": split_rows["train"][: settings.train_size], "valid": split_rows["valid"]}
    ignored_count = images.ignored_file_count + int(np.count_nonzero(labels.indices == EXCLUDED_LABEL))
    return Dataset(
        metadata=metadata,
        arrays=gather_arrays("pixels", pixels, labels.indices, split_rows),
        description=_describe_images(images, labels.classes, partition),
        summary=DatasetSummary("multiclass", partition.split_sizes, metadata.classes, metadata.shape, ignored_count),
        digest=digest,
    )


def _load_images(settings: ImagesSettings) -> ImageDataset:
    if settings.data == "digits":
        return convert_arrays(load_digits(), settings)
    if get_source_file(settings.data):
        return read_user_datasets(settings)
    path = locate_data(settings.data)
    if is_archive(path):
        path = _find_archive_root(extract_archive(path))
    if is_npz_file(path):
        return convert_arrays(read_npz(path, settings.size), settings)
    binary_source = binary_formats.find_source(path)
    if binary_source:
        return convert_arrays(binary_source.read_arrays(), settings)
    if path.is_dir() or path.suffix.lower() in LABEL_FILE_SUFFIXES:
        layout = discover_layout(path, DiscoveryOptions.from_settings(settings))
        return read_files(path, layout, settings.size)
    raise InputError(f"{path} is not a directory, a .zip or .tar archive, a .csv file or an .npz file")


def _find_archive_root(directory: Path) -> Path:
    """Return the .npz file of an extracted archive that holds one and no images, or else the directory."""
    if any(is_image_name(path.name) for path in directory.rglob("*")):
        return directory
    npz_files = list(directory.rglob("[!.]*.npz"))
    return npz_files[0] if len(npz_files) == 1 else directory


def _describe_images(images: ImageDataset, classes: list[str], partition: Partition) -> str:
    _, height, width, channel_count = images.pixels.shape
    color_mode = "grayscale" if channel_count == 1 else "color"
    split_sizes = format_split_sizes(partition.split_sizes)
    lines = [
        f"{len(classes)} classes of {height} x {width} {color_mode} images: {split_sizes}",
        f"classes: {format_classes(classes)}",
    ]
    for value_type in list_rescaled_types(images.pixel_ranges):
        black, white = images.pixel_ranges[value_type]
        lines.append(f"{value_type} pixel values are scaled from {black:g} (black) to {white:g} (white)")
    return "\n".join([*lines, *images.notes, *partition.notes])
