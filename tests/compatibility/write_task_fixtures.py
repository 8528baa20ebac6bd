"""Write a stored job of each kind of task, with what the writing release reports about it as the expected values.

It uses only the public API, so it runs against any release. The files of a released format are never rewritten.
Those of format 1 were written from the repository's root with:

    git worktree add /tmp/release 722c544
    PYTHONPATH=/tmp/release:$PWD python -P -m tests.compatibility.write_task_fixtures OUTPUT_DIRECTORY
"""

import argparse
import dataclasses
import json
import os
import random
import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path
from typing import Any

import redis
from safetensors.numpy import load_file

import archwright
from tests.compatibility.model_outputs import compute_model_outputs
from tests.helpers.redis_server import RedisServer

JOB_DIRECTORY = Path("/tmp/archwright-fixture")
"""The journals record this path. Tests that need the files in it replace it with their own directory."""

_USER_CODE = """
import os
import signal
import time


def build(architecture, classes):
    from torch import nn

    width = architecture["width"]
    activation = {"relu": nn.ReLU, "tanh": nn.Tanh}[architecture["activation"]]
    return nn.Sequential(nn.Flatten(), nn.Linear(64, width), activation(), nn.Linear(width, classes))


def compute_costs(architecture):
    return {"params": 100 * (architecture["x"] + architecture["y"])}


def report_curve(architecture, trial):
    for epoch in range(1, 5):
        score = (architecture["x"] + architecture["y"] / 16) * epoch
        trial.report(score)
    return {"score": score, "note": "text"}


def fail(architecture, trial):
    outcome = architecture["outcome"]
    if outcome == "exception":
        raise RuntimeError("a bug in the user's code")
    if outcome == "timeout":
        time.sleep(999)
    if outcome == "crash":
        os.kill(os.getpid(), signal.SIGKILL)
    return float("nan") if outcome == "nan" else 1.0
"""
_RECURRENT_TASK = {"hidden": 4, "epochs": 2, "batch_size": 8, "precision": "float32"}
_CONTROLLER = {"hidden": 4}
_JOBS = {
    "text": {
        "space": {"kind": "cell"},
        "task": {"kind": "text", "data": "corpus.txt", "bptt": 8, **_RECURRENT_TASK},
        "search": {"trials": 2, "controller": _CONTROLLER},
    },
    "translation": {
        "space": {"kind": "cell"},
        "task": {"kind": "translation", "data": "parallel", "tied": False, **_RECURRENT_TASK},
        "search": {"trials": 2, "strategy": "evolution"},
    },
    "build": {
        "space": {"kind": "choices", "choices": {"width": [2, 3, 4, 64], "activation": ["relu", "tanh"]}},
        "task": {
            "kind": "images",
            "data": "digits",
            "build": "user_code.py:build",
            "epochs": 2,
            "whitening": "decorrelate",
        },
        "baselines": [{"width": 5, "activation": "relu"}],
        "limits": {"params": 1000},
        "search": {"trials": 2, "strategy": "random"},
    },
    "custom": {
        "space": {"kind": "choices", "choices": {"x": list(range(10)), "y": {"low": 0, "high": 9}}},
        "task": {"kind": "custom", "evaluate": "user_code.py:report_curve", "costs": "user_code.py:compute_costs"},
        "baselines": [{"x": 1, "y": 1}, {"x": 12, "y": 0}],
        "limits": {"params": 1000},
        "search": {"trials": 16, "strategy": "reinforce", "goal": "max", "controller": _CONTROLLER},
        "cluster": {"shards": 2, "samples": 4, "accumulate": 2},
    },
    "failures": {
        "space": {"kind": "choices", "choices": {"outcome": ["success", "exception", "nan", "timeout", "crash"]}},
        "task": {"kind": "custom", "evaluate": "user_code.py:fail", "timeout": 10},
        "search": {"strategy": "random", "goal": "max"},
    },
}
_TRAIN_ARGUMENTS = {
    "text": {"top": 1},
    "translation": {"top": 1},
    "build": {"top": 1, "grid": {"optimizer.lr": [0.05, 0.1]}},
}


def write_job_directory() -> None:
    """Write the user's code and a generated corpus to `JOB_DIRECTORY`, which must not exist."""
    (JOB_DIRECTORY / "parallel").mkdir(parents=True)
    (JOB_DIRECTORY / "user_code.py").write_text(_USER_CODE.lstrip())
    rng = random.Random(0)
    words = ["ant", "bee", "cat", "dog", "eel", "fox"]
    sentences = [" ".join(sorted(rng.choices(words, k=5))) + "\n" for _ in range(200)]
    corpus = "".join(sentences)
    (JOB_DIRECTORY / "corpus.txt").write_text(corpus)
    (JOB_DIRECTORY / "parallel" / "train.en").write_text(corpus)
    (JOB_DIRECTORY / "parallel" / "train.de").write_text(corpus.upper())


def run_jobs(store_url: str, expected_path: Path) -> None:
    """Run every job in a store, and write what this release reports about each to `expected_path`."""
    expected = {}
    for name, settings in _JOBS.items():
        archwright.run(settings, name=name, set={"cluster.workers": 1}, store=store_url)
        if name in _TRAIN_ARGUMENTS:
            archwright.train(name, epochs=3, store=store_url, **_TRAIN_ARGUMENTS[name])
        expected[name] = _describe_job(name, store_url)
    expected_path.write_text(json.dumps(expected) + "\n")


def _describe_job(name: str, store_url: str) -> dict[str, Any]:
    description = {
        "status": archwright.status(name, store=store_url),
        "result": dataclasses.asdict(archwright.result(name, store=store_url)),
        "ranked_ids": [trial.id for trial in archwright.trials(name, top=100, store=store_url)],
        "log_lines": list(archwright.logs(name, store=store_url)),
    }
    if name in _TRAIN_ARGUMENTS:
        with tempfile.TemporaryDirectory() as temp_directory:
            export_directory = archwright.export(name, temp_directory, store=store_url)
            description["model_outputs"] = compute_model_outputs(export_directory)
            description["weight_keys"] = sorted(load_file(export_directory / "model.safetensors"))
            description["labels"] = json.loads((export_directory / "labels.json").read_text())
    return description


def main() -> None:
    """Write both stores, their expected values and an archive of the job directory."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("output_directory", type=Path)
    output_directory = parser.parse_args().output_directory.resolve()
    output_directory.mkdir()
    write_job_directory()
    shutil.make_archive(str(output_directory / "job-directory"), "zip", JOB_DIRECTORY)
    os.chdir(JOB_DIRECTORY)  # Ray's workers import from the working directory, so it must not be the repository.
    with tempfile.TemporaryDirectory() as temp_directory, RedisServer(Path(temp_directory)) as server:
        run_jobs(f"sqlite:///{temp_directory}/jobs.db", output_directory / "expected-sqlite.json")
        with closing(sqlite3.connect(f"{temp_directory}/jobs.db")) as connection:
            connection.execute("VACUUM INTO ?", [str(output_directory / "jobs.db")])
        run_jobs(server.url, output_directory / "expected-redis.json")
        redis.Redis.from_url(server.url).save()
        shutil.copy(f"{temp_directory}/dump.rdb", output_directory / "jobs.rdb")
    shutil.rmtree(JOB_DIRECTORY)


if __name__ == "__main__":
    main()
