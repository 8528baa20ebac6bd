import numpy as np
import pytest
from scipy.spatial.distance import pdist

from archwright.controller.strategies.surrogate.encoding import FeatureEncoder
from tests.controller.helpers import build_space


def encode_all_values(values):
    encoder = FeatureEncoder(build_space(choices={"x": values}))
    return encoder.encode_tokens(np.arange(len(values))[:, None])


def test_encoder_spaces_numbers_by_their_rank():
    features = encode_all_values([1, 1000, 2, 30])
    assert np.linalg.norm(features - features[0], axis=1).argsort().tolist() == [0, 2, 3, 1]


def test_encoder_makes_categories_equidistant():
    # A mean squared distance of 1 over all 4 * 4 pairs, of which 12 are pairs of different values.
    assert pdist(encode_all_values(["a", "b", "c", "d"]), "sqeuclidean") == pytest.approx([16 / 12] * 6)


def test_encoder_ends_with_group_features_that_ignore_position():
    encoder = FeatureEncoder(build_space(choices={"first": ["a", "b"], "second": ["a", "b"]}))
    features = encoder.encode_tokens(np.array([[0, 1], [1, 0], [1, 1]]))
    group_features = features[:, encoder.lengthscale_groups == 2].tolist()
    assert group_features[0] == group_features[1] != group_features[2]
