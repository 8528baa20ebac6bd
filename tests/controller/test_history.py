import pytest

from archwright.controller.config import SearchSettings
from archwright.controller.history import Trial, TrialHistory
from archwright.controller.messages import Proposal
from archwright.core.states import TrialState


def finish_trial(history, trial, score=1.0, state=TrialState.DONE):
    trial.score = score
    trial.state = state
    history.finish_trial(trial)


def test_register_batch_skips_duplicates_and_stops_at_the_budget():
    history = TrialHistory(SearchSettings(), budget=2)
    trials = history.register_batch([(0,), (0,), (1,), (2,)], requires_gradient=False)
    assert [(trial.id, trial.tokens) for trial in trials] == [(1, (0,)), (2, (1,))]


def test_remaining_budget_excludes_rejected_trials():
    history = TrialHistory(SearchSettings(), budget=5)
    rejected, failed = history.register_batch([(0,), (1,)], requires_gradient=False)
    finish_trial(history, rejected, None, TrialState.REJECTED)
    finish_trial(history, failed, None, TrialState.FAILED)
    assert history.remaining_budget == 4


def test_register_proposal_uses_the_fallback_only_if_no_sample_is_new():
    history = TrialHistory(SearchSettings())
    proposal = Proposal([(0,)], fallback_samples=[(1,)])
    assert [trial.tokens for trial in history.register_proposal(proposal, 0, 0)] == [(0,)]
    assert [trial.tokens for trial in history.register_proposal(proposal, 0, 1)] == [(1,)]


def test_policy_update_is_created_when_the_last_trial_of_its_batch_finishes():
    history = TrialHistory(SearchSettings(goal="min", reward="score"))
    better, worse = history.register_batch([(0,), (1,)], requires_gradient=True, replica_index=3, proposal_id=7)
    finish_trial(history, worse, 4.0)
    assert history.policy_updates == []
    finish_trial(history, better, 2.0)
    [update] = history.policy_updates
    assert (update.id, update.replica_index, update.proposal_id, update.samples) == (0, 3, 7, [(0,), (1,)])
    assert update.advantages == pytest.approx([1, -1])


def test_flush_stale_batches_splits_only_old_batches_and_uses_each_result_once():
    history = TrialHistory(SearchSettings())
    old_trials = history.register_batch([(0,), (1,)], requires_gradient=True)
    recent_trials = history.register_batch([(2,), (3,)], requires_gradient=True)
    finish_trial(history, old_trials[0])
    finish_trial(history, recent_trials[0])
    history.flush_stale_batches(max_age=1)
    finish_trial(history, old_trials[1])
    assert [update.samples for update in history.policy_updates] == [[(0,)], [(1,)]]


@pytest.mark.parametrize(
    ("goal", "metrics", "expected"), [("max", {"params": 400}, 3), ("min", {"params": 400}, -12), ("max", {}, 6)]
)
def test_compute_objective_penalizes_cost_under_either_goal(goal, metrics, expected):
    search = SearchSettings(goal=goal, cost={"metric": "params", "target": 100, "weight": -0.5})
    assert TrialHistory(search).compute_objective(6, Trial(1, (0,), metrics=metrics)) == expected


def test_get_rank_key_orders_rejected_failed_pruned_and_done_trials():
    expected = [
        Trial(1, (1,), TrialState.REJECTED, constraint_ratio=9),
        Trial(2, (2,), TrialState.REJECTED, constraint_ratio=2),
        Trial(3, (3,), TrialState.FAILED),
        Trial(4, (4,), TrialState.PRUNED, score=0.9, curve=[0.9]),
        Trial(5, (5,), TrialState.PRUNED, score=0.5, curve=[0.4, 0.5]),
        Trial(6, (6,), TrialState.DONE, score=0.1),
        Trial(7, (7,), TrialState.DONE, score=0.2),
    ]
    best_first = expected[::-1]
    assert sorted(best_first, key=TrialHistory(SearchSettings(goal="max")).get_rank_key) == expected
