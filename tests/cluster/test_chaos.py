"""A short run of the fault-injection benchmark. Other tests cover the loss of a coordinator, a node and Redis."""

import re

import pytest

from archwright.job.events import WorkerLost
from benchmarks.chaos import LocalDeployment, run_fault_injection


class ActorFaultDeployment(LocalDeployment):
    fault_targets = ("worker", "shard", "replica")


@pytest.mark.slow
def test_job_survives_one_kill_of_each_kind_of_actor(workspace):
    with ActorFaultDeployment(workspace) as deployment:
        run_fault_injection(deployment, kill_count=3, seed=1)  # This asserts the job's invariants.
    log_text = workspace.invoke_cli("logs", "job").stdout
    assert workspace.read_events(WorkerLost)
    assert re.search(r"shard \d was lost", log_text)
    assert "replica was lost" in log_text
