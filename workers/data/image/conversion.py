"""Conversion of images to bytes of one size and channel order, and inference of that size."""

import random
import statistics
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageOps

from archwright.core.errors import InputError
from archwright.workers.data.dataset import Array
from archwright.workers.data.image.intensity import PixelRanges, scale_to_bytes

_DEFAULT_SIDE = 64
_MIN_SHORT_SIDE = 16
_MAX_SIDE = 1024
_MAX_DISTORTED_FRACTION = 0.1
_CHUNK_VALUE_COUNT = 2**22

SIZE_SAMPLE_COUNT = 500
Size = tuple[int, int]
"""Height and width."""


def sample_indices(count: int) -> list[int]:
    """Return a fixed random sample of `range(count)`, sorted. A constant stride could miss alternating shapes."""
    return sorted(random.Random(0).sample(range(count), min(count, SIZE_SAMPLE_COUNT)))


def infer_image_size(sizes: Sequence[Size]) -> Size:
    """Return the default `task.size` for images of the given sizes.

    It is their median size. If that would change the aspect ratio of 10% of them by over a factor of two, it is the
    90th percentile of each side. It is then scaled down until the long side is 64, or for an elongated size until the
    short side is 16.
    """
    heights, widths = np.array(sizes).T
    height = statistics.median_low(heights)
    width = statistics.median_low(widths)
    aspect_ratio_changes = heights / widths * width / height
    is_distorted = np.abs(np.log2(aspect_ratio_changes)) > 1  # By over a factor of two, in either direction.
    if np.mean(is_distorted) >= _MAX_DISTORTED_FRACTION:
        height, width = np.quantile(np.array(sizes), 0.9, axis=0, method="higher").tolist()
    long_side = max(height, width)
    # An elongated size keeps a short side of `_MIN_SHORT_SIDE`, unless its area would exceed the default square's.
    elongated_scale = min(_MIN_SHORT_SIDE / min(height, width), _DEFAULT_SIDE / np.sqrt(height * width))
    scale = min(max(_DEFAULT_SIDE / long_side, elongated_scale), _MAX_SIDE / long_side, 1)
    return max(round(height * scale), 1), max(round(width * scale), 1)


def get_pixel_values(image: Image.Image) -> Array:
    """Return a Pillow image's H x W x C values at their stored depth, rotated by its EXIF tag."""
    image = ImageOps.exif_transpose(image)
    is_8_bit = not image.mode.startswith(("I", "F"))
    if is_8_bit:
        if image.has_transparency_data:
            image = image.convert("RGBA")
        elif image.mode not in ("L", "RGB"):
            image = image.convert("RGB")
    return np.atleast_3d(np.asarray(image))


def convert_image(values: Array, ranges: PixelRanges, size: Size) -> Array:
    """Return H x W x C values as RGB bytes of the given size: scaled, composited on white, then resized."""
    scaled_values = scale_to_bytes(values, ranges)
    image = Image.fromarray(scaled_values[..., 0] if scaled_values.shape[2] == 1 else scaled_values)
    return resize_image(composite_on_white(image), size)


def composite_on_white(image: Image.Image) -> Image.Image:
    """Return the image with white behind its transparent pixels."""
    if not image.has_transparency_data:
        return image
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))


def resize_image(image: Image.Image, size: Size) -> Array:
    """Return an 8-bit image as H x W x 3 bytes."""
    height, width = size
    return np.asarray(image.convert("RGB").resize((width, height), Image.Resampling.BILINEAR))


def move_channels_last(images: Array) -> Array:
    """Return N x H x W, N x H x W x C or N x C x H x W as N x H x W x C."""
    if images.ndim == 3:
        return images[..., None]
    if images.ndim == 4 and images.shape[3] in (1, 3, 4):
        return images
    if images.ndim == 4 and images.shape[1] in (1, 3, 4):
        return images.transpose(0, 2, 3, 1)
    raise InputError(
        f"images must be N x H x W, N x H x W x C or N x C x H x W with 1, 3 or 4 channels, got {images.shape}"
    )


def split_into_chunks(images: Array) -> list[Array]:
    """Return consecutive views of about four million values each, which bound the memory of a computation."""
    images_per_chunk = _CHUNK_VALUE_COUNT // max(images[:1].size, 1) + 1
    return [images[start : start + images_per_chunk] for start in range(0, len(images), images_per_chunk)]


def drop_redundant_channels(pixels: Array) -> Array:
    """Return a view of one channel if every image is grayscale, or else `pixels` itself."""
    if pixels.shape[3] > 1 and all((chunk == chunk[..., :1]).all() for chunk in split_into_chunks(pixels)):
        return pixels[..., :1]
    return pixels
