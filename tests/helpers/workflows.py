"""Datasets for the end-to-end workflows, and the use of an exported model without Archwright."""

import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.datasets import load_digits

CLASS_NAMES = ["<b>zero", "один", "=2+2"]
"""The classes of `write_labeled_digit_images`: HTML markup, non-ASCII text and a spreadsheet formula."""
TEXT_CORPUS_COMPLETION = "hello"
"""The word that follows the prompt of a language model's card, in the corpus of `write_text_corpus`."""
PARALLEL_CORPUS_TRANSLATION = "ein mann schläft hier ."
"""The translation of the sentence in a translation model's card, in the corpus of `write_parallel_corpus`."""

_TEST_IMAGE_INTERVAL = 6


@dataclass(frozen=True)
class LabeledImage:
    """An 8 x 8 grayscale image, as uint8, and the name of its class."""

    pixels: np.ndarray
    class_name: str


def write_labeled_digit_images(directory: Path, image_count: int | None = None) -> list[LabeledImage]:
    """Write the digits 0 to 2 as `train|test/CLASS/INDEX.png`, and return the test images.

    Args:
        directory: The directory to create.
        image_count: The number of images in both splits together. Default: all 537.
    """
    digits = load_digits(n_class=len(CLASS_NAMES))
    images = (digits.images[:image_count] * 15).astype(np.uint8)  # Scales the range 0 to 16 to fit in a byte.
    class_counts = dict.fromkeys(CLASS_NAMES, 0)
    test_images = []
    for index, pixels in enumerate(images):
        class_name = CLASS_NAMES[digits.target[index]]
        class_counts[class_name] += 1
        split = "train"
        if class_counts[class_name] % _TEST_IMAGE_INTERVAL == 0:
            split = "test"
            test_images.append(LabeledImage(pixels, class_name))
        image_path = directory / split / class_name / f"{index}.png"
        image_path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(image_path)
    return test_images


def write_text_corpus(path: Path, repeat_count: int) -> None:
    """Write two sentences, `repeat_count` times."""
    path.write_text("the company said hello\nthe dog lay by the door\n" * repeat_count)


def write_parallel_corpus(directory: Path, repeat_count: int) -> None:
    """Write two English-German sentence pairs, `repeat_count` times for training and twice for the other splits."""
    directory.mkdir()
    for split, count in {"train": repeat_count, "val": 2, "test": 2}.items():
        (directory / f"{split}.en").write_text("a man is sleeping .\na dog runs .\n" * count)
        (directory / f"{split}.de").write_text("ein mann schläft hier .\nein hund rennt dort .\n" * count)


def run_without_archwright(code: str, working_directory: Path) -> str:
    """Run Python code in a new process that can't import Archwright, and return its stripped standard output."""
    command = [sys.executable, "-c", f"import sys; sys.modules['archwright'] = None\n{code}"]
    environment = os.environ | {"ORT_DISABLE_TELEMETRY": "1"}
    return subprocess.check_output(command, cwd=working_directory, env=environment, text=True).strip()


def read_model_card_example(model_directory: Path) -> str:
    """Return the Python code in an export's model card."""
    model_card = (model_directory / "model_card.md").read_text()
    return re.search(r"```python\n(.*?)```", model_card, re.DOTALL)[1]


def run_model_card_example(model_directory: Path) -> str:
    """Run the Python code in an export's model card, and return what it prints."""
    return run_without_archwright(read_model_card_example(model_directory), model_directory)


def classify_with_model_card_example(model_directory: Path, images: list[np.ndarray]) -> list[str]:
    """Save each image as the file that the model card's code reads, and return the class that the code prints."""
    for index, pixels in enumerate(images):
        Image.fromarray(pixels).save(model_directory / f"input{index}.png")
    code = (
        "import os\n"
        f"for input_index in range({len(images)}):\n"
        "    os.replace(f'input{input_index}.png', 'image.png')\n"
        f"    exec({read_model_card_example(model_directory)!r})\n"
    )
    return run_without_archwright(code, model_directory).splitlines()


def measure_exported_accuracy(model_directory: Path, images: list[LabeledImage]) -> float:
    """Return the fraction of `images` that the model card's code classifies correctly."""
    predictions = classify_with_model_card_example(model_directory, [image.pixels for image in images])
    correct_images = [
        image for image, prediction in zip(images, predictions, strict=True) if prediction == image.class_name
    ]
    return len(correct_images) / len(images)
