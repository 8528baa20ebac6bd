"""A real Ray cluster on loopback, with a dashboard and a token, which a separate process controls."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import venv
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import psutil

from tests.helpers.waiting import find_free_port

_RESPONSE_PREFIX = "response: "
"""Distinguishes the controller's responses from what Ray prints."""
_OBJECT_STORE_BYTES = 2**28


@dataclass(frozen=True)
class ActorInfo:
    """An actor that is alive or waiting for resources."""

    class_name: str
    state: str
    node_id: str


class RayCluster:
    """A context manager for a cluster that starts with only a head node.

    Args:
        head_cpus: The head node's logical CPUs. With 0, workers run only on added nodes.
        **environment: Additional environment variables of every node.

    Attributes:
        address: The dashboard's URL.
        token: The authentication token.
        pid: The id of the controller process, which is an ancestor of all of Ray's processes.
        site_directory: The `site-packages` of the cluster's virtual environment.
    """

    def __init__(self, head_cpus: int = 0, **environment: str) -> None:
        self._head_cpus = head_cpus
        self._environment = environment
        self._dashboard_port = find_free_port()
        self.address = f"http://127.0.0.1:{self._dashboard_port}"

    def __enter__(self) -> Self:
        self._temp_directory = Path(tempfile.mkdtemp(prefix="awt", dir="/tmp"))  # Ray's sockets need a short path.
        venv_directory = self._temp_directory / "venv"
        self.site_directory = _create_linked_venv(venv_directory)
        arguments = [self._temp_directory, self._dashboard_port, find_free_port(), self._head_cpus]
        self._process = subprocess.Popen(
            [venv_directory / "bin/python", "-m", __name__, *map(str, arguments)],
            cwd=Path(__file__).parents[2],
            env=os.environ | {"PATH": f"{venv_directory}/bin:{os.environ['PATH']}"} | self._environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.pid = self._process.pid
        try:
            self.token = self._call_controller("get_token")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception_info: object) -> None:
        for process in [*psutil.Process(self.pid).children(recursive=True), self._process]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self._process.communicate()
        shutil.rmtree(self._temp_directory, ignore_errors=True)

    def add_node(self, cpus: int, gpus: int = 0) -> str:
        """Start a node with logical resources, which the machine need not have, and return its id."""
        return self._call_controller("add_node", cpus, gpus)

    def kill_node(self, node_id: str) -> None:
        """Kill the processes of a node from `add_node`."""
        self._call_controller("kill_node", node_id)

    def list_actors(self) -> list[ActorInfo]:
        """Return the actors that are alive or waiting for resources."""
        return [ActorInfo(*fields) for fields in self._call_controller("list_actors")]

    def count_gpus(self) -> float:
        """Return Ray's total of GPUs, which includes those of a killed node until its health check fails."""
        return self._call_controller("count_gpus")

    def list_pending_demand(self) -> list[dict[str, float]]:
        """Return the resources of each unscheduled actor, as the autoscaler sees them."""
        return self._call_controller("list_pending_demand")

    def _call_controller(self, method_name: str, *arguments: Any) -> Any:
        print(json.dumps([method_name, *arguments]), file=self._process.stdin, flush=True)
        for line in self._process.stdout:
            if line.startswith(_RESPONSE_PREFIX):
                return json.loads(line.removeprefix(_RESPONSE_PREFIX))
        raise RuntimeError(f"the cluster's controller exited during {method_name}")


def _create_linked_venv(directory: Path) -> Path:
    """Create an empty virtual environment that imports the current one's packages, and return its `site-packages`.

    For each pip environment, Ray copies the virtual environment that it runs in. The current one is several gigabytes.
    """
    venv.create(directory, symlinks=True)
    [site_directory] = directory.glob("lib/python*/site-packages")
    (site_directory / "linked.pth").write_text(f"import site; site.addsitedir({sysconfig.get_path('purelib')!r})\n")
    return site_directory


class _ClusterController:
    """Implements the methods of `RayCluster` in the controller process, which keeps Ray out of the test's process."""

    def __init__(self, temp_directory: Path, dashboard_port: int, agent_port: int, head_cpus: int) -> None:
        from archwright.cluster.launch.embedded_ray import configure_loopback_only

        configure_loopback_only(temp_directory)
        os.environ.update(
            RAY_TMPDIR=str(temp_directory),
            RAY_enable_worker_prestart="0",  # Each idle worker process costs a second of CPU time.
            RAY_prestart_worker_first_driver="0",
            RAY_health_check_initial_delay_ms="1000",  # With these three, Ray detects a dead node in seconds.
            RAY_health_check_period_ms="500",
            RAY_health_check_failure_threshold="6",
        )
        (temp_directory / "ray").mkdir()
        os.chdir(temp_directory)
        import ray
        from ray.cluster_utils import Cluster

        head_options = {
            "num_cpus": head_cpus,
            "num_gpus": 0,
            "include_dashboard": True,
            "dashboard_port": dashboard_port,
            "dashboard_agent_listen_port": agent_port,
            "object_store_memory": _OBJECT_STORE_BYTES,
        }
        self._cluster = Cluster(initialize_head=True, head_node_args=head_options)
        self._nodes_by_id = {}
        ray.init(address=self._cluster.address, logging_level="ERROR", log_to_driver=False)

    def get_token(self) -> str:
        return os.environ["RAY_AUTH_TOKEN"]

    def add_node(self, cpus: int, gpus: int) -> str:
        node = self._cluster.add_node(num_cpus=cpus, num_gpus=gpus, wait=False, object_store_memory=_OBJECT_STORE_BYTES)
        self._nodes_by_id[node.node_id] = node
        return node.node_id

    def kill_node(self, node_id: str) -> None:
        self._cluster.remove_node(self._nodes_by_id.pop(node_id), allow_graceful=False)

    def list_actors(self) -> list[tuple[str, str, str]]:
        from ray._private.state import actors

        return [
            (actor["ActorClassName"], actor["State"], actor["Address"]["NodeID"])
            for actor in actors().values()
            if actor["State"] != "DEAD"
        ]

    def count_gpus(self) -> float:
        import ray

        return ray.cluster_resources().get("GPU", 0)

    def list_pending_demand(self) -> list[dict[str, float]]:
        from ray.autoscaler.v2.sdk import get_cluster_status

        bundles = []
        for demand in get_cluster_status(self._cluster.address).resource_demands.ray_task_actor_demand:
            for request in demand.bundles_by_count:
                bundles += [dict(request.bundle)] * request.count
        return bundles


def _serve_requests(temp_directory: str, dashboard_port: str, agent_port: str, head_cpus: str) -> None:
    controller = _ClusterController(Path(temp_directory), int(dashboard_port), int(agent_port), int(head_cpus))
    for line in sys.stdin:
        method_name, *arguments = json.loads(line)
        result = getattr(controller, method_name)(*arguments)
        # One write, on a line of its own, since Ray's threads print to the same stream.
        os.write(sys.stdout.fileno(), f"\n{_RESPONSE_PREFIX}{json.dumps(result)}\n".encode())


if __name__ == "__main__":
    _serve_requests(*sys.argv[1:])
