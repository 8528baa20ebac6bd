"""Text from a job file must not be interpreted by a terminal, a spreadsheet or a browser."""

import csv
import io
import re
import shutil
import subprocess

import pytest

from tests.helpers.workspace import Workspace, count_finished_trials

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("escaping")]

HTML_SCRIPT = "<script>document.title='executed'</script>"
FORMULA = "=1+1"
TERMINAL_AND_TEX_MARKUP = "\x1b[2J[bold]$x^{$"
EVALUATE_BODY = """
wait_while_blocked()
assert architecture["size"], architecture["text"]  # This puts the text in a traceback, and so in the log.
return {"score": architecture["size"], "params": architecture["size"]}
"""


@pytest.fixture(scope="module")
def finished_workspace(tmp_path_factory):
    """Run a job named HTML_SCRIPT. Write its report while it is running, and its standard error to stderr.txt."""
    with Workspace(tmp_path_factory.mktemp("escaping")).activate() as workspace:
        choices = {"text": [HTML_SCRIPT, FORMULA, TERMINAL_AND_TEX_MARKUP], "size": [0, 1, 2]}
        job_file = workspace.create_job(EVALUATE_BODY, choices, search={"strategy": "random"})
        workspace.block_trials_after(8)
        process = workspace.start_cli("run", job_file, "--name", HTML_SCRIPT, "--debug")
        workspace.wait_for_status(lambda status: count_finished_trials(status) == 8, HTML_SCRIPT)
        workspace.invoke_cli("report", HTML_SCRIPT)
        workspace.unblock_trials()
        (workspace.directory / "stderr.txt").write_text(workspace.wait_for_exit(process).stderr)
        return workspace


def get_command_output(workspace, command, *options):
    return workspace.invoke_cli(command, HTML_SCRIPT, "--store", workspace.sqlite_url, *options).stdout


def test_terminal_output_escapes_control_characters(finished_workspace):
    outputs = [
        (finished_workspace.directory / "stderr.txt").read_text(),
        get_command_output(finished_workspace, "trials"),
        get_command_output(finished_workspace, "logs"),
    ]

    for output in outputs:
        assert "\x1b" not in output
        assert "\\x1b[2J" in output


def test_csv_output_escapes_formulas_and_control_characters(finished_workspace):
    rows = csv.DictReader(io.StringIO(get_command_output(finished_workspace, "trials", "--format", "csv")))

    assert {row["architecture.text"] for row in rows} == {HTML_SCRIPT, "'=1+1", "\\x1b[2J[bold]$x^{$"}


def test_report_of_a_running_job_shows_that_state(finished_workspace):
    page = (finished_workspace.directory / "report.html").read_text()

    assert re.search(r"<pre>(\w+)", page)[1] == "running"


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not installed")
def test_report_runs_no_script_and_loads_no_external_resource(finished_workspace, tmp_path):
    command = [
        "chromium",
        "--headless",
        "--no-sandbox",
        f"--user-data-dir={tmp_path}/chromium",
        "--disable-background-networking",
        "--disable-component-update",
        "--host-resolver-rules=MAP * ~NOTFOUND",
        "--dump-dom",
        (finished_workspace.directory / "report.html").as_uri(),
    ]

    page = subprocess.run(command, check=True, capture_output=True, text=True).stdout

    assert "<title>&lt;script&gt;" in page
    assert "<script" not in re.sub(r'alt="[^"]*"', "", page)  # A browser serializes attributes without escaping `<`.
    resource_urls = re.findall(r'(?:src|href)="([^"]*)', page)
    assert {url.partition(":")[0] for url in resource_urls} == {"data"}
