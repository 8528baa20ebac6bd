"""Images in .npz files."""

import shutil

import numpy as np
import pytest

from archwright import InputError
from tests.workers.data.image.helpers import (
    ALL_ROWS,
    CLASS_NAMES,
    IMAGES,
    LABELS,
    TEST_ROWS,
    TRAIN_ROWS,
    list_examples,
    list_expected_examples,
    read_dataset,
    write_npz,
)

IS_TEST = np.isin(ALL_ROWS, TEST_ROWS)


@pytest.mark.parametrize(
    "arrays",
    [
        {"x": IMAGES, "y": LABELS},
        {"images": IMAGES.transpose(0, 3, 1, 2) / 255, "labels": np.eye(2)[LABELS]},
        {"x": IMAGES, "y": LABELS[:, None] * 1.0},
    ],
    ids=["bytes", "channels-first floats with one-hot labels", "column of float labels"],
)
def test_npz_accepts_common_dtypes_and_shapes(tmp_path, arrays):
    assert list_examples(read_dataset(write_npz(tmp_path, **arrays))) == list_expected_examples(class_names="01")


@pytest.mark.parametrize(
    "arrays",
    [
        {"x": IMAGES, "y": LABELS, "split": np.where(IS_TEST, "Test", "training")},
        {"x": IMAGES, "y": LABELS, "is_test": IS_TEST},
        {"train_mask": np.where(IS_TEST, 0, 1), "images": IMAGES, "labels": LABELS},
        {"x": IMAGES[:30], "y": LABELS[:30], "x_holdout": IMAGES[30:], "y_holdout": LABELS[30:] * 1.0},
        {"trainX": IMAGES[:30], "trainY": LABELS[:30], "Xtest": IMAGES[30:], "ytest": LABELS[30:]},
    ],
)
def test_npz_test_split_comes_from_keys_or_a_split_array(tmp_path, arrays):
    dataset = read_dataset(write_npz(tmp_path, **arrays))
    assert list_examples(dataset, "test") == list_expected_examples(TEST_ROWS, "01")


@pytest.mark.parametrize(
    "extra_arrays",
    [
        {"split": IS_TEST.astype(int)},
        {"fold": np.arange(40) % 5},
        {"test_idx": np.arange(30, 40)},
        {"subject": np.arange(40) // 4},
        {"subject_id": np.arange(40) // 4},
        {"x_extra": IMAGES[:10], "y_extra": LABELS[:10]},
        {"x_test": IMAGES[:10]},
    ],
)
def test_npz_rejects_an_array_with_no_known_role(tmp_path, extra_arrays):
    first_key = next(iter(extra_arrays))
    with pytest.raises(InputError, match=rf"{first_key} \("):
        read_dataset(write_npz(tmp_path, x=IMAGES, y=LABELS, **extra_arrays))


def test_npz_uses_its_class_names(tmp_path):
    file = write_npz(tmp_path, x=IMAGES, y=np.eye(2)[LABELS], class_names=CLASS_NAMES)
    assert list_examples(read_dataset(file)) == list_expected_examples()


def test_npz_reports_ignored_metadata_arrays(tmp_path):
    file = write_npz(tmp_path, x=IMAGES, y=LABELS, filenames=np.arange(40).astype(str), mean=[0.5])
    assert "ignored the arrays filenames, mean" in read_dataset(file).description


def test_npz_excludes_and_counts_unlabeled_rows(tmp_path):
    dataset = read_dataset(write_npz(tmp_path, x=IMAGES, y=np.where(IS_TEST, np.nan, LABELS)))
    assert list_examples(dataset) == list_expected_examples(TRAIN_ROWS, "01")
    assert dataset.summary.ignored == 10


def test_npz_is_read_from_an_archive(tmp_path):
    (tmp_path / "arrays").mkdir()
    write_npz(tmp_path / "arrays", x=IMAGES, y=LABELS)
    archive = shutil.make_archive(tmp_path / "archive", "zip", tmp_path / "arrays")
    assert list_examples(read_dataset(archive)) == list_expected_examples(class_names="01")


def test_npz_rejects_pickled_arrays(tmp_path):
    with pytest.raises(InputError, match=r"not an \.npz file of plain arrays"):
        read_dataset(write_npz(tmp_path, x=IMAGES, y=LABELS.astype(object)))


@pytest.mark.parametrize("shape", [(6, 100), (128, 9), (1, 6, 100), (50, 3)])
def test_npz_rejects_sensor_windows_unless_size_is_set(tmp_path, shape):
    file = write_npz(tmp_path, x=np.random.default_rng(0).random((40, *shape)), y=LABELS)
    with pytest.raises(InputError, match=r"time series.*task\.size"):
        read_dataset(file)
    assert read_dataset(file, size=shape[-2:]).metadata.shape == [1, *shape[-2:]]


def test_npz_rejects_real_sensor_windows(data_directory):
    with pytest.raises(InputError, match=r"6 x 128.*time series"):
        read_dataset(data_directory / "har" / "har.npz")
