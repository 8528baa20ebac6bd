"""Image loading under `reader_version` 1. Frozen, defects included, so that format 1 jobs keep their data."""

import statistics
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from archwright.core.errors import InputError
from archwright.core.user_code import get_source_file
from archwright.workers.data.dataset import Array
from archwright.workers.data.downloads import locate_data
from archwright.workers.data.image import binary_formats, decoding, format1_layouts
from archwright.workers.data.image.arrays import ImageArrays, LabeledArray, load_digits
from archwright.workers.data.image.conversion import (
    Size,
    composite_on_white,
    drop_redundant_channels,
    move_channels_last,
    resize_image,
)
from archwright.workers.data.image.dataset import ImageDataset
from archwright.workers.data.image.files import Decoder, PixelFile, read_files
from archwright.workers.data.image.intensity import PixelRanges
from archwright.workers.data.image.npz import is_npz_file, load_npz
from archwright.workers.data.image.user_datasets import load_user_datasets
from archwright.workers.data.split_names import SPLIT_NAMES, find_format1_split

_MAX_SIDE = 64
_SIZE_SAMPLE_COUNT = 500


def load_images(data: str, size: Size | None) -> ImageDataset:
    """Return the images of `task.data` at `task.size`, with a separate intensity scale for each image or split."""
    if data == "digits":
        return _convert_arrays(load_digits(), size)
    if get_source_file(data):
        return _read_user_datasets(data, size)
    path = locate_data(data)
    if is_npz_file(path):
        return _convert_arrays(_select_npz_arrays(load_npz(path), data), size)
    binary_arrays = _read_binary_source(path)
    if binary_arrays:
        return _convert_arrays(binary_arrays, size)
    layout = format1_layouts.read_layout(path)
    if size is None:
        sampled_examples = layout.examples[:: len(layout.examples) // _SIZE_SAMPLE_COUNT + 1]
        sampled_files = [example.file for example in sampled_examples]
        size = _infer_size(decoding.read_sizes(sampled_files, decoding.PILLOW_FORMATS))
    return read_files(path, layout, size, Decoder(cache_key="_decode_format1_files", decode_files=_decode_files))


def _read_binary_source(path: Path) -> ImageArrays | None:
    """Return the first CIFAR dataset or unprefixed IDX dataset. Of IDX files, only train and t10k are used."""
    for source in binary_formats.list_sources(path):
        is_cifar = source.path.is_dir()
        if is_cifar or source.path.name.startswith("train-images"):
            arrays = source.read_arrays()
            used_splits = ["train"]
            if is_cifar or any(file.name.startswith("t10k-images") for file in source.files):
                used_splits.append("test")
            splits = {split: array for split, array in arrays.splits.items() if split in used_splits}
            return ImageArrays(splits, arrays.classes, arrays.flip_invariant)
    return None


def _decode_files(pixel_file: PixelFile) -> PixelRanges:
    def decode_image(index: int) -> Array:
        with decoding.open_image(pixel_file.files[index], decoding.PILLOW_FORMATS) as image:
            decoding.reduce_jpeg_resolution(image, pixel_file.size)
            return resize_image(_normalize_image(image), pixel_file.size)

    pixel_file.write_images(range(len(pixel_file.files)), decode_image)
    return {}


def _select_npz_arrays(arrays: dict[str, Array], source: str) -> ImageArrays:
    splits = {}
    for split in SPLIT_NAMES:
        candidates = [array for key, array in arrays.items() if (find_format1_split(key) or "train") == split]
        image_arrays = [array for array in candidates if array.ndim > 2]
        if not image_arrays and split != "train":
            continue
        image_counts = [len(images) for images in image_arrays]
        label_arrays = [array for array in candidates if array.ndim in (1, 2) and len(array) in image_counts]
        if len(image_arrays) != 1 or len(label_arrays) != 1:
            raise InputError(f"{source} needs one array of {split} images and one of as many labels")
        splits[split] = LabeledArray(image_arrays[0], label_arrays[0])
    class_names = arrays.get("classes", arrays.get("class_names", np.array([])))
    for _, labels in splits.values():
        are_indices = labels.dtype.kind in "iu" and labels.min() >= 0 and labels.max() < len(class_names)
        if not are_indices:
            return ImageArrays(splits)
    return ImageArrays(splits, [_format_label(name) for name in class_names])


def _read_user_datasets(reference: str, size: Size | None) -> ImageDataset:
    datasets = load_user_datasets(reference)
    class_names = [_format_label(name) for name in getattr(datasets["train"], "classes", ())]
    splits = {}
    for split, dataset in datasets.items():
        items = dataset
        if hasattr(dataset, "__len__"):
            items = map(dataset.__getitem__, range(len(dataset)))
        images = []
        labels = []
        for raw_image, label in items:
            if isinstance(raw_image, Image.Image):
                image = _normalize_image(raw_image)
            else:
                values = _scale_to_bytes(move_channels_last(np.asarray(raw_image)[None]))[0]
                image = _create_image(values)
            size = size or _infer_size([(image.height, image.width)])
            images.append(resize_image(image, size))
            labels.append(label.item() if getattr(label, "ndim", None) == 0 else label)
        if class_names and not all(label in range(len(class_names)) for label in labels):
            class_names = []
        splits[split] = LabeledArray(np.stack(images), np.asarray(labels))
    return _convert_arrays(ImageArrays(splits, class_names), size)


def _convert_arrays(arrays: ImageArrays, size: Size | None) -> ImageDataset:
    labels: list[str] = []
    splits: list[str] = []
    for split, (images, label_array) in arrays.splits.items():
        is_matrix = label_array.ndim == 2 and label_array.shape[1] > 1
        label_column = label_array.argmax(axis=1) if is_matrix else label_array.ravel()
        if len(label_column) != len(images):
            raise InputError(f"there are {len(images):,} {split} images but {len(label_column):,} labels")
        for label in label_column.tolist():
            labels.append(arrays.classes[label] if arrays.classes else _format_label(label))
            splits.append(split)
    image_arrays = [_scale_to_bytes(move_channels_last(images)) for images, _ in arrays.splits.values()]
    _, height, width, channel_count = image_arrays[0].shape
    size = size or _infer_size([(height, width)])
    if channel_count < 4 and all(images.shape[1:] == (*size, channel_count) for images in image_arrays):
        pixels = np.concatenate(image_arrays)
    else:
        pixels = np.stack([resize_image(_create_image(values), size) for images in image_arrays for values in images])
    return ImageDataset(drop_redundant_channels(pixels), labels, splits, arrays.classes, arrays.flip_invariant)


def _format_label(label: Any) -> str:
    if hasattr(label, "item"):
        label = label.item()
    if isinstance(label, bytes):
        label = label.decode()
    if isinstance(label, float) and label.is_integer():
        label = int(label)
    return unicodedata.normalize("NFC", str(label))


def _infer_size(sizes: Sequence[Size]) -> Size:
    height = statistics.median_low(height for height, _ in sizes)
    width = statistics.median_low(width for _, width in sizes)
    scale = min(_MAX_SIDE / max(height, width), 1)
    return max(round(height * scale), 1), max(round(width * scale), 1)


def _normalize_image(image: Image.Image) -> Image.Image:
    """Return the image with its EXIF orientation applied, 8 bits per channel and no transparency."""
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I"):
        return Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))  # The high byte.
    if image.mode == "F":
        return Image.fromarray(_scale_to_bytes(np.asarray(image)))
    return composite_on_white(image)


def _create_image(values: Array) -> Image.Image:
    return _normalize_image(Image.fromarray(values[..., 0] if values.shape[2] == 1 else values))


def _scale_to_bytes(values: Array) -> Array:
    if values.dtype == np.uint8:
        return values
    maximum = values.max()
    upper_bound = 65535 if values.dtype.kind in "iu" else 255
    if not 0 <= values.min() <= maximum <= upper_bound:
        raise InputError(f"pixel values run from {values.min():.3g} to {maximum:.3g}, not from 0 to 1 or 0 to 255")
    scale: float = 1
    if maximum <= 1:
        scale = 255
    elif maximum > 255:
        scale = 1 / 257  # 255 / 65535.
    return np.asarray(np.rint(values.astype(np.float32) * scale), np.uint8)
