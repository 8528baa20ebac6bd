import base64
import re
from xml.etree import ElementTree

import pytest

import archwright
from archwright.api.results import read_job_state
from archwright.reporting.charts import plot_charts
from archwright.storage.base import open_store
from tests.helpers.workspace import Workspace

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("report")]

SCRIPT = "<script>alert(1)</script>"
CHOICES = {"text": [SCRIPT, "\x1b[2J$x^{$"], "n": [0, 1, 2, 3]}
EVALUATE_BODY = """
    if architecture["n"] == 0:
        raise RuntimeError(architecture["text"])
    trial.report(architecture["n"] / 2)
    return {"score": architecture["n"], "params": 10 * architecture["n"]}
"""


@pytest.fixture(scope="module")
def finished_workspace(tmp_path_factory):
    with Workspace(tmp_path_factory.mktemp("report")).activate() as workspace:
        job_file = workspace.create_job(
            EVALUATE_BODY,
            CHOICES,
            search={"strategy": "reinforce", "trials": 8, "early_stopping": False},
            cluster={"samples": 2},
            baselines=[{"text": SCRIPT, "n": 1}],
        )
        workspace.invoke_cli("run", job_file, "--debug")
        yield workspace


@pytest.fixture(scope="module")
def state(finished_workspace):
    return read_job_state(open_store(finished_workspace.sqlite_url), "job")


@pytest.fixture(scope="module")
def html(finished_workspace):
    report_path = finished_workspace.directory / "report.html"
    return archwright.report("job", report_path, store=finished_workspace.sqlite_url).read_text()


def test_report_has_a_chart_for_each_kind_of_data(html):
    assert re.findall(r'<img src="[^"]*" alt="([^"]*)"', html.replace("&#39;", "'")) == [
        "Best so far",
        "Score against parameters",
        "Learning curves",
        "The controller's entropy",
        "Workers",
        "The controller's choices",
    ]


def test_report_tabulates_an_architecture_that_has_no_graph(html):
    assert "<tr><th>n</th><td>3</td></tr>" in html


def test_report_compares_with_the_baseline(html):
    assert "better than yours by 2 (your baseline, trial 1, scored 1)" in html


def test_report_lists_failures(html):
    assert len(re.findall(r"<summary>trial \d+: [^<]*RuntimeError", html)) == 2


def test_report_escapes_user_text(html):
    assert "&lt;script&gt;" in html
    assert "<script" not in html


def test_chart_labels_show_user_text_literally_in_valid_svg(html):
    choices_chart = re.findall(r'src="data:image/svg\+xml;base64,([^"]*)"', html)[-1]
    texts = set(ElementTree.fromstring(base64.b64decode(choices_chart)).itertext())
    assert {SCRIPT[:24], "\\x1b[2J$x^{$"} <= texts


def test_best_so_far_chart_is_the_running_maximum(state):
    scores = [trial.score for trial in state.trials.values() if trial.score is not None]
    best_so_far_line = plot_charts(state)["Best so far"].axes[0].lines[0]
    assert list(best_so_far_line.get_ydata()) == [max(scores[: index + 1]) for index in range(len(scores))]
