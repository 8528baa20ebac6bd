"""Labels and splits from label files."""

import json

import pytest

from archwright import InputError

CLASS_NAMES = ("bus", "car", "train")
SPLITS = ["train"] * 12 + ["valid"] * 3 + ["test"] * 3
ROWS = range(len(SPLITS))


def get_expected_examples(directory="images", splits=("train",) * 18, rows=ROWS):
    return {f"{directory}/{row}.png": (CLASS_NAMES[row % 3], splits[row]) for row in rows}


def write_labels(dataset, header, row_format, path="labels.csv", rows=ROWS, values=SPLITS):
    """Write a label file. `row_format` may use the fields `row` (the image's id), `label`, `value` and `one_hot`."""
    one_hot_cells = ["1,0,0", "0,1,0", "0,0,1"]
    lines = [
        row_format.format(row=row, label=CLASS_NAMES[row % 3], value=values[row], one_hot=one_hot_cells[row % 3])
        for row in rows
    ]
    dataset.write_rows(path, header, lines)


@pytest.fixture
def flat_dataset(dataset):
    """Return a dataset with an image for each row in the directory `images`."""
    dataset.add_images("images", count=len(SPLITS))
    return dataset


@pytest.mark.parametrize("source", ["", "labels.csv"])
@pytest.mark.parametrize(
    ("header", "row_format"),
    [
        ("id,label", "{row},{label}"),
        ("id,label", "{row:05},{label}"),
        ("id,label", "{row}.0,{label}"),
        ("image,vehicle", "{row}.png,{label}"),
        ("label;file", "{label};images\\{row}.PNG"),
        ("path,label", "/kaggle/input/x/images/{row}.png,{label}"),
        (",image_id,width,height,kind", "{row},{row},64,4{row},{label}"),
        ("file,class_id,class_name", "images/{row}.png,7{one_hot[0]}{one_hot[2]},{label}"),
        ("filename, bus, car, train", "{row}.png,{one_hot}"),
        ("", "images/{row}.png,{label}"),
        ("", "images/{row}.png {label}"),
        ("", "{label} images/{row}.png"),
        ("", "{row}\t{label}"),
    ],
)
def test_label_file_names_images_by_path_name_or_id(flat_dataset, source, header, row_format):
    write_labels(flat_dataset, header, row_format)
    assert flat_dataset.read_examples(source) == get_expected_examples()


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("partition", SPLITS),
        ("phase", [split.replace("valid", "val") for split in SPLITS]),
        ("Usage", ["Training"] * 12 + ["PublicTest"] * 3 + ["PrivateTest"] * 3),
        ("anything", [split.upper() for split in SPLITS]),
        ("split", [""] * 12 + SPLITS[12:]),
        ("is_valid,is_test", ["False,False"] * 12 + ["True,False"] * 3 + ["False,True"] * 3),
    ],
)
@pytest.mark.parametrize(("header", "cells"), [("vehicle", "{label}"), ("bus,car,train", "{one_hot}")])
def test_split_column_is_used(flat_dataset, name, values, header, cells):
    write_labels(flat_dataset, f"file,{header},{name}", "{row}.png," + cells + ",{value}", values=values)
    assert flat_dataset.read_examples() == get_expected_examples(splits=SPLITS)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("split", [0, 1, 2] * 6),
        ("kfold", [0, 1] * 9),
        ("set", [0, 1] * 9),
        ("group", ["fit", "test"] * 9),
        ("group", ["train", "test", "spare"] * 6),
        ("group", ["train", "unseen"] * 9),
        ("phase", [0, 1] * 9),
        ("is_valid", [1] * 17 + [0]),
    ],
)
def test_split_column_with_unknown_values_is_rejected_without_an_explicit_setting(flat_dataset, name, values):
    write_labels(flat_dataset, f"file,label,{name}", "{row}.png,{label},{value}", values=values)
    with pytest.raises(InputError, match=f"'{name}' looks like a split.*task.split_column"):
        flat_dataset.discover_layout()
    assert flat_dataset.read_examples(split_column=False) == get_expected_examples()


@pytest.mark.parametrize(
    ("name", "values"), [("stage", ["I", "II"]), ("phase", ["arterial", "venous"]), ("vehicle", ["bus", "train"])]
)
def test_metadata_column_is_not_a_split(flat_dataset, name, values):
    write_labels(flat_dataset, f"file,label,{name}", "{row}.png,{label},{value}", values=values * 9)
    assert flat_dataset.read_examples() == get_expected_examples()


