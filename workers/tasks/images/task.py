"""Image classification: the supervised task with image normalization and augmentation."""

from typing import override

import torch
from torch import Tensor, nn

from archwright.workers.data.metadata import ImageMetadata
from archwright.workers.tasks.images.augmentation import augment_images
from archwright.workers.tasks.images.model import ImageModel
from archwright.workers.tasks.images.settings import ImagesSettings
from archwright.workers.tasks.supervised import SupervisedTask

_DEFAULT_SHIFT_DIVISOR = 16  # The default of `task.shift` is the shorter side divided by this.


class ImagesTask(SupervisedTask[ImagesSettings]):
    """Classifies images, which the dataset holds as uint8 with shape (count, height, width, channels)."""

    input_name = "pixels"
    metadata: ImageMetadata

    @override
    def augment_examples(self, examples: Tensor) -> Tensor:
        max_translation = self.settings.shift
        if max_translation is None:
            _, height, width = self.metadata.shape
            max_translation = min(height, width) // _DEFAULT_SHIFT_DIVISOR
        should_flip = self.settings.flip
        if should_flip is None:
            should_flip = self.metadata.flip_invariant
        return augment_images(examples, max_translation, should_flip=should_flip)

    @override
    def to_model_input(self, examples: Tensor) -> Tensor:
        # The permutation gives channels-last strides, but a custom model may call `view`, which needs the default
        # strides. `contiguous()` would not restore those strides for images with one channel.
        memory_format = torch.contiguous_format if self.is_custom_model else torch.preserve_format
        return examples.permute(0, 3, 1, 2).to(torch.float32, memory_format=memory_format)

    @override
    def wrap_network(self, network: nn.Module) -> nn.Module:
        model = ImageModel(network, self.target.output_count, self.metadata)
        if self.is_custom_model:
            return model
        return model.to(memory_format=torch.channels_last)

    @override
    def create_sample_input(self, batch_size: int) -> Tensor:
        return torch.randint(256, (batch_size, *self.metadata.shape)).float()
