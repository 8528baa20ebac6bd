"""Detection of pairs of images that differ only by recompression or resizing.

1. Candidates: a forest of random projection trees over coarse thumbnails compares each image with a fixed number of
   others. This step uses only integers, which float64 holds exactly, so every machine finds the same candidates.
2. A pair whose images are much closer to each other than to their other neighbors is verified with fine thumbnails.
3. A pair of an image and a neighbor of a higher JPEG quality is verified by its quantization, in `jpeg_copies`.

Luma is an image's brightness channel, and chroma is its two color channels.
"""

import math
from collections.abc import Iterator

import numpy as np
from scipy import ndimage

from archwright.workers.data.dataset import Array
from archwright.workers.data.image import jpeg_copies

_UNITS_PER_GRAY_LEVEL = 8  # Thumbnail values are integers, in eighths of a gray level.
_COARSE_THUMBNAIL_SIDE = 6
_CHROMA_THUMBNAIL_SIDE = 4
_FINE_THUMBNAIL_SIDE = 16
_MIN_DOWNSCALE_FACTOR = 1.75  # Averaging at least this much gives JPEG's error one bound for images of every size.
_CHROMA_FEATURE_DIVISOR = 4  # Reduces the weight of chroma, which JPEG preserves much less accurately than luma.
_YCBCR_SCALE = 256  # Makes the coefficients of JPEG's color matrix integers.
_RGB_TO_SCALED_YCBCR = np.array([[77, 150, 29], [-43, -85, 128], [128, -107, -21]]).T
# In gray levels, by the order of the high-pass filter. The filter's L2 norm is three times as large at order 2.
_ROUNDING_ERROR_BY_FILTER_ORDER = {1: 1, 2: 3}

_MIN_IMAGE_COUNT = 3  # A pair is close only relative to a third image.
_TREE_COUNT = 8
_MAX_LEAF_SIZE = 160
_NEIGHBORHOOD_LEAF_FRACTION = 0.25  # An image's neighborhood radius encloses this fraction of its leaf.
_CANDIDATES_PER_IMAGE = 6
_CHUNK_VALUE_COUNT = 2**21

# Thresholds for a pair of copies. benchmarks/near_duplicates.py measures their effect.
_MAX_DISTANCE_TO_RADIUS_RATIO = 0.35
_MAX_RESIDUAL_TO_CONTRAST_RATIO = 0.4
_MAX_PEAK_TO_RMS_RATIO = 3
_MAX_INDEPENDENT_NOISE_FRACTION = 0.125
_MAX_LOCALIZED_DIFFERENCE_PIXEL_COUNT = 4
# These tolerances are in gray levels. Each is added to a bound that depends on the images.
_RESIDUAL_RMS_TOLERANCE = 3.75
_RESIDUAL_PEAK_TOLERANCE = 8
_CHROMA_TOLERANCE = 6
_LOW_QUALITY_CHROMA_TOLERANCE = 12


def find_near_duplicate_pairs(pixels: Array, rows: Array) -> Array:
    """Return pairs of copies as an M x 2 array of rows of `pixels`.

    Args:
        pixels: N x H x W x C bytes.
        rows: The images to compare, no two of which are identical.
    """
    if len(rows) < _MIN_IMAGE_COUNT:
        return np.empty((0, 2), np.int64)
    features = np.concatenate([_compute_features(pixels[chunk]) for chunk in _split_into_chunks(rows, pixels)])
    jpeg_qualities = np.zeros(len(pixels), int)
    for chunk in _split_into_chunks(rows, pixels):
        jpeg_qualities[chunk] = jpeg_copies.estimate_qualities(pixels[chunk])
    close_pairs, higher_quality_pairs = _find_candidate_pairs(features, jpeg_qualities[rows])
    return np.concatenate(
        [
            _select_similar_pairs(pixels, rows[close_pairs]),
            _select_compressed_pairs(pixels, rows[higher_quality_pairs], jpeg_qualities),
        ]
    )


