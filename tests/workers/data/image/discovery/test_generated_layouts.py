"""Layouts generated from known labels and splits are read correctly or rejected, never read incorrectly."""

import json
import random
import shutil
from collections import defaultdict
from dataclasses import dataclass

import pytest

from archwright import InputError

LAYOUT_COUNT = 250
CLASS_NAMES = [
    ["cat", "dog"],
    ["bus", "car", "train"],
    ["plane", "train"],
    ["0", "1", "2"],
    ["red apple", "green apple", "golden retriever"],
    ["beaker", "test tube", "freight train"],
    ["n0144", "n0162", "n0177"],
    ["猫", "chien é", "none"],
]
SPLIT_NAMES = [
    ("train", "val", "test"),
    ("Training", "Validation", "Testing"),
    ("trainset", "devset", "testset"),
    ("training_set", "validation_set", "holdout"),
    ("train_images", "valid_images", "test_images"),
    ("seg_train", "seg_val", "seg_test"),
    ("train2017", "val2017", "test2017"),
    ("TRAIN", "eval", "held-out"),
    ("cars_train", "cars_val", "cars_test"),
]


LABEL_FILE_SUFFIXES = {"csv": ".csv", "one_hot": ".csv", "list": ".txt", "jsonl": ".jsonl"}


@dataclass
class GeneratedImage:
    path: str
    id: str
    label: str
    split_name: str


