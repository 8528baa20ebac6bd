"""`reader_version` 1 gives the data and splits of release 0.1.0, defects included."""

import numpy as np
import pytest
from PIL import Image

from tests.workers.data.image.helpers import read_dataset, write_idx, write_npz, write_user_dataset

IMAGES = np.random.default_rng(0).integers(0, 256, (60, 12, 12, 3), dtype=np.uint8)
IMAGES[50:55] = IMAGES[:5]  # Identical copies.
IMAGES[55:] = IMAGES[5:10] ^ 1  # Near-duplicates: the lowest bit is flipped.
LABELS = np.arange(60) % 3


def write_mixed_depths(directory):
    for row, values in enumerate(IMAGES):
        variants = [values, values[..., 0].astype(np.uint16) * 16, values[..., 0] / np.float32(255), values[..., :2]]
        file = directory / "data" / ("test" if row % 7 == 0 else "train") / f"c{LABELS[row]}" / f"{row}.tif"
        file.parent.mkdir(parents=True, exist_ok=True)
        variant_index = [0, 1, 2, 3, 0][row % 5]  # A period of 5 gives each copy the variant of its original.
        Image.fromarray(variants[variant_index]).save(file)
    (directory / "data/train/c0/broken.png").write_text("<html>")
    return directory / "data"


def write_mixed_sizes(directory):
    for row, values in enumerate(IMAGES):
        Image.fromarray(np.tile(values, (1, 9, 1) if row % 2 else (9, 1, 1))).save(directory / f"{row}.png")
    rows = [f"{row}.png,{['1', '1.0', 'NA'][LABELS[row]]}\n" for row in range(60)]
    (directory / "list.csv").write_text("file,label\n" + "".join(rows))
    return directory / "list.csv"


def write_multi_hot_npz(directory):
    labels = IMAGES[:, 0, :3, 0] > 127
    images = IMAGES.astype(np.uint16)
    return write_npz(directory, x=images[:45] * 16, y=labels[:45], x_val=images[45:], y_val=labels[45:])


def write_sensor_windows_npz(directory):
    return write_npz(directory, x=IMAGES.reshape(60, 4, 108) / 255, y=LABELS, classes=["z", "y", "x"])


def write_mixed_scale_dataset(directory):
    divisors = np.tile([1, 255], 30)
    return write_user_dataset(directory, IMAGES / divisors[:, None, None, None], LABELS)


def write_idx_files(directory):
    for stem, rows in (("train", slice(50)), ("t10k", slice(50, 60)), ("val", slice(10, 20))):
        write_idx(directory / f"{stem}-images-idx3-ubyte", IMAGES[rows, ..., 0])
        write_idx(directory / f"{stem}-labels-idx1-ubyte", LABELS[rows].astype(np.uint8))
    return directory


def write_directories(directory, parents, classes):
    for row, values in enumerate(IMAGES):
        file = directory / "data" / parents[row % len(parents)] / classes[row // 7 % len(classes)] / f"{row}.png"
        file.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(values).save(file)
    return directory / "data"


def write_split_directories(directory):
    return write_directories(directory, ["Training", "val", "test"], ["cat", "dog/night"])


def write_holdout_directory(directory):
    return write_directories(directory, ["train", "holdout"], ["cat", "dog"])


def write_vehicle_directories(directory):
    return write_directories(directory, ["bus", "car", "train"], ["day", "night"])


def write_label_file(directory, split_column_name="split"):
    files = sorted(write_directories(directory, ["a"], ["b"]).rglob("*.png"))
    splits = ["train", "train", "val", "test"]
    rows = [f"data/a/b/{file.name},c{LABELS[row]},{splits[row % 4]}\n" for row, file in enumerate(files)]
    (directory / "list.csv").write_text(f"file,label,{split_column_name}\n" + "".join(rows))
    return directory / "list.csv"


def write_partition_column(directory):
    return write_label_file(directory, "partition")


# Recorded with release 0.1.0: without the test split, and with it.
FINGERPRINTS = {
    write_mixed_depths: ("1b7d64c7eadf5749b8e0583d339cd97a", "7470d1d6346c7c231a3c098f80d8675c"),
    write_mixed_sizes: ("2e1c08c754666b3226d09e821e439775", "4c72053719558f7bef5141e0e40a9949"),
    write_multi_hot_npz: ("2b671659ebce7b9978e52a4fa4292b0b", "eca1f7bc3b590e6d91e4b4a1a78be929"),
    write_sensor_windows_npz: ("b4265ed9d521f4883507e37b10799d6e", "3b34a5d517c40ba84d656e7c290f7b79"),
    write_mixed_scale_dataset: ("e9efcb2b4bc673d2eb536b9aee1e985c", "f36cd836e759a54857610dae2654d04a"),
    write_idx_files: ("a0f0bc3eacbd90bba1427ae856915a63", "c22246e8edebc04f541ce665f39fdf25"),
    write_split_directories: ("507a1e3d9fc0cc018f4a8d2beaf0677f", "7f84e491d71ecda882346f3999ac3caa"),
    write_holdout_directory: ("6a464e441ed981eb87fa7aa2b39bda51", "3ceb4c5bd6cc7831608e8f95076d7d85"),
    write_vehicle_directories: ("299e2a19e9d6705649aad1912b74d3f5", "279e1f67242d38748dea92572d06b9ec"),
    write_label_file: ("e2cdd5cabf2d51089344396cb29b8ec3", "d799565cd56d842c7ad5e10d8656d36b"),
    write_partition_column: ("dd92b4478882cc84e46ca55fe7b0473a", "91cca1e31a281ac3e6ef56141f75c4fc"),
}


@pytest.mark.parametrize("write_source", FINGERPRINTS)
def test_reader_version_1_gives_the_released_fingerprints(tmp_path, write_source):
    source = write_source(tmp_path)
    search_dataset = read_dataset(source, seed=3, include_test_split=False, train_size=20, reader_version=1)
    full_dataset = read_dataset(source, seed=3, train_size=20, reader_version=1)
    actual = (search_dataset.compute_format1_fingerprint(), full_dataset.compute_format1_fingerprint())
    assert actual == FINGERPRINTS[write_source]


@pytest.mark.slow
def test_reader_version_1_gives_the_released_fingerprint_of_digits():
    assert (
        read_dataset("digits", seed=3, reader_version=1).compute_format1_fingerprint()
        == "326ba7c57285903b8540bc9e732346df"
    )


@pytest.mark.slow
def test_reader_version_2_gives_the_released_split_if_there_are_no_duplicates():
    released_arrays = read_dataset("digits", seed=3, reader_version=1).arrays
    current_arrays = read_dataset("digits", seed=3).arrays
    assert all(np.array_equal(current_arrays[key], array) for key, array in released_arrays.items())
