"""A tiny image dataset on disk."""

from pathlib import Path

from PIL import Image
from sklearn.datasets import load_digits


def write_digit_images(image_directory: Path, image_count: int = 60) -> None:
    """Save 8 x 8 images of the digits 0, 1 and 2 as PNG files, in a subdirectory for each class."""
    digits = load_digits(n_class=3)
    for index in range(image_count):
        class_directory = image_directory / str(digits.target[index])
        class_directory.mkdir(parents=True, exist_ok=True)
        pixels = (digits.images[index] * 15).astype("uint8")  # Scales the range 0 to 16 to fit in a byte.
        Image.fromarray(pixels).save(class_directory / f"{index}.png")
