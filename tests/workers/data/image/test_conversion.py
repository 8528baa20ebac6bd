"""Inference of the default image size."""

import pytest

from archwright.workers.data.image.conversion import infer_image_size


@pytest.mark.parametrize(
    ("sizes", "expected_size"),
    [
        ([(30, 300), (300, 30)] * 10, (64, 64)),
        ([(30, 300)] * 16 + [(300, 30)] * 4, (64, 64)),
        ([(10, 40), (40, 10)] * 10, (40, 40)),
        ([(30, 300)] * 19 + [(300, 30)], (16, 160)),
        ([(480, 640)] * 12 + [(640, 480)] * 8, (48, 64)),
        ([(28, 28)] * 20, (28, 28)),
    ],
)
def test_infer_image_size_keeps_detail_in_both_directions(sizes, expected_size):
    assert infer_image_size(sizes) == expected_size
