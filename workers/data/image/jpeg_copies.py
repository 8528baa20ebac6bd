"""Detection of low-quality JPEG copies, which can differ from their originals as much as distinct images do.

JPEG rounds the DCT coefficients of each 8 x 8 block to multiples of quantization steps, which depend on the quality.
Unless a JPEG image was resized, its coefficients are still such multiples, and so identify the quality. Each of them is
within half a step of the original's coefficient.
"""

import io
import math
from functools import cache

import numpy as np
from PIL import Image, JpegImagePlugin
from scipy import fft

from archwright.workers.data.dataset import Array

UNKNOWN_QUALITY = 90
"""Reported for this or any higher quality, and for images without JPEG quantization."""
# The candidates are denser at low qualities, where the steps change faster.
_CANDIDATE_QUALITIES = np.array(sorted({*range(5, 30), *range(30, 50, 2), *range(5, UNKNOWN_QUALITY, 5)}))
_LUMA_WEIGHTS = np.array([0.299, 0.587, 0.114])
_SAMPLED_BLOCK_COUNT = 16
_MAX_ERROR_RATIO = 0.8  # Relative to the rounding error that is expected of an image that was never quantized.
# Divided by the square root of the block count and subtracted from `_MAX_ERROR_RATIO`, to reduce false positives.
_SMALL_SAMPLE_PENALTY = 0.55
_MIN_NONZERO_AC_COEFFICIENT_COUNT = 4
_STEP_TOLERANCE = 0.65  # Half a step, and the effect of clipping pixels to 0 and 255.


def estimate_qualities(images: Array) -> Array:
    """Return the JPEG quality, approximately, at which each of N x H x W x C images was saved."""
    if min(images.shape[1:3]) < 8:
        return np.full(len(images), UNKNOWN_QUALITY)
    blocks = _compute_dct_coefficients(images)
    stride = math.ceil(blocks.shape[1] / _SAMPLED_BLOCK_COUNT)
    # Only the 4 x 4 lowest frequencies are used, since the others are mostly quantized to zero.
    blocks = blocks[:, ::stride, :4, :4].astype(np.float32)
    error_ratios = []
    for steps in _get_quantization_tables()[_CANDIDATE_QUALITIES, :4, :4]:
        rounding_error = np.abs(blocks - np.rint(blocks / steps) * steps).sum(axis=(1, 2, 3))
        # Rounding changes an unquantized coefficient by a quarter of a step on average, and at most by its magnitude.
        unquantized_error = np.minimum(np.abs(blocks), steps / 4).sum(axis=(1, 2, 3))
        error_ratios.append((rounding_error + 1) / (unquantized_error + 1))  # Adding 1 prevents 0 / 0.
    max_error_ratio = _MAX_ERROR_RATIO - _SMALL_SAMPLE_PENALTY / np.sqrt(blocks.shape[1])
    is_quantized = np.min(error_ratios, axis=0) < max_error_ratio
    best_qualities = _CANDIDATE_QUALITIES[np.argmin(error_ratios, axis=0)]
    qualities: Array = np.where(is_quantized, best_qualities, UNKNOWN_QUALITY)
    return qualities


def is_compressed_copy(copies: Array, originals: Array, qualities: Array) -> Array:
    """Return whether JPEG quantization can cause the difference between each copy and its original.

    Args:
        copies: N x H x W x C bytes.
        originals: The same shape.
        qualities: The JPEG quality of each copy and of its original, shape (N, 2).
    """
    quantization_tables = _get_quantization_tables()
    copy_steps = quantization_tables[qualities[:, 0], None]  # N x 1 x 8 x 8, which broadcasts over the blocks.
    original_steps = quantization_tables[qualities[:, 1], None]
    coefficients = _compute_dct_coefficients(copies)
    difference = np.abs(coefficients - _compute_dct_coefficients(originals))
    is_within_tolerance = (difference <= _STEP_TOLERANCE * (copy_steps + original_steps)).all(axis=(1, 2, 3))
    # Many distinct images compress to the same uniform blocks, which have only the DC coefficient, at (0, 0).
    is_nonzero_ac = np.abs(coefficients) > copy_steps / 2
    is_nonzero_ac[..., 0, 0] = False
    is_copy: Array = is_within_tolerance & (is_nonzero_ac.sum(axis=(1, 2, 3)) >= _MIN_NONZERO_AC_COEFFICIENT_COUNT)
    return is_copy


def _compute_dct_coefficients(images: Array) -> Array:
    """Return the DCT of the luma of each whole block, as N x block_count x 8 x 8."""
    image_count, height, width, channel_count = images.shape
    block_row_count = height // 8
    block_column_count = width // 8
    images = images[:, : block_row_count * 8, : block_column_count * 8]
    luma = images @ _LUMA_WEIGHTS if channel_count == 3 else images[..., 0].astype(float)
    blocks = luma.reshape(image_count, block_row_count, 8, block_column_count, 8).swapaxes(2, 3)
    centered_blocks = blocks.reshape(image_count, -1, 8, 8) - 128  # JPEG centers the bytes on zero.
    coefficients: Array = fft.dctn(centered_blocks, axes=(2, 3), norm="ortho")
    return coefficients


@cache
def _get_quantization_tables() -> Array:
    """Return libjpeg's 8 x 8 luma quantization table for each quality."""
    tables = []
    for quality in range(UNKNOWN_QUALITY + 1):
        stream = io.BytesIO()
        Image.new("L", (8, 8)).save(stream, "JPEG", quality=quality)
        stream.seek(0)
        tables.append(JpegImagePlugin.JpegImageFile(stream).quantization[0])
    return np.array(tables, np.float32).reshape(-1, 8, 8)
