"""Input normalization as part of an image model, so that an exported model needs no preprocessing constants."""

from typing import override

import torch
from torch import Tensor, nn
from torch.nn import functional

from archwright.workers.data.metadata import ImageMetadata
from archwright.workers.tasks.supervised import SupervisedModel

_STD_BUFFER_NAME = "deviation"  # The standard deviation's key in stored weights.


class ImageModel(SupervisedModel):
    """Takes raw pixels: float32 from 0 to 255, with shape (batch_size, channels, height, width).

    Args:
        network: The module that receives the normalized images.
        output_count: The number of logits for each image.
        metadata: Holds the normalization statistics of the training data.
    """

    mean: Tensor
    zca: Tensor | None

    def __init__(self, network: nn.Module, output_count: int, metadata: ImageMetadata) -> None:
        super().__init__(network, output_count)
        self.register_buffer("mean", torch.tensor(metadata.mean).view(-1, 1, 1))
        self.register_buffer(_STD_BUFFER_NAME, torch.tensor(metadata.std).view(-1, 1, 1))
        self.register_buffer("zca", torch.tensor(metadata.zca) if metadata.zca else None)

    @override
    def forward(self, pixels: Tensor) -> Tensor:
        std = getattr(self, _STD_BUFFER_NAME)
        normalized = (pixels - self.mean) / std
        if self.zca is not None:
            normalized = functional.conv2d(normalized, self.zca, padding=self.zca.shape[-1] // 2)
        return super().forward(normalized)
