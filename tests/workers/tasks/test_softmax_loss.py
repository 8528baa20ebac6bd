import torch
from torch.nn import functional

from archwright.workers.tasks.softmax_loss import IGNORE_INDEX, compute_summed_loss


def test_summed_loss_and_its_gradients_equal_cross_entropy():
    # With this vocabulary a chunk has four rows, so the nine targets take three chunks.
    output_layer = torch.nn.Linear(3, 300_000).double()
    features = torch.randn(11, 3, dtype=torch.float64, requires_grad=True)
    targets = torch.tensor([5, IGNORE_INDEX, 7, 0, 299_999, 5, 1, IGNORE_INDEX, 2, 3, 4])
    leaf_tensors = [features, *output_layer.parameters()]

    actual = compute_summed_loss(features, output_layer, targets)
    expected = functional.cross_entropy(output_layer(features), targets, ignore_index=IGNORE_INDEX, reduction="sum")

    torch.testing.assert_close(actual, expected)
    # Dividing by 3 checks that `backward` applies the incoming gradient.
    torch.testing.assert_close(
        torch.autograd.grad(actual / 3, leaf_tensors), torch.autograd.grad(expected / 3, leaf_tensors)
    )
