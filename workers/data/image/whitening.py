"""The statistics that normalize a model's input: each channel's mean and standard deviation, and a ZCA filter."""

from dataclasses import dataclass

import numpy as np

from archwright.workers.data.dataset import Array

_MOMENT_SAMPLE_PIXELS = 2**23
_ZCA_SAMPLE_PIXELS = 2**18
_ZCA_PATCH_SIDE = 5
_ZCA_EPSILON = 0.01


@dataclass(frozen=True)
class Whitening:
    """The fields of `ImageMetadata` with the same names."""

    mean: list[float]
    std: list[float]
    zca: list[list[list[list[float]]]] | None = None


def compute_whitening(pixels: Array, train_rows: Array, method: str) -> Whitening:
    """Estimate the statistics from a sample of the training images.

    Args:
        pixels: N x H x W x C bytes.
        train_rows: The training images, in random order.
        method: `task.whitening`: none, standardize or decorrelate.
    """
    _, height, width, channel_count = pixels.shape
    if method == "none":
        return Whitening(mean=[0.0] * channel_count, std=[255.0] * channel_count)
    sample_size = _MOMENT_SAMPLE_PIXELS // (height * width) + 1
    sample = pixels[np.sort(train_rows[:sample_size])]
    histograms = [np.bincount(sample[..., channel].ravel(), minlength=256) for channel in range(channel_count)]
    level_frequencies = np.array(histograms) / sample[..., 0].size
    gray_levels = np.arange(256)
    mean = level_frequencies @ gray_levels
    variance = level_frequencies @ gray_levels**2 - mean**2
    std = np.sqrt(variance.clip(min=1))
    zca = None
    if method == "decorrelate":
        zca_sample = sample[: _ZCA_SAMPLE_PIXELS // (height * width) + 1]
        zca = _compute_zca_filter((zca_sample - mean) / std).round(4).tolist()
    return Whitening(mean=mean.round(3).tolist(), std=std.round(3).tolist(), zca=zca)


def _compute_zca_filter(standardized_images: Array) -> Array:
    """Return the convolution that gives the center pixel of each ZCA-whitened patch. It suits any image size."""
    channel_count = standardized_images.shape[3]
    patch_shape = (channel_count, _ZCA_PATCH_SIDE, _ZCA_PATCH_SIDE)
    center = _ZCA_PATCH_SIDE // 2
    padded_images = np.pad(standardized_images, ((0, 0), (center, center), (center, center), (0, 0)))
    windows = np.lib.stride_tricks.sliding_window_view(padded_images, patch_shape[1:], axis=(1, 2))
    patches = windows.reshape(-1, channel_count * _ZCA_PATCH_SIDE**2)
    eigenvalues, eigenvectors = np.linalg.eigh(np.cov(patches.T))
    zca_matrix: Array = eigenvectors / np.sqrt(eigenvalues + _ZCA_EPSILON) @ eigenvectors.T
    return zca_matrix.reshape(*patch_shape, *patch_shape)[:, center, center]
