"""Decoding of image files into the cache."""

from dataclasses import dataclass, field

import numpy as np
import pillow_heif
import pytest
from PIL import ExifTags, Image

from archwright.workers.data.image.discovery.layout import Example, Layout
from archwright.workers.data.image.files import read_files
from tests.workers.data.image.helpers import (
    CLASS_NAMES,
    IMAGES,
    list_examples,
    list_expected_examples,
    read_dataset,
    write_class_directories,
)


def read_pixels(file):
    """Return the memory-mapped array that holds only this file's image, at 6 x 9."""
    return read_files(file.parent, Layout([Example(str(file), "cat", "train")]), size=(6, 9)).pixels


def create_clockwise_rotation_exif():
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6  # Rotate by 90 degrees clockwise for display.
    return exif


@dataclass
class FileCase:
    image: Image.Image
    expected_pixels: np.ndarray
    save_options: dict = field(default_factory=dict)


COLOR = IMAGES[0]
GRAY = COLOR[..., :1]
GRAY_16_BIT = GRAY[..., 0].astype(np.uint16) * (65535 // 255)
SATURATED_COLOR = np.where(COLOR >= 128, 255, 0).astype(np.uint8)
ALPHA = np.tile(np.uint8([255] * 4 + [0] * 5), (6, 1))[..., None]
ORANGE = (200, 100, 50)
FILE_CASES = {
    "gray.png": FileCase(Image.fromarray(GRAY[..., 0]), GRAY),
    "16-bit.png": FileCase(Image.fromarray(GRAY_16_BIT), GRAY),
    "16-bit.TIF": FileCase(Image.fromarray(GRAY_16_BIT), GRAY),
    "palette.gif": FileCase(Image.fromarray(SATURATED_COLOR).convert("P"), SATURATED_COLOR),
    "alpha.png": FileCase(Image.fromarray(np.dstack([COLOR, ALPHA])), np.where(ALPHA, COLOR, 255)),
    "rotated.png": FileCase(Image.fromarray(np.rot90(COLOR)), COLOR, {"exif": create_clockwise_rotation_exif()}),
    "color.bmp": FileCase(Image.fromarray(COLOR), COLOR),
    "lossless.webp": FileCase(Image.fromarray(COLOR), COLOR, {"lossless": True}),
    "large.JPEG": FileCase(Image.new("RGB", (900, 500), ORANGE), np.array(ORANGE), {"quality": 100}),
    "cmyk.jpg": FileCase(Image.new("RGB", (9, 6), ORANGE).convert("CMYK"), np.array(ORANGE), {"quality": 100}),
}


@pytest.mark.parametrize("file_name", FILE_CASES)
def test_read_files_decodes_each_format_as_it_is_displayed(tmp_path, file_name):
    case = FILE_CASES[file_name]
    case.image.save(tmp_path / file_name, **case.save_options)
    assert abs(read_pixels(tmp_path / file_name)[0].astype(int) - case.expected_pixels).max() <= 2


@pytest.mark.parametrize("file_name", ["photo.HEIC", "misnamed.jpg"])
def test_read_files_applies_the_orientation_of_heif_files(tmp_path, file_name):
    displayed_values = np.zeros((64, 96, 3), np.uint8)
    displayed_values[:32] = 200
    image = Image.fromarray(np.rot90(displayed_values))
    heif_file = pillow_heif.from_bytes(image.mode, image.size, image.tobytes())
    heif_file.save(tmp_path / file_name, quality=100, exif=create_clockwise_rotation_exif().tobytes())
    pixels = read_pixels(tmp_path / file_name)[0].astype(int)
    assert abs(pixels[:2] - 200).max() <= 4
    assert pixels[4:].max() <= 4


def test_read_files_excludes_and_reports_unreadable_files_also_from_the_cache(tmp_path):
    directory = write_class_directories(tmp_path / "data")
    (directory / "cat/truncated.png").write_bytes((directory / "cat/0.png").read_bytes()[:80])
    (directory / "dog/page.jpg").write_text("<html>")
    (directory / "dog/huge.pgm").write_bytes(b"P5 12000 12000 255 ")
    for dataset in (read_dataset(directory), read_dataset(directory)):
        assert list_examples(dataset) == list_expected_examples()
        assert dataset.summary.ignored == 3
        assert "truncated.png" in dataset.description
        assert "page.jpg (not an image in a known format)" in dataset.description
        assert "huge.pgm (12000 x 12000 is over the limit" in dataset.description


def test_read_files_reuses_the_cache_entry_of_unchanged_files(tmp_path, monkeypatch):
    Image.fromarray(COLOR).save(tmp_path / "0.png")
    read_pixels(tmp_path / "0.png")
    monkeypatch.delattr("archwright.workers.data.image.decoding.decode_file")
    assert np.array_equal(read_pixels(tmp_path / "0.png")[0], COLOR)


def test_read_files_replaces_the_cache_entry_of_a_changed_file(tmp_path):
    Image.fromarray(COLOR).save(tmp_path / "0.png")
    first_cache_file = read_pixels(tmp_path / "0.png").filename
    Image.new("RGB", (9, 6), ORANGE).save(tmp_path / "0.png")
    assert (read_pixels(tmp_path / "0.png") == ORANGE).all()
    assert not first_cache_file.exists()


def test_read_files_infers_the_size_from_alternating_aspect_ratios(tmp_path):
    for row, size in enumerate([(30, 300), (300, 30)] * 10):
        class_directory = tmp_path / CLASS_NAMES[row // 10]
        class_directory.mkdir(exist_ok=True)
        Image.fromarray(IMAGES[row]).resize(size).save(class_directory / f"{row}.png")
    assert read_dataset(tmp_path).metadata.shape == [3, 64, 64]
