"""Whole searches through the command line, on the in-process backend."""

import json

import numpy as np
import pytest

import archwright
from archwright.controller.strategies.policy.parameter_server import Shard
from archwright.job.events import BatchProposed
from tests.helpers.audit import assert_job_invariants, load_shards
from tests.helpers.workspace import DEFAULT_CHOICES, count_finished_trials

pytestmark = pytest.mark.slow


def test_budget_is_exact_when_it_is_not_a_multiple_of_the_batch_size(workspace):
    cluster = {"shards": 2, "replicas": 3, "samples": 4}
    job_file = workspace.create_job(search={"strategy": "reinforce", "trials": 7}, cluster=cluster)
    workspace.invoke_cli("run", job_file, "--debug")
    assert_job_invariants("job", workspace.read_evaluation_log())
    assert len(workspace.read_evaluation_log()) == 7


def test_shards_apply_the_mean_of_the_accumulated_gradients_and_flush_the_remainder(workspace, monkeypatch):
    initial_weights = {}
    gradients = {}
    push_gradient = Shard.push_gradient

    def record_gradient(shard, gradient_slice):
        initial_weights.setdefault(shard, shard.pull_weights().weights)
        gradients.setdefault(shard, []).append(gradient_slice.gradient.copy())
        return push_gradient(shard, gradient_slice)

    monkeypatch.setattr(Shard, "push_gradient", record_gradient)
    search = {"strategy": "reinforce", "trials": 20, "controller": {"optimizer": {"name": "sgd", "lr": 0.5}}}
    job_file = workspace.create_job(search=search, cluster={"shards": 2, "samples": 4, "accumulate": 3})
    workspace.invoke_cli("run", job_file, "--debug")

    assert workspace.get_status()["controller"]["updates"] == 2
    for shard, stored_shard in zip(gradients, load_shards(), strict=True):
        assert len(gradients[shard]) == 5
        expected_step = -0.5 * (np.mean(gradients[shard][:3], axis=0) + np.mean(gradients[shard][3:], axis=0))
        assert np.abs(expected_step).max() > 1e-4
        step = stored_shard.pull_weights().weights - initial_weights[shard]
        np.testing.assert_allclose(step, expected_step, atol=1e-6)


def test_more_replicas_than_actors_all_propose(workspace):
    cluster = {"shards": 20, "replicas": 100, "samples": 1}
    search = {"strategy": "reinforce", "trials": 100, "controller": {"hidden": 4, "layers": 1}}
    workspace.invoke_cli("run", workspace.create_job(search=search, cluster=cluster), "--debug")
    assert_job_invariants("job", workspace.read_evaluation_log())
    assert {event.replica_index for event in workspace.read_events(BatchProposed)} == set(range(100))


@pytest.mark.parametrize("strategy", ["guided", "reinforce"])
def test_search_ends_when_the_space_is_exhausted(workspace, strategy):
    choices = {"x": [0, 1], "y": [0, 1], "z": [0, 1], "constant": ["value"]}
    job_file = workspace.create_job(choices=choices, search={"trials": 100, "strategy": strategy})
    result = workspace.invoke_cli("run", job_file, "--debug")
    assert (result.stdout + result.stderr).count("the space is exhausted") == 1
    architectures = [json.dumps(entry["architecture"]) for entry in workspace.read_evaluation_log()]
    assert len(architectures) == len(set(architectures)) == 8


def test_second_run_of_a_file_gets_a_numbered_name(workspace):
    job_file = workspace.create_job(search={"trials": 1, "strategy": "random"})
    for name in ("job", "job-2"):
        assert workspace.invoke_cli("run", job_file, "--debug").stderr.splitlines()[0].endswith(f"starting {name}")
    assert "job-2" in workspace.invoke_cli("export", "job", expected_exit_code=2).stderr


def test_guided_search_avoids_a_region_that_fails(workspace):
    job_file = workspace.create_job("assert architecture['z'] < 10; return architecture['x']", search={"trials": 40})
    workspace.invoke_cli("run", job_file, "--debug")
    late_states = [trial["state"] for trial in workspace.get_trials()[20:]]
    assert late_states.count("failed") <= 4  # A random search would fail in 10.


def test_guided_search_finishes_the_best_of_curves_that_start_slowly(workspace):
    body = """
        import math
        width = architecture["width"]
        for epoch in range(1, 25):
            score = (0.7 + 0.015 * width) * (1 - math.exp(-epoch / (0.5 + 0.3 * width)))
            trial.report(score)
        return score
    """
    workspace.invoke_cli("run", workspace.create_job(body, {"width": list(range(1, 17))}), "--debug")
    status = workspace.get_status()
    assert status["trials"]["pruned"] > 0
    assert status["best"]["score"] == pytest.approx(0.930, abs=0.0005)  # The final score of width 16.


def test_guided_search_concentrates_on_the_top_rows_of_a_real_table(workspace, data_directory):
    settings = {
        "space": {"kind": "choices"},
        "task": {"kind": "table", "data": str(data_directory / "tables" / "nats_tss_cifar100.csv")},
        "search": {"trials": 40},
        "cluster": {"shards": 2, "replicas": 2},
    }
    workspace.invoke_cli("run", workspace.write_job_file(settings), "--debug")
    # The trials differ between CPUs, since rounding breaks ties. The table's 80th percentile is 68.3.
    assert np.median([trial["score"] for trial in workspace.get_trials()[20:]]) > 68.3
    assert workspace.get_status()["controller"]["updates"] > 20  # About one for each result.


