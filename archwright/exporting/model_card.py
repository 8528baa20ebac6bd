"""The model card: an exported model's scores, costs and usage example, in Markdown."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import jinja2
from scipy.stats import binomtest
from torch import nn

from archwright.exporting.exported_model import ExportedModel
from archwright.exporting.model_files import USAGE_HEADING
from archwright.reporting.formatting import describe_metric, format_number
from archwright.workers.targets.multiclass import EXAMPLE_COUNT_KEY, WORST_CLASSES_KEY, ClassResult
from archwright.workers.tasks.model import ModelTask


@dataclass(frozen=True)
class _ClassificationSummary:
    example_count: int
    accuracy_interval: tuple[float, float]
    worst_classes: list[ClassResult]


def render_model_card(exported: ExportedModel, task: ModelTask[Any], model: nn.Module) -> str:
    """Return the model card of `exported`, given the `task` and the `model` that were rebuilt from it."""
    environment = _create_environment()
    settings = task.settings
    trained_trial = exported.retrained or exported.search_trial
    return environment.get_template("model_card.md.jinja").render(
        job_name=exported.job_name,
        metric_description=describe_metric(
            settings.get_metric_name(task.metadata), exported.raw_settings["search"]["goal"]
        ),
        search_trial=exported.search_trial,
        retrained_score=exported.retrained.score if exported.retrained else None,
        test_score=exported.test.score if exported.test else None,
        test_scoring_count=exported.test_scoring_count,
        classification=_summarize_classification(exported.test.metrics) if exported.test else None,
        labels=settings.get_labels(task.metadata),
        costs=trained_trial.metrics,
        usage_heading=USAGE_HEADING,
        usage=_render_usage(environment, task, model),
    )


def _create_environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("archwright.exporting"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(number=format_number, code_span=_format_code_span)
    return environment


def _render_usage(environment: jinja2.Environment, task: ModelTask[Any], model: nn.Module) -> str:
    template_path = task.settings.usage_template
    if template_path is None:
        template = environment.get_template("default_usage.md.jinja")
    else:
        template = environment.from_string(template_path.read_text(encoding="utf-8"))
    inputs = task.get_export_specs(model, batch_size=1)["model"].inputs
    input_shapes = {name: tuple(tensor.shape) for name, tensor in inputs.items()}
    return template.render(settings=task.settings, metadata=task.metadata, input_shapes=input_shapes)


def _summarize_classification(test_metrics: Mapping[str, Any]) -> _ClassificationSummary | None:
    """Parse the test diagnostics of a multiclass target, or return None if `test_metrics` has none."""
    if EXAMPLE_COUNT_KEY not in test_metrics:
        return None
    example_count = test_metrics[EXAMPLE_COUNT_KEY]
    correct_count = round(test_metrics["accuracy"] * example_count)
    interval = binomtest(correct_count, example_count).proportion_ci(method="wilson")
    worst_classes = [ClassResult.model_validate(result) for result in test_metrics.get(WORST_CLASSES_KEY, [])]
    return _ClassificationSummary(example_count, (interval.low, interval.high), worst_classes)


def _format_code_span(text: str) -> str:
    """Return `text` as a Markdown code span on one line, with a fence longer than any backtick run in it."""
    fence = "`" * (text.count("`") + 1)
    return f"{fence} {' '.join(text.split())} {fence}"
