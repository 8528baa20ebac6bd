"""Renders a job as one self-contained HTML page. It reads only the journal, and runs no code of a task or space."""

import base64
import io
import json
import warnings
from dataclasses import dataclass

import jinja2
import matplotlib
from matplotlib.figure import Figure

from archwright.core.states import TrialState
from archwright.core.tracebacks import summarize_error
from archwright.job import records
from archwright.job.state import JobState
from archwright.job.status import JobStatus
from archwright.reporting import formatting
from archwright.reporting.architecture_diagram import draw_graph
from archwright.reporting.charts import plot_charts

_MAX_TABLE_ROWS = 25
_COLUMN_WIDTH_INCHES = 6.5
_REPORTED_SECTIONS = ("space", "search", "limits")


@dataclass(frozen=True)
class _EmbeddedImage:
    """A figure as a `data:` URL. If `is_wide`, it spans all columns of the page."""

    url: str
    is_wide: bool


def render_report(status: JobStatus, state: JobState) -> str:
    """Return the HTML of a job's report.

    Args:
        status: The job's current status.
        state: The job's replayed journal. The job may still be running.
    """
    failed_trials = [trial for trial in state.trials.values() if trial.state == TrialState.FAILED]
    settings = {section: state.raw_settings[section] for section in _REPORTED_SECTIONS}
    return _load_template().render(
        status=status,
        metric=formatting.describe_job_metric(status),
        comparisons=formatting.compare_with_baselines(status),
        best_trial=state.best,
        diagram=_embed_figure(draw_graph(state.best_graph)) if state.best_graph else None,
        charts={title: _embed_figure(figure) for title, figure in plot_charts(state).items()},
        finalists=records.summarize_finalists(state),
        top_trials=[records.to_trial_record(state, trial) for trial in state.rank_trials()[:_MAX_TABLE_ROWS]],
        failed_trials=failed_trials[-_MAX_TABLE_ROWS:],
        settings_json=json.dumps(settings, indent=1, ensure_ascii=False),
    )


def _load_template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(
        format_number=formatting.format_number,
        format_duration=formatting.format_duration,
        format_mapping=formatting.format_mapping,
        summarize_error=summarize_error,
    )
    return environment.get_template("report.html.jinja")


def _embed_figure(figure: Figure) -> _EmbeddedImage:
    """Encode `figure` as an SVG for an <img> element, in which browsers run no scripts."""
    buffer = io.BytesIO()
    # Text is written as SVG text elements, which the browser renders, so warnings about missing glyphs don't apply.
    with matplotlib.rc_context({"svg.fonttype": "none"}), warnings.catch_warnings(action="ignore"):
        figure.savefig(buffer, format="svg", dpi=150, metadata={"Date": None})
    url = f"data:image/svg+xml;base64,{base64.b64encode(buffer.getvalue()).decode()}"
    return _EmbeddedImage(url, is_wide=figure.get_figwidth() > _COLUMN_WIDTH_INCHES)