def test_partition_file_is_not_the_split_that_its_name_mentions(flat_dataset):
    write_labels(flat_dataset, "file,label", "{row}.png,{label}")
    write_labels(flat_dataset, "file,partition", "{row}.png,{value}", "list_eval_partition.csv", values=[0, 1, 2] * 6)
    with pytest.raises(InputError, match="'partition' looks like a split"):
        flat_dataset.discover_layout()
    write_labels(flat_dataset, "file,partition", "{row}.png,{value}", "list_eval_partition.csv")
    assert flat_dataset.read_examples() == get_expected_examples(splits=SPLITS)


def test_images_that_train_csv_omits_are_not_trained_on(flat_dataset):
    write_labels(flat_dataset, "file,label", "images/{row}.png,{label}", "train.csv", ROWS[:17])
    write_labels(flat_dataset, "file,label", "images/{row}.png,{label}", "meta.csv", ROWS[17:])
    assert flat_dataset.read_examples() == get_expected_examples(rows=ROWS[:17])


def test_several_possible_label_columns_are_rejected_without_an_explicit_setting(flat_dataset):
    write_labels(flat_dataset, "file,vehicle,color", "{row}.png,{label},{value}", values=["red", "blue"] * 9)
    with pytest.raises(InputError, match=r"vehicle, color .* task\.label_column"):
        flat_dataset.discover_layout()
    assert flat_dataset.read_examples(label_column="Vehicle") == get_expected_examples()


@pytest.mark.parametrize("source", ["", "train.csv"])
def test_held_out_files_beside_train_csv_are_splits(flat_dataset, source):
    for path, rows in (("train.csv", ROWS[:12]), ("val.csv", ROWS[12:15]), ("test.csv", ROWS[15:])):
        write_labels(flat_dataset, "file,label", "images/{row}.png,{label}", path, rows)
    assert flat_dataset.read_examples(source) == get_expected_examples(splits=SPLITS)


@pytest.mark.parametrize("source", ["", "train.csv"])
def test_kaggle_test_images_and_sample_submission_have_no_labels(dataset, source):
    dataset.add_images("train_images", "test_images", count=len(SPLITS))
    write_labels(dataset, "id,site,label", "{row},{value},{label}", "train.csv", values="ab" * 9)
    write_labels(dataset, "id,site", "{row},{value}", "test.csv", values="ab" * 9)
    write_labels(dataset, "id,label", "{row},{label}", "sample_submission.csv")
    assert dataset.read_examples(source) == get_expected_examples("train_images")


def test_missing_image_is_not_replaced_by_one_with_its_name_in_another_split(dataset):
    dataset.add_images("train", "test", count=len(SPLITS))
    write_labels(dataset, "id,label", "{row},{label}")
    (dataset.root / "train/0.png").unlink()
    assert dataset.read_examples() == get_expected_examples("train", rows=ROWS[1:])
    assert "1 file (listed in a label file, but missing)" in dataset.discover_layout().describe_ignored_files()


@pytest.mark.parametrize(
    ("name", "header", "row_format"),
    [
        ("_classes.csv", "filename,bus,car,train,Unlabeled", "{row}.png,{one_hot},0"),
        ("metadata.csv", "file_name,label", "{row}.png,{label}"),
        ("metadata.jsonl", "", "{" + json.dumps({"file_name": "{row}.png", "label": "{label}"}) + "}"),
    ],
)
def test_each_split_directory_may_have_its_own_label_file(dataset, name, header, row_format):
    expected = {}
    for split in ("train", "valid", "test"):
        dataset.add_images(split, count=len(SPLITS))
        write_labels(dataset, header, row_format, f"{split}/{name}")
        expected |= get_expected_examples(split, [split] * len(SPLITS))
    assert dataset.read_examples() == expected


def test_tiny_imagenet_has_class_directories_and_an_annotation_file(dataset):
    for name in CLASS_NAMES:
        dataset.add_images(f"train/{name}/images")
        write_labels(dataset, "", "{row}.png\t0\t{row}\t6{row}\t63", f"train/{name}/{name}_boxes.txt", range(4))
    dataset.add_images("val/images", "test/images", count=6)
    write_labels(dataset, "", "{row}.png\t{label}\t0\t{row}\t6{row}\t63", "val/val_annotations.txt", range(6))
    dataset.write_rows("wnids.txt", "", CLASS_NAMES)
    assert dataset.read_classes() == {"train": "bus car train", "valid": "bus car train"}


