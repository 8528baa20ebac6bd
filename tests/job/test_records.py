"""The public records of trials and finalists, computed from journals with prescribed scores."""

import pytest
from scipy.stats import spearmanr

from archwright.config.job import parse_job
from archwright.core.errors import InputError
from archwright.core.states import TrialState
from archwright.job import events, records
from archwright.job.decoding import create_initial_event, decode_samples
from archwright.job.reducers import apply_event, create_state


def create_search(results, goal="max", **sections):
    """Return the state of a search whose trial with id N has `width` N and the Nth (score, metrics) of `results`."""
    job = parse_job(
        {
            "space": {"kind": "choices", "choices": {"width": list(range(1, len(results) + 1))}},
            "task": {"kind": "custom", "evaluate": "task.py:evaluate", "costs": "task.py:get_costs"},
            "search": {"goal": goal},
            **sections,
        }
    )
    state = create_state(create_initial_event(job))
    finish_queued_trials(state, [0.0] * len(state.baselines))
    samples = [(token,) for token in range(len(results))]
    proposal = events.BatchProposed(
        proposal_id=0,
        replica_index=0,
        samples=samples,
        requires_gradient=False,
        fallback_samples=[],
        entropy=None,
        architectures=decode_samples(job.space.build_space(), samples),
    )
    apply_event(state, proposal)
    for score, metrics in results:
        finish_next_trial(state, score, metrics)
    return state


def finish_next_trial(state, score, metrics):
    trial_id = state.queue[0].id
    apply_event(state, events.TrialStarted(trial_id=trial_id, worker_id=1))
    apply_event(state, events.TrialFinished(trial_id=trial_id, state=TrialState.DONE, score=score, metrics=metrics))


def finish_queued_trials(state, scores):
    for score in scores:
        finish_next_trial(state, score, {})


def record_retraining(state, finalist_ids, scores, test_score=0.5, grid_points=({},)):
    """Record a retraining with one seed. `scores` has one value for each finalist and grid point, in that order."""
    request = events.RetrainingRequest(finalist_ids=finalist_ids, grid_points=grid_points, seed_count=1)
    apply_event(state, events.RetrainingRequested(request=request))
    finish_queued_trials(state, [*scores, test_score])


def test_trial_record_has_the_documented_keys_and_a_plain_state():
    state = create_search([(0.5, {"params": 10})])

    fields = records.to_trial_record(state, state.trials[1]).to_dict()

    assert fields.pop("seconds") >= 0
    assert fields == {
        "id": 1,
        "state": "done",
        "score": 0.5,
        "architecture": {"width": 1},
        "metrics": {"params": 10},
        "error": None,
        "curve": [],
        "baseline": False,
    }
    assert type(fields["state"]) is str


def test_visible_trials_include_baselines_but_not_retraining_runs():
    state = create_search([(0.5, {})], baselines=[{"width": 99}])
    record_retraining(state, [1], [0.6])

    assert [trial.id for trial in records.list_visible_trials(state, include_running=True)] == [-1, 1]


@pytest.mark.parametrize(("goal", "expected_ids"), [("max", [3, 1, 4]), ("min", [4])])
def test_pareto_front_omits_dominated_trials(goal, expected_ids):
    scores_and_params = [(0.8, 20), (0.7, 30), (0.9, 40), (0.5, 10), (0.9, 50)]
    state = create_search([(score, {"params": params}) for score, params in scores_and_params], goal=goal)

    assert [trial.id for trial in records.compute_pareto_front(state)] == expected_ids


def test_pareto_front_uses_the_limited_cost_instead_of_parameters():
    results = [(0.9, {"params": 1, "flops": 20}), (0.8, {"params": 2, "flops": 10})]

    assert len(records.compute_pareto_front(create_search(results))) == 1
    assert len(records.compute_pareto_front(create_search(results, limits={"flops": 100}))) == 2


def test_pareto_front_requires_a_cost():
    with pytest.raises(InputError, match="needs a cost"):
        records.compute_pareto_front(create_search([(0.5, {})]))


def test_rank_correlation_matches_scipy_at_each_trials_best_grid_point():
    search_scores = [0.1, 0.2, 0.3, 0.4]
    state = create_search([(score, {}) for score in search_scores])
    record_retraining(
        state, [1, 2, 3, 4], [0.5, 0.1, 0.2, 0.9, 0.5, 0.3, 0.4, 0.7], grid_points=[{"epochs": 1}, {"epochs": 2}]
    )

    expected = spearmanr(search_scores, [0.5, 0.9, 0.5, 0.7]).statistic
    assert records.summarize_finalists(state).rank_correlation == pytest.approx(expected)


@pytest.mark.parametrize("retrained_scores", [[0.1, 0.2], [0.5, 0.5, 0.5]], ids=["two finalists", "equal scores"])
def test_rank_correlation_is_none_when_undefined(retrained_scores):
    state = create_search([(0.1, {}), (0.2, {}), (0.3, {})])
    record_retraining(state, list(range(1, len(retrained_scores) + 1)), retrained_scores)

    assert records.summarize_finalists(state).rank_correlation is None


def test_finalists_give_the_test_score_to_the_latest_winner_and_count_all_evaluations():
    state = create_search([(0.1, {}), (0.2, {})])
    record_retraining(state, [1, 2], [0.3, 0.4], test_score=0.45)
    record_retraining(state, [1, 2], [0.9, 0.8], test_score=0.85)

    finalists = records.summarize_finalists(state)

    assert [finalist.test_score for finalist in finalists.rows] == [0.85, None]
    assert finalists.test_scorings == 2


@pytest.mark.parametrize(("baseline_score", "expected"), [(0.9, True), (0.7, False)])
def test_finalists_report_whether_a_baseline_outside_the_space_beat_the_winner(baseline_score, expected):
    state = create_search([(0.8, {})], baselines=[{"width": 99}])
    record_retraining(state, [1, -1], [0.8, baseline_score])

    finalists = records.summarize_finalists(state)

    assert [finalist.trial for finalist in finalists.rows if finalist.test_score is not None] == [1]
    assert finalists.baseline_ahead is expected
