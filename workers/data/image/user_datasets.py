"""Images from a `file.py:function` that returns torch `Dataset`s, or other iterables of (image, label) pairs."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from archwright.core import user_code
from archwright.core.errors import InputError
from archwright.workers.data.dataset import Array
from archwright.workers.data.image import conversion, intensity
from archwright.workers.data.image.arrays import decode_labels, format_class_names, infer_array_size
from archwright.workers.data.image.conversion import Size
from archwright.workers.data.image.dataset import ImageDataset
from archwright.workers.data.split_names import parse_split_name

if TYPE_CHECKING:
    from archwright.workers.tasks.images.settings import ImagesSettings


def load_user_datasets(reference: str) -> dict[str, Any]:
    """Call the function `reference`, which returns a `Dataset` or a dict of them, and return each split's dataset.

    Raises:
        InputError: The keys of the dict are not distinct split names that include train.
    """
    result = user_code.load_reference(reference)()
    if not isinstance(result, Mapping):
        return {"train": result}
    datasets = {}
    for name, dataset in result.items():
        split = parse_split_name(str(name))
        if split:
            datasets[split] = dataset
    if "train" not in datasets or len(datasets) < len(result):
        raise InputError(
            f"{reference} must return a Dataset, or a dict of them under train, val and test; got keys {list(result)}"
        )
    return datasets


def read_user_datasets(settings: ImagesSettings) -> ImageDataset:
    """Return the items of the datasets that `task.data` names, converted as `convert_arrays` converts arrays.

    The items are read with the default intensity scale, and a second time if their values need another scale.

    Raises:
        InputError: A dataset is empty, or its items are not images with one class each.
    """
    datasets = load_user_datasets(settings.data)
    for split, dataset in datasets.items():
        if isinstance(dataset, Iterator):  # It can be consumed only once.
            datasets[split] = list(dataset)
    size = settings.size or infer_array_size(_sample_shapes(datasets["train"], settings.data), settings.data)
    images = _convert_datasets(datasets, intensity.DEFAULT_RANGES, size, settings)
    if intensity.list_rescaled_types(images.pixel_ranges):
        return _convert_datasets(datasets, images.pixel_ranges, size, settings)
    return images


def _convert_datasets(
    datasets: dict[str, Any], pixel_ranges: intensity.PixelRanges, size: Size, settings: ImagesSettings
) -> ImageDataset:
    images = []
    raw_labels = []
    splits = []
    statistics: dict[str, list[intensity.IntensityStatistics]] = {split: [] for split in datasets}
    for split, dataset in datasets.items():
        for item in _iterate_items(dataset):
            values, raw_label = _parse_item(item, settings.data)
            statistics[split] += intensity.measure_intensities(values[None])
            images.append(conversion.convert_image(values, pixel_ranges, size))
            raw_labels.append(raw_label)
            splits.append(split)
        if not statistics[split]:
            raise InputError(f"{settings.data} returned no {split} images")
    if len({np.shape(raw_label) for raw_label in raw_labels}) > 1:
        raise InputError(f"the labels of {settings.data} are lists of classes; multilabel is not supported yet")
    class_names = format_class_names(getattr(datasets["train"], "classes", ()))
    decoded_labels = decode_labels([np.array(raw_labels)], class_names, settings)
    return ImageDataset(
        pixels=conversion.drop_redundant_channels(np.stack(images)),
        labels=decoded_labels.labels,
        splits=splits,
        classes=decoded_labels.classes,
        pixel_ranges=intensity.infer_shared_ranges(statistics),
        notes=decoded_labels.notes,
    )


def _sample_shapes(dataset: Any, reference: str) -> list[tuple[int, ...]]:
    items: Iterable[Any]
    if _is_indexable(dataset):
        items = (dataset[index] for index in conversion.sample_indices(len(dataset)))
    else:
        items = islice(dataset, conversion.SIZE_SAMPLE_COUNT)
    shapes = []
    for item in items:
        values, _ = _parse_item(item, reference)
        shapes.append(values.shape)
    if not shapes:
        raise InputError(f"{reference} returned no train images")
    return shapes


def _iterate_items(dataset: Any) -> Iterator[Any]:
    if _is_indexable(dataset):
        yield from (dataset[index] for index in range(len(dataset)))
    else:
        yield from dataset


def _is_indexable(dataset: Any) -> bool:
    # An IterableDataset inherits a __getitem__ that only raises. If torch is not imported, `dataset` is not one.
    torch_data = sys.modules.get("torch.utils.data")
    is_iterable_dataset = torch_data is not None and isinstance(dataset, torch_data.IterableDataset)
    return hasattr(dataset, "__len__") and hasattr(dataset, "__getitem__") and not is_iterable_dataset


def _parse_item(item: Any, reference: str) -> tuple[Array, Any]:
    """Return an item's H x W x C values and its label."""
    if not isinstance(item, tuple | list) or len(item) != 2:
        raise InputError(f"each item of {reference} must be a pair of an image and a label, got {item!r:.60}")
    image, label = item
    if hasattr(label, "tolist"):
        label = label.tolist()
    if isinstance(image, Image.Image):
        return conversion.get_pixel_values(image), label
    return conversion.move_channels_last(np.asarray(image)[None])[0], label
