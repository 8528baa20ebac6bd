"""The PyTorch module of a convolutional architecture."""

from collections.abc import Sequence
from typing import override

import torch
from torch import Tensor, nn
from torch.nn import functional

from archwright.search_spaces.base import Architecture
from archwright.search_spaces.conv.architecture import Layer, find_unconsumed_layers, get_input_numbers

_LOCAL_NORM_CHANNEL_COUNT = 5
"""The number of neighboring channels in local response normalization, as in AlexNet."""


class ConvNetwork(nn.Module):
    """A network that maps images with shape (N, C, H, W) to logits with shape (N, class_count).

    Three rules make every architecture buildable:

    1. A layer with no inputs reads the image.
    2. A layer's inputs are concatenated on the channel axis, after smaller ones are padded with zeros.
    3. Every output that no layer reads is averaged over its spatial positions and goes to the classifier.

    The attribute names `layers` and `classifier` are the keys of stored weights.

    Args:
        architecture: An architecture in the format of the conv space.
        channel_count: The number of channels of the images.
        class_count: The number of logits.
        norm_epsilon: The epsilon of batch normalization.
    """

    def __init__(
        self, architecture: Architecture, channel_count: int, class_count: int, norm_epsilon: float = 1e-5
    ) -> None:
        super().__init__()
        self.input_numbers = [get_input_numbers(layer) for layer in architecture["layers"]]
        self.classifier_input_numbers = find_unconsumed_layers(architecture["layers"])
        self.layers = nn.ModuleList()
        channel_counts = [channel_count]
        for layer, input_numbers in zip(architecture["layers"], self.input_numbers, strict=True):
            input_channel_count = sum(channel_counts[number] for number in input_numbers)
            self.layers.append(_build_layer(layer, input_channel_count, norm_epsilon))
            channel_counts.append(layer.get("filters", input_channel_count))
        feature_count = sum(channel_counts[number] for number in self.classifier_input_numbers)
        self.classifier = nn.Linear(feature_count, class_count)

    @override
    def forward(self, images: Tensor) -> Tensor:
        outputs = [images]
        for layer, input_numbers in zip(self.layers, self.input_numbers, strict=True):
            feature_maps = [outputs[number] for number in input_numbers]
            # Only a layer of type `conv` is a Sequential.
            if isinstance(layer, nn.Sequential) and self.training and images.is_cpu:
                convolution, norm, activation = layer
                assert isinstance(convolution, nn.Conv2d)
                outputs.append(activation(norm(_convolve_separately(convolution, feature_maps))))
            else:
                outputs.append(layer(_concatenate_feature_maps(feature_maps)))
        features = [_average_spatially(outputs[number]) for number in self.classifier_input_numbers]
        logits: Tensor = self.classifier(torch.cat(features, dim=1))
        return logits


def _build_layer(layer: Layer, channel_count: int, norm_epsilon: float) -> nn.Module:
    if layer["type"] == "batch_norm":
        return nn.BatchNorm2d(channel_count, norm_epsilon)
    if layer["type"] == "local_norm":
        return nn.LocalResponseNorm(size=_LOCAL_NORM_CHANNEL_COUNT)
    height, width = layer["size"]
    stride = tuple(layer["stride"])
    if layer["type"] == "conv":
        padding = (height // 2, width // 2)
        convolution = nn.Conv2d(channel_count, layer["filters"], (height, width), stride, padding, bias=False)
        return nn.Sequential(convolution, nn.BatchNorm2d(layer["filters"], norm_epsilon), nn.ReLU(inplace=True))
    padding = (_compute_pool_padding(height, stride[0]), _compute_pool_padding(width, stride[1]))
    if layer["type"] == "max_pool":
        return nn.MaxPool2d((height, width), stride, padding, ceil_mode=True)
    return nn.AvgPool2d((height, width), stride, padding, ceil_mode=True, count_include_pad=False)


def _compute_pool_padding(window_size: int, stride: int) -> int:
    # Windows that do not overlap tile the feature map without padding.
    return window_size // 2 if window_size > stride else 0


def _average_spatially(feature_map: Tensor) -> Tensor:
    # Averaging in channels-last layout returns the gradient in that layout, which the ReLU reads four times as fast.
    return feature_map.permute(0, 2, 3, 1).flatten(1, 2).mean(dim=1)


def _concatenate_feature_maps(feature_maps: Sequence[Tensor]) -> Tensor:
    if len(feature_maps) == 1:
        return feature_maps[0]
    return torch.cat(_pad_to_largest(feature_maps), dim=1)


def _convolve_separately(convolution: nn.Conv2d, feature_maps: Sequence[Tensor]) -> Tensor:
    """Convolve the concatenation of `feature_maps`, as a sum of one convolution for each feature map.

    This avoids copying the feature maps, and convolving the zeros that pad the smaller ones.
    """
    max_height, max_width = _get_max_size(feature_maps)
    kernel_height, kernel_width = convolution.kernel_size
    weights = convolution.weight.split([feature_map.shape[1] for feature_map in feature_maps], dim=1)
    terms = []
    for feature_map, weight in zip(feature_maps, weights, strict=True):
        # The output is zero at positions further than half a kernel from the feature map.
        height = min(feature_map.shape[2] + kernel_height // 2, max_height)
        width = min(feature_map.shape[3] + kernel_width // 2, max_width)
        terms.append(_convolve_with_weight(convolution, _pad_to_size(feature_map, height, width), weight))
    total, *other_terms = _pad_to_largest(terms)
    for term in other_terms:
        total.add_(term)
    return total


def _convolve_with_weight(convolution: nn.Conv2d, feature_map: Tensor, weight: Tensor) -> Tensor:
    if convolution.kernel_size == (1, 1) and convolution.stride != (1, 1):
        # With few channels, oneDNN's strided 1 x 1 kernel writes past its buffer: wrong gradients, a hang or a crash.
        subsampled = functional.avg_pool2d(feature_map, kernel_size=1, stride=convolution.stride)
        return functional.conv2d(subsampled, weight)
    return functional.conv2d(feature_map, weight, stride=convolution.stride, padding=convolution.padding)


def _get_max_size(feature_maps: Sequence[Tensor]) -> tuple[int, int]:
    max_height = max(feature_map.shape[2] for feature_map in feature_maps)
    max_width = max(feature_map.shape[3] for feature_map in feature_maps)
    return max_height, max_width


def _pad_to_largest(feature_maps: Sequence[Tensor]) -> list[Tensor]:
    height, width = _get_max_size(feature_maps)
    return [_pad_to_size(feature_map, height, width) for feature_map in feature_maps]


def _pad_to_size(feature_map: Tensor, height: int, width: int) -> Tensor:
    if feature_map.shape[2:] == (height, width):
        return feature_map
    return functional.pad(feature_map, (0, width - feature_map.shape[3], 0, height - feature_map.shape[2]))
