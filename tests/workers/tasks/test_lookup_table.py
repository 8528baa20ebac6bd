import pytest

from archwright import InputError
from archwright.config.loader import load_job
from archwright.workers.config import Limits
from archwright.workers.tasks.lookup_table.settings import TableSettings
from tests.helpers.training import create_worker, run_trial


@pytest.fixture
def raw_settings(tmp_path):
    table_path = tmp_path / "table.csv"
    table_path.write_text("width,depth,val_loss,params\n8,1,0.5,100\n16,1,0.25,200\n16,2,0.125,\n")
    return {"space": {"kind": "choices"}, "task": {"kind": "table", "data": str(table_path)}}


def test_trial_gets_the_score_and_the_costs_of_its_row(raw_settings):
    worker = create_worker(TableSettings(**raw_settings["task"]), limits=Limits(params=400))
    result = run_trial(worker, {"width": 16, "depth": 1})
    assert result.score == 0.25
    assert result.constraint_ratio == 0.5


@pytest.mark.parametrize("architecture", [{"width": 8, "depth": 2}, {"width": 9, "depth": 1}, {"width": 8}])
def test_architecture_without_a_row_fails_the_trial(raw_settings, architecture):
    worker = create_worker(TableSettings(**raw_settings["task"]))
    assert "no row" in run_trial(worker, architecture).error


def test_load_job_infers_the_unlisted_decisions_and_the_goal_from_the_table(raw_settings):
    job = load_job(raw_settings, {"space.choices.width": [16]}).job
    assert job.space.choices == {"width": [16], "depth": [1, 2]}
    assert job.search.goal == "min"


@pytest.mark.parametrize(
    ("overrides", "expected_error"),
    [
        ({"space.choices.height": [1]}, "'height' is not one of the table's decisions, width, depth"),
        ({"limits.flops": 5}, "limits.flops: the table has no column"),
        ({"space.kind": "conv"}, "the table task needs a choices space"),
        ({"task.data": "missing.csv"}, "(?i)missing.csv: no such file|no such file.*missing.csv"),
    ],
)
def test_load_job_rejects_settings_that_do_not_match_the_table(raw_settings, overrides, expected_error):
    with pytest.raises(InputError, match=expected_error):
        load_job(raw_settings, overrides)