class LayoutGenerator:
    """Writes a random layout into `dataset`.

    Attributes:
        source: The value of `task.data`, relative to the dataset's root.
        expected_examples: The label and split of each image, by relative path.
    """

    def __init__(self, dataset, seed):
        self.dataset = dataset
        self.rng = random.Random(seed)
        self.classes = self.rng.choice(CLASS_NAMES)
        self.split_names = dict(zip(("train", "valid", "test"), self.rng.choice(SPLIT_NAMES), strict=True))
        self.splits = self.rng.choice([["train"], ["train", "test"], ["train", "valid"], ["train", "valid", "test"]])
        self.path_prefix = self.rng.choice(["", "", "archive/", "a/b/"])
        self.id_format = self.rng.choice(["{}", "img_{}", "{:04}"])
        self.suffix = self.rng.choice([".png", ".JPG", ".jpeg"])
        self.source = ""
        self.expected_examples = {}

    def write_layout(self):
        write_labeled_images = self.rng.choice(
            [self.write_class_directories, self.write_label_files, self.write_label_files]
        )
        write_labeled_images()
        if self.rng.random() < 0.3:
            for name in ("README.txt", ".DS_Store", "LICENSE", "__MACOSX/0.png"):
                self.dataset.write_file(self.path_prefix + name, "Images of 3 kinds, such as cover.png\nVersion 2\n")
        if self.rng.random() < 0.2:
            rows = [f"{index},{name}" for index, name in enumerate(self.classes)]
            self.dataset.write_rows(f"{self.path_prefix}classes.csv", "id,name", rows)

    def write_images(self, format_directory, *, restarts_ids_per_split):
        images = []
        for split in self.splits:
            labels = self.classes * (4 if split == "train" else 2)
            self.rng.shuffle(labels)
            first_index = 0 if restarts_ids_per_split else len(images)
            for index, label in enumerate(labels, first_index):
                image_id = self.id_format.format(index)
                path = f"{format_directory(label, self.split_names[split])}/{image_id}{self.suffix}"
                self.dataset.write_file(self.path_prefix + path)
                self.expected_examples[self.path_prefix + path] = (label, split)
                images.append(GeneratedImage(path, image_id, label, self.split_names[split]))
        return images

    def write_class_directories(self):
        patterns = ["{split}/{label}", "{split}/{split}/{label}", "{split}/images/{label}", "{label}/{split}"]
        if len(self.splits) == 1:
            patterns += ["{label}"] * 4
        pattern = self.rng.choice(patterns)
        nested_names = self.rng.choice([[""], [""], ["/images"], ["/day", "/night"]])
        self.write_images(
            lambda label, split: pattern.format(label=label, split=split) + self.rng.choice(nested_names),
            restarts_ids_per_split=self.rng.random() < 0.5,
        )
        if pattern.startswith("{split}") and "test" not in self.splits and self.rng.random() < 0.5:
            self.dataset.add_images(self.path_prefix + self.split_names["test"])  # An unlabeled test split.
        if self.rng.random() < 0.2:  # A nested copy of the whole dataset.
            root = self.dataset.root / self.path_prefix
            shutil.copytree(root, self.dataset.root.with_name("copy")).rename(root / "data")

    def write_label_files(self):
        rng = self.rng
        patterns = ["images", "{split}", "{split}/images", "images/{label}", "{split}/{label}", "part_{shard}"]
        pattern = rng.choice(patterns)
        has_split_directories = "{split}" in pattern
        images = self.write_images(
            lambda label, split: pattern.format(label=label, split=split, shard=rng.randint(1, 2)),
            restarts_ids_per_split=has_split_directories and rng.random() < 0.5,
        )
        split_locations = ["column", "file name"]
        if has_split_directories:
            split_locations.append("directory")
        split_location = rng.choice(split_locations)
        reference_kind = rng.choice(["path", "name", "id"])
        file_kind = rng.choice(["csv", "csv", "one_hot", "list", "jsonl"])
        label_column = rng.choice(["label", "Class", "kind"])
        split_column = rng.choice(["split", "Usage", "phase", "which"])
        extra_column = rng.choice([None, None, "width", "index", "site"])
        records_by_stem = defaultdict(list)
        for index, image in enumerate(images):
            references = {"path": image.path, "name": image.id + self.suffix, "id": image.id}
            if split_location == "directory":
                references["path"] = image.path.removeprefix(f"{image.split_name}/")
            record = {"image": references[reference_kind]}
            if file_kind == "one_hot":
                record |= {name: int(name == image.label) for name in self.classes}
            else:
                record[label_column] = image.label
            if split_location == "column":
                record[split_column] = image.split_name
            if extra_column and file_kind != "list":
                extra_values = {"width": rng.randint(10, 99), "index": index, "site": rng.choice("xy")}
                record[extra_column] = extra_values[extra_column]
            stems = {"column": "labels", "file name": image.split_name, "directory": f"{image.split_name}/labels"}
            records_by_stem[stems[split_location]].append(record)
        if split_location == "column" and rng.random() < 0.5:
            self.source = f"{self.path_prefix}labels{LABEL_FILE_SUFFIXES[file_kind]}"
        delimiter = rng.choice(",;\t")
        for stem, records in records_by_stem.items():
            rng.shuffle(records)
            self.write_label_file(stem, records, file_kind, delimiter)

    def write_label_file(self, stem, records, file_kind, delimiter):
        path = f"{self.path_prefix}{stem}{LABEL_FILE_SUFFIXES[file_kind]}"
        if file_kind == "jsonl":
            self.dataset.write_rows(path, "", map(json.dumps, records))
        elif file_kind == "list":
            self.dataset.write_rows(path, "", (" ".join(record.values()) for record in records))
        else:
            lines = (delimiter.join(map(str, record.values())) for record in records)
            self.dataset.write_rows(path, delimiter.join(records[0]), lines)


@pytest.mark.slow
def test_generated_layouts_are_read_correctly_or_rejected(dataset_factory):
    rejected_seeds = []
    for seed in range(LAYOUT_COUNT):
        dataset = dataset_factory(str(seed))
        layout_generator = LayoutGenerator(dataset, seed)
        layout_generator.write_layout()
        try:
            dataset.discover_layout(layout_generator.source)
        except InputError:
            rejected_seeds.append(seed)
        else:
            assert dataset.read_examples(layout_generator.source) == layout_generator.expected_examples, f"seed {seed}"
    assert len(rejected_seeds) < 0.15 * LAYOUT_COUNT, rejected_seeds
