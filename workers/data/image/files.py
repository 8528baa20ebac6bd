"""Decoding of image files into a memory-mapped array in the cache."""

import hashlib
import json
import logging
import os
import time
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import batched
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, UnidentifiedImageError

from archwright.core.errors import InputError
from archwright.core.system import get_cpu_count
from archwright.workers.data import cache
from archwright.workers.data.dataset import Array, compute_digest
from archwright.workers.data.image import decoding, intensity
from archwright.workers.data.image.conversion import (
    Size,
    convert_image,
    drop_redundant_channels,
    infer_image_size,
    sample_indices,
    split_into_chunks,
)
from archwright.workers.data.image.dataset import ImageDataset
from archwright.workers.data.image.discovery.layout import Layout

_IMAGES_PER_CHUNK = 16
_MIN_PARALLEL_FILE_BYTES = 8192
_MAX_THREAD_COUNT = 16
_PROGRESS_INTERVAL_SECONDS = 3
_MAX_LISTED_FILE_COUNT = 10

logger = logging.getLogger(__name__)


class _FileVersion(NamedTuple):  # A tuple, because the name of a cache entry hashes its JSON.
    size_bytes: int
    modification_time_ns: int
    change_time_ns: int


class PixelFile:
    """A file of decoded RGB images. It is not written through a memory map, where a full disk raises SIGBUS.

    Attributes:
        path: The file to create.
        files: The image files, one for each image in `path`.
        size: The size of each decoded image.
        errors: The reason that an image could not be decoded, by index into `files`.
    """

    def __init__(self, path: Path, files: list[str], size: Size) -> None:
        self.path = path
        self.files = files
        self.size = size
        self.errors: dict[int, str] = {}
        with path.open("wb") as stream:
            stream.truncate(len(files) * size[0] * size[1] * 3)

    def write_images(self, indices: Sequence[int], decode_image: Callable[[int], Array]) -> None:
        """Write `decode_image(index)` for each index, in parallel, and record its exceptions in `errors`."""
        pool = ThreadPoolExecutor(self._choose_thread_count())
        last_log_time = time.monotonic()
        try:
            results = pool.map(partial(self._write_chunk, decode_image), batched(indices, _IMAGES_PER_CHUNK))
            for chunk_index, _ in enumerate(results):
                if time.monotonic() - last_log_time > _PROGRESS_INTERVAL_SECONDS:
                    last_log_time = time.monotonic()
                    logger.info("reading images: %s of %s", f"{chunk_index * _IMAGES_PER_CHUNK:,}", f"{len(indices):,}")
        finally:
            pool.shutdown(cancel_futures=True)

    def _choose_thread_count(self) -> int:
        versions = [_get_file_version(self.files[index]) for index in sample_indices(len(self.files))]
        total_bytes = sum(version.size_bytes for version in versions if version)
        if total_bytes <= _MIN_PARALLEL_FILE_BYTES * len(versions):
            return 1  # Decoding a small file is mostly Python code, so more threads would only contend for the GIL.
        return min(get_cpu_count(), _MAX_THREAD_COUNT)

    def _write_chunk(self, decode_image: Callable[[int], Array], indices: Sequence[int]) -> None:
        with self.path.open("r+b") as stream:
            for index in indices:
                try:
                    image = decode_image(index)
                except UnidentifiedImageError:
                    self.errors[index] = "not an image in a known format"
                except (ImportError, MemoryError):  # The file did not cause these, so they must not be cached.
                    raise
                except Exception as error:  # Pillow's decoders raise many types.
                    self.errors[index] = getattr(error, "strerror", None) or str(error)
                else:
                    stream.seek(index * image.nbytes)
                    stream.write(image.tobytes())


@dataclass(frozen=True)
class Decoder:
    """A method of converting image files to bytes."""

    cache_key: str
    """A stored spelling: it is hashed into the paths of the cache entries that this decoder wrote."""
    decode_files: Callable[[PixelFile], intensity.PixelRanges]
    """Fills a `PixelFile`, and returns the intensity scale that it applied."""


def _decode_with_shared_scale(pixel_file: PixelFile) -> intensity.PixelRanges:
    """Decode with the default scale, then decode again the files for which the dataset's scale differs from it."""
    statistics_by_index: dict[int, intensity.IntensityStatistics] = {}

    def decode_image(ranges: intensity.PixelRanges, index: int) -> Array:
        values = decoding.decode_file(pixel_file.files[index], pixel_file.size)
        statistics_by_index[index] = intensity.measure_intensities(values[None])[0]
        return convert_image(values, ranges, pixel_file.size)

    pixel_file.write_images(range(len(pixel_file.files)), partial(decode_image, intensity.DEFAULT_RANGES))
    ranges = intensity.infer_pixel_ranges(statistics_by_index.values())
    rescaled_types = intensity.list_rescaled_types(ranges)
    rescaled_indices = [
        index for index, statistics in statistics_by_index.items() if statistics.value_type in rescaled_types
    ]
    pixel_file.write_images(sorted(rescaled_indices), partial(decode_image, ranges))
    return ranges


