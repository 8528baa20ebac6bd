"""The architectures of the conv space: their connectivity, their text and their graphs.

An architecture is `{"layers": [...]}`, with `learning_rate` if that is a decision. Each layer has a `type` and
`inputs`, the numbers of the earlier layers that it reads, counted from 1. Convolutions and pools also have `size` and
`stride`, each as [height, width], and convolutions have `filters`.
"""

from collections.abc import Sequence
from typing import Any

from archwright.search_spaces.base import Architecture
from archwright.search_spaces.formatting import format_mapping
from archwright.search_spaces.graph import ArchitectureGraph, GraphEdge, GraphNode

Layer = dict[str, Any]
IMAGE_NUMBER = 0
"""The number that stands for the input image among layer numbers."""
_UNIT_STRIDE = [1, 1]


def get_input_numbers(layer: Layer) -> list[int]:
    """Return the numbers of the layers that `layer` reads. A layer with no inputs reads the image."""
    return layer["inputs"] or [IMAGE_NUMBER]


def find_unconsumed_layers(layers: Sequence[Layer]) -> list[int]:
    """Return the numbers of the layers whose outputs no other layer reads."""
    consumed_numbers = {number for layer in layers for number in layer["inputs"]}
    return [number for number in range(1, len(layers) + 1) if number not in consumed_numbers]


def format_network(architecture: Architecture) -> str:
    """Describe a network on one line, for example `3x3:16 | 1x5/2x2:32<1; learning_rate=0.1`."""
    layers_text = " | ".join(_format_layer(layer) for layer in architecture.get("layers", ()))
    other_text = format_mapping({name: value for name, value in architecture.items() if name != "layers"})
    return "; ".join(text for text in (layers_text, other_text) if text)


def _format_layer(layer: Layer) -> str:
    text = ""
    if "size" in layer:
        text += "{}x{}".format(*layer["size"])
    if _is_strided(layer):
        text += "/{}x{}".format(*layer["stride"])
    if layer["type"] == "conv":
        text += f":{layer['filters']}"
    else:
        text = f"{layer['type']} {text}".strip()
    if layer["inputs"]:
        text += "<" + ",".join(map(str, layer["inputs"]))
    return text


def build_network_graph(architecture: Architecture) -> ArchitectureGraph:
    """Build a graph whose nodes are the image, the layers and the classifier. A layer's index is its number."""
    layers = architecture["layers"]
    nodes = [GraphNode(label="image", style="secondary")]
    edges = []
    for number, layer in enumerate(layers, 1):
        nodes.append(_create_layer_node(number, layer))
        edges += [GraphEdge(source=source, target=number) for source in get_input_numbers(layer)]
    classifier_index = len(nodes)
    nodes.append(GraphNode(label="average pool, classifier", style="highlight"))
    edges += [GraphEdge(source=source, target=classifier_index) for source in find_unconsumed_layers(layers)]
    return ArchitectureGraph(nodes=nodes, edges=edges)


def _create_layer_node(number: int, layer: Layer) -> GraphNode:
    label = f"{number}. {layer['type'].replace('_', ' ')}"
    if "size" in layer:
        label += " {} x {}".format(*layer["size"])
    if "filters" in layer:
        label += f", {layer['filters']} filters"
    if _is_strided(layer):
        label += ", stride {} x {}".format(*layer["stride"])
    return GraphNode(label=label, style="primary" if "filters" in layer else "secondary")


def _is_strided(layer: Layer) -> bool:
    return bool(layer.get("stride", _UNIT_STRIDE) != _UNIT_STRIDE)
