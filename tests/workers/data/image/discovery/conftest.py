"""Fixtures that create datasets on disk."""

import os
import shutil
from collections import defaultdict

import pytest

from archwright.workers.data.image.discovery import DiscoveryOptions, discover_layout
from tests.helpers.files import write_files


class DatasetDirectory:
    """A dataset on disk. Discovery decodes nothing, so each image file holds its own path, which makes it distinct."""

    def __init__(self, root):
        self.root = root
        root.mkdir(parents=True)

    def write_file(self, path, text=None):
        write_files(self.root, {path: path if text is None else text})

    def add_images(self, *directories, count=4):
        for directory in directories:
            for index in range(count):
                self.write_file(f"{directory}/{index}.png")

    def write_rows(self, path, header, rows):
        self.write_file(path, "".join(f"{row}\n" for row in (header, *rows) if row))

    def discover_layout(self, path="", **options):
        return discover_layout(self.root / path, DiscoveryOptions(**options))

    def read_examples(self, path="", **options):
        """Return `{relative path: (label, split)}`, and check that a copy of only `source_files` gives the same."""
        layout = self.discover_layout(path, **options)
        upload_root = self.root.with_name("upload")
        for file in layout.source_files:
            copy = upload_root / os.path.relpath(file, self.root)
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.hardlink_to(file)
        uploaded_layout = discover_layout(upload_root / path, DiscoveryOptions(**options))
        shutil.rmtree(upload_root)
        examples = list_relative_examples(layout, self.root)
        assert list_relative_examples(uploaded_layout, upload_root) == examples
        return dict(examples)

    def read_classes(self, path="", **options):
        """Return each split's sorted classes, joined by spaces."""
        classes_by_split = defaultdict(set)
        for label, split in self.read_examples(path, **options).values():
            classes_by_split[split].add(label)
        return {split: " ".join(sorted(classes)) for split, classes in classes_by_split.items()}


def list_relative_examples(layout, root):
    return [(os.path.relpath(file, root), (label, split)) for file, label, split in layout.examples]


@pytest.fixture
def dataset_factory(tmp_path):
    return lambda name: DatasetDirectory(tmp_path / name / "data")


@pytest.fixture
def dataset(dataset_factory):
    return dataset_factory("default")
