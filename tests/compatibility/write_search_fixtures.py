"""Write a finished and an interrupted image search to format-N.db and format-N.rdb, where N is the store format.

Run `python -m tests.compatibility.write_search_fixtures` when a format is released. Existing files are never rewritten.
"""

import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import redis

import archwright
from archwright.storage.base import STORE_FORMAT
from tests.helpers.redis_server import RedisServer
from tests.helpers.workspace import Workspace, count_finished_trials, find_child_processes

_OUTPUT_STEM = Path(__file__).resolve().with_name(f"format-{STORE_FORMAT}")
_SETTINGS = {
    "space": {"kind": "conv", "layers": 2, "heights": [1, 3], "widths": [3], "filters": [4, 8]},
    "task": {"kind": "images", "data": "digits", "epochs": 4},
    "search": {"trials": 4, "controller": {"hidden": 4}},
    "cluster": {"shards": 2, "samples": 2, "workers": 1},
}


def run_jobs(workspace: Workspace, store_url: str) -> None:
    """Run and retrain the job `finished`, and kill the driver of the job `interrupted` during its search."""
    os.environ["ARCHWRIGHT_STORE"] = store_url
    archwright.run(_SETTINGS, name="finished")
    archwright.train("finished", top=1, epochs=2)

    overrides = {"search.strategy": "reinforce", "search.trials": 16}
    code = f"import archwright; archwright.run({_SETTINGS}, name='interrupted', set={overrides})"
    with subprocess.Popen([sys.executable, "-c", code], stderr=subprocess.DEVNULL) as process:
        workspace.wait_for_status(
            lambda status: count_finished_trials(status) >= 5 and status["controller"]["updates"] > 0, "interrupted"
        )
        find_child_processes(process.pid, "cluster.driver")[0].kill()


def main() -> None:
    """Write both stores."""
    os.chdir("/")  # A job records its working directory, and every machine has this one.
    with tempfile.TemporaryDirectory() as temp_directory, RedisServer(Path(temp_directory)) as server:
        workspace = Workspace(Path(temp_directory))
        run_jobs(workspace, f"sqlite:///{temp_directory}/jobs.db")
        with closing(sqlite3.connect(f"{temp_directory}/jobs.db")) as connection:
            connection.execute("VACUUM INTO ?", [f"{_OUTPUT_STEM}.db"])  # This fails if the file exists.
        run_jobs(workspace, server.url)
        redis.Redis.from_url(server.url).save()
        shutil.copy(f"{temp_directory}/dump.rdb", f"{_OUTPUT_STEM}.rdb")


if __name__ == "__main__":
    main()
