import pytest
import torch

from archwright.optimizers.muon import Muon


@pytest.mark.parametrize("shape", [(6, 4, 3, 3), (30, 5)])
@pytest.mark.parametrize("scale", [1e-6, 1e3])
def test_muon_steps_about_lr_along_each_singular_direction_of_the_gradient(shape, scale):
    gradient = scale * torch.randn(shape, generator=torch.Generator().manual_seed(0))
    weight = torch.zeros(shape)

    Muon(lr=0.1).update({"weight": weight}, {"weight": gradient})

    u, _, vh = torch.linalg.svd(gradient.flatten(1), full_matrices=False)
    step_in_singular_basis = u.T @ weight.flatten(1) @ vh.T
    diagonal = step_in_singular_basis.diagonal()
    assert torch.allclose(step_in_singular_basis, torch.diag(diagonal), atol=1e-5)
    # The step is -lr times singular values between 0.6 and 1.3.
    assert diagonal.min() > -0.13
    assert diagonal.max() < -0.06


def test_muon_does_not_change_a_matrix_whose_gradient_is_zero():
    weight = torch.ones(2, 2)
    Muon(lr=0.1).update({"weight": weight}, {"weight": torch.zeros(2, 2)})
    assert torch.equal(weight, torch.ones(2, 2))


@pytest.mark.parametrize("shape", [(), (1,)])
def test_muon_applies_the_nesterov_step_to_scalars_and_vectors(shape):
    params = {"weight": torch.ones(2, 2), "bias": torch.ones(shape)}
    muon = Muon(lr=0.1, momentum=0.9)
    for gradient in (2.0, 1.0):
        muon.update(params, {"weight": torch.eye(2), "bias": torch.full(shape, gradient)})
    # The step is -0.18 - 0.2, then -0.252 - 0.1.
    assert params["bias"].item() == pytest.approx(0.268)