def _select_compressed_pairs(pixels: Array, pairs: Array, jpeg_qualities: Array) -> Array:
    """Return the (copy, original) pairs that differ only by JPEG quantization.

    Only each copy's first such pair is returned, so that a copy can't connect two distinct originals.
    """
    if not len(pairs):
        return pairs
    is_copy_by_chunk = []
    for chunk in _split_into_chunks(pairs, pixels):
        copies = pixels[chunk[:, 0]]
        originals = pixels[chunk[:, 1]]
        is_compressed = jpeg_copies.is_compressed_copy(copies, originals, jpeg_qualities[chunk])
        is_copy_by_chunk.append(is_compressed & _has_similar_chroma(copies, originals, _LOW_QUALITY_CHROMA_TOLERANCE))
    verified_pairs = pairs[np.concatenate(is_copy_by_chunk)]
    _, first_index_per_copy = np.unique(verified_pairs[:, 0], return_index=True)
    return verified_pairs[first_index_per_copy]


def _select_similar_pairs(pixels: Array, pairs: Array) -> Array:
    """Return the pairs whose thumbnails match, except separate photographs of one scene."""
    if not len(pairs):
        return pairs
    is_similar_by_chunk = []
    noise_fractions_by_chunk = []
    for chunk in _split_into_chunks(pairs, pixels):
        first_images = pixels[chunk[:, 0]]
        second_images = pixels[chunk[:, 1]]
        is_similar_by_chunk.append(
            _has_similar_luma(first_images, second_images)
            & _has_similar_chroma(first_images, second_images, _CHROMA_TOLERANCE)
            & ~_has_localized_difference(first_images, second_images)
        )
        noise_fractions_by_chunk.append(_measure_independent_noise(first_images, second_images))
    is_similar = np.concatenate(is_similar_by_chunk)
    has_shared_noise = np.concatenate(noise_fractions_by_chunk) < _MAX_INDEPENDENT_NOISE_FRACTION
    # Two JPEG copies of one original can have independent artifacts, so a pair need not share its noise. But an image
    # that shares its noise with no other image is a separate photograph.
    rows_with_shared_noise = pairs[has_shared_noise].ravel()
    are_both_possible_copies = np.isin(pairs, rows_with_shared_noise).all(axis=1)
    return pairs[is_similar & are_both_possible_copies]


def _split_into_chunks(rows: Array, pixels: Array) -> list[Array]:
    """Split `rows` so that the images of a chunk have about `_CHUNK_VALUE_COUNT` values, which bounds the memory."""
    chunk_size = _CHUNK_VALUE_COUNT // pixels[0].size + 1
    return np.split(rows, range(chunk_size, len(rows), chunk_size))


def _compute_thumbnails(images: Array, max_side: int) -> Array:
    """Return N x C x h x w thumbnails of luma and any chroma, in units of 1 / _UNITS_PER_GRAY_LEVEL."""
    row_weights = _compute_filter_weights(images.shape[1], max_side)
    column_weights = _compute_filter_weights(images.shape[2], max_side)
    planes = np.ascontiguousarray(images.transpose(0, 3, 1, 2), float)
    weighted_sums = row_weights @ planes @ column_weights.T
    divisors = np.outer(row_weights.sum(axis=1), column_weights.sum(axis=1))
    if images.shape[3] == 3:
        weighted_sums = np.einsum("nchw,ck->nkhw", weighted_sums, _RGB_TO_SCALED_YCBCR)
        divisors *= _YCBCR_SCALE
    thumbnails: Array = np.rint(weighted_sums * _UNITS_PER_GRAY_LEVEL / divisors)
    return thumbnails


def _compute_filter_weights(image_side: int, max_thumbnail_side: int) -> Array:
    """Return the integer weights of a triangle (bilinear) downscaling filter, of shape (thumbnail_side, image_side)."""
    thumbnail_side = min(max_thumbnail_side, max(round(image_side / _MIN_DOWNSCALE_FACTOR), 1))
    # On an axis of length 2 * image_side * thumbnail_side, the center of every pixel is an integer.
    image_pixel_centers = (2 * np.arange(image_side) + 1) * thumbnail_side
    thumbnail_pixel_centers = (2 * np.arange(thumbnail_side) + 1) * image_side
    thumbnail_pixel_width = 2 * image_side
    distances = np.abs(image_pixel_centers - thumbnail_pixel_centers[:, None])
    return np.maximum(thumbnail_pixel_width - distances, 0).astype(float)


