import io
import os
import pdb
from bdb import BdbQuit

import pytest
import torch

from archwright.core.states import FailureKind, TrialState
from archwright.workers.config import Limits
from archwright.workers.messages import TrialMode
from archwright.workers.worker import Worker, configure_thread_environment, is_interrupt
from tests.helpers.training import (
    SMALL_NETWORK,
    create_conv_layer,
    create_custom_settings,
    create_default_space_settings,
    create_digits_settings,
    create_worker,
    run_trial,
)


def create_raising_callback(error):
    def raise_error(report):
        raise error

    return raise_error


@pytest.fixture
def reporting_settings(tmp_path):
    """A custom task with 100 parameters, which reports the scores 1 and 2 and returns 3."""
    return create_custom_settings(tmp_path, "trial.report(1)\ntrial.report(2)\nreturn 3", costs={"params": 100})


def test_trial_does_not_depend_on_earlier_trials():
    worker = create_worker(create_digits_settings(epochs=1))
    first_result = run_trial(worker, SMALL_NETWORK)
    run_trial(worker, {"layers": [create_conv_layer(4)]})

    repeated_result = run_trial(worker, SMALL_NETWORK)

    assert first_result.state is TrialState.DONE
    assert repeated_result.weights == first_result.weights


def test_trial_seeds_python_numpy_and_torch(tmp_path):
    body = """
        import random, numpy, torch
        return {"score": 0, "samples": [random.random(), numpy.random.rand(), torch.rand(1).item()]}
    """
    result = run_trial(create_worker(create_custom_settings(tmp_path, body)), {})
    # The first value of each random number generator with seed 0.
    assert result.metrics["samples"] == pytest.approx([0.844422, 0.548814, 0.496257], abs=1e-6)


def test_epoch_reports_and_result_include_the_costs(reporting_settings):
    reports = []
    result = run_trial(create_worker(reporting_settings, limits=Limits(params=400)), {}, reports.append)
    assert [report.costs for report in reports] == [{"params": 100}, {"params": 100}]
    assert result.metrics == {"params": 100}
    assert result.constraint_ratio == 0.25


def test_pruned_trial_has_its_last_reported_score(reporting_settings):
    result = run_trial(create_worker(reporting_settings), {}, lambda report: report.score == 2)
    assert result.state is TrialState.PRUNED
    assert result.score == 2


# `SMALL_NETWORK` has 2,682 parameters.
@pytest.mark.parametrize("limit", [{"params": 2681}, {"flops": 1000}, {"latency_ms": 1e-4}])
def test_architecture_over_a_limit_is_rejected_without_training(limit):
    reports = []
    result = run_trial(create_worker(create_digits_settings(), limits=Limits(**limit)), SMALL_NETWORK, reports.append)
    assert result.state is TrialState.REJECTED
    assert result.constraint_ratio > 1
    assert reports == []


def test_architecture_over_a_limit_is_trained_if_constraints_are_not_enforced(reporting_settings):
    result = run_trial(create_worker(reporting_settings, limits=Limits(params=50)), {}, enforce_constraints=False)
    assert result.state is TrialState.DONE
    assert result.constraint_ratio == 2


def test_limit_on_an_unknown_cost_fails_the_trial(reporting_settings):
    result = run_trial(create_worker(reporting_settings, limits=Limits(flops=50)), {})
    assert result.state is TrialState.FAILED
    assert "limits.flops is set, but the architecture's costs have no flops" in result.error


@pytest.mark.parametrize(
    ("body", "expected_kind", "expected_text"),
    [
        ("return 1 / 0", FailureKind.EXCEPTION, "ZeroDivisionError"),
        ("raise SystemExit(3)", FailureKind.EXCEPTION, "SystemExit"),
        ("return {'score': 1, 'notes': 'x' * 10**6}", FailureKind.EXCEPTION, "the limit is 65,536"),
        ("return float('nan')", FailureKind.INVALID_RESULT, "the score is nan"),
        ("trial.report('0.5')", FailureKind.INVALID_RESULT, "not a number"),
    ],
)
def test_failed_trial_has_a_failure_kind_and_keeps_its_costs(tmp_path, body, expected_kind, expected_text):
    result = run_trial(create_worker(create_custom_settings(tmp_path, body, costs={"params": 100})), {})
    assert result.state is TrialState.FAILED
    assert result.failure_kind is expected_kind
    assert expected_text in result.error
    assert result.metrics == {"params": 100}


