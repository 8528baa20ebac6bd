"""Copies of an image are grouped into one split, and distinct images are not grouped."""

import io

import numpy as np
import pytest
from PIL import Image

from archwright.workers.data.image import duplicates, near_duplicates
from archwright.workers.data.image.duplicates import find_duplicates
from tests.workers.data.image.helpers import read_dataset, write_npz

QUALITIES = (30, 50, 70, 85, 95)


def create_images(count, source_side, side=32, resampling=Image.Resampling.BICUBIC):
    """Return random images that are upscaled from `source_side` to `side`. A smaller `source_side` is smoother."""
    values = np.random.default_rng(0).integers(0, 256, (count, source_side, source_side, 3), dtype=np.uint8)
    return [Image.fromarray(image).resize((side, side), resampling) for image in values]


def recompress_image(image, quality):
    stream = io.BytesIO()
    image.save(stream, "JPEG", quality=quality)
    return Image.open(stream)


def find_groups(images, labels):
    pixels = np.stack([np.atleast_3d(image) for image in images])
    return find_duplicates(pixels, labels, "digest", include_near_duplicates=True).groups


def save_copies(directory, *, has_conflicting_labels=False):
    """Save 80 images at each of `QUALITIES` into two class directories, and return the originals."""
    originals = create_images(80, 4)
    labels = np.random.default_rng(1).integers(2, size=(80, 5))
    for index, image in enumerate(originals):
        for copy_index, quality in enumerate(QUALITIES):
            label = labels[index, copy_index] if has_conflicting_labels else labels[index, 0]
            class_directory = directory / f"class{label}"
            class_directory.mkdir(parents=True, exist_ok=True)
            image.save(class_directory / f"{index}_{quality}.jpg", quality=quality)
    return np.stack(originals)


def identify_originals(dataset, originals):
    """Return the indices of the nearest originals of each split's images."""
    thumbnails = originals[:, ::4, ::4].astype(int)
    distances = [abs(thumbnails - image[::4, ::4]).sum(axis=(1, 2, 3)) for image in dataset.arrays["pixels"]]
    nearest_indices = np.argmin(distances, axis=1)
    return {split: set(nearest_indices[dataset.arrays[split]]) for split in ("train", "valid", "test")}


@pytest.mark.slow
@pytest.mark.parametrize("has_conflicting_labels", [False, True])
def test_five_jpeg_qualities_of_an_image_stay_in_one_split(tmp_path, has_conflicting_labels):
    originals = save_copies(tmp_path, has_conflicting_labels=has_conflicting_labels)
    dataset = read_dataset(tmp_path)
    original_counts = [len(indices) for indices in identify_originals(dataset, originals).values()]
    assert original_counts == [56, 16, 8]  # 70%, 20% and 10% of 80.
    assert dataset.summary.splits == {"train": 280, "valid": 80, "test": 40}


@pytest.mark.slow
def test_exact_mode_groups_only_identical_images(tmp_path):
    originals = save_copies(tmp_path)
    indices = identify_originals(read_dataset(tmp_path, duplicates="exact"), originals)
    assert indices["train"] & indices["test"]


def test_copies_of_test_images_are_excluded_from_train_and_reported(tmp_path):
    originals = create_images(60, 4)
    copies = [image.resize((20, 20)).resize((32, 32)) for image in originals[:10]]
    labels = np.arange(60) % 2
    file = write_npz(tmp_path, x_train=originals, y_train=labels, x_test=copies, y_test=labels[:10])
    dataset = read_dataset(file)
    indices = identify_originals(dataset, np.stack(originals))
    assert indices["train"] | indices["valid"] == set(range(10, 60))
    assert indices["test"] == set(range(10))
    assert "excluded 10 train images" in dataset.description


@pytest.mark.parametrize(
    "originals",
    [create_images(200, 32), create_images(200, 4), create_images(200, 8, resampling=Image.Resampling.NEAREST)],
    ids=["noise", "smooth", "blocks"],
)
@pytest.mark.parametrize(
    "transform",
    [
        lambda image: recompress_image(image, 30),
        lambda image: image.resize((16, 16)).resize((32, 32), Image.Resampling.BILINEAR),
        lambda image: recompress_image(image.resize((75, 75)), 60).resize((32, 32), Image.Resampling.BILINEAR),
    ],
    ids=["recompressed", "halved", "enlarged"],
)
def test_copies_are_grouped_with_their_own_originals(originals, transform):
    groups = find_groups(originals + list(map(transform, originals)), np.arange(400) % 3)
    assert groups[:200].tolist() == list(range(200))
    assert all(group in (row, row - 200) for row, group in enumerate(groups))  # Its own group, or its original's.
    assert np.mean(groups[200:] == groups[:200]) >= 0.99


