"""The image reader as a whole: from a source to the splits, metadata, description and digest."""

import shutil

import numpy as np
import pytest
from PIL import Image

from archwright import InputError
from archwright.search_spaces.conv.settings import ConvSettings
from archwright.workers.data import classification
from archwright.workers.data.dataset import DatasetSummary
from archwright.workers.tasks.images.settings import ImagesSettings
from tests.helpers.files import write_files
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
    write_class_directories,
    write_npz,
)


@pytest.fixture
def image_directory(tmp_path):
    return write_class_directories(tmp_path / "data")


@pytest.fixture
def npz_file(tmp_path):
    return write_npz(tmp_path, x=IMAGES, y=LABELS)


def test_read_images_accepts_non_ascii_classes_among_system_files(tmp_path):
    class_names = ["猫", "كلب"]
    directory = write_class_directories(tmp_path / "mes données/unpacked", class_names=class_names)
    non_example_paths = [
        "Thumbs.db",
        "猫/Thumbs.db",
        "猫/._0.png",
        "猫/notes.txt",
        ".ipynb_checkpoints/0.png",
        "__MACOSX/0.png",
    ]
    write_files(directory, dict.fromkeys(non_example_paths, "not an image"))
    (directory / "猫/nested").mkdir()
    (directory / "猫/0.png").rename(directory / "猫/nested/0.PNG")
    assert list_examples(read_dataset(directory.parent)) == list_expected_examples(class_names=class_names)


def test_read_images_matches_split_and_class_directories_in_any_case(tmp_path):
    write_class_directories(tmp_path / "Training", range(30))
    write_class_directories(tmp_path / "VAL", range(30, 36), ["Cat", "Dog"])
    write_class_directories(tmp_path / "test", range(36, 40))
    dataset = read_dataset(tmp_path)
    assert list_examples(dataset, "train") == list_expected_examples(range(30))
    assert list_examples(dataset, "valid") == list_expected_examples(range(30, 36))
    assert list_examples(dataset, "test") == list_expected_examples(range(36, 40))


@pytest.mark.parametrize(("train_name", "test_name"), [("training_set", "test_set"), ("", "test")])
def test_read_images_distinguishes_the_test_split_from_classes_named_like_splits(tmp_path, train_name, test_name):
    class_names = ["train", "test tube"]
    write_class_directories(tmp_path / train_name, TRAIN_ROWS, class_names)
    write_class_directories(tmp_path / test_name, TEST_ROWS, class_names)
    assert list_examples(read_dataset(tmp_path), "test") == list_expected_examples(TEST_ROWS, class_names)


@pytest.mark.parametrize(
    ("header", "row_format"),
    [
        ("path,label\n", "{label}/{row}.png,{label}\n"),
        ("", "{label}/{row}.png,{label}\n"),
        ("\ufeffMy pets\r\n\r\nID;Class;File\r\n", "{row};{label} ;{label}\\{row}.png\r\n;;\r\n"),
        ("label\tpicture\n", '"{label}"\t./{label}/{row}.png\n'),
    ],
)
def test_read_images_reads_a_csv_file_of_paths_and_labels(image_directory, header, row_format):
    lines = [row_format.format(label=CLASS_NAMES[LABELS[row]], row=row) for row in ALL_ROWS]
    write_files(image_directory, {"list.csv": header + "".join(lines)})
    assert list_examples(read_dataset(image_directory / "list.csv")) == list_expected_examples()


def test_read_images_merges_label_spellings_except_single_letters(image_directory):
    labels = ["cat", "cat", "CAT", "cat.", "a", "A", "a", "A"] * 5
    lines = [f"{CLASS_NAMES[LABELS[row]]}/{row}.png,{labels[row]}\n" for row in ALL_ROWS]
    write_files(image_directory, {"list.csv": "file,label\n" + "".join(lines)})
    assert read_dataset(image_directory / "list.csv").metadata.classes == ["A", "a", "cat"]


def test_read_images_withholds_the_test_split_from_the_search(npz_file):
    search_dataset = read_dataset(npz_file, include_test_split=False)
    full_dataset = read_dataset(npz_file)
    assert search_dataset.arrays.keys() == {"pixels", "labels", "train", "valid"}
    expected_examples = sorted(list_examples(full_dataset, "train") + list_examples(full_dataset, "valid"))
    assert list_examples(search_dataset) == expected_examples
    assert list_examples(search_dataset, "valid") == list_examples(full_dataset, "valid")


def test_read_images_applies_train_size_only_to_the_search(npz_file):
    search_arrays = read_dataset(npz_file, include_test_split=False, train_size=10).arrays
    assert np.bincount(search_arrays["labels"][search_arrays["train"]]).tolist() == [5, 5]
    assert len(read_dataset(npz_file, train_size=10).arrays["train"]) == 28


