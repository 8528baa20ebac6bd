"""Normalization statistics."""

import numpy as np
import pytest
from scipy import ndimage

from archwright.workers.data.image.whitening import compute_whitening
from tests.workers.data.image.helpers import (
    IMAGES,
    TRAIN_ROWS,
)


def test_compute_whitening_uses_only_the_training_rows():
    whitening = compute_whitening(IMAGES, np.array(TRAIN_ROWS), "standardize")
    assert whitening.mean == pytest.approx(IMAGES[TRAIN_ROWS].mean(axis=(0, 1, 2)), abs=1e-3)
    assert whitening.std == pytest.approx(IMAGES[TRAIN_ROWS].std(axis=(0, 1, 2)), abs=1e-3)
    assert whitening.zca is None


def test_compute_whitening_decorrelates_neighboring_pixels():
    def compute_neighbor_correlation(images):
        return np.corrcoef(images[:, 2:-2, 2:-3].ravel(), images[:, 2:-2, 3:-2].ravel())[0, 1]

    noise = np.random.default_rng(0).normal(128, 60, (20, 32, 32))
    images = ndimage.gaussian_filter(noise, sigma=(0, 0.7, 0.7)).astype(np.uint8)
    whitening = compute_whitening(images[..., None], np.arange(20), "decorrelate")
    whitened_images = ndimage.correlate((images - whitening.mean) / whitening.std, np.array(whitening.zca)[0])
    assert compute_neighbor_correlation(images) > 0.5
    assert abs(compute_neighbor_correlation(whitened_images)) < 0.1
