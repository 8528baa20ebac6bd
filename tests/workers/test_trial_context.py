import math
from types import SimpleNamespace

import numpy as np
import pytest

from archwright.workers import trial_context
from archwright.workers.messages import TrialSpec
from archwright.workers.trial_context import TrialContext, TrialFailedError, TrialPruned, validate_score


def create_trial(on_epoch=lambda report: False, **spec_fields):
    return TrialContext(TrialSpec(id=7, architecture={}, seed=11, **spec_fields), "cpu", on_epoch)


def test_trial_has_the_documented_attributes():
    trial = create_trial(curve=[0.1, 0.2], checkpoint=b"state")
    assert (trial.id, trial.seed, trial.device, trial.checkpoint, trial.epoch) == (7, 11, "cpu", b"state", 2)


def test_report_raises_an_error_that_except_exception_does_not_catch_when_pruned():
    trial = create_trial(lambda report: True)
    with pytest.raises(TrialPruned) as exception_info:
        trial.report(0.5)
    assert not isinstance(exception_info.value, Exception)


def test_report_always_sends_a_bytes_checkpoint():
    reports = []
    trial = create_trial(reports.append)
    trial.report(0.1, b"first")
    trial.report(0.2, b"second")
    assert [report.checkpoint for report in reports] == [b"first", b"second"]


def test_report_calls_a_checkpoint_function_every_30_seconds(monkeypatch):
    clock = SimpleNamespace(seconds=0)
    monkeypatch.setattr(trial_context, "time", SimpleNamespace(monotonic=lambda: clock.seconds))
    reports = []
    trial = create_trial(reports.append)

    for seconds in (29, 31, 60, 62):
        clock.seconds = seconds
        trial.report(0.5, lambda: b"state")

    assert [report.checkpoint for report in reports] == [None, b"state", None, b"state"]


def test_report_drops_an_oversized_checkpoint_with_a_warning(monkeypatch, caplog):
    monkeypatch.setattr(trial_context, "MAX_BLOB_BYTES", 2**20)
    reports = []
    create_trial(reports.append).report(0.5, bytes(2**20 + 1))
    assert reports[0].checkpoint is None
    assert caplog.messages == ["trial 7: a checkpoint over 1 MiB is not stored"]


def test_report_rejects_a_checkpoint_that_is_not_bytes():
    with pytest.raises(TypeError, match="must be bytes, not dict"):
        create_trial().report(0.5, {"epoch": 1})


def test_report_rejects_more_than_100000_epochs():
    trial = create_trial(curve=[0.5] * 99_999)
    trial.report(0.5)
    with pytest.raises(ValueError, match="at most 100,000 epochs"):
        trial.report(0.5)


@pytest.mark.parametrize("score", [2, np.float32(2), np.array(2)])
def test_validate_score_converts_numbers_to_float(score):
    assert repr(validate_score(score)) == "2.0"


@pytest.mark.parametrize("score", [math.nan, math.inf, "0.5", np.str_("0.5"), None, [0.5]])
def test_validate_score_rejects_anything_but_a_finite_number(score):
    with pytest.raises(TrialFailedError, match="the score is"):
        validate_score(score)
