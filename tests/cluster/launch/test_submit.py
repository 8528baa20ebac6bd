"""The command line against a real Ray cluster and a real Redis server, which all tests here share."""

import io
import json
import zipfile

import numpy as np
import pytest
import requests

import archwright
from archwright.storage.base import open_store
from archwright.storage.blob_keys import ARCHIVE_KEY
from tests.helpers.audit import assert_job_invariants
from tests.helpers.files import write_files
from tests.helpers.ray_cluster import RayCluster
from tests.helpers.redis_server import RedisServer
from tests.helpers.waiting import find_free_port, wait_until
from tests.helpers.workspace import Workspace, count_finished_trials

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("submit")]

PASSWORD = "s3cret-of-the-store"
BLOCKING_EVALUATE_BODY = "wait_while_blocked()\nreturn architecture['x']"

PLUGINS_SOURCE = """
from archwright.controller.messages import Proposal
from archwright.controller.strategies.base import Strategy
from archwright.search_spaces.base import Decision, Space
from archwright.workers.tasks.custom.settings import CustomSettings
from widths import WIDTHS

class WidthSpace(Space):
    decisions = [Decision("width", WIDTHS)]

    def format_architecture(self, architecture):
        return f"{architecture['width']} wide"

    def to_graph(self, architecture):
        return None

class DescendingStrategy(Strategy):
    def create_proposal(self, count, proposal_id):
        unseen = [tokens for tokens in self.space.enumerate_tokens(1) if tokens not in self.seen]
        return Proposal(unseen[-1:])

class WidthTaskSettings(CustomSettings):
    kind: str

    def get_metric_name(self, metadata):
        return "width"

def evaluate(architecture, trial):
    return architecture["width"]
"""

STARTUP_SOURCE = """
import os, sys

is_coordinator = sys.orig_argv[-1] == "archwright.cluster.launch.entry"
if is_coordinator and "pooch" not in os.environ["RAY_JOB_CONFIG_JSON_ENV_VAR"]:
    {statement}
"""

MODEL_SOURCE = """
import numpy as np
from torch import nn

def read_data():
    with open({log_path!r}, "a") as log_file:
        log_file.write("read\\n")
    arrays = np.load("images.npz")
    return list(zip(arrays["pixels"], arrays["labels"]))

def build_model(architecture):
    width = architecture["width"]
    return nn.Sequential(nn.Flatten(), nn.Linear(64, width), nn.ReLU(), nn.Linear(width, 2))
"""


@pytest.fixture(scope="module")
def shared_redis_server(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("redis"), requirepass=PASSWORD) as server:
        yield server


@pytest.fixture(scope="module")
def shared_cluster(tmp_path_factory):
    # Workers run on the head node, since nodes that share a disk would overwrite each other's pip environments.
    with create_cluster(tmp_path_factory.mktemp("cache")) as cluster:
        yield cluster


@pytest.fixture
def cluster(shared_cluster, shared_redis_server, monkeypatch):
    """Make the shared cluster and store the defaults, and restore their initial state afterward."""
    monkeypatch.setenv("ARCHWRIGHT_STORE", shared_redis_server.url)
    monkeypatch.setenv("ARCHWRIGHT_STORE_PASSWORD", PASSWORD)
    monkeypatch.setenv("RAY_AUTH_TOKEN", shared_cluster.token)
    yield shared_cluster
    for status in archwright.list_jobs():
        archwright.stop(status["name"])
        archwright.delete(status["name"])
    (shared_cluster.site_directory / "sitecustomize.py").unlink(missing_ok=True)
    wait_until(lambda: shared_cluster.count_gpus() == 0)  # Otherwise the next job would plan to use a killed node.


def create_cluster(cache_directory):
    return RayCluster(
        head_cpus=2, ARCHWRIGHT_STORE_PASSWORD=PASSWORD, ARCHWRIGHT_CACHE=str(cache_directory), PIP_NO_INDEX="1"
    )


def patch_coordinator_startup(cluster, statement):
    """Execute `statement` when Python starts for a coordinator, unless its submission installs the dependencies."""
    source = STARTUP_SOURCE.format(statement=statement)
    (cluster.site_directory / "sitecustomize.py").write_text(source)


def submit_job(workspace, cluster, job_file, *options, expected_exit_code=0):
    arguments = ["submit", job_file, "--address", cluster.address, *options]
    return workspace.invoke_cli(*arguments, expected_exit_code=expected_exit_code)


