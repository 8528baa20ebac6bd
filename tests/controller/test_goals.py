import pytest

from archwright import InputError
from archwright.config.loader import load_job
from archwright.controller.goals import infer_goal

LOSS_NAMES = ["validationLoss", "valid_logloss", "test_errors", "val/loss", "valid_mse", "Top-1 Error (%)", "dev ppl"]
ACCURACY_NAMES = ["valid_acc", "valAccuracy", "test_acc_seed1", "val_f1_macro", "valid_roc_auc", "val_r2_score"]
UNKNOWN_NAMES = ["score", "valid_metric", "val_neg_log_loss", "-loss", "valid_acc_drop", "1-acc", "val_acc_error"]


@pytest.mark.parametrize(("names", "expected"), [(LOSS_NAMES, "min"), (ACCURACY_NAMES, "max"), (UNKNOWN_NAMES, None)])
def test_infer_goal_recognizes_only_whole_metric_names(names, expected):
    assert {name: infer_goal(name) for name in names} == dict.fromkeys(names, expected)


def test_load_job_requires_a_goal_for_a_custom_task():
    job = {"space": {"kind": "choices", "choices": {"x": [1]}}, "task": {"kind": "custom", "evaluate": "a.py:f"}}
    with pytest.raises(InputError, match=r"search\.goal is required.*`goal: min`"):
        load_job(job)
    assert load_job(job, ["search.goal=min"]).job.search.goal == "min"


def test_load_job_requires_a_goal_for_a_table_with_an_unknown_metric(tmp_path):
    (tmp_path / "table.csv").write_text("width,validationLoss,valid_quality\n1,0.5,1\n2,0.4,2\n")
    task = {"kind": "table", "data": tmp_path / "table.csv", "decisions": ["width"]}
    job = {"space": {"kind": "choices"}, "task": task}
    assert load_job(job, ["task.score=validationLoss"]).job.search.goal == "min"
    with pytest.raises(InputError, match=r"search\.goal is required"):
        load_job(job, ["task.score=valid_quality"])
