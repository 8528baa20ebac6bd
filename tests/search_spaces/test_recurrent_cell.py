import torch

from archwright.search_spaces.recurrent_cell import RecurrentCell


class RunningSumCell(RecurrentCell):
    def step(self, x, h, c):
        return x + h, c + 1


def test_default_forward_masks_h_before_each_step():
    zeros = torch.zeros(1, 2)
    h_sequence, c = RunningSumCell()(torch.ones(3, 1, 2), zeros, zeros, torch.tensor([[1.0, 0.0]]))
    assert h_sequence.tolist() == [[[1, 1]], [[2, 1]], [[3, 1]]]
    assert c.tolist() == [[3, 3]]