def _compute_features(images: Array) -> Array:
    """Return each image's coarse thumbnail as a vector of integers."""
    thumbnails = _compute_thumbnails(images, _COARSE_THUMBNAIL_SIDE)
    thumbnails[:, 1:] //= _CHROMA_FEATURE_DIVISOR
    return thumbnails.reshape(len(images), -1).astype(np.int16)


def _find_candidate_pairs(features: Array, jpeg_qualities: Array) -> tuple[Array, Array]:
    """Return two M x 2 arrays of rows of `features`.

    The first has the pairs whose distance is at most `_MAX_DISTANCE_TO_RADIUS_RATIO` of an image's neighborhood
    radius. The second pairs each image with its nearest neighbors of a higher JPEG quality, the nearest first.
    """
    rng = np.random.default_rng(0)
    image_count = len(features)
    tree_count = _TREE_COUNT if image_count > _MAX_LEAF_SIZE else 1
    squared_radii = np.full(image_count, np.inf)
    close_edges = []
    higher_quality_edges = []
    for _ in range(tree_count):
        for leaf_rows in _partition_rows(features, np.arange(image_count), rng):
            squared_distances = _compute_squared_distances(features[leaf_rows].astype(float))
            np.fill_diagonal(squared_distances, np.inf)  # An image is not its own neighbor.
            radius_rank = int(len(leaf_rows) * _NEIGHBORHOOD_LEAF_FRACTION)
            squared_leaf_radii = np.partition(squared_distances, radius_rank)[:, radius_rank]
            squared_radii[leaf_rows] = np.minimum(squared_radii[leaf_rows], squared_leaf_radii)
            is_close = squared_distances <= _MAX_DISTANCE_TO_RADIUS_RATIO**2 * squared_radii[leaf_rows, None]
            close_edges.append(_list_nearest_edges(leaf_rows, squared_distances, is_close))
            is_higher_quality = jpeg_qualities[leaf_rows, None] < jpeg_qualities[leaf_rows]
            higher_quality_edges.append(_list_nearest_edges(leaf_rows, squared_distances, is_higher_quality))
    close_pairs = _select_close_pairs(np.concatenate(close_edges), squared_radii)
    return close_pairs, _select_nearest_pairs(np.concatenate(higher_quality_edges))


def _compute_squared_distances(vectors: Array) -> Array:
    """Return the N x N squared Euclidean distances between N vectors."""
    dot_products = vectors @ vectors.T
    squared_norms = dot_products.diagonal()
    squared_distances: Array = squared_norms + squared_norms[:, None] - 2 * dot_products
    return squared_distances


def _list_nearest_edges(leaf_rows: Array, squared_distances: Array, is_allowed: Array) -> Array:
    """Return the edges from each image of a leaf to its `_CANDIDATES_PER_IMAGE` nearest allowed neighbors.

    Args:
        leaf_rows: The rows of the leaf's N images.
        squared_distances: Shape (N, N).
        is_allowed: Whether image i may have an edge to image j, shape (N, N).

    Returns:
        Shape (edge_count, 3). An edge is the image's row, the squared distance and the neighbor's row.
    """
    indices_with_edges = np.flatnonzero(is_allowed.any(axis=1))
    allowed_distances = np.where(is_allowed[indices_with_edges], squared_distances[indices_with_edges], np.inf)
    nearest_indices = allowed_distances.argsort(kind="stable")[:, :_CANDIDATES_PER_IMAGE]
    image_indices, neighbor_indices = np.broadcast_arrays(indices_with_edges[:, None], nearest_indices)
    edge_distances = squared_distances[image_indices, neighbor_indices]
    edges = np.stack([leaf_rows[image_indices], edge_distances, leaf_rows[neighbor_indices]], axis=2)
    allowed_edges: Array = edges[is_allowed[image_indices, neighbor_indices]].astype(np.int64)
    return allowed_edges


