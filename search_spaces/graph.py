"""An architecture as labeled nodes and directed edges, which the report lays out and draws."""

from collections.abc import Iterable
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, model_validator

NodeStyle = Literal["primary", "secondary", "highlight"]
"""Selects a node's color: blue, gray or orange."""


class _GraphModel(BaseModel):
    """Graphs are journaled. The aliases are the stored keys, so they must not change if a field is renamed."""

    model_config = ConfigDict(frozen=True, extra="forbid", populate_by_name=True)


class GraphNode(_GraphModel):
    """A layer or an operation."""

    label: str = Field(alias="label")
    """The text in the node's box. It may have several lines."""
    style: NodeStyle = Field(default="primary", alias="style")


class GraphEdge(_GraphModel):
    """The flow of data between two nodes, each given by its index in `ArchitectureGraph.nodes`."""

    source: NonNegativeInt = Field(alias="source")
    target: NonNegativeInt = Field(alias="target")


class ArchitectureGraph(_GraphModel):
    """A directed graph with no coordinates. The order of `nodes` breaks ties in the layout."""

    nodes: list[GraphNode] = Field(alias="nodes", min_length=1)
    edges: list[GraphEdge] = Field(default=[], alias="edges")

    @classmethod
    def from_labels(cls, labels: Iterable[str], skip_edges: Iterable[tuple[int, int]] = ()) -> Self:
        """Create the graph of a sequential model, in which each node feeds the next.

        Args:
            labels: The nodes' labels, from input to output.
            skip_edges: Additional edges, each as the indices of its source and its target.
        """
        nodes = [GraphNode(label=label) for label in labels]
        edges = [GraphEdge(source=index - 1, target=index) for index in range(1, len(nodes))]
        edges += [GraphEdge(source=source, target=target) for source, target in skip_edges]
        return cls(nodes=nodes, edges=edges)

    @model_validator(mode="after")
    def _validate_edges(self) -> Self:
        node_count = len(self.nodes)
        for edge in self.edges:
            if max(edge.source, edge.target) >= node_count:
                raise ValueError(
                    f"edge ({edge.source}, {edge.target}) must have indices less than the node count, {node_count}"
                )
        return self