def test_lists_of_paths_give_the_splits_of_class_directories(dataset):
    dataset.add_images("images/cat", "images/dog")
    dataset.write_rows("meta/train.txt", "", [f"{name}/{index}" for name in ("cat", "dog") for index in range(3)])
    dataset.write_rows("meta/test.txt", "", ["cat/3", "dog/3"])
    assert [path for path, (_, split) in dataset.read_examples().items() if split == "test"] == [
        "images/cat/3.png",
        "images/dog/3.png",
    ]


def test_metadata_does_not_replace_class_directories_but_other_labels_are_ambiguous(dataset):
    dataset.add_images("cat", "dog")
    rows = [f"{name}/{index}.png,{index % 2}" for name in ("cat", "dog") for index in range(4)]
    dataset.write_rows("info.csv", "file,width", rows)
    assert dataset.read_classes() == {"train": "cat dog"}
    dataset.write_rows("info.csv", "file,label", rows)
    with pytest.raises(InputError, match=r"task\.layout: label_files for the classes 0, 1"):
        dataset.discover_layout()
    assert dataset.read_classes(layout="label_files") == {"train": "0 1"}
    assert dataset.read_classes(layout="class") == {"train": "cat dog"}


@pytest.mark.parametrize(
    ("name", "line"),
    [("LICENSE.txt", "{label}/{row}.png CC-BY by Ann | Bo"), ("md5.txt", "9f{label}{row}  {label}/{row}.png")],
)
def test_credits_and_checksums_are_not_labels(dataset, name, line):
    dataset.add_images("cat", "dog", count=6)
    dataset.write_rows(name, "", [line.format(label=label, row=row) for label in ("cat", "dog") for row in range(6)])
    assert dataset.read_classes() == {"train": "cat dog"}
    assert dataset.discover_layout().label_files == []


def test_directory_that_its_label_file_mostly_omits_is_rejected_but_the_file_is_read(flat_dataset):
    write_labels(flat_dataset, "file,label", "images/{row}.png,{label}", rows=ROWS[:9])
    with pytest.raises(InputError, match="9 of the 18 images"):
        flat_dataset.discover_layout()
    assert flat_dataset.read_examples("labels.csv") == get_expected_examples(rows=ROWS[:9])
    assert len(flat_dataset.discover_layout("labels.csv").ignored_files) == 9


def test_missing_values_are_unlabeled_and_equal_numbers_are_one_class(flat_dataset):
    write_labels(
        flat_dataset,
        "file,label",
        "{row}.png,{value}",
        values=["1", "1.0", "2", "2.0"] * 3 + ["NA", "#N/A", "nan", "", "NaN", "null"],
    )
    assert flat_dataset.read_examples() == {
        f"images/{row}.png": (label, "train") for row, label in enumerate(["1", "1", "2", "2"] * 3)
    }


@pytest.mark.parametrize(
    ("header", "values", "message"),
    [
        ("age", [20, 30, 40] * 6, "regression"),
        ("red,white", [f"{row % 7},{row % 3}" for row in ROWS], "regression"),
        ("tags", ["cat", "dog", "cat dog"] * 6, "multilabel"),
        ("cat,dog", ["1,0", "0,1", "1,1"] * 6, "multilabel"),
        ("bald,young", ["1,-1", "-1,1", "1,1"] * 6, "multilabel"),
        ("label", [f"cat\n{row}.png,dog" for row in ROWS], "multilabel"),
    ],
)
def test_other_targets_are_rejected_by_name(flat_dataset, header, values, message):
    write_labels(flat_dataset, f"file,{header}", "{row}.png,{value}", values=values)
    with pytest.raises(InputError, match=f"{message}.*not supported yet"):
        flat_dataset.discover_layout()


def test_task_target_reads_quantities_as_classes(flat_dataset):
    write_labels(flat_dataset, "file,age", "{row}.png,{value}", values=[20, 30, 40] * 6)
    assert flat_dataset.read_classes(target="multiclass") == {"train": "20 30 40"}
