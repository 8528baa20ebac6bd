"""Run searches on Ray that are too long for the test suite, and assert their accuracy and resource use."""

import argparse
import statistics
import tempfile
from pathlib import Path

from archwright.job.events import BatchProposed
from tests.helpers.audit import assert_job_invariants
from tests.helpers.workspace import Workspace, count_finished_trials, find_child_processes


def check_planted_optimum(workspace: Workspace, data_directory: Path) -> str:
    """Check that `reinforce` finds the one optimum among 4^12 architectures, in constant memory."""
    body = """
        wait_while_blocked()
        optimum = "adcb" * 3
        return sum(value == optimum[index] for index, value in enumerate(architecture.values()))
    """
    job_file = workspace.create_job(
        body,
        choices={f"decision_{index}": list("abcd") for index in range(12)},
        search={"strategy": "reinforce", "trials": 3000},
        cluster={"shards": 2, "replicas": 2, "workers": 2},
    )
    workspace.block_trials_after(0)
    process = workspace.start_cli("run", job_file)
    early_bytes = _measure_resident_bytes(workspace, process.pid, trial_count=600)
    growth_bytes = _measure_resident_bytes(workspace, process.pid, trial_count=2200) - early_bytes
    workspace.unblock_trials()
    workspace.wait_for_exit(process)

    scores = [trial["score"] for trial in workspace.get_trials()]
    store_bytes = sum(path.stat().st_size for path in (workspace.directory / "store").iterdir())
    assert_job_invariants("job", workspace.read_evaluation_log())
    assert max(scores[:1000]) == 12
    assert statistics.mean(scores[2800:]) >= 7
    assert growth_bytes < 50e6, growth_bytes
    assert store_bytes < 15e6, store_bytes
    return (
        f"optimum at trial {scores.index(12) + 1}, memory growth {growth_bytes / 1e6:.0f} MB, "
        f"store {store_bytes / 1e6:.1f} MB"
    )


def _measure_resident_bytes(workspace: Workspace, cli_pid: int, trial_count: int) -> int:
    """Return the memory of the driver and the actors once `trial_count` trials have finished."""
    workspace.block_trials_after(trial_count)
    workspace.wait_for_status(lambda status: count_finished_trials(status) == trial_count, timeout_seconds=600)
    processes = find_child_processes(cli_pid, "Actor") + find_child_processes(cli_pid, "cluster.driver")
    return sum(process.memory_info().rss for process in processes)


def check_paper_topology(workspace: Workspace, data_directory: Path) -> str:
    """Check that the paper's 20 shards and 100 replicas run on one machine."""
    cluster = {"shards": 20, "replicas": 100, "samples": 8, "workers": 2}
    workspace.run_cli("run", workspace.create_job(search={"strategy": "reinforce", "trials": 900}, cluster=cluster))
    state = assert_job_invariants("job", workspace.read_evaluation_log())
    assert {event.replica_index for event in workspace.read_events(BatchProposed)} == set(range(100))
    return f"{len(state.history.policy_updates)} policy updates"


def check_cifar10(workspace: Workspace, data_directory: Path) -> str:
    """Check the accuracy of the best of 12 convolutional networks on 4,000 CIFAR-10 images."""
    kernel_sizes = [1, 3, 5]
    settings = {
        "space": {
            "kind": "conv",
            "layers": 4,
            "heights": kernel_sizes,
            "widths": kernel_sizes,
            "filters": [16, 24, 32],
            "strides": [1, 2],
        },
        "task": {
            "kind": "images",
            "data": str(data_directory / "cifar10"),
            "train_size": 4000,
            "valid_size": 1000,
            "epochs": 4,
        },
        "search": {"trials": 12},
        "cluster": {"shards": 2, "replicas": 2, "samples": 2, "workers": 2},
    }
    workspace.run_cli("run", workspace.write_job_file(settings))
    status = workspace.get_status()
    assert status["trials"]["failed"] == 0
    assert status["controller"]["updates"] > 0
    assert status["best"]["score"] >= 0.40, status["best"]
    return f"accuracy {status['best']['score']:.3f}"


def check_penn_treebank(workspace: Workspace, data_directory: Path) -> str:
    """Check the perplexity of the best of 8 recurrent cells on 200,000 words of Penn Treebank."""
    settings = {
        "space": {"kind": "cell"},
        "task": {
            "kind": "text",
            "data": str(data_directory / "ptb"),
            "hidden": 64,
            "train_size": 200_000,
            "valid_size": 10_000,
            "epochs": 2,
        },
        "search": {"trials": 8},
        "cluster": {"shards": 2, "replicas": 2, "samples": 1, "accumulate": 2, "workers": 2},
    }
    workspace.run_cli("run", workspace.write_job_file(settings))
    perplexity = workspace.get_status()["best"]["score"]
    assert perplexity < 450, perplexity  # A unigram model has 754.
    return f"perplexity {perplexity:.0f}"


CHECKS = {
    "planted-optimum": check_planted_optimum,
    "paper-topology": check_paper_topology,
    "cifar10": check_cifar10,
    "ptb": check_penn_treebank,
}


def main() -> None:
    """Run the selected checks, and print the measurements of each."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path, help="the directory that contains cifar10 and ptb")
    parser.add_argument("--only", nargs="+", choices=list(CHECKS), default=list(CHECKS))
    arguments = parser.parse_args()
    for name in arguments.only:
        with tempfile.TemporaryDirectory() as temp_directory, Workspace(Path(temp_directory)).activate() as workspace:
            print(f"{name}: {CHECKS[name](workspace, arguments.data_directory.resolve())}", flush=True)


if __name__ == "__main__":
    main()
