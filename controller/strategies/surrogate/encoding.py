"""The embedding of architectures as feature vectors, in which similar architectures are close."""

import numpy as np
from numpy.typing import NDArray

from archwright.search_spaces.base import Decision, Space, TokenBatch, group_decisions

FloatArray = NDArray[np.float64]

_MAX_ORDINAL_DIMENSIONS = 16
_MAX_CATEGORICAL_DIMENSIONS = 64


class FeatureEncoder:
    """Concatenates each decision's embedding and, for each group of decisions, the sum of their embeddings.

    A group's sum encodes how often each value occurs, regardless of position.

    Args:
        space: The search space.

    Attributes:
        lengthscale_groups: For each feature, the index of its decision or sum. These features share a lengthscale.
    """

    def __init__(self, space: Space) -> None:
        embeddings = [_embed_values(decision) for decision in space.decisions]
        widths = [embedding.shape[1] for embedding in embeddings]
        offsets = np.cumsum([0, *widths])
        self._decision_by_feature = np.repeat(np.arange(len(embeddings)), widths)

        # Indexed by token and feature. The last row stays zero, and the token UNUSED, which is -1, selects it.
        self._embedding_table = np.zeros((space.value_counts.max() + 1, offsets[-1]))
        variable_decision_count = np.count_nonzero(widths)  # A decision with one value has the width 0.
        for embedding, offset in zip(embeddings, offsets[:-1], strict=True):
            value_count, width = embedding.shape
            self._embedding_table[:value_count, offset : offset + width] = embedding / np.sqrt(variable_decision_count)

        # For each group, the indices of its decisions' features, shape (decision_count, width).
        groups = [group for group in group_decisions(space.decisions) if len(group) > 1]
        self._group_features = [offsets[group][:, None] + np.arange(widths[group[0]]) for group in groups]
        all_widths = [*widths, *(feature_indices.shape[1] for feature_indices in self._group_features)]
        self.lengthscale_groups = np.repeat(np.arange(len(all_widths)), all_widths)

    def encode_tokens(self, tokens: TokenBatch) -> FloatArray:
        """Convert tokens of shape (batch_size, decision_count) to features of shape (batch_size, feature_count)."""
        token_by_feature = tokens[:, self._decision_by_feature]
        decision_features = self._embedding_table[token_by_feature, np.arange(len(self._decision_by_feature))]
        group_sums = [decision_features[:, feature_indices].sum(axis=1) for feature_indices in self._group_features]
        return np.hstack([decision_features, *group_sums])


def _embed_values(decision: Decision) -> FloatArray:
    """Return one standardized row for each of the decision's values."""
    value_count = len(decision.values)
    if value_count == 1:
        return np.zeros((1, 0))
    if decision.is_ordered:
        sorted_indices = np.argsort(decision.values)
        ranks = np.argsort(sorted_indices)  # The inverse permutation: each value's index in sorted order.
        return _embed_ranks(ranks)
    if value_count > _MAX_CATEGORICAL_DIMENSIONS:
        # Random vectors are nearly equidistant, like one-hot vectors, in fewer dimensions.
        random_vectors = np.random.default_rng(0).normal(size=(value_count, _MAX_CATEGORICAL_DIMENSIONS))
        return _standardize_rows(random_vectors)
    return _standardize_rows(np.eye(value_count))


def _embed_ranks(ranks: NDArray[np.intp]) -> FloatArray:
    """Concatenate the lowest-frequency principal components of a random walk over the ranks, and a linear trend."""
    value_count = len(ranks)
    frequencies = np.arange(1, min(value_count, _MAX_ORDINAL_DIMENSIONS))
    # The principal components are the DCT-II basis, and a component's standard deviation is proportional to
    # 1 / sin(pi * frequency / (2 * value_count)).
    cosine_basis = np.cos(np.pi * np.outer(ranks + 0.5, frequencies) / value_count)
    random_walk = cosine_basis / np.sin(np.pi * frequencies / (2 * value_count))
    linear_trend = ranks[:, None].astype(float)
    return _standardize_rows(np.hstack([_standardize_rows(random_walk), _standardize_rows(linear_trend)]))


def _standardize_rows(rows: FloatArray) -> FloatArray:
    """Center the rows, and scale them so that the mean squared distance between two random rows is 1."""
    centered = rows - rows.mean(axis=0)
    # For centered rows, the mean squared distance is twice the mean squared norm.
    mean_squared_distance = 2 * (centered**2).sum(axis=1).mean()
    standardized: FloatArray = centered / np.sqrt(mean_squared_distance)
    return standardized
