"""The Muon optimizer (Jordan et al., 2024)."""

from typing import override

import torch
from torch import Tensor

from archwright.optimizers.sgd import Momentum
from archwright.optimizers.streams import map_on_streams
from archwright.optimizers.update_rule import LearningRate, TensorDict

# Three iterations of this quintic polynomial map all but the smallest singular values to between 0.6 and 1.3.
_NEWTON_SCHULZ_ITERATIONS = 3
_LINEAR_COEFFICIENT = 3.4445
_CUBIC_COEFFICIENT = -4.775
_QUINTIC_COEFFICIENT = 2.0315
_MIN_NORM = 1e-20  # Prevents a division by zero when the gradient is zero.


class Muon(Momentum):
    """Nesterov momentum, with the singular values of each weight matrix's step set to approximately `lr`.

    The filters of a convolution are treated as the rows of a matrix, and vectors and scalars take the Nesterov step
    unchanged. `torch.optim.Muon` supports neither.

    Args:
        lr: The learning rate.
        momentum: The decay factor of the velocity.
    """

    def __init__(self, lr: LearningRate, momentum: float = 0.8) -> None:
        super().__init__(lr, momentum, nesterov=True)

    @override
    def _compute_steps(self, grads: TensorDict) -> list[Tensor]:
        steps = super()._compute_steps(grads)
        matrix_indices = [index for index, step in enumerate(steps) if step.dim() > 1]
        matrix_steps = map_on_streams(self._orthogonalize_step, [steps[index] for index in matrix_indices])
        for index, matrix_step in zip(matrix_indices, matrix_steps, strict=True):
            steps[index] = matrix_step
        return steps

    def _orthogonalize_step(self, step: Tensor) -> Tensor:
        return self.lr * _orthogonalize_matrix(step.flatten(1)).view(step.shape)


def _orthogonalize_matrix(matrix: Tensor) -> Tensor:
    """Approximate the nearest semi-orthogonal matrix by Newton-Schulz iteration."""
    row_count, column_count = matrix.shape
    if row_count > column_count:  # The transpose has the smaller Gram matrix.
        return _orthogonalize_matrix(matrix.T).T
    matrix = matrix / matrix.norm().clamp(min=_MIN_NORM)
    for _ in range(_NEWTON_SCHULZ_ITERATIONS):
        # X = a X + (b G + c G G) X, where G = X X^T and a, b, c are the linear, cubic and quintic coefficients.
        gram = matrix @ matrix.T
        gram_polynomial = torch.addmm(gram, gram, gram, beta=_CUBIC_COEFFICIENT, alpha=_QUINTIC_COEFFICIENT)
        matrix = torch.addmm(matrix, gram_polynomial, matrix, beta=_LINEAR_COEFFICIENT)
    return matrix
