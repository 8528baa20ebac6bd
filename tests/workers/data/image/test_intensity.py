"""One intensity scale for a dataset, from every source, and in the model card."""

import re
import zlib

import imagecodecs
import jinja2
import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

from archwright import InputError
from archwright.workers.data.image.decoding import decode_file
from archwright.workers.tasks.images.settings import ImagesSettings
from tests.workers.data.image.helpers import read_dataset, write_npz, write_user_dataset

COLOR = np.random.default_rng(0).integers(0, 256, (20, 8, 10, 3), dtype=np.uint8)
COLOR[0] = COLOR[0] > 127  # A dark image, which a per-image scale would brighten.
GRAY = COLOR[..., 0]
LABELS = np.arange(20) % 2


def rescale_bytes(values, white, dtype, black=0):
    scaled = black + values / 255 * (white - black)
    if np.issubdtype(dtype, np.integer):
        scaled = np.rint(scaled)
    return scaled.astype(dtype)


def save_files(directory, images, suffix="tif"):
    for row, values in enumerate(images):
        file = directory / str(LABELS[row]) / f"{row}.{suffix}"
        file.parent.mkdir(parents=True, exist_ok=True)
        if values.ndim == 3 and values.dtype == np.uint16:
            imagecodecs.imwrite(file, values)
        else:
            Image.fromarray(values).save(file)
    return directory


def save_npz(directory, images):
    return write_npz(directory, x_test=images[:1], y_test=LABELS[:1], x_train=images[1:], y_train=LABELS[1:])


def save_user_dataset(directory, images):
    return write_user_dataset(directory, images, LABELS)


def get_image_set(pixels):
    return {image.tobytes() for image in pixels}


SCALES = {
    "12 bits": (rescale_bytes(GRAY, 4095, np.uint16), {"integer": (0, 4095)}),
    "16 bits": (rescale_bytes(GRAY, 65535, np.uint16), {"integer": (0, 65535)}),
    "int32 of bytes": (GRAY.astype(np.int32), {"integer": (0, 255)}),
    "signed": (rescale_bytes(GRAY, 3071, np.int32, -1024), {"integer": (-1024, 3071)}),
    "narrow band": (rescale_bytes(GRAY, 31000, np.uint16, 29000), {"integer": (29000, 31000)}),
    "floats just over 1": (rescale_bytes(GRAY, 1.0000002, np.float32), {"float": (0, 1)}),
    "floats of bytes": (GRAY.astype(np.float32), {"float": (0, 255)}),
    "floats up to 16": (rescale_bytes(GRAY, 16, np.float32), {"float": (0, 16)}),
    "12-bit color": (rescale_bytes(COLOR, 4095, np.uint16), {"integer": (0, 4095)}),
}


@pytest.mark.parametrize("save_source", [save_files, save_npz, save_user_dataset])
@pytest.mark.parametrize("scale", SCALES)
def test_pixel_ranges_are_inferred_and_applied_for_every_source(tmp_path, scale, save_source):
    images, expected_ranges = SCALES[scale]
    dataset = read_dataset(save_source(tmp_path, images))
    assert get_image_set(dataset.arrays["pixels"]) == get_image_set(COLOR if images.ndim == 4 else GRAY)
    assert dataset.metadata.pixel_ranges == expected_ranges


@pytest.mark.parametrize("white", [4095, 65535])
@pytest.mark.parametrize("originals", [GRAY, COLOR], ids=["gray", "color"])
def test_8_bit_files_keep_their_values_beside_16_bit_ones(tmp_path, originals, white):
    images = [*originals[:10], *rescale_bytes(originals[10:], white, np.uint16)]
    assert get_image_set(read_dataset(save_files(tmp_path, images, "png")).arrays["pixels"]) == get_image_set(originals)


def test_pixel_ranges_disregard_a_hot_pixel(tmp_path):
    images = np.tile(SCALES["12 bits"][0], (1, 4, 4))
    images[3, 0, 0] = 65535
    assert read_dataset(save_npz(tmp_path, images)).metadata.pixel_ranges == {"integer": (0, 4095)}


