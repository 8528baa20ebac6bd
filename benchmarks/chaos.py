"""Send SIGKILL to each component of a job at seeded random times, and check that it runs exactly `search.trials`."""

import argparse
import os
import random
import statistics
import tempfile
import time
from abc import abstractmethod
from collections import defaultdict
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import ClassVar, Self, override

import psutil

import archwright
from archwright.job.events import BatchProposed, TrialFinished
from tests.helpers.audit import assert_job_invariants
from tests.helpers.ray_cluster import RayCluster
from tests.helpers.redis_server import RedisServer
from tests.helpers.waiting import wait_until
from tests.helpers.workspace import Workspace, count_finished_trials, find_child_processes

_ACTOR_CLASS_NAMES = {"worker": "WorkerActor", "shard": "ShardActor", "replica": "ReplicaActor"}
_TRIALS_PER_KILL = 60
_WORKER_COUNT = 2
_WARMUP_TRIAL_COUNT = 8
_LOCAL_KILL_PERCENT = 40
# Trials are slow while the marker file exists, so that the job is still running at the last kill.
_SLOW_TRIALS_MARKER = "slow_trials"
_EVALUATE_BODY = f"""
start_time = time.time()
if (DIRECTORY / "{_SLOW_TRIALS_MARKER}").exists():
    time.sleep(0.25)
return dict(score=architecture["x"], start_time=start_time)
"""


class Deployment(ExitStack):
    """A way to run a job, and a context manager for the servers that it needs.

    Attributes:
        fault_targets: The components that `kill_component` accepts.
    """

    description: ClassVar[str]
    fault_targets: ClassVar[tuple[str, ...]]

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.workspace = workspace

    @abstractmethod
    def start_job(self, job_file: str) -> None:
        """Start the job in the background."""

    @abstractmethod
    def kill_component(self, target: str, rng: random.Random) -> None:
        """Kill a random instance of `target`, and restart it if the job doesn't do that itself."""


class LocalDeployment(Deployment):
    """`run` with SQLite."""

    description = "run with SQLite"
    fault_targets = (*_ACTOR_CLASS_NAMES, "driver")

    @override
    def start_job(self, job_file: str) -> None:
        self._cli_process = self.workspace.start_cli("run", job_file)

    @override
    def kill_component(self, target: str, rng: random.Random) -> None:
        if target == "driver":
            find_child_processes(self._cli_process.pid, "cluster.driver")[0].kill()
            self._cli_process = self.workspace.start_cli("resume", "job")
        else:
            _kill_actor(self._cli_process.pid, target, rng)


class ClusterDeployment(Deployment):
    """`submit` with Redis, to a head node and a node for each worker.

    Entering it sets ARCHWRIGHT_STORE and RAY_AUTH_TOKEN in `os.environ`.
    """

    description = "submit with Redis"
    fault_targets = (*_ACTOR_CLASS_NAMES, "driver", "node", "redis")

    @override
    def __enter__(self) -> Self:
        self._redis_server = self.enter_context(RedisServer(self.workspace.directory / ".redis"))
        self._cluster = self.enter_context(RayCluster())
        self._node_ids = [self._cluster.add_node(cpus=1) for _ in range(_WORKER_COUNT)]
        os.environ.update(ARCHWRIGHT_STORE=self._redis_server.url, RAY_AUTH_TOKEN=self._cluster.token)
        return self

    @override
    def start_job(self, job_file: str) -> None:
        self.workspace.invoke_cli("submit", job_file, "--address", self._cluster.address)

    @override
    def kill_component(self, target: str, rng: random.Random) -> None:
        if target == "redis":
            self._redis_server.kill()
            self._redis_server.start()
        elif target == "node":
            self._cluster.kill_node(self._node_ids.pop(rng.randrange(_WORKER_COUNT)))
            self._node_ids.append(self._cluster.add_node(cpus=1))
        elif target == "driver":
            find_child_processes(self._cluster.pid, "archwright.cluster.launch.entry")[-1].kill()
            self.workspace.invoke_cli("resume", "job")
        else:
            _kill_actor(self._cluster.pid, target, rng)


