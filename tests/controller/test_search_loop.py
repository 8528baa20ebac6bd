import pytest

from archwright.controller.config import SearchSettings
from archwright.controller.history import TrialHistory
from archwright.controller.search_loop import SearchLoop
from archwright.controller.strategies.guided import GuidedStrategy
from archwright.controller.strategies.reinforce import ReinforceStrategy
from archwright.core.states import TrialState


@pytest.fixture
def history():
    return TrialHistory(SearchSettings())


def request_observed_tokens(loop, actor_index):
    return [observation.tokens for observation in loop.create_request(actor_index, needed_count=1).observations]


def test_create_request_sends_each_observation_to_each_actor_once(history):
    loop = SearchLoop(history, GuidedStrategy, samples=8)
    history.register_batch([(0,)], requires_gradient=False)
    assert request_observed_tokens(loop, actor_index=0) == [(0,)]
    history.register_batch([(1,)], requires_gradient=False)
    assert request_observed_tokens(loop, actor_index=0) == [(1,)]
    assert request_observed_tokens(loop, actor_index=1) == [(0,), (1,)]


def test_reset_actor_resends_every_observation(history):
    loop = SearchLoop(history, GuidedStrategy, samples=8)
    history.register_batch([(0,)], requires_gradient=False)
    loop.create_request(actor_index=0, needed_count=1)
    loop.reset_actor(0)
    assert request_observed_tokens(loop, actor_index=0) == [(0,)]


def test_create_request_continues_from_the_first_proposal_id(history):
    loop = SearchLoop(history, GuidedStrategy, samples=8, first_proposal_id=5)
    assert [loop.create_request(actor_index, needed_count=1).proposal_id for actor_index in (0, 1, 0)] == [5, 6, 7]


@pytest.mark.parametrize(
    ("strategy_class", "needed_count", "expected"),
    [(GuidedStrategy, 3, 3), (GuidedStrategy, 20, 8), (ReinforceStrategy, 3, 8)],
)
def test_create_request_sizes_the_batch_by_demand_unless_full_batches_are_required(
    history, strategy_class, needed_count, expected
):
    assert SearchLoop(history, strategy_class, samples=8).create_request(0, needed_count).count == expected


def test_take_policy_updates_returns_each_update_once(history):
    loop = SearchLoop(history, ReinforceStrategy, samples=1)
    for expected_id in range(2):
        [trial] = history.register_batch([(expected_id,)], requires_gradient=True)
        trial.state = TrialState.FAILED
        history.finish_trial(trial)
        assert [update.id for update in loop.take_policy_updates()] == [expected_id]


def test_take_background_work_returns_each_result_index_once(history):
    loop = SearchLoop(history, GuidedStrategy, samples=8, first_background_index=2)
    assert [list(loop.take_background_work(result_count)) for result_count in (4, 3, 5)] == [[2, 3], [], [4]]


def test_take_background_work_is_empty_for_a_strategy_without_any(history):
    assert not SearchLoop(history, ReinforceStrategy, samples=8).take_background_work(4)