def wait_until_finished(workspace, name="job"):
    status = workspace.wait_for_status(lambda status: status["state"] not in ("pending", "running", "lost"), name)
    assert status["state"] == "finished", status["reason"]
    return status


def list_ray_jobs(cluster):
    headers = {"Authorization": f"Bearer {cluster.token}"}
    return requests.get(f"{cluster.address}/api/jobs/", headers=headers, timeout=30).json()


def write_wheel(directory, name, version, extra_metadata=""):
    wheel_file = directory / f"{name}-{version}-py3-none-any.whl"
    info_directory = f"{name}-{version}.dist-info"
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{extra_metadata}"
    with zipfile.ZipFile(wheel_file, "w") as archive:
        archive.writestr(f"{name}.py", f"VERSION = {version}")
        archive.writestr(f"{info_directory}/METADATA", metadata)
        archive.writestr(f"{info_directory}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr(f"{info_directory}/RECORD", "")
    return wheel_file


def test_submitted_job_scales_stops_and_resumes_from_another_machine(workspace, cluster, tmp_path_factory):
    write_files(workspace.directory, {"message.txt": "from a worker", "project/helper.py": "", "project/.env": "KEY=1"})
    workspace.directory /= "project"
    job_file = workspace.create_job(
        f"import helper\nprint(Path('../message.txt').read_text())\n{BLOCKING_EVALUATE_BODY}",
        ship={"include": ["../message.txt"]},
        search={"strategy": "random", "trials": 20},
        cluster={"workers": 1},
    )
    workspace.block_trials_after(0)
    assert submit_job(workspace, cluster, job_file).stdout == "job\n"
    workspace.invoke_cli("scale", "job", "--workers", 2)
    workspace.wait_for_status(lambda status: status["workers"]["busy"] == 2)

    workspace.invoke_cli("scale", "job", "--workers", 0)
    workspace.wait_for_status(lambda status: "scaled to zero" in status["reason"])
    workspace.unblock_trials()
    wait_until(lambda: "WorkerActor" not in {actor.class_name for actor in cluster.list_actors()})
    assert count_finished_trials(workspace.wait_for_status(lambda status: status["trials"]["running"] == 0)) == 2

    assert "stop it first" in workspace.invoke_cli("delete", "job", expected_exit_code=2).stderr
    workspace.invoke_cli("stop", "job")
    assert workspace.get_status()["state"] == "stopped"
    wait_until(lambda: not cluster.list_actors(), description=cluster.list_actors)

    for path in ("job.py", "job.yaml", "helper.py", "../message.txt"):
        (workspace.directory / path).unlink()
    other_machine = Workspace(tmp_path_factory.mktemp("other machine"))
    other_machine.invoke_cli("scale", "job", "--workers", 1)
    other_machine.invoke_cli("resume", "job", "--trials", 24)
    log = other_machine.invoke_cli("logs", "job", "--follow").stdout
    assert "finished: the budget of 24" in log
    assert "from a worker" in log
    assert_job_invariants("job", workspace.read_evaluation_log())

    store = open_store()
    public_text = json.dumps([list_ray_jobs(cluster), store.read_events("job"), log, workspace.get_status()])
    assert "archwright.cluster.launch.entry" in public_text
    assert PASSWORD not in public_text
    uploaded_paths = zipfile.ZipFile(io.BytesIO(store.read_blob("job", ARCHIVE_KEY))).namelist()
    expected_paths = {"job/message.txt", "job/project/job.py", "job/project/helper.py", "job/project/.keep"}
    assert set(uploaded_paths) == {*expected_paths, "working_directory"}


def test_submitted_job_waits_for_gpus_and_recovers_from_the_loss_of_their_node(workspace, cluster):
    job_file = workspace.create_job(
        BLOCKING_EVALUATE_BODY,
        search={"strategy": "random", "trials": 6},
        cluster={"workers": 3, "gpus_per_worker": 0.5},
    )
    workspace.block_trials_after(0)
    submit_job(workspace, cluster, job_file)
    workspace.wait_for_status(lambda status: "3 more workers with 1 CPU and 0.5 GPU each" in status["reason"])
    expected_demand = [{"CPU": 1, "GPU": 0.5}] * 3
    wait_until(lambda: cluster.list_pending_demand() == expected_demand, description=cluster.list_pending_demand)

    node_id = cluster.add_node(cpus=3, gpus=2)
    try:
        wait_until(lambda: len(workspace.read_evaluation_log()) == 3)
        assert sorted(entry["gpus"] for entry in workspace.read_evaluation_log()) == ["0", "0", "1"]
        assert {entry["device"] for entry in workspace.read_evaluation_log()} == {"cuda"}
        assert {actor.class_name for actor in cluster.list_actors() if actor.node_id == node_id} == {"WorkerActor"}
    finally:
        cluster.kill_node(node_id)
    workspace.wait_for_status(lambda status: status["trials"]["running"] == 0)

    workspace.unblock_trials()
    node_id = cluster.add_node(cpus=1, gpus=1)
    try:
        status = wait_until_finished(workspace)
    finally:
        cluster.kill_node(node_id)
    assert status["trials"]["done"] == 6
    assert status["gpu_hours"] > 0
    assert_job_invariants("job", workspace.read_evaluation_log())


def test_submitted_job_runs_uploaded_plugins_concurrently_with_another_job(workspace, cluster):
    workspace.block_trials_after(0)
    blocked_name = "a; $(exit 1) 'b'"  # A shell runs the coordinator's command, so the name must not be in it.
    blocked_job_file = workspace.create_job(BLOCKING_EVALUATE_BODY, search={"strategy": "random", "trials": 2})
    submit_job(workspace, cluster, blocked_job_file, "--name", blocked_name, "--set", "cluster.workers=1")

    # The module has the same name as the other job's, and its directory is not the current one.
    write_files(workspace.directory / "plugins", {"job.py": PLUGINS_SOURCE, "widths.py": "WIDTHS = (100, 200, 300)"})
    settings = {
        "space": {"kind": "job.py:WidthSpace"},
        "task": {"kind": "job.py:WidthTaskSettings", "evaluate": "job.py:evaluate"},
        "search": {"strategy": "job.py:DescendingStrategy", "goal": "max", "trials": 2},
        "cluster": {"workers": 0},
    }
    submit_job(workspace, cluster, workspace.write_job_file(settings, "plugins/job"))
    (workspace.directory / "plugins").rename(workspace.directory / "moved")
    workspace.invoke_cli("scale", "job", "--workers", 1)

    assert wait_until_finished(workspace)["metric"] == "width"
    assert {trial["id"]: trial["score"] for trial in workspace.get_trials()} == {1: 300, 2: 200}
    assert "300 wide" in workspace.invoke_cli("trials", "job").stdout
    workspace.unblock_trials()
    assert wait_until_finished(workspace, blocked_name)["trials"]["done"] == 2


def test_submitted_job_reads_uploaded_data_once_and_its_model_is_exported_elsewhere(workspace, cluster):
    labels = np.arange(300) % 2
    noise = np.random.default_rng(0).integers(0, 100, (300, 8, 8))
    pixels = noise + 100 * labels[:, None, None]  # The two classes have disjoint brightness ranges.
    log_file = workspace.directory / "reads.log"
    project_directory = workspace.directory / "project"
    write_files(project_directory, {"model.py": MODEL_SOURCE.format(log_path=str(log_file))})
    np.savez(project_directory / "images.npz", pixels=pixels.astype(np.uint8), labels=labels)
    settings = {
        "space": {"kind": "choices", "choices": {"width": [16, 32]}},
        "task": {"kind": "images", "data": "model.py:read_data", "build": "model.py:build_model", "epochs": 2},
        "search": {"strategy": "random"},
        "cluster": {"workers": 1},
        "ship": {"include": ["images.npz"]},
    }
    submit_job(workspace, cluster, workspace.write_job_file(settings, "project/job"))
    assert wait_until_finished(workspace)["best"]["score"] == 1
    assert log_file.read_text() == "read\n"

    project_directory.rename(workspace.directory / "moved")
    workspace.invoke_cli("train", "job", "--top", 1)
    workspace.invoke_cli("export", "job")
    model_card = (workspace.directory / "model" / "model_card.md").read_text()
    assert "| test score | 1 |\n| test examples | 30 |" in model_card
    assert "| 0.886 to 1.000 |" in model_card  # Wilson's interval for 30 of 30 starts at 30 / (30 + 1.96 ** 2).


def test_submit_installs_the_users_requirements_and_missing_dependencies(workspace, cluster, tmp_path_factory):
    patch_coordinator_startup(cluster, "sys.modules['pooch'] = None")
    wheel_directory = tmp_path_factory.mktemp("wheels")
    write_wheel(wheel_directory, "indirect", 42)
    write_wheel(wheel_directory, "indirect", 43)
    uploaded_wheel = write_wheel(workspace.directory, "direct", 1, "Requires-Dist: indirect\n")
    requirements_files = {
        "requirements.txt": f"ray==1.0\n-f {wheel_directory}\n-r base.txt\n-c pins.txt\n",
        "base.txt": f"./{uploaded_wheel.name}\n",
        "pins.txt": "indirect<43\n",
    }
    write_files(workspace.directory, requirements_files)
    job_file = workspace.create_job(
        "import indirect\nreturn indirect.VERSION", search={"strategy": "random", "trials": 1}
    )
    submit_job(workspace, cluster, job_file)
    status = wait_until_finished(workspace)
    assert status["best"]["score"] == 42
    ray_jobs = {ray_job["submission_id"]: ray_job for ray_job in list_ray_jobs(cluster)}
    assert "lacks pooch" in ray_jobs[status["submission"]]["message"]


def test_resume_continues_on_another_cluster_after_the_loss_of_the_first(workspace, cluster, monkeypatch, short_lease):
    job_file = workspace.create_job(
        BLOCKING_EVALUATE_BODY, search={"strategy": "evolution", "trials": 12}, cluster={"workers": 1}
    )
    workspace.block_trials_after(5)
    with create_cluster(workspace.directory) as first_cluster, monkeypatch.context() as patch:
        patch.setenv("RAY_AUTH_TOKEN", first_cluster.token)
        submit_job(workspace, first_cluster, job_file)
        workspace.wait_for_status(lambda status: count_finished_trials(status) == 5)
        earlier_results = [
            (trial["id"], trial["score"]) for trial in workspace.get_trials() if trial["state"] == "done"
        ]
    workspace.unblock_trials()
    monkeypatch.delenv("ARCHWRIGHT_LEASE_SECONDS")
    workspace.invoke_cli("resume", "job", "--address", cluster.address)
    wait_until_finished(workspace)
    assert_job_invariants("job", workspace.read_evaluation_log(), earlier_results)


def assert_submit_fails(workspace, cluster, job_file, *options, expected_message):
    """Assert that `submit` reports invalid input, and leaves neither a job in the store nor one running in Ray."""
    earlier_ids = {ray_job["submission_id"] for ray_job in list_ray_jobs(cluster)}
    assert expected_message in submit_job(workspace, cluster, job_file, *options, expected_exit_code=2).stderr
    assert archwright.list_jobs() == []
    new_jobs = [ray_job for ray_job in list_ray_jobs(cluster) if ray_job["submission_id"] not in earlier_ids]
    assert len(new_jobs) == 1
    assert new_jobs[0]["status"] not in ("PENDING", "RUNNING")


def test_submit_reports_data_that_the_cluster_lacks(workspace, cluster):
    job_file = workspace.write_job_file(
        {"space": {"kind": "conv"}, "task": {"kind": "images", "data": "/no/such/data"}}
    )
    assert_submit_fails(workspace, cluster, job_file, expected_message="no such file or directory: /no/such/data")


def test_submit_reports_a_store_that_the_cluster_cannot_reach(workspace, cluster):
    options = ["--cluster-store", f"redis://127.0.0.1:{find_free_port()}"]
    assert_submit_fails(workspace, cluster, workspace.create_job(), *options, expected_message="Give --cluster-store")


def test_submit_reports_an_older_python_on_the_cluster(workspace, cluster):
    patch_coordinator_startup(cluster, "sys.version_info = (3, 12, 3)")
    expected_message = "on the cluster, Python is 3.12; it must be 3.14 or later\n"
    assert_submit_fails(workspace, cluster, workspace.create_job(), expected_message=expected_message)


def test_submit_reports_a_token_that_the_cluster_rejects(workspace, cluster, monkeypatch):
    monkeypatch.setenv("RAY_AUTH_TOKEN", "wrong")
    assert "rejected the token" in submit_job(workspace, cluster, workspace.create_job(), expected_exit_code=2).stderr
