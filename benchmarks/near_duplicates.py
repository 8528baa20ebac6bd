"""Measure the near-duplicate search: merges in published datasets, recall of copies, and CPU time.

A merge is an image that is grouped with an earlier one as its duplicate.
The exit status is 1 if a dataset has more merges than expected, or any merge across classes.
"""

import argparse
import io
import os
import sys
import tempfile
import time
import uuid
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from archwright.workers.data.image.duplicates import find_duplicates
from archwright.workers.tasks.images.settings import ImagesSettings

ORIGINAL_COUNT = 1000
RANDOM_CLASS_COUNT = 5
# Fashion-MNIST has a few dozen pairs that come from one product photograph.
MAX_FASHION_MERGE_COUNT = 69


def recompress_image(image, quality):
    """Return a Pillow image after saving it as a JPEG of the given quality."""
    stream = io.BytesIO()
    image.save(stream, "JPEG", quality=quality)
    return Image.open(stream)


def rescale_image(image, factor):
    """Return a Pillow image with both sides multiplied by `factor`."""
    return image.resize((round(image.width * factor), round(image.height * factor)), Image.Resampling.BICUBIC)


TRANSFORMS = {
    "JPEG 30": partial(recompress_image, quality=30),
    "JPEG 75": partial(recompress_image, quality=75),
    "half size": partial(rescale_image, factor=0.5),
    "double size": partial(rescale_image, factor=2),
    "3/4 size, JPEG 50": lambda image: recompress_image(rescale_image(image, 0.75), 50),
}


def read_images(data):
    """Return the pixels and labels of all the splits of the `task.data` value `data`."""
    settings = ImagesSettings(kind="images", data=str(data), duplicates="exact")
    arrays = settings.read_data(seed=0, include_test_split=True).arrays
    return arrays["pixels"], arrays["labels"]


def find_groups(pixels, labels):
    """Return the lowest row of each image's group, bypassing the cache."""
    return find_duplicates(pixels, labels, digest=uuid.uuid4().hex, include_near_duplicates=True).groups


def measure_merges(name, pixels, labels, max_merge_count=0):
    """Print the merge count, and return whether it is at most `max_merge_count` with no merge across classes."""
    start_time = time.process_time()
    groups = find_groups(pixels, labels)
    cpu_seconds = time.process_time() - start_time
    merge_count = len(groups) - len(np.unique(groups))
    cross_class_count = np.count_nonzero(labels[groups] != labels)
    print(
        f"{name}: {merge_count} of {len(groups):,} images merged, {cross_class_count} across classes, "
        f"largest group {np.bincount(groups).max()}, {cpu_seconds:.1f} CPU seconds",
        flush=True,
    )
    return merge_count <= max_merge_count and cross_class_count == 0


def measure_recall(name, images, size, rng):
    """Print the fraction of each transform's copies that are found, after resizing to `size` (width, height)."""

    def resize_images(images):
        return [np.atleast_3d(image.resize(size, Image.Resampling.BILINEAR)) for image in images]

    original_count = len(images)
    results = []
    for transform_name, transform in TRANSFORMS.items():
        pixels = np.stack(resize_images(images) + resize_images(map(transform, images)))
        random_labels = rng.integers(RANDOM_CLASS_COUNT, size=2 * original_count)
        equal_labels = np.tile(random_labels[:original_count], 2)  # Each copy has the label of its original.
        recalls = []
        for labels in (equal_labels, random_labels):
            groups = find_groups(pixels, labels)
            recalls.append(f"{np.mean(groups[:original_count] == groups[original_count:]):.1%}")
        results.append(f"{transform_name} {' / '.join(recalls)}")
    print(f"{name} (equal / random labels): {'; '.join(results)}", flush=True)


def convert_to_pillow(pixels):
    """Return the first `ORIGINAL_COUNT` images as Pillow images."""
    return [Image.fromarray(values.squeeze()) for values in pixels[:ORIGINAL_COUNT]]


def main():
    """Run all the measurements, and return the exit status."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fashion_mnist", help="directory of Fashion-MNIST's IDX files")
    parser.add_argument("cifar10", help="directory of CIFAR-10's batches")
    parser.add_argument("photos", type=Path, help="directory of JPEG photographs")
    arguments = parser.parse_args()
    rng = np.random.default_rng(0)
    fashion_pixels, fashion_labels = read_images(arguments.fashion_mnist)
    cifar_pixels, cifar_labels = read_images(arguments.cifar10)
    are_merges_expected = [
        measure_merges("digits", *read_images("digits")),
        measure_merges("CIFAR-10", cifar_pixels, cifar_labels),
        measure_merges("Fashion-MNIST", fashion_pixels[:7000], fashion_labels[:7000], MAX_FASHION_MERGE_COUNT),
        measure_merges("Fashion-MNIST", fashion_pixels, fashion_labels, MAX_FASHION_MERGE_COUNT),
    ]

    photo_files = rng.permutation(sorted(arguments.photos.rglob("*.jpg")))[:ORIGINAL_COUNT]
    smooth_images = convert_to_pillow(rng.integers(256, size=(ORIGINAL_COUNT, 4, 4, 3), dtype=np.uint8))
    noise_images = convert_to_pillow(rng.integers(256, size=(ORIGINAL_COUNT, 32, 32, 3), dtype=np.uint8))
    measure_recall("photographs", [Image.open(file).convert("RGB") for file in photo_files], (64, 48), rng)
    measure_recall("CIFAR-10", convert_to_pillow(cifar_pixels), (32, 32), rng)
    measure_recall("Fashion-MNIST", convert_to_pillow(fashion_pixels), (28, 28), rng)
    measure_recall("smooth", [rescale_image(image, 8) for image in smooth_images], (32, 32), rng)
    measure_recall("noise", noise_images, (32, 32), rng)
    return 0 if all(are_merges_expected) else 1


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache_directory:
        os.environ["ARCHWRIGHT_CACHE"] = cache_directory
        sys.exit(main())
