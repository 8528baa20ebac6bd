"""The label arrays of .npz files and of user-defined datasets."""

import pytest

from archwright import InputError
from tests.workers.data.image.helpers import (
    IMAGES,
    LABELS,
    read_dataset,
    write_npz,
    write_user_dataset,
)


@pytest.mark.parametrize(
    ("labels", "target"),
    [
        (IMAGES[:, 0, 0] > 127, "multilabel"),
        (IMAGES[:, 0, 0, 0] / 7, "regression"),
        (IMAGES[:, 0, 0] / 7, "regression"),
    ],
)
def test_decode_labels_rejects_other_targets_by_name(tmp_path, labels, target):
    for source in (write_npz(tmp_path, x=IMAGES, y=labels), write_user_dataset(tmp_path, IMAGES, labels)):
        with pytest.raises(InputError, match=f"a {target} target"):
            read_dataset(source)


def test_decode_labels_accepts_quantities_with_an_explicit_target(tmp_path):
    file = write_npz(tmp_path, x=IMAGES, y=LABELS + 0.5)
    assert read_dataset(file, target="multiclass").metadata.classes == ["0.5", "1.5"]
