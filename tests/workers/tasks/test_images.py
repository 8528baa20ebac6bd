import numpy as np
import pytest
import torch
from scipy.ndimage import gaussian_filter

from archwright.search_spaces.conv.settings import ConvSettings
from archwright.workers.tasks.images.augmentation import augment_images
from archwright.workers.tasks.images.settings import ImagesSettings
from tests.helpers.training import create_conv_layer, create_worker, run_trial

ONE_LAYER_NETWORK = {"layers": [create_conv_layer(4)]}


def create_image_worker(directory, images, space_settings=None, **fields):
    np.savez(directory / "data.npz", x=images.astype(np.uint8), y=np.arange(len(images)) % 2)
    return create_worker(ImagesSettings(kind="images", data=str(directory / "data.npz"), **fields), space_settings)


def create_noise(*shape):
    return np.random.default_rng(0).integers(0, 256, shape)


@pytest.mark.parametrize("should_flip", [False, True])
def test_augment_images_returns_every_crop_of_the_edge_padded_image(should_flip):
    image = torch.arange(20, dtype=torch.uint8).view(4, 5, 1)
    padded = np.pad(image[..., 0], 1, "edge")
    expected_crops = [padded[top : top + 4, left : left + 5] for top in range(3) for left in range(3)]
    if should_flip:
        expected_crops += [crop[:, ::-1] for crop in expected_crops]
    torch.manual_seed(0)

    actual_crops = augment_images(image.expand(600, 4, 5, 1), max_translation=1, should_flip=should_flip)

    assert {crop.numpy().tobytes() for crop in actual_crops} == {crop.tobytes() for crop in expected_crops}


def test_augment_images_does_not_mix_the_images_of_a_batch():
    constant_images = torch.arange(8, dtype=torch.uint8).view(8, 1, 1, 1).expand(8, 4, 5, 3)
    assert torch.equal(augment_images(constant_images, max_translation=2, should_flip=True), constant_images)


@pytest.mark.parametrize(
    ("whitening", "min_correlation", "max_correlation"), [("standardize", 0.85, 1), ("decorrelate", -0.5, 0.5)]
)
def test_whitening_removes_the_correlation_of_adjacent_pixels_only_with_decorrelate(
    tmp_path, whitening, min_correlation, max_correlation
):
    smooth_noise = gaussian_filter(np.random.default_rng(0).normal(size=(40, 16, 16, 3)), (0, 1.5, 1.5, 0))
    images = (128 + 150 * smooth_noise + np.random.default_rng(1).normal(0, 4, smooth_noise.shape)).clip(0, 255)
    task = create_image_worker(tmp_path, images, whitening=whitening).task

    normalized = task.wrap_network(torch.nn.Identity())(task.to_model_input(task.tensors["pixels"]))

    correlation = np.corrcoef(normalized[..., 1:].flatten(), normalized[..., :-1].flatten())[0, 1]
    assert min_correlation < correlation < max_correlation


def test_image_model_has_the_weight_keys_of_earlier_releases(tmp_path):
    task = create_image_worker(tmp_path, create_noise(20, 8, 8), whitening="decorrelate").task
    assert set(task.build_model(ONE_LAYER_NETWORK).state_dict()) == {
        "mean",
        "deviation",
        "zca",
        "network.layers.0.0.weight",
        "network.layers.0.1.weight",
        "network.layers.0.1.bias",
        "network.layers.0.1.running_mean",
        "network.layers.0.1.running_var",
        "network.layers.0.1.num_batches_tracked",
        "network.classifier.weight",
        "network.classifier.bias",
    }


@pytest.mark.slow
def test_random_architectures_train_on_non_square_grayscale_images(tmp_path):
    space_settings = ConvSettings(
        kind="conv", layers=5, strides=[1, 2, 3], filters=[4, 6], types=["conv", "max_pool", "avg_pool", "local_norm"]
    )
    images = create_noise(20, 25, 37)
    worker = create_image_worker(tmp_path, images, space_settings, epochs=1, flip=True, whitening="decorrelate")
    space = space_settings.build_space()
    for tokens in space.sample_tokens(12, len(space.decisions), np.random.default_rng(0)):
        assert run_trial(worker, space.decode(tokens)).error is None
