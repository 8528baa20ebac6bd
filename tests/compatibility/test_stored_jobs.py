"""The image searches that `write_search_fixtures` stored with earlier releases must open, report and resume."""

import io
import json
from pathlib import Path

import pytest

import archwright
from archwright.job.events import TrialStarted
from tests.compatibility.store_copies import open_store_copy
from tests.helpers.audit import assert_job_invariants

FIXTURE_PATHS = [Path(__file__).with_name(name) for name in ("format-1.db", "format-1.rdb")]
# From the summary that release 0.1.0 stored in both files.
BEST_SCORE = 0.8050139275766016
TEST_SCORE = 0.6480446927374302
INTERRUPTED_TRIAL_BUDGET = 16


@pytest.fixture(params=FIXTURE_PATHS, ids=lambda path: path.name, autouse=True)
def stored_jobs(request, tmp_path):
    with open_store_copy(request.param, tmp_path):
        yield


def test_list_jobs_shows_the_stored_states():
    states = {job["name"]: job["state"] for job in archwright.list_jobs()}
    assert states == {"finished": "finished", "interrupted": "lost"}


def test_result_has_the_stored_scores():
    result = archwright.result("finished")
    assert len(result.trials) == 4
    assert result.best.score == BEST_SCORE
    assert result.finalists.rows[0].test_score == TEST_SCORE


def test_trials_output_loads_into_pandas(workspace):
    import pandas

    for output_format, read_table in (("csv", pandas.read_csv), ("json", pandas.read_json)):
        output = workspace.invoke_cli("trials", "finished", "--format", output_format, "--top", 2).stdout
        table = read_table(io.StringIO(output))
        assert len(table) == 2
        assert table.score[0] == pytest.approx(BEST_SCORE)
    assert json.dumps(table.architecture[0]) == json.dumps(archwright.status("finished")["best"]["architecture"])


def test_invalid_calls_exit_with_2_and_one_line(workspace):
    calls = {
        "did you mean 'finished'": ["status", "finishd"],
        "'finished'": ["run", workspace.create_job(), "--name", "finished"],
        "No such file": ["run", "absent.yaml"],
        "workers must be": ["scale", "finished", "--workers", -1],
        "optimizer.rate: unknown key": ["train", "finished", "--grid", "optimizer.rate=1,2"],
    }
    for expected_message, arguments in calls.items():
        [line] = workspace.invoke_cli(*arguments, expected_exit_code=2).stderr.splitlines()
        assert expected_message in line
    assert archwright.status("finished")["state"] == "finished"


@pytest.mark.slow
def test_interrupted_job_resumes_without_training_a_finished_trial_again(workspace):
    earlier_trials = archwright.trials("interrupted")
    earlier_start_count = len(workspace.read_events(TrialStarted, "interrupted"))
    archwright.resume("interrupted", debug=True)
    assert_job_invariants("interrupted", [], [(trial.id, trial.score) for trial in earlier_trials])
    started_ids = [event.trial_id for event in workspace.read_events(TrialStarted, "interrupted")[earlier_start_count:]]
    assert started_ids == list(range(len(earlier_trials) + 1, INTERRUPTED_TRIAL_BUDGET + 1))


@pytest.mark.slow
def test_exported_model_classifies_the_digits(tmp_path):
    import onnxruntime
    from sklearn.datasets import load_digits

    digits = load_digits()
    pixels = (digits.images[:, None] * (255 / 16)).astype("float32")  # The source values range from 0 to 16.
    session = onnxruntime.InferenceSession(archwright.export("finished", tmp_path / "model") / "model.onnx")
    [scores] = session.run(None, {"pixels": pixels})
    assert (scores.argmax(axis=1) == digits.target).mean() == pytest.approx(TEST_SCORE, abs=0.05)
