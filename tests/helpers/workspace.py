"""A user's working directory, with the real command line run in it."""

import io
import json
import os
import subprocess
import sys
import textwrap
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from typing import Any, Self

import psutil
import yaml

import archwright
from tests.helpers.isolation import get_sqlite_url, preserve_process_state, set_storage_environment
from tests.helpers.waiting import wait_until

DEFAULT_CHOICES = {"x": list(range(20)), "y": list(range(20)), "z": list(range(20))}

_EVALUATE_TEMPLATE = """
import json, os, time
from pathlib import Path

DIRECTORY = Path({directory!r})


def is_blocked(trial_id):
    try:
        return trial_id > int((DIRECTORY / "last_unblocked_id").read_text())
    except FileNotFoundError:
        return False


def evaluate(architecture, trial):
    def wait_while_blocked():
        while is_blocked(trial.id):
            time.sleep(0.05)

    entry = dict(id=trial.id, architecture=architecture, pid=os.getpid(), time=time.time(), epoch=trial.epoch)
    entry.update(gpus=os.environ.get("CUDA_VISIBLE_DEVICES"), device=trial.device)
    with (DIRECTORY / "evaluations.log").open("a") as log_file:
        log_file.write(json.dumps(entry) + "\\n")
{body}
"""


class Workspace:
    """A directory of job files, and a context manager that kills the CLI processes still running on exit.

    All methods use the default store, which the environment variable ARCHWRIGHT_STORE selects.

    Attributes:
        directory: The working directory of every CLI call.
        sqlite_url: The store under `directory`. It is the default in the `workspace` fixture and in `activate`.
    """

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.sqlite_url = get_sqlite_url(directory)
        self._output_paths: dict[subprocess.Popen, tuple[Path, Path]] = {}

    @contextmanager
    def activate(self) -> Iterator[Self]:
        """Within the block, make this directory's store and cache the defaults, as a module-scoped fixture needs."""
        with preserve_process_state(), self:
            set_storage_environment(self.directory)
            yield self

    def create_job(
        self,
        body: str = "return architecture['x'] + architecture['y']",
        choices: Mapping[str, Any] = DEFAULT_CHOICES,
        name: str = "job",
        task: Mapping[str, Any] | None = None,
        **sections: Any,
    ) -> str:
        """Write NAME.yaml and NAME.py for a custom task that maximizes its score, and return the job file's name.

        Args:
            body: The body of `evaluate(architecture, trial)`. It can use `json`, `os`, `time`, `Path`, `DIRECTORY`
                (this workspace's), `is_blocked(trial_id)` and `wait_while_blocked()`.
            choices: The search space.
            name: The stem of both files.
            task: Additional settings of the task.
            **sections: Other sections of the job file.
        """
        indented_body = textwrap.indent(textwrap.dedent(body).strip(), "    ")
        code = _EVALUATE_TEMPLATE.format(directory=str(self.directory), body=indented_body)
        (self.directory / f"{name}.py").write_text(code)
        settings = {
            "space": {"kind": "choices", "choices": choices},
            "task": {"kind": "custom", "evaluate": f"{name}.py:evaluate", **(task or {})},
            **sections,
            "search": {"goal": "max", **sections.get("search", {})},
        }
        return self.write_job_file(settings, name)

    def write_job_file(self, settings: Mapping[str, Any], name: str = "job") -> str:
        """Write `settings` to NAME.yaml and return that file name."""
        file_name = f"{name}.yaml"
        (self.directory / file_name).write_text(yaml.safe_dump(settings, sort_keys=False))
        return file_name

    def start_cli(self, *arguments: object, **popen_options: Any) -> subprocess.Popen:
        """Start the CLI in a new process. Its output is written to files, since a pipe could fill and block it."""
        stdout_path = self.directory / f".{len(self._output_paths)}.out"
        stderr_path = stdout_path.with_suffix(".err")
        command = [sys.executable, "-m", "archwright", *map(str, arguments)]
        with stdout_path.open("w") as stdout, stderr_path.open("w") as stderr:
            process = subprocess.Popen(command, cwd=self.directory, stdout=stdout, stderr=stderr, **popen_options)
        self._output_paths[process] = (stdout_path, stderr_path)
        return process

    def read_output(self, process: subprocess.Popen) -> subprocess.CompletedProcess:
        """Return the output so far of a process from `start_cli`. The exit code is None while it runs."""
        stdout_path, stderr_path = self._output_paths[process]
        stdout = stdout_path.read_text()
        stderr = stderr_path.read_text()
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    def wait_for_exit(self, process: subprocess.Popen, expected_exit_code: int = 0) -> subprocess.CompletedProcess:
        """Wait for a process from `start_cli`, assert its exit code, and return its output."""
        process.wait()
        result = self.read_output(process)
        _assert_exit_code(result, expected_exit_code)
        return result

    def run_cli(
        self, *arguments: object, expected_exit_code: int = 0, **popen_options: Any
    ) -> subprocess.CompletedProcess:
        """Run the CLI in a new process, assert its exit code, and return its output."""
        return self.wait_for_exit(self.start_cli(*arguments, **popen_options), expected_exit_code)

    def invoke_cli(self, *arguments: object, expected_exit_code: int = 0) -> subprocess.CompletedProcess:
        """Run the CLI in this process, assert its exit code, and return its output.

        As with `run_cli`, the call imports the user's code anew and leaves this process's state unchanged.
        """
        command = [str(argument) for argument in arguments]
        stdout = io.StringIO()
        stderr = io.StringIO()
        with preserve_process_state(), redirect_stdout(stdout), redirect_stderr(stderr):
            os.chdir(self.directory)
            exit_code = _call_main(command)
        result = subprocess.CompletedProcess(command, exit_code, stdout.getvalue(), stderr.getvalue())
        _assert_exit_code(result, expected_exit_code)
        return result

    def get_status(self, name: str = "job") -> dict[str, Any]:
        """Return the parsed output of `archwright status NAME --json`."""
        return json.loads(self.invoke_cli("status", name, "--json").stdout)

    def get_trials(self, name: str = "job", *options: object) -> list[dict[str, Any]]:
        """Return the parsed output of `archwright trials NAME --format json OPTIONS`."""
        return json.loads(self.invoke_cli("trials", name, "--format", "json", *options).stdout)

    def wait_for_status(
        self, predicate: Callable[[dict[str, Any]], object], name: str = "job", timeout_seconds: float = 120
    ) -> dict[str, Any]:
        """Return the job's first status that satisfies `predicate`. The job need not exist yet."""

        def get_matching_status() -> dict[str, Any] | None:
            with suppress(archwright.ArchwrightError):
                status = archwright.status(name)
                if predicate(status):
                    return status
            return None

        return wait_until(get_matching_status, timeout_seconds, lambda: archwright.status(name))

    def read_events[E](self, event_class: type[E], name: str = "job") -> list[E]:
        """Return the events of one class from the job's journal, in order."""
        from archwright.job.journal import parse_journal
        from archwright.storage.base import open_store

        events = parse_journal(open_store().read_events(name))
        return [event for event in events if isinstance(event, event_class)]

    def read_evaluation_log(self) -> list[dict[str, Any]]:
        """Return an entry for each call of an `evaluate` from `create_job`, in order.

        An entry has the keys `id`, `architecture`, `pid`, `time`, `epoch`, `gpus` and `device`.
        """
        log_path = self.directory / "evaluations.log"
        if not log_path.exists():
            return []
        return [json.loads(line) for line in log_path.read_text().splitlines()]

    def wait_for_evaluations(self, process: subprocess.Popen, evaluation_count: int) -> None:
        """Wait until the evaluation log has `evaluation_count` entries. Fail at once if the CLI `process` exits."""

        def has_enough_evaluations() -> bool:
            assert process.poll() is None, self.read_output(process)
            return len(self.read_evaluation_log()) >= evaluation_count

        wait_until(has_enough_evaluations, description=lambda: self.read_output(process))

    def block_trials_after(self, trial_id: int = 0) -> None:
        """Make `wait_while_blocked()` block in trials whose id exceeds `trial_id`, which pauses the job."""
        temp_path = self.directory / ".last_unblocked_id"
        temp_path.write_text(str(trial_id))
        temp_path.replace(self.directory / "last_unblocked_id")

    def unblock_trials(self) -> None:
        """Undo `block_trials_after`."""
        (self.directory / "last_unblocked_id").unlink()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        for process in self._output_paths:
            if process.poll() is None:
                for child_process in find_child_processes(process.pid):
                    with suppress(psutil.NoSuchProcess):
                        child_process.kill()
                process.kill()
                process.wait()


