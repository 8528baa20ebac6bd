"""Backpropagation through time for a cell, with a number of operations per step that is independent of its tree.

A tree is elementwise, so its Jacobian is diagonal, and autograd can compute it for all time steps at once. Each step
then only applies the chain rule, and the gradient of the recurrent matrices is one product over the whole sequence.

Matrix products use the dtype of the matrices. All other operations use the dtype of the state, because rounding errors
would otherwise accumulate in c.

Notation: x is the input, h the hidden state and c the cell state. `grad_y` is the gradient of the loss with respect to
y, and `dh_dc` is the derivative of the new h with respect to the new c. Shapes are written with T time steps, B
sequences, L leaves and H hidden units.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, override

import torch
from torch import Tensor

from archwright.search_spaces.cell.tree import LstmGates, Tree, split_into_groups
from archwright.search_spaces.recurrent_cell import apply_mask

# The outputs of a tree, as indices into the first axis of a tensor that holds the gradients of both.
_H_OUTPUT_INDEX = 0
_C_OUTPUT_INDEX = 1
_OUTPUT_COUNT = 2


def compute_leaf_projections(values: Tensor, matrices: Tensor) -> Tensor:
    """Multiply `values` (B, input_size) by each of `matrices` (L, input_size, H), giving shape (L, B, H)."""
    return torch.bmm(values.expand(len(matrices), -1, -1), matrices)


class Recurrence(torch.autograd.Function):
    """Runs a tree over a sequence whose inputs are already projected."""

    @staticmethod
    @override
    def forward(
        ctx: Any, tree: Tree | LstmGates, x_projections: Tensor, w_h: Tensor, h: Tensor, c: Tensor, mask: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """Return every step's h (T, B, H) and the last c, for `x_projections` (T, B, L, H) and `w_h` (L, H, H)."""
        x_projections = x_projections.permute(2, 0, 1, 3)  # (L, T, B, H)
        x_projections = x_projections.to(h.dtype, memory_format=torch.contiguous_format, copy=True)
        h_projections = torch.empty_like(x_projections)
        h_sequence = [h]
        c_sequence = [c]
        with torch.inference_mode():  # Avoids autograd's overhead, which is significant for small operations.
            steps = zip(
                h_projections.unbind(1),
                _iterate_groups_by_step(x_projections, tree.group_sizes),
                _iterate_groups_by_step(h_projections, tree.group_sizes),
                strict=True,
            )
            for h_projection, x_groups, h_groups in steps:
                masked_h = apply_mask(h, mask).to(w_h.dtype)
                # `h_groups` are views of `h_projection`, so this copy also sets their values.
                h_projection.copy_(compute_leaf_projections(masked_h, w_h))
                h, c = tree(x_groups, h_groups, c)
                h_sequence.append(h)
                c_sequence.append(c)
        stacked_h = torch.stack(h_sequence)
        ctx.tree = tree
        previous_h_sequence = stacked_h[:-1]
        previous_c_sequence = torch.stack(c_sequence[:-1])
        ctx.save_for_backward(x_projections, h_projections, w_h, previous_h_sequence, previous_c_sequence, mask)
        # A tensor that was created in inference mode must be cloned before autograd can use it.
        return stacked_h[1:], c.clone()

    @staticmethod
    @override
    def backward(ctx: Any, grad_h_sequence: Tensor, grad_c: Tensor) -> tuple[Tensor | None, ...]:
        x_projections, h_projections, w_h, previous_h_sequence, previous_c_sequence, mask = ctx.saved_tensors
        jacobian = _compute_jacobian(ctx.tree, x_projections, h_projections, previous_c_sequence)
        gradients = _backpropagate_steps(jacobian, w_h, mask, grad_h_sequence, grad_c)

        masked_h_rows = apply_mask(previous_h_sequence, mask).flatten(0, 1).to(w_h.dtype)  # (T * B, H)
        grad_w_h = masked_h_rows.T @ gradients.h_projections.view(len(masked_h_rows), -1)  # (H, L * H)
        grad_w_h = grad_w_h.unflatten(1, w_h.shape[:2]).transpose(0, 1)  # (L, H, H)

        # If a leaf's combiner is `add`, autograd returns one tensor as the derivative for both of its projections.
        # So the buffer of the h gradients is reused for x, and only the leaves with another combiner are overwritten.
        grad_x_projections = gradients.h_projections
        leaves = zip(grad_x_projections.unbind(2), jacobian.x_terms, jacobian.h_terms, strict=True)
        for grad_leaf, x_term, h_term in leaves:
            if x_term.derivative is not h_term.derivative:
                grad_leaf.copy_(x_term.derivative * gradients.outputs[x_term.output_index])
        # One gradient for each argument of `forward`. `tree` and `mask` have none.
        return None, grad_x_projections, grad_w_h, gradients.initial_h.clone(), gradients.initial_c.clone(), None


def _iterate_groups_by_step(projections: Tensor, group_sizes: Sequence[int]) -> Iterator[tuple[Tensor, ...]]:
    """Yield, for each time step, views of `projections` (L, T, B, H) with one tensor for each group of leaves."""
    time_axis = -3
    return zip(*(group.unbind(time_axis) for group in split_into_groups(projections, group_sizes)), strict=True)