def test_read_images_splits_by_the_seed(npz_file):
    valid_examples = [list_examples(read_dataset(npz_file, seed=seed), "valid") for seed in (0, 0, 1)]
    assert valid_examples[0] == valid_examples[1] != valid_examples[2]


def test_read_images_keeps_identical_images_in_one_split(tmp_path):
    dataset = read_dataset(write_npz(tmp_path, x=np.tile(IMAGES, (3, 1, 1, 1)), y=np.tile(LABELS, 3)))
    examples = [example for split in ("train", "valid", "test") for example in set(list_examples(dataset, split))]
    assert sorted(examples) == list_expected_examples(class_names="01")


def test_read_images_memory_maps_data_that_exceeds_the_memory_limit(image_directory, monkeypatch):
    expected_examples = list_examples(read_dataset(image_directory), "train")
    monkeypatch.setattr(classification, "MAX_IN_MEMORY_BYTES", 100)
    dataset = read_dataset(image_directory)
    assert isinstance(dataset.arrays["pixels"], np.memmap)
    assert list_examples(dataset, "train") == expected_examples


@pytest.mark.slow
def test_memory_mapped_dataset_can_be_trained_on(image_directory, monkeypatch):
    monkeypatch.setattr(classification, "MAX_IN_MEMORY_BYTES", 100)
    dataset = read_dataset(image_directory)
    settings = ImagesSettings(kind="images", data=str(image_directory))
    task = settings.create_task(dataset.metadata, ConvSettings(kind="conv").build_space())
    task.load_data(dataset, "cpu")
    architecture = {"layers": [{"type": "conv", "size": [3, 3], "stride": [1, 1], "filters": 2, "inputs": []}]}
    assert task.estimate_trial_seconds(architecture) > 0


def test_read_images_rejects_a_single_class(tmp_path):
    with pytest.raises(InputError, match="two classes or more"):
        read_dataset(write_class_directories(tmp_path, rows=range(0, 40, 2)))


def test_read_images_rejects_a_test_class_without_training_images(tmp_path):
    write_class_directories(tmp_path / "train", TRAIN_ROWS)
    write_class_directories(tmp_path / "test", TEST_ROWS, ["cat", "bird"])
    with pytest.raises(InputError, match="the class 'bird' has validation or test images but no training images"):
        read_dataset(tmp_path)


@pytest.mark.parametrize(("relative_path", "message"), [("", "found no images"), ("absent", "no such file")])
def test_read_images_rejects_an_empty_or_missing_directory(tmp_path, relative_path, message):
    with pytest.raises(InputError, match=message):
        read_dataset(tmp_path / relative_path)


def test_read_images_describes_the_classes_splits_and_unused_files(image_directory):
    write_files(image_directory, {"cat/broken.png": "<html>", "cat/notes.doc": "notes"})
    dataset = read_dataset(image_directory, include_test_split=False, train_size=10)
    assert dataset.description.splitlines()[:2] == [
        "2 classes of 6 x 9 color images: 28 train, 8 valid, 4 test",
        "classes: cat, dog",
    ]
    assert "notes.doc" in dataset.description
    assert dataset.summary == DatasetSummary(
        "multiclass", {"train": 28, "valid": 8, "test": 4}, classes=["cat", "dog"], shape=[3, 6, 9], ignored=2
    )


def test_digest_is_independent_of_the_location_seed_and_split_sizes(image_directory, tmp_path):
    copy = shutil.copytree(image_directory, tmp_path / "copy")
    dataset = read_dataset(copy, seed=1, include_test_split=False, train_size=9, valid_size=3)
    assert dataset.digest == read_dataset(image_directory).digest


@pytest.mark.parametrize(
    "modify_directory",
    [
        lambda directory: Image.fromarray(IMAGES[38] ^ 1).save(directory / "test/cat/38.png"),
        lambda directory: (directory / "test/cat/38.png").rename(directory / "test/dog/30.png"),
        lambda directory: (directory / "test/dog/39.png").rename(directory / "train/dog/0.png"),
    ],
    ids=["pixels", "label", "split"],
)
def test_digest_changes_with_a_test_image(tmp_path, modify_directory):
    write_class_directories(tmp_path / "train", TRAIN_ROWS)
    write_class_directories(tmp_path / "test", TEST_ROWS)
    original_digest = read_dataset(tmp_path, include_test_split=False).digest
    modify_directory(tmp_path)
    assert read_dataset(tmp_path, include_test_split=False).digest != original_digest