def test_job_fails_early_when_every_trial_raises_and_resumes_after_a_fix(workspace):
    job_file = workspace.create_job("return architecture['x'] / 0", search={"trials": 40, "strategy": "random"})
    workspace.invoke_cli("run", job_file, "--debug", expected_exit_code=1)
    status = workspace.get_status()
    assert status["state"] == "failed"
    assert 'job.py", line' in status["reason"]
    assert "ZeroDivisionError" in status["reason"]
    assert "worker.py" not in status["reason"]
    assert len(workspace.read_evaluation_log()) == 8

    workspace.create_job()
    workspace.invoke_cli("resume", "job", "--debug")
    assert count_finished_trials(workspace.get_status()) == 40


def test_early_stopping_does_not_hide_an_error_after_the_last_epoch(workspace):
    body = "for epoch in range(4): trial.report(architecture['x'] + epoch)"
    job_file = workspace.create_job(body, search={"trials": 12, "strategy": "random", "min_epochs": 1})
    assert "returned None" in workspace.invoke_cli("run", job_file, "--debug", expected_exit_code=1).stderr
    assert workspace.get_status()["state"] == "failed"


def test_invalid_input_found_by_a_worker_exits_with_2_and_deletes_the_job(workspace):
    override = "task.evaluate=job.py:evalute"
    result = workspace.invoke_cli("run", workspace.create_job(), "--set", override, "--debug", expected_exit_code=2)
    assert result.stderr.count("did you mean 'evaluate'") == 1
    assert "Traceback" not in result.stderr
    assert archwright.list_jobs() == []


def test_error_on_import_is_shown_with_its_traceback(workspace):
    job_file = workspace.create_job()
    (workspace.directory / "job.py").write_text("import not_installed")
    assert 'job.py", line 1' in workspace.invoke_cli("run", job_file, "--debug", expected_exit_code=1).stderr
    assert workspace.get_status()["reason"].endswith("No module named 'not_installed'")


def test_request_for_a_missing_gpu_exits_with_2(workspace, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    job_file = workspace.create_job(cluster={"gpus_per_worker": 1})
    assert "0 GPUs" in workspace.run_cli("run", job_file, "--debug", expected_exit_code=2).stderr


def create_job_with_limit(workspace, params_limit, choices=DEFAULT_CHOICES, **search):
    (workspace.directory / "costs.py").write_text(
        "def compute_costs(architecture): return dict(params=10 + 100 * (architecture['x'] + architecture['y']))"
    )
    task = {"costs": "costs.py:compute_costs"}
    return workspace.create_job(choices=choices, task=task, limits={"params": params_limit}, search=search)


def test_guided_search_uses_its_budget_when_the_limit_excludes_95_percent(workspace):
    job_file = create_job_with_limit(workspace, 510, trials=20)  # 21 of the 400 pairs of x and y are within it.
    workspace.invoke_cli("run", job_file, "--debug")
    architectures = [entry["architecture"] for entry in workspace.read_evaluation_log()]
    assert len(architectures) == 20
    assert max(architecture["x"] + architecture["y"] for architecture in architectures) <= 5


def test_limit_that_excludes_everything_fails_and_names_the_smallest_cost(workspace):
    job_file = create_job_with_limit(
        workspace, 5, DEFAULT_CHOICES | {"x": [0, 1, 2], "y": list(range(6))}, strategy="random"
    )
    result = workspace.invoke_cli("run", job_file, "--debug", expected_exit_code=1)
    assert "all 300 architectures tried are over the limits; the smallest has params 10 (limit 5)" in result.stderr
    assert workspace.read_evaluation_log() == []


def test_cost_penalty_prefers_a_smaller_model_with_a_lower_score(workspace):
    body = "return dict(score=100 + architecture['x'], size=1 + architecture['x'])"
    search = {"strategy": "random", "cost": {"metric": "size", "target": 1}}
    workspace.invoke_cli("run", workspace.create_job(body, {"x": [0, 1, 9]}, search=search), "--debug")
    best = workspace.get_status()["best"]
    assert best["architecture"] == {"x": 0}
    assert best["score"] == 100


def test_time_limit_ends_the_job_and_resume_can_raise_it(workspace):
    job_file = workspace.create_job("time.sleep(0.05); return 1", search={"strategy": "random", "trials": 2})
    workspace.invoke_cli("run", job_file, "--debug")
    assert "--trials or --hours" in workspace.invoke_cli("resume", "job", "--debug").stderr

    hours = (workspace.get_status()["seconds"] + 0.5) / 3600
    assert "time limit" in workspace.invoke_cli("resume", "job", "--trials", 5000, "--hours", hours, "--debug").stdout

    trial_budget = count_finished_trials(workspace.get_status()) + 6
    workspace.invoke_cli("resume", "job", "--hours", 1, "--trials", trial_budget, "--debug")
    assert count_finished_trials(workspace.get_status()) == trial_budget


def test_resume_rejects_a_budget_below_the_trial_count(workspace):
    workspace.invoke_cli("run", workspace.create_job(search={"strategy": "random", "trials": 5}), "--debug")
    message = workspace.invoke_cli("resume", "job", "--trials", 4, "--debug", expected_exit_code=2).stderr
    assert "at least 5" in message
    assert workspace.get_status()["trials"]["budget"] == 5


def test_resume_rejects_changed_code_unless_changes_are_accepted(workspace):
    workspace.invoke_cli("run", workspace.create_job(search={"strategy": "random", "trials": 3}), "--debug")
    workspace.create_job("return -1")
    result = workspace.invoke_cli("resume", "job", "--trials", 5, "--debug", expected_exit_code=2)
    assert "job.py changed" in result.stderr
    assert count_finished_trials(workspace.get_status()) == 3

    workspace.invoke_cli("resume", "job", "--accept-changes", "--debug")
    assert [trial["score"] for trial in workspace.get_trials()[3:]] == [-1, -1]
