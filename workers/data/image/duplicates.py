"""Grouping of identical and near-duplicate images, so that each group can be kept in one split."""

import hashlib
from contextlib import suppress

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph
from threadpoolctl import threadpool_limits

from archwright.core.errors import ArchwrightError
from archwright.workers.data import cache
from archwright.workers.data.dataset import Array
from archwright.workers.data.image.near_duplicates import find_near_duplicate_pairs
from archwright.workers.data.splits import Duplicates

MAX_GROUP_SIZE = 32
_SMALL_GROUP_SIZE = 5
_MIN_CACHED_BYTES = 2**24
_CACHE_VERSION = 2  # Increment it when a change to the search can change the groups.


def find_duplicates(pixels: Array, labels: Array, digest: str, *, include_near_duplicates: bool) -> Duplicates:
    """Return the groups of duplicates, in time linear in the image count. A large dataset's groups are cached.

    Args:
        pixels: N x H x W x C bytes.
        labels: Each image's class index, which only bounds the group sizes. A group may span several classes.
        digest: Identifies `pixels` and `labels` in the cache.
        include_near_duplicates: Whether to group recompressed and resized copies too.
    """
    if pixels.nbytes < _MIN_CACHED_BYTES:
        return _compute_duplicates(pixels, labels, include_near_duplicates=include_near_duplicates)
    cache_directory = cache.get_cache_directory()
    mode = "near" if include_near_duplicates else "exact"
    entry = cache_directory / "duplicates" / f"{digest}-{mode}-{_CACHE_VERSION}"
    with suppress(OSError):
        identical, groups = np.fromfile(entry / "groups", np.int64).reshape(2, -1)
        return Duplicates(identical, groups)
    duplicates = _compute_duplicates(pixels, labels, include_near_duplicates=include_near_duplicates)
    content = np.array([duplicates.identical, duplicates.groups], np.int64).tobytes()
    with suppress(ArchwrightError):  # Array sources must remain readable without a writable cache.
        cache.create_entry(cache_directory, entry, lambda directory: (directory / "groups").write_bytes(content))
    return duplicates


def _compute_duplicates(pixels: Array, labels: Array, *, include_near_duplicates: bool) -> Duplicates:
    first_rows: dict[bytes, int] = {}
    hashes = (hashlib.sha256(image.tobytes()).digest() for image in np.asarray(pixels))
    identical = np.array([first_rows.setdefault(image_hash, row) for row, image_hash in enumerate(hashes)])
    if not include_near_duplicates:
        return Duplicates(identical, identical)
    distinct_rows = np.unique(identical)
    with threadpool_limits(1):  # On such small matrices, synchronizing BLAS threads costs more than it saves.
        pairs = find_near_duplicate_pairs(pixels, distinct_rows)
    return Duplicates(identical, _group_connected_rows(pairs, distinct_rows, labels)[identical])


def _group_connected_rows(pairs: Array, distinct_rows: Array, labels: Array) -> Array:
    """Return the lowest row that each row is connected to, or the row itself if too many are connected.

    A large connected component is a continuum of similar images or a homogeneous class, not a set of copies. As a
    group it would unbalance the splits, and one member in a held-out split of the source would exclude all the others.
    """
    row_count = len(labels)
    graph = sparse.coo_array((np.ones(len(pairs)), tuple(pairs.T)), shape=(row_count, row_count))
    _, component_ids = csgraph.connected_components(graph, directed=False)
    _, first_rows, component_sizes = np.unique(component_ids, return_index=True, return_counts=True)
    class_indices = labels + 1  # `bincount` needs the excluded label, -1, to be non-negative.
    class_sizes = np.bincount(class_indices[distinct_rows], minlength=class_indices.max() + 1)
    largest_class_sizes = np.zeros_like(component_sizes)
    np.maximum.at(largest_class_sizes, component_ids, class_sizes[class_indices])
    # A group may be a third of the largest class among its members. A small group may be more, but not a whole class.
    small_group_limits = np.minimum(largest_class_sizes - 1, _SMALL_GROUP_SIZE)
    size_limits = np.maximum(largest_class_sizes // 3, small_group_limits)
    is_group = component_sizes <= np.minimum(size_limits, MAX_GROUP_SIZE)
    return np.where(is_group[component_ids], first_rows[component_ids], np.arange(row_count))
