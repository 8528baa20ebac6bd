import numpy as np

from archwright.controller.strategies.surrogate import model
from archwright.controller.strategies.surrogate.gaussian_process import GaussianProcess
from tests.controller.helpers import build_space, create_result


def test_surrogate_fits_on_the_96_best_and_the_64_most_recent_results(monkeypatch):
    training_set_sizes = []

    def record_training_set_size(features, *arguments):
        training_set_sizes.append(len(features))
        return GaussianProcess(features, *arguments)

    monkeypatch.setattr(model, "GaussianProcess", record_training_set_size)
    surrogate = model.Surrogate(build_space(choices={"x": list(range(500))}))
    for x in range(500):
        surrogate.add_result(create_result((x,), -x))
    surrogate.predict_batch(np.array([[0]]))
    surrogate.predict_batch(np.array([[1]]))
    assert training_set_sizes == [96 + 64]
    assert [result.tokens for result in surrogate.best_results] == [(x,) for x in reversed(range(96))]
