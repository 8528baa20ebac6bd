"""Conversion of images that are stored as arrays: in an .npz, IDX or CIFAR file, or in scikit-learn's digits."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from archwright.core.errors import InputError
from archwright.workers.data.dataset import Array
from archwright.workers.data.image import conversion, intensity
from archwright.workers.data.image.conversion import Size
from archwright.workers.data.image.dataset import ImageDataset
from archwright.workers.data.labels import decode_label_array, normalize_labels

if TYPE_CHECKING:
    from archwright.workers.tasks.images.settings import ImagesSettings


class LabeledArray(NamedTuple):
    """The images and labels of one split, with the dtypes and axis order of the source."""

    images: Array
    labels: Array


@dataclass(frozen=True)
class ImageArrays:
    """The unconverted content of an array source."""

    splits: Mapping[str, LabeledArray]
    classes: Sequence[str] = ()
    """Class names, if the labels are indices into them."""
    flip_invariant: bool = False
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class DecodedLabels:
    """The fields of `ImageDataset` that come from a source's label arrays."""

    labels: list[str | None]
    classes: Sequence[str]

    @property
    def notes(self) -> list[str]:
        """A line with the number of unlabeled images, if there are any."""
        unlabeled_count = self.labels.count(None)
        if not unlabeled_count:
            return []
        return [f"excluded {unlabeled_count:,} images without a label"]


def load_digits() -> ImageArrays:
    """Return scikit-learn's digits, whose values run from 0 to 16, as floats from 0 to 1."""
    from sklearn import datasets

    digits = datasets.load_digits()
    return ImageArrays({"train": LabeledArray(digits.images / 16, digits.target)})


def convert_arrays(arrays: ImageArrays, settings: ImagesSettings) -> ImageDataset:
    """Return the images as bytes of one intensity scale and size, with their labels as class names.

    Raises:
        InputError: The arrays are not images with one class each, or have no common intensity scale.
    """
    images_by_split = {split: conversion.move_channels_last(images) for split, (images, _) in arrays.splits.items()}
    for split, (images, labels) in arrays.splits.items():
        if len(images) != len(labels) or not images.size:
            raise InputError(f"the {split} images have shape {images.shape}, and there are {len(labels):,} labels")
    size = settings.size or infer_array_size([images_by_split["train"].shape[1:]], settings.data)
    decoded_labels = decode_labels([labels for _, labels in arrays.splits.values()], arrays.classes, settings)
    statistics_by_split = {split: intensity.measure_intensities(images) for split, images in images_by_split.items()}
    pixel_ranges = intensity.infer_shared_ranges(statistics_by_split)
    return ImageDataset(
        pixels=_convert_and_concatenate_images(list(images_by_split.values()), pixel_ranges, size),
        labels=decoded_labels.labels,
        splits=[split for split, images in images_by_split.items() for _ in range(len(images))],
        classes=decoded_labels.classes,
        flip_invariant=arrays.flip_invariant,
        pixel_ranges=pixel_ranges,
        notes=[*arrays.notes, *decoded_labels.notes],
    )


def decode_labels(label_arrays: list[Array], class_names: Sequence[str], settings: ImagesSettings) -> DecodedLabels:
    """Return the class name of each row of `label_arrays`, from `class_names` if all labels are indices into it.

    Raises:
        InputError: The labels are a regression or multilabel target.
    """
    source = f"the label array of {settings.data}"
    is_matrix = label_arrays[0].ndim > 1 and label_arrays[0].shape[1] > 1
    # "multiclass" skips the per-split validation of a label column, since `normalize_labels` validates all splits.
    split_target = settings.target if is_matrix else "multiclass"
    labels = [label for array in label_arrays for label in decode_label_array(array, source, split_target)]
    names_by_index = {str(index): name for index, name in enumerate(class_names)}
    if all(label is None or label in names_by_index for label in labels):
        return DecodedLabels([None if label is None else names_by_index[label] for label in labels], class_names)
    return DecodedLabels(normalize_labels(labels, source, settings.target), classes=())


def format_class_names(names: Iterable[Any]) -> list[str]:
    """Return a source's list of class names as text. Unlike a label, a name such as `NA` is not a missing value."""
    return [unicodedata.normalize("NFC", name.decode() if isinstance(name, bytes) else str(name)) for name in names]


def infer_array_size(shapes: Sequence[tuple[int, ...]], source: str) -> Size:
    """Return the default `task.size` for arrays of these H x W x C shapes, after `validate_not_time_series`."""
    validate_not_time_series(shapes, source)
    return conversion.infer_image_size([(height, width) for height, width, _ in shapes])


def validate_not_time_series(shapes: Sequence[tuple[int, ...]], source: str) -> None:
    """Raise `InputError`, naming `source`, if all the H x W x C shapes are those of sensor windows."""
    if all(_is_sensor_window(*shape) for shape in shapes):
        height, width, _ = shapes[0]
        raise InputError(
            f"{source} holds arrays of {height} x {width}, which look like time series, such as sensor windows; "
            f"time series are not supported yet. If they are images, set task.size: [{height}, {width}]"
        )


def _is_sensor_window(height: int, width: int, channel_count: int) -> bool:
    """Return whether a shape has a few sensors along one axis and many time steps along the other."""
    short_side, long_side = sorted((height, width))
    if channel_count > 1 and short_side > 1:
        return False
    # A short side of 20 or more is plausible for an image, such as a line of text, so it needs a higher ratio.
    min_aspect_ratio = 4 if short_side < 20 else 8
    return long_side >= min_aspect_ratio * short_side


def _convert_and_concatenate_images(
    image_arrays: list[Array], pixel_ranges: intensity.PixelRanges, size: Size
) -> Array:
    is_grayscale = all(images.shape[3] == 1 for images in image_arrays)
    channel_count = 1 if is_grayscale else 3
    pixels = np.empty((sum(map(len, image_arrays)), *size, channel_count), np.uint8)
    start = 0
    for images in image_arrays:
        for chunk in conversion.split_into_chunks(images):
            if chunk.shape[1:] == pixels.shape[1:]:
                converted_chunk = intensity.scale_to_bytes(chunk, pixel_ranges)
            else:
                converted_chunk = np.stack([conversion.convert_image(values, pixel_ranges, size) for values in chunk])
            pixels[start : start + len(chunk)] = converted_chunk[..., :channel_count]
            start += len(chunk)
    return conversion.drop_redundant_channels(pixels)
