import os

import pytest

from archwright.core.errors import ChildProcessDiedError
from archwright.core.states import TrialState
from archwright.workers.config import Limits
from archwright.workers.messages import EpochReport, TrialSpec
from archwright.workers.worker_session import WorkerSession
from tests.helpers.training import (
    SMALL_NETWORK,
    create_custom_settings,
    create_default_space_settings,
    create_digits_settings,
)


def create_session(settings):
    return WorkerSession(settings, create_default_space_settings(settings), Limits(), settings.read_data(0), "cpu")


def test_session_returns_each_epoch_and_then_the_result():
    session = create_session(create_digits_settings(epochs=2))

    first_report = session.start_trial(TrialSpec(id=1, architecture=SMALL_NETWORK, seed=0))
    second_report = session.continue_trial(should_prune=False)
    result = session.continue_trial(should_prune=False)

    assert isinstance(first_report, EpochReport)
    assert result.state is TrialState.DONE
    assert result.score == second_report.score


def test_session_prunes_the_trial_at_the_current_epoch():
    session = create_session(create_digits_settings(epochs=3))
    report = session.start_trial(TrialSpec(id=1, architecture=SMALL_NETWORK, seed=0))

    result = session.continue_trial(should_prune=True)

    assert result.state is TrialState.PRUNED
    assert result.score == report.score
    assert result.weights is None


@pytest.mark.slow
def test_session_runs_a_custom_task_like_a_script_until_its_process_exits(tmp_path):
    body = """
        import os, signal, threading
        if trial.id == 3:
            os._exit(1)
        return {
            "score": 0,
            "pid": os.getpid(),
            "is_main_thread": threading.current_thread() is threading.main_thread(),
            "pending_alarm_seconds": signal.alarm(600),
        }
    """
    session = create_session(create_custom_settings(tmp_path, body))

    session.start_trial(TrialSpec(id=1, architecture={}, seed=0))
    metrics = session.start_trial(TrialSpec(id=2, architecture={}, seed=0)).metrics
    with pytest.raises(ChildProcessDiedError):
        session.start_trial(TrialSpec(id=3, architecture={}, seed=0))

    assert metrics["pid"] != os.getpid()
    assert metrics["is_main_thread"]
    assert metrics["pending_alarm_seconds"] == 0
