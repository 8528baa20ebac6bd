import pytest

from tests.helpers.training import create_custom_settings, create_worker, run_trial


def test_dict_result_gives_the_score_and_the_metrics(tmp_path):
    worker = create_worker(create_custom_settings(tmp_path, "return {'score': 3, 'loss': 0.5}"))
    result = run_trial(worker, {})
    assert result.score == 3
    assert result.metrics == {"loss": 0.5}


@pytest.mark.parametrize(
    ("body", "expected_error"),
    [("pass", "evaluate returned None"), ("return {'accuracy': 1}", "no 'score'; its keys are ['accuracy']")],
)
def test_result_without_a_score_fails_the_trial(tmp_path, body, expected_error):
    worker = create_worker(create_custom_settings(tmp_path, body))
    assert expected_error in run_trial(worker, {}).error
