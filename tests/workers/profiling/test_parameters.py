from torch import nn

from archwright.workers.profiling.parameters import count_parameters


def test_count_parameters_counts_tied_weights_once_and_ignores_buffers():
    embedding = nn.Embedding(5, 3)
    output_layer = nn.Linear(3, 5, bias=False)
    output_layer.weight = embedding.weight
    model = nn.Sequential(embedding, nn.BatchNorm1d(3), output_layer)
    assert count_parameters(model) == 5 * 3 + 2 * 3  # The embedding, and batch normalization's scale and bias.
