"""Zoph and Le's space of convolutional networks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, override

from archwright.search_spaces.base import Architecture, Condition, Decision, FeedForwardSpace, NetworkSpec
from archwright.search_spaces.conv.architecture import (
    Layer,
    build_network_graph,
    find_unconsumed_layers,
    format_network,
)
from archwright.search_spaces.conv.settings import ConvSettings
from archwright.search_spaces.graph import ArchitectureGraph

if TYPE_CHECKING:
    from torch import nn

_WINDOWED_TYPES = ("conv", "max_pool", "avg_pool")
"""The layer types that have a kernel size and a stride."""


@dataclass(frozen=True)
class _GrowthStage:
    """One depth of the depth schedule: how many decisions are active, and how many architectures are proposed."""

    active_decision_count: int
    architecture_count: int


class ConvSpace(FeedForwardSpace):
    """Convolutional networks with skip connections.

    Each layer's decisions are in the paper's order: type, size, stride, inputs, filters. They are named
    `LAYER_NUMBER.PROPERTY`. A layer number counts only the searched layers, from 1. A position also counts the fixed
    pools of `pool_after`, and is what an architecture's `inputs` hold.
    """

    settings_class = ConvSettings
    builds_static_models = True
    settings: ConvSettings

    def __init__(self, settings: ConvSettings) -> None:
        super().__init__(settings)
        self.decisions: list[Decision] = []
        self._anchor_index_by_layer: dict[int, int] = {}
        if settings.learning_rates:
            self.decisions.append(Decision("learning_rate", tuple(settings.learning_rates)))
        decision_count_by_depth = {}
        for layer_number in range(1, settings.max_layers + 1):
            self._add_layer_decisions(layer_number)
            decision_count_by_depth[layer_number] = len(self.decisions)
        self._stages = [self._create_stage(decision_count_by_depth[depth]) for depth in settings.list_depths()]

    @override
    def build_network(self, architecture: Architecture, spec: NetworkSpec) -> "nn.Module":
        from archwright.search_spaces.conv.network import ConvNetwork

        return ConvNetwork(architecture, spec.input_shape[0], spec.output_count, spec.norm_epsilon)

    @override
    def format_architecture(self, architecture: Architecture) -> str:
        return format_network(architecture)

    @override
    def to_graph(self, architecture: Architecture) -> ArchitectureGraph:
        return build_network_graph(architecture)

    @override
    def count_active_decisions(self, architecture_count: int) -> int:
        stage_end = 0
        for stage in self._stages:
            stage_end += stage.architecture_count
            if architecture_count < stage_end:
                return stage.active_decision_count
        return len(self.decisions)

    @override
    def list_valid_decision_counts(self) -> list[int]:
        return [stage.active_decision_count for stage in self._stages]

    @cached_property
    @override
    def size(self) -> int:
        return sum(stage.architecture_count for stage in self._stages)

    @override
    def to_architecture(self, decision_values: Mapping[str, Any]) -> Architecture:
        last_decision_name = list(decision_values)[-1]
        depth = int(last_decision_name.partition(".")[0])
        layers: list[Layer] = []
        position_by_layer: dict[int, int] = {}
        last_pool_position = 0
        for layer_number in range(1, depth + 1):
            inputs = [position_by_layer[source] for source in self._list_sources(layer_number, decision_values)]
            if not inputs and last_pool_position:
                inputs = [last_pool_position]
            layers.append(self._decode_layer(layer_number, decision_values) | {"inputs": inputs})
            position_by_layer[layer_number] = len(layers)
            if layer_number in self.settings.pool_after:
                pool_inputs = find_unconsumed_layers(layers)
                layers.append({"type": "max_pool", "size": [2, 2], "stride": [2, 2], "inputs": pool_inputs})
                last_pool_position = len(layers)
        architecture: Architecture = {"layers": layers}
        if "learning_rate" in decision_values:
            architecture["learning_rate"] = decision_values["learning_rate"]
        return architecture

    @override
    def to_decision_values(self, architecture: Architecture) -> Mapping[str, Any]:
        decision_values = {name: value for name, value in architecture.items() if name != "layers"}
        position_by_layer: dict[int, int] = {}
        next_pool_position = None
        for position, layer in enumerate(architecture["layers"], 1):
            if position == next_pool_position:
                continue
            layer_number = len(position_by_layer) + 1
            for name, value in self._encode_layer(layer, position_by_layer).items():
                decision_values[f"{layer_number}.{name}"] = value
            position_by_layer[layer_number] = position
            if layer_number in self.settings.pool_after:
                next_pool_position = position + 1
        return decision_values

    def _create_stage(self, active_decision_count: int) -> _GrowthStage:
        architecture_count = self.count_architectures(active_decision_count)
        if self.settings.grow and active_decision_count < len(self.decisions):
            architecture_count = min(architecture_count, self.settings.grow.every)
        return _GrowthStage(active_decision_count, architecture_count)

    def _add_layer_decisions(self, layer_number: int) -> None:
        settings = self.settings
        type_index = len(self.decisions)
        windowed_condition = self._create_type_condition(type_index, _WINDOWED_TYPES)
        conv_condition = self._create_type_condition(type_index, ["conv"])

        def add_decision(name: str, values: Sequence[Any], condition: Condition | None = None) -> None:
            self.decisions.append(Decision(f"{layer_number}.{name}", tuple(values), group=name, condition=condition))

        if len(settings.types) > 1:
            add_decision("type", settings.types)
        add_decision("height", settings.heights, windowed_condition)
        add_decision("width", settings.widths, windowed_condition)
        if len(settings.strides) > 1:
            add_decision("stride_height", settings.strides, windowed_condition)
            add_decision("stride_width", settings.strides, windowed_condition)
        if settings.skips == "search":
            self._anchor_index_by_layer[layer_number] = len(self.decisions)
            # The anchor has one value. The LSTM policy's hidden state at this decision represents the layer.
            add_decision("anchor", [None])
            self._add_skip_decisions(layer_number)
        add_decision("filters", settings.filters, conv_condition)

    def _create_type_condition(self, type_index: int, layer_types: Sequence[str]) -> Condition | None:
        """Return the condition that a layer has one of `layer_types`, or None if every layer type is among them."""
        tokens = tuple(token for token, layer_type in enumerate(self.settings.types) if layer_type in layer_types)
        if len(tokens) == len(self.settings.types):
            return None
        return Condition(type_index, tokens)

    def _add_skip_decisions(self, layer_number: int) -> None:
        for source in self._get_optional_sources(layer_number):
            decision = Decision(
                f"{layer_number}.from{source}",
                (False, True),
                group="from the last layer" if source == layer_number - 1 else "skip",
                anchor_indices=(self._anchor_index_by_layer[source], self._anchor_index_by_layer[layer_number]),
            )
            self.decisions.append(decision)

    def _get_earliest_source(self, layer_number: int) -> int:
        """Return the first layer that `layer_number` may read. No connection bypasses a fixed pool."""
        return 1 + max((number for number in self.settings.pool_after if number < layer_number), default=0)

    def _get_fixed_sources(self, layer_number: int) -> range:
        """Return the layers that `layer_number` always reads."""
        if self.settings.skips == "all":
            first_source = 1
        elif self.settings.skips == "none":
            first_source = layer_number - 1
        else:
            index_in_block = (layer_number - 1) % self.settings.block
            first_source = layer_number - index_in_block
        return range(max(first_source, self._get_earliest_source(layer_number)), layer_number)

    def _get_optional_sources(self, layer_number: int) -> range:
        """Return the layers whose connections to `layer_number` are decisions. They precede the fixed sources."""
        if self.settings.skips != "search":
            return range(0)
        return range(self._get_earliest_source(layer_number), self._get_fixed_sources(layer_number).start)

    def _list_sources(self, layer_number: int, decision_values: Mapping[str, Any]) -> list[int]:
        optional_sources = self._get_optional_sources(layer_number)
        chosen_sources = [source for source in optional_sources if decision_values[f"{layer_number}.from{source}"]]
        return [*chosen_sources, *self._get_fixed_sources(layer_number)]

    def _decode_layer(self, layer_number: int, decision_values: Mapping[str, Any]) -> Layer:
        """Return a layer without its `inputs`."""
        layer: Layer = {"type": decision_values.get(f"{layer_number}.type", self.settings.types[0])}
        if layer["type"] in _WINDOWED_TYPES:
            default_stride = self.settings.strides[0]
            layer["size"] = [decision_values[f"{layer_number}.height"], decision_values[f"{layer_number}.width"]]
            layer["stride"] = [
                decision_values.get(f"{layer_number}.stride_height", default_stride),
                decision_values.get(f"{layer_number}.stride_width", default_stride),
            ]
        if layer["type"] == "conv":
            layer["filters"] = decision_values[f"{layer_number}.filters"] + self.settings.extra_filters
        return layer

    def _encode_layer(self, layer: Layer, position_by_earlier_layer: Mapping[int, int]) -> dict[str, Any]:
        """Return a layer's decision values, by name without the layer number."""
        values = {"type": layer["type"], "anchor": None}
        if "size" in layer:
            values["height"], values["width"] = layer["size"]
        if "stride" in layer:
            values["stride_height"], values["stride_width"] = layer["stride"]
        for source, position in position_by_earlier_layer.items():
            values[f"from{source}"] = position in layer["inputs"]
        if "filters" in layer:
            values["filters"] = layer["filters"] - self.settings.extra_filters
        return values