@dataclass(frozen=True)
class _JacobianTerm:
    """The derivative (T, B, H) of one output of a tree with respect to one input.

    `output_index` selects the new c if the new c depends on the input, and otherwise the new h. An input has only one
    path to the root, so in the first case it affects the new h only through the new c, which `dh_dc` accounts for.
    """

    derivative: Tensor
    output_index: int


@dataclass(frozen=True)
class _Jacobian:
    """A tree's derivatives at all time steps, with a term for each leaf's two projections and for the previous c."""

    dh_dc: Tensor
    x_terms: list[_JacobianTerm]
    h_terms: list[_JacobianTerm]
    c_term: _JacobianTerm


def _compute_jacobian(
    tree: Tree | LstmGates, x_projections: Tensor, h_projections: Tensor, previous_c_sequence: Tensor
) -> _Jacobian:
    leaf_count = tree.leaf_count
    inputs = [tensor.detach().requires_grad_() for tensor in (*x_projections, *h_projections, previous_c_sequence)]
    with torch.enable_grad():
        h, c = tree(x_projections=inputs[:leaf_count], h_projections=inputs[leaf_count:-1], c=inputs[-1])
    # The Jacobian is diagonal, so its product with a vector of ones is its diagonal.
    ones = torch.ones_like(h)
    c_derivatives: Sequence[Tensor | None] = torch.autograd.grad(c, inputs, ones, retain_graph=True, allow_unused=True)
    h_only_inputs = [tensor for tensor, derivative in zip(inputs, c_derivatives, strict=True) if derivative is None]
    dh_dc, *h_derivatives = torch.autograd.grad(h, [c, *h_only_inputs], ones)
    terms = []
    for c_derivative in c_derivatives:
        if c_derivative is None:
            terms.append(_JacobianTerm(h_derivatives.pop(0), _H_OUTPUT_INDEX))
        else:
            terms.append(_JacobianTerm(c_derivative, _C_OUTPUT_INDEX))
    return _Jacobian(dh_dc, x_terms=terms[:leaf_count], h_terms=terms[leaf_count:-1], c_term=terms[-1])


@dataclass(frozen=True)
class _Gradients:
    """Each field is the gradient of the loss with respect to the tensor of that name.

    Attributes:
        outputs: Each step's h and c, including their effects on later steps, with shape (2, T, B, H).
        h_projections: Shape (T, B, L, H), so that each step's gradient can be viewed as one (B, L * H) matrix.
        initial_h: Shape (B, H).
        initial_c: Shape (B, H).
    """

    outputs: Tensor
    h_projections: Tensor
    initial_h: Tensor
    initial_c: Tensor


def _backpropagate_steps(
    jacobian: _Jacobian, w_h: Tensor, mask: Tensor | None, grad_h_sequence: Tensor, grad_c: Tensor
) -> _Gradients:
    step_count, batch_size, hidden_size = grad_h_sequence.shape
    leaf_count = len(w_h)
    # The index tensor is built on the device, because a CUDA graph can't capture a copy from the host.
    device_indices = torch.arange(_OUTPUT_COUNT, device=w_h.device).unbind()
    leaf_output_indices = torch.stack([device_indices[term.output_index] for term in jacobian.h_terms])
    transposed_w_h = w_h.transpose(1, 2).flatten(0, 1)  # (L * H, H)
    grad_outputs = jacobian.c_term.derivative.new_empty(_OUTPUT_COUNT, step_count, batch_size, hidden_size)
    grad_projections = w_h.new_empty(step_count, batch_size, leaf_count, hidden_size)
    grad_h = torch.zeros_like(grad_c)
    with torch.inference_mode():
        # Unbinding each tensor once is faster than indexing it at every step.
        # A "direct" gradient excludes the effect through later steps, and a "total" gradient includes it.
        direct_grad_h = grad_h_sequence.unbind()
        dh_dc = jacobian.dh_dc.unbind()
        leaf_derivatives = torch.stack([term.derivative for term in jacobian.h_terms], dim=1).unbind()
        c_derivatives = jacobian.c_term.derivative.unbind()
        total_grad_outputs = grad_outputs.unbind(1)
        total_grad_h = grad_outputs[_H_OUTPUT_INDEX].unbind()
        total_grad_c = grad_outputs[_C_OUTPUT_INDEX].unbind()
        c_term_output_grads = total_grad_c if jacobian.c_term.output_index == _C_OUTPUT_INDEX else total_grad_h
        grad_projections_by_step = grad_projections.transpose(1, 2).unbind()  # Each (L, B, H).
        flat_grad_projections_by_step = grad_projections.flatten(2).unbind()  # Views, each (B, L * H).
        for step in reversed(range(step_count)):
            # Here `grad_h` and `grad_c` hold the gradients that were propagated from step + 1.
            torch.add(direct_grad_h[step], grad_h, out=total_grad_h[step])
            torch.addcmul(grad_c, dh_dc[step], total_grad_h[step], out=total_grad_c[step])
            leaf_output_grads = total_grad_outputs[step].index_select(0, leaf_output_indices)
            grad_projections_by_step[step].copy_(leaf_output_grads.mul_(leaf_derivatives[step]))
            grad_c = c_derivatives[step] * c_term_output_grads[step]
            grad_h = apply_mask(flat_grad_projections_by_step[step] @ transposed_w_h, mask)
    return _Gradients(grad_outputs, grad_projections, initial_h=grad_h, initial_c=grad_c)