def _select_close_pairs(edges: Array, squared_radii: Array) -> Array:
    """Return the distinct pairs that are still close by the final radii, which later trees may have reduced."""
    image_rows, squared_distances, neighbor_rows = edges.T
    pairs = np.column_stack([image_rows, neighbor_rows])
    is_close = squared_distances <= _MAX_DISTANCE_TO_RADIUS_RATIO**2 * squared_radii[pairs].max(axis=1)
    unordered_pairs = np.sort(pairs[is_close], axis=1)  # (a, b) and (b, a) are the same pair.
    return np.unique(unordered_pairs, axis=0)


def _select_nearest_pairs(edges: Array) -> Array:
    """Return each image's `_CANDIDATES_PER_IMAGE` nearest neighbors over all the trees."""
    sorted_edges = np.unique(edges, axis=0)  # By image, then by distance.
    image_rows, _, neighbor_rows = sorted_edges.T
    _, first_edge_indices, edge_counts = np.unique(image_rows, return_index=True, return_counts=True)
    # An edge's offset from its image's first edge is its rank by distance: 0 for the nearest neighbor.
    distance_ranks = np.arange(len(sorted_edges)) - first_edge_indices.repeat(edge_counts)
    nearest_pairs: Array = np.column_stack([image_rows, neighbor_rows])[distance_ranks < _CANDIDATES_PER_IMAGE]
    return nearest_pairs


def _partition_rows(features: Array, rows: Array, rng: np.random.Generator) -> Iterator[Array]:
    """Yield the leaves of a tree that bisects `rows` by their projection on the line through two random images."""
    leaf_count = math.ceil(len(rows) / _MAX_LEAF_SIZE)
    if leaf_count == 1:
        yield rows
        return
    line_start, line_end = features[rng.choice(rows, size=2, replace=False)].astype(float)
    projections = features[rows] @ (line_end - line_start)
    sorted_rows = rows[projections.argsort(kind="stable")]
    left_leaf_count = leaf_count // 2
    left_row_count = len(rows) * left_leaf_count // leaf_count
    yield from _partition_rows(features, sorted_rows[:left_row_count], rng)
    yield from _partition_rows(features, sorted_rows[left_row_count:], rng)


def _has_similar_luma(first_images: Array, second_images: Array) -> Array:
    """Return whether each pair's luma difference, disregarding blur, is as small and as uniform as JPEG's error."""
    first_luma = _compute_thumbnails(first_images, _FINE_THUMBNAIL_SIDE)[:, 0] / _UNITS_PER_GRAY_LEVEL
    second_luma = _compute_thumbnails(second_images, _FINE_THUMBNAIL_SIDE)[:, 0] / _UNITS_PER_GRAY_LEVEL
    mean_luma = (first_luma + second_luma) / 2
    laplacian = ndimage.laplace(mean_luma, axes=(1, 2))
    residual = _subtract_blur(first_luma - second_luma, laplacian)
    residual_rms = _compute_rms(residual)
    contrast = mean_luma.std(axis=(1, 2))

    # Compression changes fine texture more, so texture increases the tolerance. In a very small image the Laplacian
    # measures the object's shape instead, so it has a lower weight.
    texture_weight = min(max(first_images.shape[1:3]) / _FINE_THUMBNAIL_SIDE, 1) ** 2
    texture_tolerance = _compute_rms(laplacian) / contrast.clip(min=1) * texture_weight
    max_rms = np.minimum(_RESIDUAL_RMS_TOLERANCE + texture_tolerance, _MAX_RESIDUAL_TO_CONTRAST_RATIO * contrast)
    residual_peak = np.abs(residual).max(axis=(1, 2))
    max_peak = _MAX_PEAK_TO_RMS_RATIO * residual_rms + _RESIDUAL_PEAK_TOLERANCE
    is_similar: Array = (residual_rms < max_rms) & (residual_peak < max_peak)
    return is_similar


