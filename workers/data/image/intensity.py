"""Inference of one intensity scale for a whole dataset: the stored values that map to black and white."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import chain

import numpy as np

from archwright.core.errors import InputError
from archwright.workers.data.dataset import Array

PixelRanges = Mapping[str, tuple[float, float]]
"""The values of black and white for each value type: uint8, integer (any other) or float."""

DEFAULT_RANGES: PixelRanges = {"uint8": (0, 255), "integer": (0, 65535), "float": (0, 1)}
_WHITE_LEVELS = (1, 255, 1023, 4095, 16383, 65535)  # 1, and the maxima of 8, 10, 12, 14 and 16 bits.
_FLOAT_OVERSHOOT = 0.02  # Rounding and interpolation leave floats slightly above their nominal range.
_FLOAT_UNDERSHOOT = 0.2  # Bicubic ringing stays within this fraction of the peak; normalization exceeds it.
_MIN_COMPARED_SPLIT_SIZE = 5  # In a smaller split, all the images may be dark.
_MIN_UNIT_SCALE_PEAK = 0.9  # A split whose maximum is between this and 1 is on the scale of 0 to 1.
_MIN_BYTE_SCALE_PEAK = 64  # A split whose maximum exceeds this is on the scale of 0 to 255.
_OUTLIER_RANGE_MULTIPLE = 4  # An outlier is outside the typical range by this multiple of the range's width.


@dataclass(frozen=True, slots=True)
class IntensityStatistics:
    """The statistics of one image's values, without its alpha channel."""

    value_type: str
    minimum: float
    maximum: float
    mean: float


def _get_value_type(values: Array) -> str:
    """Return the key of an array's dtype in `PixelRanges`."""
    if values.dtype.kind not in "biuf":
        raise InputError(f"pixel values must be numbers, got dtype {values.dtype}")
    if values.dtype == np.uint8:
        return "uint8"
    return "float" if values.dtype.kind == "f" else "integer"


def measure_intensities(images: Array) -> list[IntensityStatistics]:
    """Return the statistics of each image of an N x H x W x C array.

    Raises:
        InputError: A value is NaN or infinite.
    """
    value_type = _get_value_type(images)
    has_alpha_channel = images.shape[3] in (2, 4)
    colors = images[..., :-1] if has_alpha_channel else images
    minima = colors.min(axis=(1, 2, 3)).astype(float)
    maxima = colors.max(axis=(1, 2, 3)).astype(float)
    if not (np.isfinite(minima) & np.isfinite(maxima)).all():
        raise InputError("pixel values must be finite, got NaN or infinity")
    # The mean only serves to detect hot (defective) pixels, which don't affect an 8-bit scale, so uint8 skips it.
    means = maxima if value_type == "uint8" else colors.mean(axis=(1, 2, 3), dtype=float)
    return [IntensityStatistics(value_type, *row) for row in np.stack([minima, maxima, means], axis=1).tolist()]


def infer_pixel_ranges(image_statistics: Iterable[IntensityStatistics]) -> PixelRanges:
    """Return the range of each value type that occurs, from the statistics of all images.

    The range runs from 0 to the lowest standard white level (1, or 8 to 16 bits) that covers the values. If the values
    are signed or would fill under a quarter of it, the range is from their minimum to their maximum.

    Raises:
        InputError: Floats are substantially negative, so they were normalized in a way that export can't reproduce.
    """
    statistics_by_type = defaultdict(list)
    for statistics in image_statistics:
        statistics_by_type[statistics.value_type].append(statistics)
    return {
        value_type: _infer_range(value_type, statistics_by_type[value_type])
        for value_type in sorted(statistics_by_type)
    }


def infer_shared_ranges(statistics_by_split: Mapping[str, list[IntensityStatistics]]) -> PixelRanges:
    """Return `infer_pixel_ranges` of all the splits together.

    Raises:
        InputError: One split's floats were divided by 255 and another's were not.
    """
    peaks = {}
    for split, image_statistics in statistics_by_split.items():
        if len(image_statistics) >= _MIN_COMPARED_SPLIT_SIZE:
            float_maxima = (statistics.maximum for statistics in image_statistics if statistics.value_type == "float")
            peaks[split] = max(float_maxima, default=0)
    has_unit_scale = any(_MIN_UNIT_SCALE_PEAK < peak <= 1 + _FLOAT_OVERSHOOT for peak in peaks.values())
    if has_unit_scale and max(peaks.values()) > _MIN_BYTE_SCALE_PEAK:
        described_peaks = ", ".join(f"{peak:.4g} in {split}" for split, peak in peaks.items() if peak)
        raise InputError(f"pixel values peak at {described_peaks}; give every split the same scale")
    return infer_pixel_ranges(chain.from_iterable(statistics_by_split.values()))


def list_rescaled_types(ranges: PixelRanges) -> list[str]:
    """Return the value types that `ranges` scales differently from `DEFAULT_RANGES`."""
    return [value_type for value_type, bounds in ranges.items() if tuple(bounds) != DEFAULT_RANGES[value_type]]


def scale_to_bytes(values: Array, ranges: PixelRanges) -> Array:
    """Return `values` as uint8, with black at 0 and white at 255. The model card's example does the same."""
    black, white = {**DEFAULT_RANGES, **ranges}[_get_value_type(values)]
    if values.dtype == np.uint8 and white == 255:
        return values
    scaled: Array = np.rint((values.astype(float) - black) * 255 / (white - black))
    return scaled.clip(0, 255).astype(np.uint8)


def _infer_range(value_type: str, image_statistics: list[IntensityStatistics]) -> tuple[float, float]:
    minimum, maximum = _compute_bounds_without_hot_pixels(image_statistics)
    overshoot = 0.0
    if value_type == "float":
        if minimum < -_FLOAT_UNDERSHOOT * maximum:
            raise InputError(
                f"pixel values run from {minimum:.3g} to {maximum:.3g}; they must be non-negative, such as 0 to 1 or "
                "0 to 255, and not normalized"
            )
        minimum = max(minimum, 0)
        overshoot = _FLOAT_OVERSHOOT
    white = next((level for level in _WHITE_LEVELS if maximum <= level * (1 + overshoot)), None)
    if minimum == maximum:
        return min(minimum, 0), white or maximum
    if white is None or minimum < 0:
        return minimum, maximum
    is_lossless = value_type != "float" and white <= 255
    if is_lossless or maximum - minimum >= white / 4:
        return 0, white
    return minimum, maximum


def _compute_bounds_without_hot_pixels(image_statistics: list[IntensityStatistics]) -> tuple[float, float]:
    """Return the lowest and highest value, disregarding outliers in images whose mean is typical.

    Otherwise a few defective sensor pixels would compress all the other values into a few gray levels.
    """
    minima = np.array([statistics.minimum for statistics in image_statistics])
    maxima = np.array([statistics.maximum for statistics in image_statistics])
    means = np.array([statistics.mean for statistics in image_statistics])
    typical_minimum = np.quantile(minima, 0.05, method="higher")
    typical_maximum = np.quantile(maxima, 0.95, method="lower")
    margin = _OUTLIER_RANGE_MULTIPLE * (typical_maximum - typical_minimum)
    is_always_included = (means < typical_minimum) | (means > typical_maximum) | (margin <= 0)
    minimum = minima[is_always_included | (minima >= typical_minimum - margin)].min()
    maximum = maxima[is_always_included | (maxima <= typical_maximum + margin)].max()
    return float(minimum), float(maximum)
