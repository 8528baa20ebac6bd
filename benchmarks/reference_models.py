"""Unoptimized implementations of the built-in models: the baselines for speed, and the oracles of their tests."""

import torch
from torch import nn
from torch.nn import functional

_OPERATIONS = {"add": torch.add, "mul": torch.mul, "max": torch.maximum, "identity": lambda value: value}


def run_cell_by_node(architecture, w_x, w_h, inputs, h, c, mask=None):
    """Run a recurrent cell over a sequence, evaluating its tree one node at a time.

    Args:
        architecture: An architecture of the `cell` space.
        w_x: The input weight matrix of each leaf.
        w_h: The recurrent weight matrix of each leaf.
        inputs: The inputs, of shape (steps, batch, input size).
        h: The initial hidden state, of shape (batch, hidden size).
        c: The initial cell state, of the same shape.
        mask: A dropout mask that multiplies the hidden state at every step, or None.

    Returns:
        The hidden states of all steps, and the last cell state.
    """
    hidden_states = []
    for x in inputs:
        masked_h = h if mask is None else h * mask
        h, c = _run_cell_step(architecture, w_x, w_h, x, masked_h, c)
        hidden_states.append(h)
    return torch.stack(hidden_states), c


def _run_cell_step(architecture, w_x, w_h, x, h, c):
    leaf_count = len(w_x)
    cell_state_node_index, injection_node_index = architecture["indices"]
    injection_combiner, injection_activation = architecture["inject"]
    node_outputs = []
    for index, (combiner, activation) in enumerate(architecture["nodes"]):
        # The leaves come first. Each later node combines the next two unused outputs.
        if index < leaf_count:
            operands = (x @ w_x[index], h @ w_h[index])
        else:
            left_index = 2 * (index - leaf_count)
            operands = (node_outputs[left_index], node_outputs[left_index + 1])
        combined = _apply_operation(combiner, *operands)
        if index == cell_state_node_index:
            new_c = combined
        output = _apply_operation(activation, combined)
        if index == injection_node_index:
            output = _apply_operation(injection_activation, _apply_operation(injection_combiner, output, c))
        node_outputs.append(output)
    return node_outputs[-1], new_c


def _apply_operation(name, *operands):
    operation = _OPERATIONS.get(name) or getattr(torch, name)
    return operation(*operands)


class ReferenceConvNetwork(nn.Module):
    """An architecture of the `conv` space as plain modules. It supports convolutions and max pooling.

    Feature map 0 is the image, and feature map N is the output of layer N, counting from 1. The classifier reads
    every feature map that no layer reads.
    """

    def __init__(self, architecture, channel_count, class_count):
        super().__init__()
        self.input_indices = [layer["inputs"] or [0] for layer in architecture["layers"]]  # 0 is the image.
        self.layers = nn.ModuleList()
        channel_counts = [channel_count]
        for layer, input_indices in zip(architecture["layers"], self.input_indices, strict=True):
            input_channel_count = sum(channel_counts[index] for index in input_indices)
            self.layers.append(_build_layer(layer, input_channel_count))
            channel_counts.append(layer.get("filters", input_channel_count))
        consumed_indices = set().union(*self.input_indices)
        self.output_indices = [index for index in range(1, len(channel_counts)) if index not in consumed_indices]
        self.classifier = nn.Linear(sum(channel_counts[index] for index in self.output_indices), class_count)

    def forward(self, images):
        """Map images of shape (batch, channels, height, width) to logits."""
        feature_maps = [images]
        for layer, input_indices in zip(self.layers, self.input_indices, strict=True):
            layer_input = _pad_and_concatenate([feature_maps[index] for index in input_indices])
            feature_maps.append(layer(layer_input))
        pooled_features = [feature_maps[index].mean((2, 3)) for index in self.output_indices]
        return self.classifier(torch.cat(pooled_features, 1))


def _build_layer(layer, input_channel_count):
    if layer["type"] == "max_pool":
        return nn.MaxPool2d(layer["size"], layer["stride"], ceil_mode=True)
    padding = [length // 2 for length in layer["size"]]
    convolution = nn.Conv2d(input_channel_count, layer["filters"], layer["size"], layer["stride"], padding, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(layer["filters"]), nn.ReLU())


def _pad_and_concatenate(feature_maps):
    if len(feature_maps) == 1:
        return feature_maps[0]
    height = max(feature_map.shape[2] for feature_map in feature_maps)
    width = max(feature_map.shape[3] for feature_map in feature_maps)
    padded_maps = []
    for feature_map in feature_maps:
        padding = (0, width - feature_map.shape[3], 0, height - feature_map.shape[2])
        padded_maps.append(functional.pad(feature_map, padding) if any(padding) else feature_map)
    return torch.cat(padded_maps, 1)
