import numpy as np

from archwright.controller.strategies.surrogate.candidates import run_local_search
from archwright.search_spaces.base import to_token_tuples


def test_run_local_search_takes_two_steps_and_ranks_the_unseen_candidates():
    candidates = run_local_search(
        initial_candidates=np.array([[10]]),
        get_neighbors=lambda batch: np.vstack([batch - 1, batch + 1]),
        evaluate_batch=lambda batch: batch[:, 0],
        filter_unseen=lambda batch: [tokens for tokens in dict.fromkeys(to_token_tuples(batch)) if tokens != (9,)],
    )
    assert candidates == [(12,), (11,), (10,)]