def _kill_actor(ancestor_pid: int, target: str, rng: random.Random) -> None:
    processes = wait_until(lambda: find_child_processes(ancestor_pid, f"ray::{_ACTOR_CLASS_NAMES[target]}"))
    with suppress(psutil.NoSuchProcess):
        rng.choice(processes).kill()


def run_fault_injection(deployment: Deployment, kill_count: int, seed: int) -> dict[str, list[float]]:
    """Run a job, kill each fault target equally often in a random order, and assert the job's invariants.

    Returns:
        For each fault target, the seconds from each kill to recovery, which `_wait_for_recovery` defines.
    """
    workspace = deployment.workspace
    rng = random.Random(seed)
    targets = [deployment.fault_targets[index % len(deployment.fault_targets)] for index in range(kill_count)]
    rng.shuffle(targets)
    trial_budget = _TRIALS_PER_KILL * kill_count
    job_file = workspace.create_job(
        _EVALUATE_BODY,
        choices={name: list(range(20)) for name in "xyzuv"},
        search={"strategy": "reinforce", "trials": trial_budget, "seed": seed},
        cluster={"shards": 2, "replicas": 2, "samples": 4, "accumulate": 2, "workers": _WORKER_COUNT},
    )
    marker_path = workspace.directory / _SLOW_TRIALS_MARKER
    marker_path.touch()
    deployment.start_job(job_file)
    workspace.wait_for_status(lambda status: count_finished_trials(status) > _WARMUP_TRIAL_COUNT)

    recovery_seconds = defaultdict(list)
    earlier_results = set()
    for target in targets:
        time.sleep(rng.uniform(0, 1))
        earlier_results |= {(event.trial_id, event.score) for event in workspace.read_events(TrialFinished)}
        kill_time = time.time()
        deployment.kill_component(target, rng)
        recovery_seconds[target].append(_wait_for_recovery(workspace, kill_time) - kill_time)

    marker_path.unlink()
    workspace.wait_for_status(lambda status: status["state"] == "finished", timeout_seconds=600)
    state = assert_job_invariants("job", workspace.read_evaluation_log(), earlier_results)
    assert state.trial_counts == {"done": trial_budget}
    return recovery_seconds


def _wait_for_recovery(workspace: Workspace, kill_time: float) -> float:
    """Return the time of the first `TrialFinished` whose trial started after the first proposal since `kill_time`."""

    def find_recovery_time() -> float | None:
        time.sleep(0.5)  # Reading the whole journal is expensive.
        with suppress(archwright.ArchwrightError):
            proposal_times = [event.time for event in workspace.read_events(BatchProposed) if event.time > kill_time]
            for result in workspace.read_events(TrialFinished):
                if proposal_times and result.metrics.get("start_time", 0) > proposal_times[0]:
                    return result.time
        return None

    return wait_until(find_recovery_time, timeout_seconds=180, description=lambda: archwright.status("job"))


def main() -> None:
    """Print the recovery times of both deployments as Markdown table rows."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100, help="in total: 40%% with SQLite and 60%% with Redis")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    local_kill_count = arguments.kills * _LOCAL_KILL_PERCENT // 100
    kill_counts = {LocalDeployment: local_kill_count, ClusterDeployment: arguments.kills - local_kill_count}
    for deployment_class, kill_count in kill_counts.items():
        with (
            tempfile.TemporaryDirectory() as temp_directory,
            Workspace(Path(temp_directory)).activate() as workspace,
            deployment_class(workspace) as deployment,
        ):
            recovery_seconds = run_fault_injection(deployment, kill_count, arguments.seed)
        print(f"{deployment.description}: {kill_count} kills, {_TRIALS_PER_KILL * kill_count} trials, invariants hold")
        print("| target | kills | median recovery seconds | longest |")
        for target, seconds in sorted(recovery_seconds.items()):
            print(f"| {target} | {len(seconds)} | {statistics.median(seconds):.1f} | {max(seconds):.1f} |", flush=True)


if __name__ == "__main__":
    main()
