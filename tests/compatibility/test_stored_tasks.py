"""The jobs that `write_task_fixtures` stored with release 0.1.0, compared with what that release reported."""

import dataclasses
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import archwright
from archwright.core.states import FailureKind
from archwright.storage.base import open_store
from tests.compatibility.store_copies import open_store_copy, replace_in_events
from tests.helpers.audit import assert_job_invariants, read_state

FIXTURE_DIRECTORY = Path(__file__).with_name("tasks-format-1")
RECORDED_JOB_DIRECTORY = "/tmp/archwright-fixture"
STORE_FILE_NAMES = {"sqlite": "jobs.db", "redis": "jobs.rdb"}
JOB_NAMES = ["text", "translation", "build", "custom", "failures"]


@pytest.fixture(params=list(STORE_FILE_NAMES))
def store_kind(request):
    return request.param


@pytest.fixture(autouse=True)
def job_directory(store_kind, tmp_path):
    """Open a copy of the store, whose jobs refer to a directory of this test that holds their code and data."""
    job_directory = tmp_path / "job"
    shutil.unpack_archive(FIXTURE_DIRECTORY / "job-directory.zip", job_directory)
    with open_store_copy(FIXTURE_DIRECTORY / STORE_FILE_NAMES[store_kind], tmp_path) as store_url:
        replace_in_events(store_url, RECORDED_JOB_DIRECTORY, str(job_directory))
        yield job_directory


@pytest.fixture
def expected_jobs(store_kind, job_directory):
    text = (FIXTURE_DIRECTORY / f"expected-{store_kind}.json").read_text()
    return json.loads(text.replace(RECORDED_JOB_DIRECTORY, str(job_directory)))


def filter_expected_keys(actual, expected):
    """Return `actual` without the dictionary keys, at any depth, that `expected` lacks. Later releases added those."""
    if isinstance(actual, dict) and isinstance(expected, dict):
        return {key: filter_expected_keys(value, expected[key]) for key, value in actual.items() if key in expected}
    if isinstance(actual, list) and isinstance(expected, list) and len(actual) == len(expected):
        return [filter_expected_keys(*pair) for pair in zip(actual, expected, strict=True)]
    return actual


def test_queries_return_what_the_release_returned(expected_jobs):
    assert [job["name"] for job in archwright.list_jobs()] == JOB_NAMES
    for name, expected in expected_jobs.items():
        assert filter_expected_keys(archwright.status(name), expected["status"]) == expected["status"]
        assert (
            filter_expected_keys(dataclasses.asdict(archwright.result(name)), expected["result"]) == expected["result"]
        )
        assert [trial.id for trial in archwright.trials(name, top=100)] == expected["ranked_ids"]
        assert list(archwright.logs(name)) == expected["log_lines"]


def test_migration_infers_each_failure_kind():
    trials = read_state("failures").trials.values()
    assert {trial.architecture["outcome"]: trial.failure_kind for trial in trials} == {
        "success": None,
        "exception": FailureKind.EXCEPTION,
        "nan": FailureKind.INVALID_RESULT,
        "timeout": FailureKind.TIMEOUT,
        "crash": FailureKind.WORKER_DIED,
    }


@pytest.mark.slow
def test_read_only_commands_load_neither_torch_nor_ray_nor_user_code(job_directory):
    marker_path = job_directory / "imported"
    (job_directory / "user_code.py").write_text(f"open({str(marker_path)!r}, 'w')")
    calls = [["--help"], ["list"], *([command, name] for command in ("status", "logs", "trials") for name in JOB_NAMES)]
    code = f"""
import sys
from archwright.cli.app import app
for arguments in {calls}:
    app(arguments, standalone_mode=False)
print([name for name in ("torch", "ray") if name in sys.modules])
"""
    output = subprocess.check_output([sys.executable, "-P", "-c", code], cwd=job_directory, text=True)
    assert output.splitlines()[-1] == "[]"
    assert not marker_path.exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("store_kind", "name"),
    [("sqlite", "text"), ("redis", "translation"), ("sqlite", "build"), ("redis", "custom"), ("sqlite", "failures")],
)
def test_report_needs_no_job_directory(name, job_directory, expected_jobs, tmp_path):
    shutil.rmtree(job_directory)
    html = archwright.report(name, tmp_path / "report.html").read_text()
    assert f"Best architecture: trial {expected_jobs[name]['status']['best']['id']}<" in html
    assert ("Finalists</h2>" in html) == (expected_jobs[name]["status"]["train"] is not None)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("store_kind", "name"), [("sqlite", "text"), ("redis", "text"), ("redis", "translation"), ("sqlite", "build")]
)
def test_exported_model_has_the_outputs_and_weight_keys_of_the_release(name, expected_jobs, tmp_path):
    from safetensors.numpy import load_file

    from tests.compatibility.model_outputs import compute_model_outputs

    expected = expected_jobs[name]
    output_directory = archwright.export(name, tmp_path / "model")
    assert sorted(load_file(output_directory / "model.safetensors")) == expected["weight_keys"]
    assert json.loads((output_directory / "labels.json").read_text()) == expected["labels"]
    outputs = compute_model_outputs(output_directory)
    assert outputs.keys() == expected["model_outputs"].keys()
    for key, expected_values in expected["model_outputs"].items():
        assert outputs[key] == pytest.approx(expected_values, abs=1e-4), key


@pytest.mark.slow
@pytest.mark.parametrize("name", ["text", "translation", "build", "custom"])
def test_resume_appends_to_the_journal_and_keeps_the_results(name, expected_jobs):
    expected = expected_jobs[name]
    earlier_events = open_store().read_events(name)
    result = archwright.resume(name, trials=expected["status"]["trials"]["budget"] + 2, debug=True)

    assert result.state == "finished"
    assert archwright.status(name)["trials"]["failed"] == 0
    assert open_store().read_events(name)[: len(earlier_events)] == earlier_events
    earlier_results = [(trial["id"], trial["score"]) for trial in expected["result"]["trials"]]
    assert_job_invariants(name, evaluations=[], earlier_results=earlier_results)
    expected_finalists = expected["result"]["finalists"]
    assert filter_expected_keys(dataclasses.asdict(result)["finalists"], expected_finalists) == expected_finalists


@pytest.mark.slow
@pytest.mark.parametrize(("store_kind", "name"), [("sqlite", "text"), ("redis", "translation")])
def test_train_repeats_the_scores_of_the_release(name, expected_jobs):
    archwright.train(name, top=1, epochs=3, debug=True)
    expected_summary = expected_jobs[name]["status"]["train"]
    assert archwright.status(name)["train"] == pytest.approx(expected_summary, rel=0.01)
