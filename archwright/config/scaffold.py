"""The text of the job file that `init` writes."""

import math
import re
from collections.abc import Mapping
from typing import Any

import jinja2

from archwright.config.job import Job
from archwright.config.yaml_parser import YamlDocument
from archwright.controller.goals import Goal, infer_goal
from archwright.core.overrides import apply_overrides
from archwright.core.system import get_cpu_count
from archwright.workers.data.dataset import Dataset
from archwright.workers.tasks.scaffolding import format_yaml_value

_REFERENCE_CPU_COUNT = 2
_MAX_USEFUL_CPU_COUNT = 32
_EQUIVALENT_CPUS_PER_GPU = 64  # The number of CPU cores that train about as fast as one GPU.
_TRIAL_COUNT_MULTIPLE = 8  # The default of `cluster.samples`, so that the trials form whole batches.
_REFERENCE_BATCH_COUNT = 3  # Batches of trials on `_REFERENCE_CPU_COUNT` cores.
_MAX_SUGGESTED_TRIALS = 200


def render_job_file(job: Job, dataset: Dataset, kind: str, data: str) -> str:
    """Return a commented job file for a search that takes minutes on this machine.

    Args:
        job: The settings with which `dataset` was read.
        dataset: The job's data.
        kind: The value to write for `task.kind`.
        data: The value to write for `task.data`.
    """
    compute_scale = _estimate_compute_scale()
    batch_count = round(_REFERENCE_BATCH_COUNT * compute_scale)
    first_description_line = dataset.description.partition("\n")[0]
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("archwright.config"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    return environment.get_template("job.yaml.jinja").render(
        heading="".join(filter(str.isprintable, first_description_line)),
        kind=kind if kind.isidentifier() else format_yaml_value(kind),
        data=format_yaml_value(data),
        suggested=job.task.suggest_settings(dataset, job.limits, compute_scale),
        trial_count=min(_TRIAL_COUNT_MULTIPLE * batch_count, _MAX_SUGGESTED_TRIALS),
        needs_goal=job.task.goal is None,
        goal=suggest_goal(job, dataset),
        max_params=job.limits.params,
    )


def suggest_goal(job: Job, dataset: Dataset) -> Goal | None:
    """Return the direction of the job's score, or None if neither the task nor the score's name gives it."""
    return job.task.goal or infer_goal(job.task.get_metric_name(dataset.metadata))


def insert_overrides(text: str, overrides: Mapping[str, Any]) -> str:
    """Return the result of `render_job_file` with a line for each of `overrides`, and its other lines unchanged."""
    settings = apply_overrides(YamlDocument(text, "job.yaml").value, overrides)
    for dotted_key in overrides:
        section_name, *nested_keys = dotted_key.split(".")
        # A section in block style is its name on one line, followed by indented lines.
        block = re.search(rf"^{re.escape(section_name)}:\n(  .*\n)+", text, re.MULTILINE)
        if block and nested_keys:
            key = nested_keys[0]
            line_pattern = rf"  (# )?{re.escape(key)}:.*\n"  # The key's line may be commented out.
            line = f"  {key}: {format_yaml_value(settings[section_name][key])}\n"
            text = text.replace(block[0], _replace_or_append_line(block[0], line_pattern, line))
        else:
            section_pattern = rf"(# )?{re.escape(section_name)}:.*\n(  .*\n)*"
            line = f"{section_name}: {format_yaml_value(settings[section_name])}\n"
            text = _replace_or_append_line(text, section_pattern, line)
    return text


def _replace_or_append_line(text: str, pattern: str, line: str) -> str:
    """Replace the first match of `pattern` that starts a line, or else append `line`."""
    match = re.search(f"^{pattern}", text, re.MULTILINE)
    if match is None:
        return text + line
    return text[: match.start()] + line + text[match.end() :]


def _estimate_compute_scale() -> float:
    """Return the square root of this machine's training speed relative to two CPU cores.

    The result multiplies both the trial count and the training set size, so a search's duration is about constant.
    """
    import torch

    gpu_count = torch.cuda.device_count()
    if gpu_count:
        return math.sqrt(gpu_count * _EQUIVALENT_CPUS_PER_GPU / _REFERENCE_CPU_COUNT)
    cpu_count = min(get_cpu_count(), _MAX_USEFUL_CPU_COUNT)
    return math.sqrt(cpu_count / _REFERENCE_CPU_COUNT)
