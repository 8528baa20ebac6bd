"""IDX and CIFAR files."""

import os
import pickle
import shutil

import numpy as np
import pytest

from archwright import InputError
from archwright.workers.data.image.binary_formats import list_files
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
    write_idx,
)

GRAY_IMAGES = IMAGES[..., 0]
ROWS_BY_SPLIT = {"train": TRAIN_ROWS, "test": TEST_ROWS}
CIFAR_IMAGES = np.random.default_rng(0).integers(0, 256, (40, 32, 32, 3), dtype=np.uint8)
CIFAR_PLANES = CIFAR_IMAGES.transpose(0, 3, 1, 2).reshape(40, -1)


def write_emnist(directory, variant, labels):
    for split, rows in ROWS_BY_SPLIT.items():
        write_idx(directory / f"emnist-{variant}-{split}-images-idx3-ubyte.gz", GRAY_IMAGES[rows].transpose(0, 2, 1))
        write_idx(directory / f"emnist-{variant}-{split}-labels-idx1-ubyte.gz", labels[rows])


@pytest.mark.parametrize("suffix", ["", ".gz"])
def test_idx_files_are_found_in_torchvision_directories(tmp_path, suffix):
    write_idx(tmp_path / "MNIST/raw" / f"train-images-idx3-ubyte{suffix}", GRAY_IMAGES)
    write_idx(tmp_path / "MNIST/raw" / f"train-labels-idx1-ubyte{suffix}", LABELS)
    assert list_examples(read_dataset(tmp_path)) == list_expected_examples(ALL_ROWS, "01", GRAY_IMAGES)


def test_idx_files_are_read_from_an_archive(tmp_path):
    write_emnist(tmp_path / "idx" / "gzip", "digits", LABELS)
    archive = shutil.make_archive(tmp_path / "archive", "zip", tmp_path / "idx")
    assert list_examples(read_dataset(archive)) == list_expected_examples(ALL_ROWS, "01", GRAY_IMAGES)


@pytest.mark.parametrize(
    ("variant", "labels", "class_names"),
    [("letters", LABELS + 1, "ab"), ("balanced", LABELS + 35, "Za"), ("digits", LABELS, "01")],
)
def test_emnist_is_transposed_and_its_classes_are_characters(tmp_path, variant, labels, class_names):
    write_emnist(tmp_path / "EMNIST/raw", variant, labels)
    dataset = read_dataset(tmp_path)
    assert dataset.metadata.classes == list(class_names)
    assert list_examples(dataset, "test") == list_expected_examples(TEST_ROWS, class_names, GRAY_IMAGES)


def test_emnist_variant_must_be_named_if_there_are_several(tmp_path):
    write_emnist(tmp_path, "digits", LABELS)
    write_emnist(tmp_path, "letters", LABELS + 1)
    with pytest.raises(InputError, match=r"task\.data to one of .*emnist-digits.*emnist-letters"):
        read_dataset(tmp_path)
    file = tmp_path / "emnist-letters-train-images-idx3-ubyte.gz"
    assert list_examples(read_dataset(file)) == list_expected_examples(ALL_ROWS, "ab", GRAY_IMAGES)
    assert list_files(file) == sorted(tmp_path.glob("*letters*"))


def test_qmnist_classes_are_the_first_column_of_its_labels(tmp_path):
    records = np.column_stack([LABELS, np.full((40, 7), 70_000)]).astype(">i4")
    for split, rows in ROWS_BY_SPLIT.items():
        write_idx(tmp_path / f"qmnist-{split}-images-idx3-ubyte.gz", GRAY_IMAGES[rows])
        write_idx(tmp_path / f"qmnist-{split}-labels-idx2-int.gz", records[rows])
    assert list_examples(read_dataset(tmp_path), "test") == list_expected_examples(TEST_ROWS, "01", GRAY_IMAGES)


@pytest.mark.slow
def test_cifar10_binary_batches_have_the_published_metadata(data_directory):
    metadata = read_dataset(data_directory / "cifar10", duplicates="exact").metadata
    assert metadata.classes[:2] == ["airplane", "automobile"]
    assert metadata.shape == [3, 32, 32]
    assert metadata.flip_invariant
    assert metadata.mean == pytest.approx([125.3, 123.0, 113.9], abs=1)
    assert metadata.std == pytest.approx([63.0, 62.1, 66.7], abs=1)


def test_cifar100_binary_batches_use_the_fine_labels(tmp_path):
    coarse_labels = np.full(40, 7, np.uint8)
    for split, rows in ROWS_BY_SPLIT.items():
        np.column_stack([coarse_labels, LABELS, CIFAR_PLANES])[rows].tofile(tmp_path / f"{split}.bin")
    (tmp_path / "fine_label_names.txt").write_text("cat\ndog\n")
    assert list_examples(read_dataset(tmp_path), "test") == list_expected_examples(TEST_ROWS, images=CIFAR_IMAGES)


def test_cifar10_pickled_batches_are_found_in_torchvision_directories(tmp_path):
    directory = tmp_path / "cifar-10-batches-py"
    directory.mkdir()
    for name, rows, protocol in (("data_batch_1", TRAIN_ROWS, 4), ("test_batch", TEST_ROWS, 2)):
        batch = {"data": CIFAR_PLANES[rows], "labels": LABELS[rows].tolist()}
        (directory / name).write_bytes(pickle.dumps(batch, protocol))
    (directory / "batches.meta").write_bytes(pickle.dumps({"label_names": CLASS_NAMES}))
    assert list_examples(read_dataset(tmp_path), "test") == list_expected_examples(TEST_ROWS, images=CIFAR_IMAGES)


def test_cifar10_pickle_cannot_call_a_function(tmp_path):
    marker_directory = tmp_path / "marker"

    class DirectoryCreator:
        def __reduce__(self):
            return os.mkdir, (str(marker_directory),)

    (tmp_path / "data_batch_1").write_bytes(pickle.dumps(DirectoryCreator()))
    with pytest.raises(InputError, match=r"would call \w+\.mkdir"):
        read_dataset(tmp_path)
    assert not marker_directory.exists()