@pytest.mark.parametrize(
    ("side", "std", "qualities"),
    [(32, 50, (10, 30, 50, 70, 90)), (16, 25, (23, 42, 58, 77, 93)), (32, 15, QUALITIES)],
)
def test_copies_that_lose_most_of_their_texture_are_grouped(side, std, qualities):
    originals = np.random.default_rng(0).normal(128, std, (40, side, side, 3)).clip(0, 255).astype(np.uint8)
    copies = [recompress_image(Image.fromarray(image), quality) for image in originals for quality in qualities]
    original_indices = np.arange(len(originals)).repeat(len(qualities))
    first_copy_rows = original_indices * len(qualities)
    assert find_groups(copies, labels=original_indices % 2).tolist() == first_copy_rows.tolist()


def test_distinct_images_of_mixed_jpeg_qualities_are_not_grouped():
    images = create_images(120, 2)
    copies = [recompress_image(image, (10, 50, 95)[row % 3]) for row, image in enumerate(images)]
    assert len(set(find_groups(copies, np.arange(120) % 2))) == 120


def test_copies_are_grouped_in_classes_of_few_images():
    originals = create_images(60, 4)
    groups = find_groups(originals + [recompress_image(image, 50) for image in originals], np.arange(120) % 30)
    assert groups.tolist() == 2 * list(range(60))


def create_repeated_images():
    """Return 12 identical copies of each of 10 dark images."""
    return np.stack(create_images(10, 4)).repeat(12, axis=0) // 2


def create_uniform_gray_images():
    return np.stack([np.full((32, 32, 3), level) for level in range(120)])


def create_independent_noise():
    images = create_repeated_images()
    return images + np.random.default_rng(0).integers(0, 20, images.shape, dtype=np.uint8)


def create_cross_fade_frames():
    images = create_repeated_images().astype(float)
    return np.rint(np.linspace(images[0], images[-1], 120, endpoint=False))


def create_small_defects():
    images = create_repeated_images()
    for row, image in enumerate(images):
        top = row % 4 * 8
        left = row % 3 * 10
        image[top : top + 2, left : left + 2] += 120
    return images


def create_single_pixel_changes():
    images = create_repeated_images()
    copy_indices = np.arange(120, dtype=np.uint8) % 12
    images[:, 16, 16] += 5 * copy_indices[:, None]
    return images


@pytest.mark.parametrize(
    "create_similar_images",
    [
        create_uniform_gray_images,
        create_independent_noise,
        create_cross_fade_frames,
        create_small_defects,
        create_single_pixel_changes,
    ],
)
def test_similar_but_distinct_images_are_not_grouped(create_similar_images):
    images = create_similar_images().astype(np.uint8)
    assert len(set(find_groups(images, np.arange(120) % 2))) == len({image.tobytes() for image in images})


def test_images_of_equal_luma_and_different_hue_are_not_grouped():
    shapes = np.stack([image.convert("L") for image in create_images(40, 4)])[..., None] > 128
    images = np.concatenate([shapes * np.uint8(color) for color in ([200, 0, 0], [0, 102, 0])])
    assert len(set(find_groups(images, np.arange(80) % 2))) == 80


def test_partition_rows_bounds_the_leaf_size():
    features = np.random.default_rng(0).integers(0, 2040, (10_000, 36))
    leaves = list(near_duplicates._partition_rows(features, np.arange(10_000), np.random.default_rng(0)))
    assert sorted(np.concatenate(leaves)) == list(range(10_000))
    assert max(map(len, leaves)) <= 160


def test_groups_of_a_large_dataset_are_cached(monkeypatch):
    originals = create_images(30, 4)
    images = originals + [recompress_image(image, 50) for image in originals]
    monkeypatch.setattr(duplicates, "_MIN_CACHED_BYTES", 0)
    find_groups(images, np.arange(60) % 2)
    monkeypatch.delattr(duplicates, "_compute_duplicates")
    assert find_groups(images, np.arange(60) % 2).tolist() == 2 * list(range(30))


@pytest.mark.slow
def test_real_digits_are_not_grouped():
    arrays = read_dataset("digits", duplicates="exact").arrays
    assert len(set(find_groups(arrays["pixels"], arrays["labels"]))) == len(arrays["pixels"])


@pytest.mark.slow
def test_real_cifar_images_are_not_grouped(data_directory):
    """benchmarks/near_duplicates.py checks all of CIFAR-10 and Fashion-MNIST."""
    record_bytes = 1 + 3 * 32 * 32  # The label, then the pixels.
    records = np.fromfile(data_directory / "cifar10/test_batch.bin", np.uint8).reshape(-1, record_bytes)[:3000]
    images = records[:, 1:].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
    assert len(set(find_groups(images, records[:, 0].astype(int)))) == 3000