def test_metrics_are_converted_to_json_values(tmp_path):
    body = """
        import pathlib, torch
        return {"score": 1, "tensor": torch.ones(2), "nan": float("nan"), "path": pathlib.Path("model.pt")}
    """
    result = run_trial(create_worker(create_custom_settings(tmp_path, body)), {})
    assert result.metrics == {"tensor": [1, 1], "nan": None, "path": "model.pt"}


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB"), False),
        (RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"), False),
        (ValueError("this model needs CUDA"), False),
        (RuntimeError("CUDA error: device-side assert triggered"), True),
        (RuntimeError("cuDNN error: CUDNN_STATUS_EXECUTION_FAILED"), True),
    ],
)
def test_worker_requires_a_restart_only_after_a_device_fault(reporting_settings, error, expected):
    result = run_trial(create_worker(reporting_settings), {}, create_raising_callback(error))
    assert result.state is TrialState.FAILED
    assert result.requires_restart is expected


@pytest.mark.parametrize("error_class", [KeyboardInterrupt, BdbQuit])
def test_interrupt_fails_the_trial_by_default(reporting_settings, error_class):
    result = run_trial(create_worker(reporting_settings), {}, create_raising_callback(error_class()))
    assert result.failure_kind is FailureKind.EXCEPTION


@pytest.mark.parametrize("error_class", [KeyboardInterrupt, BdbQuit])
def test_interrupt_propagates_if_requested(reporting_settings, error_class):
    space_settings = create_default_space_settings(reporting_settings)
    dataset = reporting_settings.read_data(0)
    worker = Worker(reporting_settings, space_settings, Limits(), dataset, "cpu", propagate_interrupts=True)
    with pytest.raises(error_class):
        run_trial(worker, {}, create_raising_callback(error_class()))


def test_is_interrupt_is_true_when_the_debugger_quits(monkeypatch):
    debugger = pdb.Pdb(stdin=io.StringIO(), stdout=io.StringIO(), nosigint=True, readrc=False, mode="inline")
    monkeypatch.setattr("builtins.input", lambda prompt: "y")  # Confirms the `quit` command.
    with pytest.raises(SystemExit) as exception_info:
        debugger.do_quit("")
    assert is_interrupt(exception_info.value)


def test_is_interrupt_is_false_when_other_code_exits():
    with pytest.raises(SystemExit) as exception_info:
        raise SystemExit(1)
    assert not is_interrupt(exception_info.value)


def test_test_mode_scores_the_weights_without_training():
    worker = create_worker(create_digits_settings(epochs=1), include_test_split=True)
    weights = run_trial(worker, SMALL_NETWORK).weights
    reports = []

    result = run_trial(worker, SMALL_NETWORK, reports.append, mode=TrialMode.TEST, test_weights=weights)

    model = worker.task.restore_model(SMALL_NETWORK, weights)
    assert result.metrics["loss"] == worker.task.score_model(model, "test").metrics["loss"]
    assert reports == []


def test_test_mode_without_weights_fails_instead_of_training(reporting_settings):
    result = run_trial(create_worker(reporting_settings), {}, mode=TrialMode.TEST)
    assert result.failure_kind is FailureKind.INVALID_RESULT
    assert result.score is None


def test_worker_does_not_change_the_environment(reporting_settings, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS")
    original_environment = dict(os.environ)
    run_trial(create_worker(reporting_settings), {})
    assert os.environ == original_environment


def test_configure_thread_environment_sizes_the_thread_pools():
    configure_thread_environment(3)
    assert os.environ["OMP_NUM_THREADS"] == "3"
    assert os.environ["MKL_NUM_THREADS"] == "3"
