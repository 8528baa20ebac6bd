"""A search space of multilayer perceptrons, defined outside Archwright. custom_space.yaml is a job that uses it.

archwright run examples/custom_space.yaml
archwright trials custom_space
archwright report custom_space
archwright export custom_space --out model
"""

import math

from torch import nn

from archwright.search_spaces.base import Decision, FeedForwardSpace, SpaceSettings
from archwright.search_spaces.graph import ArchitectureGraph

ACTIVATIONS = {"relu": nn.ReLU, "gelu": nn.GELU, "tanh": nn.Tanh}


class MlpSettings(SpaceSettings):
    """The keys that the job file's `space` section accepts besides `kind`."""

    depth: int = 2
    widths: tuple[int, ...] = (32, 64, 128)


class MlpSpace(FeedForwardSpace):
    """An architecture has a value for each decision: {"activation": "relu", "width1": 64, "width2": 32}."""

    settings_class = MlpSettings

    def __init__(self, settings):
        super().__init__(settings)
        self.width_names = [f"width{number}" for number in range(1, settings.depth + 1)]
        self.decisions = [Decision("activation", tuple(ACTIVATIONS))]
        # The search generalizes across the decisions of a group, and the report charts them together.
        self.decisions += [Decision(name, settings.widths, group="width") for name in self.width_names]

    def build_network(self, architecture, spec):
        """Return the untrained network. `spec` has the task's input shape and its number of outputs."""
        layers = [nn.Flatten()]
        input_size = math.prod(spec.input_shape)
        for name in self.width_names:
            layers.append(nn.Linear(input_size, architecture[name]))
            layers.append(ACTIVATIONS[architecture["activation"]]())
            input_size = architecture[name]
        return nn.Sequential(*layers, nn.Linear(input_size, spec.output_count))

    def format_architecture(self, architecture):
        """Return the line that `status` and `trials` show, such as "64-32 relu"."""
        widths_text = "-".join(str(architecture[name]) for name in self.width_names)
        return f"{widths_text} {architecture['activation']}"

    def to_graph(self, architecture):
        """Return the nodes and edges that the report draws."""
        labels = [f"linear {architecture[name]}, {architecture['activation']}" for name in self.width_names]
        return ArchitectureGraph.from_labels(["image", *labels, "classifier"])