def _call_main(arguments: list[str]) -> int:
    """Call the CLI's entry point and return its exit code."""
    from archwright.cli.app import main

    try:
        main(arguments)
    except SystemExit as system_exit:
        return system_exit.code or 0


def _assert_exit_code(result: subprocess.CompletedProcess, expected_exit_code: int) -> None:
    message = f"exit code {result.returncode}, expected {expected_exit_code}; stderr:\n{result.stderr[-3000:]}"
    assert result.returncode == expected_exit_code, message


def find_child_processes(pid: int, title: str = "") -> list[psutil.Process]:
    """Return the live descendants of process `pid` whose command line contains `title`."""
    matches = []
    with suppress(psutil.NoSuchProcess):
        for process in psutil.Process(pid).children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                if is_alive(process) and title in " ".join(process.cmdline()):
                    matches.append(process)
    return matches


def is_alive(process: psutil.Process) -> bool:
    """Return whether the process exists and is not a zombie."""
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def count_finished_trials(status: Mapping[str, Any]) -> int:
    """Return the number of done, pruned and failed trials in a job's status."""
    return sum(status["trials"][state] for state in ("done", "pruned", "failed"))


def get_environment_without(*names: str) -> dict[str, str]:
    """Return a copy of the environment without the variables `names`."""
    return {name: value for name, value in os.environ.items() if name not in names}