def _subtract_blur(difference: Array, laplacian: Array) -> Array:
    """Return the part of each N x h x w `difference` that blur can't cause, as N x (h * w) x 1.

    Resizing blurs an image, which approximately adds a multiple of its Laplacian and of that Laplacian's Laplacian.
    The result is the residual of a ridge regression on those two.
    """
    pair_count = len(difference)
    targets = difference.reshape(pair_count, -1, 1)
    bilaplacian = ndimage.laplace(laplacian, axes=(1, 2))
    basis = np.stack([laplacian, bilaplacian], axis=3).reshape(pair_count, -1, 2)
    coefficients = np.linalg.solve(basis.mT @ basis + np.eye(2), basis.mT @ targets)
    residual: Array = targets - basis @ coefficients
    return residual


def _has_similar_chroma(first_images: Array, second_images: Array, tolerance: float) -> Array:
    """Return whether each pair's RMS chroma difference is below `tolerance` plus the error of chroma subsampling."""
    first_chroma = _compute_thumbnails(first_images, _CHROMA_THUMBNAIL_SIDE)[:, 1:] / _UNITS_PER_GRAY_LEVEL
    second_chroma = _compute_thumbnails(second_images, _CHROMA_THUMBNAIL_SIDE)[:, 1:] / _UNITS_PER_GRAY_LEVEL
    rms_difference = np.sqrt(np.square(first_chroma - second_chroma).mean(axis=(2, 3)).sum(axis=1))
    variances = np.stack([first_chroma, second_chroma]).var(axis=(3, 4))  # Shape (2, pair_count, channel_count).
    higher_contrast = np.sqrt(variances.sum(axis=2)).max(axis=0)
    max_subsampling_error = higher_contrast / 2
    is_similar: Array = rms_difference < tolerance + max_subsampling_error
    return is_similar


def _has_localized_difference(first_images: Array, second_images: Array) -> Array:
    """Return whether each pair's difference is concentrated in a few pixels, which thumbnails can't detect."""
    squared_differences = np.square(first_images.astype(np.int32) - second_images).max(axis=3)
    maxima = squared_differences.max(axis=(1, 2))
    totals = squared_differences.sum(axis=(1, 2))
    exceeds_rounding_error = maxima > 1
    is_localized: Array = exceeds_rounding_error & (totals <= _MAX_LOCALIZED_DIFFERENCE_PIXEL_COUNT * maxima)
    return is_localized


def _measure_independent_noise(first_images: Array, second_images: Array) -> Array:
    """Return the fraction of each pair's high-pass luma difference that is due to values of opposite signs.

    Two photographs of one scene have independent noise, which gives about 0.2. A copy preserves or attenuates the high
    frequencies of its original, but rarely inverts them, which gives about 0.
    """
    is_color = first_images.shape[3] == 3
    luma_weights = _RGB_TO_SCALED_YCBCR[:, 0] / _YCBCR_SCALE if is_color else np.ones(1)
    filtered_luma = np.stack([first_images, second_images]) @ luma_weights
    # Noise appears at both orders of the high-pass filter, and JPEG's ringing at only one. Small images use order 1.
    filter_orders = (1, 2) if min(first_images.shape[1:3]) >= _FINE_THUMBNAIL_SIDE else (1,)
    fractions_by_order = []
    for filter_order in filter_orders:
        filtered_luma = np.diff(np.diff(filtered_luma, axis=2), axis=3)  # Each iteration increases the order by one.
        difference = np.abs(filtered_luma[0] - filtered_luma[1])
        # |a - b| exceeds max(|a|, |b|) only if a and b have opposite signs.
        opposite_sign_difference = (difference - np.abs(filtered_luma).max(axis=0)).clip(min=0)
        pixel_count = max(difference[0].size, 1)
        # The added rounding error keeps the fraction near 0 for images that differ only by rounding.
        total_difference = difference.sum(axis=(1, 2)) + _ROUNDING_ERROR_BY_FILTER_ORDER[filter_order] * pixel_count
        fractions_by_order.append(opposite_sign_difference.sum(axis=(1, 2)) / total_difference)
    minimum_fractions: Array = np.min(fractions_by_order, axis=0)
    return minimum_fractions


def _compute_rms(values: Array) -> Array:
    rms: Array = np.sqrt(np.square(values).mean(axis=(1, 2)))
    return rms
