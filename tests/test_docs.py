"""The documentation's generated reference page, relative links and command lines."""

import re
import runpy
from pathlib import Path

import pytest

from tests.helpers.digit_images import write_digit_images

REPOSITORY_ROOT = Path(__file__).parents[1]
DOCS_DIRECTORY = REPOSITORY_ROOT / "docs"
# Options that make the tutorial's commands run in this process, and quickly.
FAST_OPTIONS_BY_COMMAND = {
    "run": ["--debug", "--set", "task.epochs=1", "--set", "search.trials=2"],
    "train": ["--debug"],
}


def read_commands(page_path):
    """Return the arguments of each `archwright` command line on a page, without comments."""
    command_lines = re.findall(r"^archwright ([^#\n]*)", page_path.read_text(), re.MULTILINE)
    return [tuple(command_line.split()) for command_line in command_lines]


def test_job_file_reference_is_up_to_date(capsys):
    runpy.run_path(str(DOCS_DIRECTORY / "reference.py"), run_name="__main__")
    assert capsys.readouterr().out == (DOCS_DIRECTORY / "job-file.md").read_text(), "run `make reference`"


def test_relative_links_have_targets():
    broken_links = []
    for page_path in [*REPOSITORY_ROOT.glob("*.md"), *DOCS_DIRECTORY.glob("*.md")]:
        # The path in `[text](path)` or `[text](path#anchor)`. A URL has a colon, so it does not match.
        targets = re.findall(r"\]\(([^)#:]+)[)#]", page_path.read_text())
        broken_links += [(page_path.name, target) for target in targets if not (page_path.parent / target).exists()]
    assert broken_links == []


def test_readme_commands_are_in_the_tutorial():
    readme_commands = set(read_commands(REPOSITORY_ROOT / "README.md"))
    assert readme_commands
    assert readme_commands <= set(read_commands(DOCS_DIRECTORY / "tutorial.md"))


@pytest.mark.slow
def test_tutorial_commands_produce_a_model_and_a_report(workspace):
    write_digit_images(workspace.directory / "fashion")
    for command, *arguments in read_commands(DOCS_DIRECTORY / "tutorial.md"):
        workspace.invoke_cli(command, *arguments, *FAST_OPTIONS_BY_COMMAND.get(command, []))
    assert (workspace.directory / "model" / "model.onnx").exists()
    assert (workspace.directory / "report.html").exists()
