"""The stored form of dataset metadata."""

import json

import pytest

from archwright.workers.data.metadata import (
    DatasetMetadata,
    ImageMetadata,
    TableMetadata,
    TextMetadata,
    TranslationMetadata,
)

# The keys that release 0.1.0 stored.
FORMAT1_IMAGE_METADATA = {
    "classes": ["cat", "caf\udce9"],  # A directory name that is not valid UTF-8.
    "shape": [1, 8, 8],
    "mirrored": True,
    "metric": "accuracy",
    "mean": [77.5],
    "deviation": [96.0],
    "zca": None,
}


def parse_image_metadata(**overrides):
    return ImageMetadata.from_json(json.dumps(FORMAT1_IMAGE_METADATA | overrides))


@pytest.mark.parametrize(
    ("metadata_class", "stored_values"),
    [
        (DatasetMetadata, {}),
        (ImageMetadata, FORMAT1_IMAGE_METADATA),
        (ImageMetadata, FORMAT1_IMAGE_METADATA | {"pixel_ranges": {"uint8": [0, 255], "float": [0.0, 16.0]}}),
        (TextMetadata, {"vocabulary": ["<unk>", "<eos>", "the"]}),
        (TranslationMetadata, {"source": ["<pad>", "dog"], "target": ["<pad>", "Hund"]}),
        (TableMetadata, {"choices": {"a": [1, 2], "b": [0.5, 1.0], "c": ["01"]}, "columns": ["acc"], "score": "acc"}),
    ],
)
def test_metadata_round_trip_preserves_stored_keys_and_number_types(metadata_class, stored_values):
    stored_json = json.dumps(stored_values, sort_keys=True)
    actual_values = json.loads(metadata_class.from_json(stored_json).to_json())
    assert json.dumps(actual_values, sort_keys=True) == stored_json


def test_image_metadata_maps_stored_keys_to_fields():
    metadata = parse_image_metadata()
    assert metadata.flip_invariant
    assert metadata.std == [96.0]
    assert metadata.pixel_ranges is None


def test_find_structural_changes_disregards_statistics():
    changed_metadata = parse_image_metadata(classes=["cat", "dog"], mean=[1.0], pixel_ranges={"uint8": [0, 1]})
    assert parse_image_metadata().find_structural_changes(changed_metadata) == ["classes", "pixel_ranges"]
