"""User code is imported and run as a script would be."""

import os
import sys

import pytest

from archwright import InputError
from archwright.config.loader import load_job
from archwright.core.user_code import load_reference, unload_user_code
from archwright.workers.data.dataset import Dataset
from archwright.workers.messages import EpochReport, TrialSpec
from archwright.workers.worker_session import WorkerSession
from tests.helpers.files import write_files

START_METHODS = ["fork", "forkserver", "spawn"]

SCRIPT_SOURCE = """
import argparse, multiprocessing, signal, sys

argparse.ArgumentParser().parse_args()

def square(value):
    return value * value

def evaluate(architecture, trial):
    argparse.ArgumentParser().parse_args()
    assert sys.argv == [__file__]
    received_signals = []
    signal.signal(signal.SIGTERM, lambda signal_number, frame: received_signals.append(signal_number))
    signal.raise_signal(signal.SIGTERM)
    assert received_signals == [signal.SIGTERM]
    # A forked pool worker would inherit the handler, and then ignore the SIGTERM that terminates the pool.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    assert signal.alarm(1000) == 0, "an earlier trial's alarm is still set"
    trial.report(0)
    with multiprocessing.get_context(architecture["start_method"]).Pool(1) as pool:
        return sum(pool.map(square, [1, 2]))
"""

NOTEBOOK_SOURCE = """
from torch.utils.data import DataLoader, Dataset

class Squares(Dataset):
    def __len__(self):
        return 4

    def __getitem__(self, index):
        return index * index

def evaluate(architecture, trial):
    return sum(DataLoader(Squares(), num_workers=1, multiprocessing_context=architecture["start_method"])).item()
"""


@pytest.mark.parametrize(
    ("sources", "job_directory", "script"),
    [
        ({"src/__init__.py": "", "src/train.py": "from src.helper import VALUE"}, ".", "src/train.py"),
        ({"src/__init__.py": "", "src/train.py": "from .helper import VALUE"}, "src", "train.py"),
        ({"src/train.py": "from src.helper import VALUE"}, ".", "src/train.py"),
        ({"src/train.py": "from .helper import VALUE"}, ".", "src/train.py"),
        ({"src/train.py": "from helper import VALUE"}, ".", "src/train.py"),
        ({"search.py": "raise SystemExit", "search/train.py": "VALUE = 7"}, ".", "search/train.py"),
        ({"configs/job.yaml": "", "train.py": "from src.helper import VALUE"}, "configs", "../train.py"),
        # The file must import the standard library's `signal`, in which SIGKILL is 9, and not itself.
        ({"signal.py": "import signal\nVALUE = signal.SIGKILL - 2"}, ".", "signal.py"),
    ],
)
def test_load_reference_resolves_imports_as_python_does(tmp_path, sources, job_directory, script):
    write_files(tmp_path, sources | {"src/helper.py": "VALUE = 7"})
    assert load_reference(f"{script}:VALUE", tmp_path / job_directory) == 7


def test_load_reference_imports_a_file_once(tmp_path, monkeypatch):
    write_files(tmp_path, {"signal.py": "VALUE = object()"})
    monkeypatch.chdir(tmp_path)
    assert load_reference("signal.py:VALUE") is load_reference(f"{tmp_path}/signal.py:VALUE")


def test_load_reference_suggests_a_similar_name(tmp_path):
    write_files(tmp_path, {"train.py": "def evaluate(): pass"})
    with pytest.raises(InputError, match=r"^train\.py has no 'evalute'; did you mean 'evaluate'\?$"):
        load_reference("train.py:evalute", tmp_path)


def test_unload_user_code_makes_an_edit_visible_even_with_the_same_size_and_mtime(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    write_files(tmp_path, {"train.py": "from namespace import helper\nVALUE = helper.VALUE"})
    for value in (1, 2):
        write_files(tmp_path, {"namespace/helper.py": f"VALUE = {value}"})
        os.utime(tmp_path / "namespace/helper.py", (0, 0))
        assert load_reference("train.py:VALUE", tmp_path) == value
        unload_user_code()


def test_unload_user_code_lets_a_regular_package_replace_a_namespace_package(tmp_path):
    source = "from package import helper\nVALUE = helper.VALUE"
    write_files(tmp_path / "first", {"train.py": source, "package/helper.py": "VALUE = 1"})
    write_files(tmp_path / "second", {"train.py": source, "package/helper.py": "VALUE = 2", "package/__init__.py": ""})
    assert load_reference("train.py:VALUE", tmp_path / "first") == 1
    unload_user_code()
    assert load_reference("train.py:VALUE", tmp_path / "second") == 2


def test_unload_user_code_restores_sys_path_and_keeps_the_callers_modules(tmp_path, monkeypatch):
    write_files(tmp_path, {"train.py": "from helper import VALUE", "helper.py": "VALUE = 7"})
    monkeypatch.syspath_prepend(tmp_path)
    import helper

    original_paths = list(sys.path)
    load_reference("train.py:VALUE", tmp_path)
    unload_user_code()
    assert sys.path == original_paths
    assert "train" not in sys.modules
    assert sys.modules.pop("helper") is helper


def start_session(evaluate):
    """Return a worker session for a custom task, configured as in a job on Ray."""
    space = {"kind": "choices", "choices": {"start_method": START_METHODS}}
    job = load_job({"space": space, "task": {"kind": "custom", "evaluate": evaluate}, "search": {"goal": "max"}}).job
    return WorkerSession(job.task, job.space, job.limits, Dataset(), device="cpu")


def run_trial(session, start_method):
    response = session.start_trial(TrialSpec(id=1, architecture={"start_method": start_method}, seed=0))
    while isinstance(response, EpochReport):
        response = session.continue_trial(should_prune=False)
    assert response.error is None
    return response.score


@pytest.mark.slow
def test_evaluate_has_its_own_arguments_signal_handlers_and_multiprocessing(tmp_path):
    write_files(tmp_path, {"train.py": SCRIPT_SOURCE})
    session = start_session(f"{tmp_path}/train.py:evaluate")
    for start_method in START_METHODS:
        assert run_trial(session, start_method) == 1 + 4


@pytest.mark.slow
def test_evaluate_from_a_notebook_uses_its_own_dataset_class_in_data_loader_workers():
    namespace = {"__name__": "__main__"}
    exec(NOTEBOOK_SOURCE, namespace)
    assert run_trial(start_session(namespace["evaluate"]), "spawn") == 0 + 1 + 4 + 9
