"""Validation of the options of `train`. tests/test_end_to_end.py covers its results."""

import pytest

import archwright
from tests.helpers.workspace import Workspace

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("retrain")]


@pytest.fixture(scope="module")
def store_url(tmp_path_factory):
    """Return a store with `digits`, a finished search with one trial, and `table`, which has no model."""
    with Workspace(tmp_path_factory.mktemp("retrain")).activate() as workspace:
        search = {"strategy": "random", "trials": 1}
        task = {"kind": "images", "data": "digits", "epochs": 1, "train_size": 64, "valid_size": 64}
        space = {"kind": "conv", "layers": 1, "filters": [4]}
        archwright.run({"space": space, "task": task, "search": search}, name="digits", debug=True)

        table_path = workspace.directory / "table.csv"
        table_path.write_text("width,valid_acc\n1,0.5\n2,0.6\n")
        task = {"kind": "table", "data": table_path}
        archwright.run({"space": {"kind": "choices"}, "task": task, "search": search}, name="table", debug=True)
        return workspace.sqlite_url


@pytest.mark.parametrize(
    ("options", "expected_error"),
    [
        ({"top": 0}, "top must be at least 1, got 0"),
        ({"seeds": -1}, "seeds must be at least 1, got -1"),
        ({"trials": [1, 7]}, "digits has no scored trial 7"),
        ({"grid": {"optimizer.lr": []}}, "optimizer.lr has none"),
        ({"grid": {"train_size": [10]}}, "train_size is fixed for the whole job"),
        ({"grid": {"batch_size": [8, 16]}, "seeds": 5001}, "10,002 runs, over the limit of 10,000"),
    ],
)
def test_train_rejects_an_invalid_option(store_url, options, expected_error):
    with pytest.raises(archwright.InputError, match=expected_error):
        archwright.train("digits", store=store_url, **options)


def test_train_rejects_a_task_without_a_model(store_url):
    with pytest.raises(archwright.InputError, match="a table task has no model"):
        archwright.train("table", store=store_url)


def test_train_defaults_to_twice_the_epochs_and_accepts_a_scalar_grid_value(store_url):
    result = archwright.train("digits", grid={"task.batch_size": 256}, store=store_url, debug=True)

    assert [finalist.changes for finalist in result.finalists.rows] == [{"epochs": 2, "batch_size": 256}]