def test_pixel_ranges_cover_a_single_bright_image(tmp_path):
    images = GRAY.astype(np.uint16)
    images[7] *= 16
    assert read_dataset(save_npz(tmp_path, images)).metadata.pixel_ranges == {"integer": (0, 4095)}


def test_binary_masks_are_scaled_before_they_are_resized(tmp_path):
    masks = (GRAY > 127).astype(np.uint8)
    actual = read_dataset(save_files(tmp_path / "low", masks, "png"), size=(4, 5)).arrays["pixels"]
    expected = read_dataset(save_files(tmp_path / "full", masks * 255, "png"), size=(4, 5)).arrays["pixels"]
    assert np.array_equal(actual, expected)


@pytest.mark.parametrize(
    ("train_images", "test_images", "message"),
    [
        (GRAY / 255, GRAY * 1.0, "same scale"),
        (GRAY / 127.5 - 1, GRAY / 127.5 - 1, "not normalized"),
        (GRAY / 255, GRAY * np.nan, "finite"),
    ],
)
def test_values_without_a_common_scale_are_rejected(tmp_path, train_images, test_images, message):
    file = write_npz(tmp_path, x_train=train_images, y_train=LABELS, x_test=test_images, y_test=LABELS)
    with pytest.raises(InputError, match=message):
        read_dataset(file)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_16_bit_color_is_rotated_as_pillow_rotates_it(tmp_path, orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    exif_data = exif.tobytes().removeprefix(b"Exif\0\0")
    checksum = zlib.crc32(b"eXIf" + exif_data)
    exif_chunk = len(exif_data).to_bytes(4) + b"eXIf" + exif_data + checksum.to_bytes(4)
    png = imagecodecs.png_encode(rescale_bytes(COLOR[1], 65535, np.uint16))
    header_end = 33  # The PNG signature and the IHDR chunk.
    file = tmp_path / "image.png"
    file.write_bytes(png[:header_end] + exif_chunk + png[header_end:])
    with Image.open(file) as image:
        assert np.array_equal(decode_file(str(file), (8, 10)) // (65535 // 255), ImageOps.exif_transpose(image))


def run_model_card_preprocessing(metadata, file):
    """Run the model card's example on `file` up to the model's input, and return that as H x W x C bytes."""
    usage_text = jinja2.Template(ImagesSettings.usage_template.read_text(), trim_blocks=True).render(metadata=metadata)
    code = re.search(r"```python\n(.*?)\[scores\]", usage_text, re.DOTALL)[1]
    namespace = {}
    exec(code.replace("import onnxruntime", "").replace('"image.png"', repr(str(file))), namespace)
    return namespace["pixels"][0].transpose(1, 2, 0).astype(np.uint8)


@pytest.mark.parametrize("reader_version", [1, 2])
@pytest.mark.parametrize("scale", ["12 bits", "signed", "floats of bytes", "12-bit color"])
def test_model_card_example_gives_the_pixels_of_training(tmp_path, scale, reader_version):
    directory = save_files(tmp_path, SCALES[scale][0], "tif")
    dataset = read_dataset(directory, size=(5, 7), reader_version=reader_version)
    actual = [run_model_card_preprocessing(dataset.metadata, directory / name) for name in ("0/0.tif", "1/1.tif")]
    assert get_image_set(actual) <= get_image_set(dataset.arrays["pixels"])


def test_model_card_example_of_8_bit_data_reads_transparent_and_16_bit_files(tmp_path):
    metadata = read_dataset(save_npz(tmp_path, GRAY)).metadata
    black_with_alpha = np.dstack([np.zeros_like(GRAY[1]), 255 - GRAY[1]])  # On white, this equals GRAY[1].
    for values in (black_with_alpha, rescale_bytes(GRAY[1], 65535, np.uint16)):
        Image.fromarray(values).save(tmp_path / "image.png")
        assert np.array_equal(run_model_card_preprocessing(metadata, tmp_path / "image.png")[..., 0], GRAY[1])
