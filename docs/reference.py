"""Print the job-file reference, generated from the settings classes and the registries: `make reference`."""

import inspect
import json
from typing import get_args

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from archwright.config.job import ClusterSettings, Job, UploadSettings
from archwright.controller.config import STRATEGIES, ControllerSettings, SearchSettings, SoftCost
from archwright.optimizers.config import OptimizerSettings, ScheduleSettings
from archwright.search_spaces.choices.settings import RangeChoice
from archwright.search_spaces.conv.settings import GrowthSettings
from archwright.search_spaces.registry import SPACES
from archwright.workers.config import Limits
from archwright.workers.tasks.registry import TASKS

INTRODUCTION = """\
# The job file

<!-- Written by `make reference`. Change the settings' docstrings, not this page. -->

A job file is UTF-8 YAML, and only `space` and `task` are required. Relative paths start at the file's directory.
`--set a.b=value` overrides a setting for one command. `1e-3` is a number, `no`, `yes` and `on` are strings, and an
unknown or repeated key is an error that gives its line.

These keys take a built-in name, the name of an installed entry point, or `file.py:Class`:
"""
REGISTRIES = {"space.kind": SPACES, "task.kind": TASKS, "search.strategy": STRATEGIES}
NESTED_SPACE_SECTIONS = {"`space.grow`": GrowthSettings, "A decision as a range": RangeChoice}
OTHER_SECTIONS = {
    "`search`": SearchSettings,
    "`search.cost`": SoftCost,
    "`search.controller`": ControllerSettings,
    "An `optimizer`: a name, or these": OptimizerSettings,
    "A `schedule`: a kind, or these": ScheduleSettings,
    "`limits`": Limits,
    "`cluster`": ClusterSettings,
    "`ship`": UploadSettings,
}


def format_reference() -> str:
    """Return the whole page as Markdown."""
    sections = [INTRODUCTION, format_registry_table(), format_section("Top level", Job)]
    for kind in SPACES.builtins:
        sections.append(format_kind_section("space", kind, SPACES.get_class(kind).settings_class))
    for title, settings_class in NESTED_SPACE_SECTIONS.items():
        sections.append(format_section(title, settings_class))
    for kind in TASKS.builtins:
        sections.append(format_kind_section("task", kind, TASKS.get_class(kind)))
    for title, settings_class in OTHER_SECTIONS.items():
        sections.append(format_section(title, settings_class))
    return "\n".join(sections)


def format_registry_table() -> str:
    """Return a table of the built-in names in each registry."""
    rows = ["| key | built-in names |", "|---|---|"]
    for key, registry in REGISTRIES.items():
        names = ", ".join(f"`{name}`" for name in registry.builtins)
        rows.append(f"| `{key}` | {names} |")
    return "\n".join(rows) + "\n"


def format_kind_section(section_name: str, kind: str, settings_class: type[BaseModel]) -> str:
    """Return the section for one kind of space or task, introduced by its settings class's docstring."""
    return format_section(f"`{section_name}`, kind `{kind}`", settings_class, inspect.getdoc(settings_class))


def format_section(title: str, settings_class: type[BaseModel], introduction: str | None = None) -> str:
    """Return a heading and a table of the fields of `settings_class` that have a docstring."""
    lines = [f"## {title}", ""]
    if introduction:
        lines += [introduction, ""]
    lines += ["| key | default | meaning |", "|---|---|---|"]
    for name, field in settings_class.model_fields.items():
        if field.description:
            lines.append(f"| `{name}` | {format_default(field)} | {format_description(field)} |")
    return "\n".join(lines) + "\n"


def format_default(field: FieldInfo) -> str:
    """Return the field's default as a code span, or an empty string if it is absent, empty or a whole section."""
    if field.is_required() or isinstance(field.default, BaseModel) or field.default in (None, [], {}):
        return ""
    return f"`{json.dumps(field.default)}`"


def format_description(field: FieldInfo) -> str:
    """Return the field's docstring on one line, followed by its allowed values if it is an enumeration."""
    description = " ".join(str(field.description).split())
    allowed_values = [argument for argument in get_args(field.annotation) if isinstance(argument, str)]
    if allowed_values:
        description += f" One of {', '.join(allowed_values)}."
    return description


if __name__ == "__main__":
    print(format_reference(), end="")
