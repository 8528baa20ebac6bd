"""`check`: its output, and the errors that it finds before a search."""

import json
import sys

import pytest

import archwright
from archwright.search_spaces.cell.architecture import PREDEFINED_CELLS
from archwright.workers.tasks.language_modeling.settings import TextSettings

DATA_DEPENDENT_MODEL = """
from torch import nn

class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.head = nn.Linear(64, 10)

    def forward(self, images):
        return self.head(images.flatten(1)) * (2 if images.sum() > 0 else 1)

def build(architecture):
    return Network()
"""


@pytest.fixture
def table_job(tmp_path):
    (tmp_path / "table.csv").write_text("width,valid_acc,params\n1,0.5,10\n2,0.6,20\n")
    return {"space": {"kind": "choices"}, "task": {"kind": "table", "data": tmp_path / "table.csv"}}


@pytest.mark.slow
def test_check_json_has_the_documented_keys_and_describes_the_data(workspace):
    space = {"kind": "conv", "layers": 1, "heights": [1], "widths": [1], "filters": [4, 8]}
    job_file = workspace.write_job_file({"space": space, "task": {"kind": "images", "data": "digits"}})

    fields = json.loads(workspace.invoke_cli("check", job_file, "--json").stdout)

    data_fields = fields.pop("data")
    assert "images" in data_fields.pop("description")
    assert data_fields == {
        "target": "multiclass",
        "classes": list("0123456789"),
        "shape": [1, 8, 8],
        "splits": {"train": 1797 - 359 - 179, "valid": 359, "test": 179},  # 20% and 10% of 1,797 images.
        "ignored": 0,
    }
    assert (fields.pop("goal"), fields.pop("metric"), fields.pop("space")) == ("max", "accuracy", "conv")
    assert set(fields) == {"architectures", "decisions", "sample", "limits", "trials", "workers", "seconds"}


def test_check_counts_the_samples_within_the_limits(table_job):
    assert archwright.check(table_job, set={"limits.params": 10}).limits == "1 of 2 random networks are within them"


def test_check_rejects_limits_that_exclude_every_sample(table_job):
    with pytest.raises(archwright.InputError, match=r"^0 of 2 .* the smallest has params 10 \(limit 9\)"):
        archwright.check(table_job, set={"limits.params": 9})


@pytest.mark.slow
def test_check_rejects_a_model_that_cannot_be_exported(tmp_path):
    (tmp_path / "checked_model.py").write_text(DATA_DEPENDENT_MODEL)
    task = {"kind": "images", "data": "digits", "build": f"{tmp_path}/checked_model.py:build", "train_size": 64}

    with pytest.raises(archwright.InputError, match="`export` would fail after the search"):
        archwright.check({"space": {"kind": "choices", "choices": {"lr": [0.01]}}, "task": task})

    assert "checked_model" not in sys.modules


@pytest.mark.slow
def test_trial_estimate_includes_the_validation_time(tmp_path, monkeypatch):
    from tests.helpers.training import create_worker  # Imports torch.

    corpus_path = tmp_path / "story.txt"
    corpus_path.write_text("a b c d\n" * 20_000)
    monkeypatch.setattr("time.perf_counter", iter(range(1000)).__next__)  # Each timed interval takes one second.

    def estimate_trial_seconds(valid_size):
        settings = TextSettings(kind="text", data=str(corpus_path), hidden=4, train_size=3000, valid_size=valid_size)
        return create_worker(settings).task.estimate_trial_seconds(PREDEFINED_CELLS["lstm"])

    assert 3 < estimate_trial_seconds(valid_size=30_000) / estimate_trial_seconds(valid_size=10) < 11
