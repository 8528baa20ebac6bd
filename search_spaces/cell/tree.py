"""The elementwise part of a cell, which follows its matrix products.

The names follow the usual notation: x is the input, h the hidden state and c the cell state.
"""

from collections.abc import Callable, Sequence
from itertools import groupby

import torch
from torch import Tensor

from archwright.search_spaces.base import Architecture
from archwright.search_spaces.cell.architecture import count_leaves, get_child_indices

_COMBINERS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {"add": torch.add, "mul": torch.mul, "max": torch.maximum}
_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "identity": lambda value: value,
    "tanh": torch.tanh,
    "sigmoid": torch.sigmoid,
    "relu": torch.relu,
    "sin": torch.sin,
}


class Tree:
    """The computation of a searched cell. It is elementwise, so its tensors may have any shape.

    Leaves with equal operations form a group, which is computed with one call of each operation.

    Attributes:
        leaf_count: The number of leaves. Each has one matrix for x and one for h.
        leaf_order: The leaf index of each pair of matrices. The leaves of a group are adjacent. Stored weights are in
            this order, so it must not change.
        group_sizes: The number of leaves in each group, in `leaf_order`.
    """

    def __init__(self, architecture: Architecture) -> None:
        nodes = architecture["nodes"]
        self._combiners = [_COMBINERS[combiner] for combiner, _ in nodes]
        self._activations = [_ACTIVATIONS[activation] for _, activation in nodes]
        # The injection combines the previous cell state c with the output of the node at `_injection_index`.
        injection_combiner, injection_activation = architecture["inject"]
        self._injection_combiner = _COMBINERS[injection_combiner]
        self._injection_activation = _ACTIVATIONS[injection_activation]
        self._new_c_index, self._injection_index = architecture["indices"]

        def get_group_key(leaf_index: int) -> tuple[list[str], bool]:
            # The leaf that yields the new c is alone in its group, because its value before activation is needed.
            return nodes[leaf_index], leaf_index == self._new_c_index

        self.leaf_count = count_leaves(len(nodes))
        self.leaf_order = sorted(range(self.leaf_count), key=get_group_key)
        self._groups = [list(group) for _, group in groupby(self.leaf_order, get_group_key)]
        self.group_sizes = [len(group) for group in self._groups]

    def __call__(
        self, x_projections: Sequence[Tensor], h_projections: Sequence[Tensor], c: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the new h and the new c.

        Args:
            x_projections: The products of x and the matrices, in `leaf_order`: either one tensor for each leaf, or one
                for each group, as `split_into_groups` returns them.
            h_projections: The same for the previous h.
            c: The previous c.
        """
        groups = self._groups
        if len(x_projections) == self.leaf_count:
            groups = [[leaf_index] for leaf_index in self.leaf_order]
        outputs: dict[int, Tensor] = {}
        single_leaf_operands = {}
        for group, x_projection, h_projection in zip(groups, x_projections, h_projections, strict=True):
            first_index = group[0]
            if len(group) == 1:
                single_leaf_operands[first_index] = (x_projection, h_projection)
            else:
                combined = self._combiners[first_index](x_projection, h_projection)
                outputs.update(zip(group, self._activations[first_index](combined).unbind(), strict=True))

        for node_index, combine in enumerate(self._combiners):
            if node_index not in outputs:
                if node_index < self.leaf_count:
                    combined = combine(*single_leaf_operands[node_index])
                else:
                    left_index, right_index = get_child_indices(node_index, self.leaf_count)
                    combined = combine(outputs[left_index], outputs[right_index])
                outputs[node_index] = self._activations[node_index](combined)
                if node_index == self._new_c_index:
                    new_c = combined
            if node_index == self._injection_index:
                outputs[node_index] = self._injection_activation(self._injection_combiner(outputs[node_index], c))
        root_index = len(self._combiners) - 1
        return outputs[root_index], new_c


class LstmGates:
    """The computation of an LSTM, with the interface of `Tree`. Its four gates correspond to the leaves."""

    leaf_count = 4
    leaf_order = (0, 1, 2, 3)
    group_sizes = (1, 1, 1, 1)

    def __call__(
        self, x_projections: Sequence[Tensor], h_projections: Sequence[Tensor], c: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the new h and the new c."""
        input_gate, forget_gate, output_gate, candidate = map(torch.add, x_projections, h_projections)
        new_c = forget_gate.sigmoid() * c + input_gate.sigmoid() * candidate.tanh()
        return output_gate.sigmoid() * new_c.tanh(), new_c


def split_into_groups(projections: Tensor, group_sizes: Sequence[int]) -> list[Tensor]:
    """Split `projections` along its first axis, the leaves. That axis is removed from a group of one leaf."""
    groups = projections.split(list(group_sizes))
    return [group[0] if size == 1 else group for size, group in zip(group_sizes, groups, strict=True)]
