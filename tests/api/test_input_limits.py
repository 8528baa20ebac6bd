"""Input at and beyond each documented limit, given to a CLI process whose memory and CPU time are limited."""

import json
import resource
import subprocess
import sys

import pytest
from PIL import Image

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("input_limits")]

MEMORY_LIMIT_BYTES = 1536 * 2**20
CPU_LIMIT_SECONDS = 60
LARGE_FILE_BYTES = 8 * 2**30
DIGITS_TASK = "task: {kind: images, data: digits}"
CUSTOM_TASK = "task: {kind: custom, evaluate: task.py:evaluate}\nsearch: {goal: max}"

# Reads one JSON list of arguments from each input line, and prints the command's result. One process serves all
# tests, since starting a process takes longer than any of the commands.
CLI_SERVER = """
import io, json, sys
from contextlib import redirect_stderr, redirect_stdout
from archwright.cli.app import main

for line in sys.stdin:
    with redirect_stdout(io.StringIO()) as stdout, redirect_stderr(io.StringIO()) as stderr:
        try:
            main(json.loads(line))
        except SystemExit as system_exit:
            exit_code = system_exit.code
    print(json.dumps({"returncode": exit_code, "stdout": stdout.getvalue(), "stderr": stderr.getvalue()}), flush=True)
"""


def create_range_job(decision_count, step_count):
    choices = {f"d{index}": {"low": 0, "high": 10**6 + index, "steps": step_count} for index in range(decision_count)}
    return f"space: {json.dumps({'kind': 'choices', 'choices': choices})}\n{CUSTOM_TASK}"


def create_exponential_aliases():
    """Return YAML of 12 lines that expands to 2 * 9**11 values."""
    lines = ["a0: &a0 [x, x]"]
    for level in range(1, 12):
        aliases = ", ".join([f"*a{level - 1}"] * 9)
        lines.append(f"a{level}: &a{level} [{aliases}]")
    return "\n".join(lines)


def create_sparse_file(path):
    with path.open("wb") as file:
        file.truncate(LARGE_FILE_BYTES)


def set_resource_limits():
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_LIMIT_BYTES, MEMORY_LIMIT_BYTES))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_LIMIT_SECONDS, CPU_LIMIT_SECONDS))


@pytest.fixture(scope="module")
def cli_server():
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "preexec_fn": set_resource_limits}
    with subprocess.Popen([sys.executable, "-c", CLI_SERVER], **options) as process:
        yield process


@pytest.fixture
def run_limited_cli(cli_server, tmp_path):
    """Return a function that writes a job file, runs a command on it, and asserts the exit code."""
    (tmp_path / "task.py").write_text("def evaluate(architecture, trial): return 0")

    def run_command(job_text, command="check", options=(), expected_exit_code=2):
        job_path = tmp_path / "job.yaml"
        job_path.write_text(job_text)
        arguments = [command, str(job_path), *options]
        print(json.dumps(arguments), file=cli_server.stdin, flush=True)
        response = cli_server.stdout.readline()
        assert response, f"the CLI process exited with {cli_server.wait()}"
        result = subprocess.CompletedProcess(arguments, **json.loads(response))
        assert result.returncode == expected_exit_code, result.stderr
        return result

    return run_command


JOB_TEXT_BY_ERROR = {
    "over the limit of 256 KiB": "#" * 2**20,
    "nests deeper than the limit of 32": "a: " + "[" * 100_000,
    "over 200,000 values": create_exponential_aliases(),
    "at most 1000 items": create_range_job(decision_count=1001, step_count=2),
    "steps: should be less than or equal to 1000": create_range_job(decision_count=1, step_count=10**12),
    "layers: should be less than or equal to 64": f"space: {{kind: conv, layers: {10**12}}}\n{DIGITS_TASK}",
    "base: should be less than or equal to 64": "space: {kind: cell, base: 10000}\ntask: {kind: text, data: ptb}",
    "less than or equal to 1024": "space: {kind: conv}\ntask: {kind: images, data: digits, size: 100000}",
    "too large to train": (
        f"space: {{kind: conv, layers: 64, filters: [4096], heights: [31], widths: [31], skips: all}}\n{DIGITS_TASK}"
    ),
}


@pytest.mark.parametrize("expected_error", JOB_TEXT_BY_ERROR)
def test_check_rejects_a_job_beyond_a_limit(run_limited_cli, expected_error):
    assert expected_error in run_limited_cli(JOB_TEXT_BY_ERROR[expected_error]).stderr


@pytest.mark.parametrize(
    ("space_kind", "task_kind", "file_name"), [("cell", "text", "large.txt"), ("choices", "table", "large.csv")]
)
def test_check_rejects_a_large_data_file_without_reading_it(
    run_limited_cli, tmp_path, space_kind, task_kind, file_name
):
    create_sparse_file(tmp_path / file_name)

    result = run_limited_cli(f"space: {{kind: {space_kind}}}\ntask: {{kind: {task_kind}, data: {file_name}}}")

    assert "is over the limit" in result.stderr


def test_submit_rejects_a_large_upload_without_reading_it(run_limited_cli, tmp_path):
    create_sparse_file(tmp_path / "weights.bin")
    job_text = create_range_job(decision_count=1, step_count=2) + "\nship: {include: [weights.bin]}"

    result = run_limited_cli(job_text, "submit", ["--dry-run"])

    assert "the largest is weights.bin" in result.stderr


def test_check_rejects_images_with_too_many_pixels_without_decoding_them(run_limited_cli, tmp_path):
    for class_name in ("a", "b"):
        class_directory = tmp_path / "images" / class_name
        class_directory.mkdir(parents=True)
        Image.new("L", (8, 8)).save(class_directory / f"{class_name}.png")
        for side_length in (12_000, 10**6):
            pgm_header = f"P5 {side_length} {side_length} 255 "
            (class_directory / f"{class_name}{side_length}.pgm").write_text(pgm_header)

    result = run_limited_cli("space: {kind: conv}\ntask: {kind: images, data: images}")

    assert "4 of 6 images can't be read" in result.stderr
    assert "Warning" not in result.stderr


def test_check_accepts_the_largest_allowed_space(run_limited_cli):
    result = run_limited_cli(create_range_job(decision_count=1000, step_count=1000), expected_exit_code=0)

    assert "about 1e3000 architectures, 1000 decisions" in result.stdout