_DEFAULT_DECODER = Decoder(cache_key="decode_files", decode_files=_decode_with_shared_scale)


def read_files(source: Path, layout: Layout, size: Size | None, decoder: Decoder = _DEFAULT_DECODER) -> ImageDataset:
    """Return the images of a layout, memory-mapped from the cache. Unreadable files get the label None.

    Args:
        source: The directory or label file that `layout` describes. The cache keeps its latest version at each size.
        layout: The files with their labels and splits.
        size: `task.size`.
        decoder: Converts the files when the cache lacks them.

    Raises:
        InputError: Over half of the files are unreadable.
    """
    warnings.simplefilter("ignore", Image.DecompressionBombWarning)  # MAX_PIXELS is the limit.
    files = [example.file for example in layout.examples]
    if size is None:
        sampled_files = [files[index] for index in sample_indices(len(files))]
        size = infer_image_size(decoding.read_sizes(sampled_files))
    cache_directory = cache.get_cache_directory()
    source_hash = _hash_key([str(source.resolve()), size, decoder.cache_key])
    version_hash = _hash_key([(os.path.relpath(file, source), _get_file_version(file) or ()) for file in files])
    entry = cache_directory / "images" / source_hash / version_hash
    cache.remove_stale_versions(entry)
    cache.create_entry(cache_directory, entry, partial(_write_entry, files, size, decoder))

    metadata = json.loads((entry / "metadata.json").read_text())
    errors = dict(metadata["errors"])
    return ImageDataset(
        pixels=np.memmap(entry / "pixels", np.uint8, "r", shape=tuple(metadata["shape"])),
        labels=[None if index in errors else example.label for index, example in enumerate(layout.examples)],
        splits=[example.split for example in layout.examples],
        pixel_ranges=metadata["pixel_ranges"],
        notes=[*layout.describe_ignored_files().splitlines(), *_describe_errors(files, errors)],
        ignored_file_count=len(layout.ignored_files),
        pixel_digest=metadata["pixel_digest"],
    )


def _hash_key(key: object) -> str:
    return hashlib.blake2b(json.dumps(key).encode(), digest_size=12).hexdigest()


def _get_file_version(file: str) -> _FileVersion | None:
    try:
        file_stat = os.stat(file)  # noqa: PTH116 (a Path for each of a million files is slow)
    except OSError:
        return None
    return _FileVersion(file_stat.st_size, file_stat.st_mtime_ns, file_stat.st_ctime_ns)


def _write_entry(files: list[str], size: Size, decoder: Decoder, directory: Path) -> None:
    pixel_file = PixelFile(directory / "pixels", files, size)
    ranges = decoder.decode_files(pixel_file)
    errors = sorted(pixel_file.errors.items())
    if len(errors) > len(files) / 2:
        index, reason = errors[0]
        raise InputError(f"{len(errors):,} of {len(files):,} images can't be read, such as {files[index]} ({reason})")
    # Fill the unreadable images with zeros: on tmpfs, reading a sparse region through a memory map allocates space.
    pixel_file.write_images(list(pixel_file.errors), lambda _: np.zeros((*size, 3), np.uint8))
    pixels = drop_redundant_channels(np.memmap(pixel_file.path, np.uint8, "r", shape=(len(files), *size, 3)))
    if pixels.shape[3] == 1:
        with (directory / "grayscale").open("wb") as stream:
            stream.writelines(chunk.tobytes() for chunk in split_into_chunks(pixels))
        (directory / "grayscale").replace(pixel_file.path)
    metadata = {
        "shape": pixels.shape,
        "errors": errors,
        "pixel_ranges": ranges,
        "pixel_digest": compute_digest(np.memmap(pixel_file.path, np.uint8, "r", shape=pixels.shape)),
    }
    (directory / "metadata.json").write_text(json.dumps(metadata))


def _describe_errors(files: list[str], errors: dict[int, str]) -> list[str]:
    lines = [f"excluded an unreadable file: {files[index]} ({reason})" for index, reason in errors.items()]
    omitted_count = len(lines) - _MAX_LISTED_FILE_COUNT
    if omitted_count > 0:
        return [*lines[:_MAX_LISTED_FILE_COUNT], f"excluded {omitted_count:,} more unreadable files"]
    return lines
