"""The files of an export. Importing this module loads no torch, so that a caller can delegate to a child process."""

import json
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from archwright.core.errors import InputError
from archwright.exporting.exported_model import ExportedModel
from archwright.search_spaces.registry import parse_space_settings
from archwright.workers.config import ModelSettings
from archwright.workers.tasks.registry import parse_task_settings

if TYPE_CHECKING:
    from archwright.workers.tasks.model import ModelTask

USAGE_HEADING = "## Use"
"""The model card's last section, which names each ONNX file. The cards of earlier releases have it too."""

_ARCHITECTURE_FILE = "architecture.json"
_MODEL_CARD_FILE = "model_card.md"
_LABELS_FILE = "labels.json"
_WEIGHTS_FILE = "model.safetensors"


def list_export_files(raw_settings: Mapping[str, Any]) -> list[str]:
    """Return the names of the files that `write_model_files` writes for a job. This imports its task plugin, if any.

    Raises:
        InputError: If the job's task has no model.
    """
    export_names = _parse_model_settings(raw_settings).export_names
    return [_ARCHITECTURE_FILE, _MODEL_CARD_FILE, _LABELS_FILE, _WEIGHTS_FILE, *_list_graph_files(export_names)]


def find_obsolete_files(output_directory: Path, new_file_names: Collection[str]) -> list[str]:
    """Return the names of the files of a previous export in `output_directory` that the new export doesn't replace.

    Raises:
        InputError: If the new export would overwrite a file that is not part of a previous export.
    """
    existing_names = [name for name in new_file_names if (output_directory / name).exists()]
    if not existing_names:
        return []
    if _ARCHITECTURE_FILE not in existing_names or _MODEL_CARD_FILE not in existing_names:
        raise InputError(
            f"{output_directory} has a {existing_names[0]} that no export wrote; name another directory with --out"
        )
    previous_card = (output_directory / _MODEL_CARD_FILE).read_text(encoding="utf-8", errors="replace")
    _, _, usage_section = previous_card.partition(f"\n{USAGE_HEADING}\n")
    previous_export_names = sorted(set(re.findall(r"`(\w+)\.onnx`", usage_section)))
    return [name for name in _list_graph_files(previous_export_names) if name not in new_file_names]


def write_model_files(exported: ExportedModel, output_directory: Path) -> None:
    """Rebuild a trained model, and write its verified graphs, weights, architecture, labels and model card.

    Args:
        exported: The model. If its job has user code, the current directory must be the job's.
        output_directory: An existing directory.

    Raises:
        InputError: If the task has no model, or the stored weights don't fit the model that is built.
        ExportError: If torch can't export the model, or an exported file doesn't reproduce its outputs.
    """
    import torch

    from archwright.exporting.model_card import render_model_card
    from archwright.exporting.onnx import write_graphs

    with torch.random.fork_rng(devices=[]):  # Building a model consumes the caller's global random state.
        task = _create_task(exported)
        try:
            model = task.restore_model(exported.architecture, exported.weights)
        except RuntimeError as error:
            raise InputError(f"the stored weights don't fit the model that the job's code builds: {error}") from error
        write_graphs(task, model, output_directory)
        model_card = render_model_card(exported, task, model)
    labels = task.settings.get_labels(task.metadata)
    (output_directory / _WEIGHTS_FILE).write_bytes(exported.weights)
    (output_directory / _ARCHITECTURE_FILE).write_text(json.dumps(exported.architecture, indent=1))
    (output_directory / _LABELS_FILE).write_text(json.dumps(labels, indent=1))
    (output_directory / _MODEL_CARD_FILE).write_text(model_card, encoding="utf-8")


def _parse_model_settings(raw_settings: Mapping[str, Any]) -> ModelSettings:
    settings = parse_task_settings(raw_settings["task"])
    if not isinstance(settings, ModelSettings):
        raise InputError(f"a {settings.kind} task has no model to export; `trials --top 1` shows its best architecture")
    return settings


def _create_task(exported: ExportedModel) -> ModelTask[Any]:
    from archwright.workers.tasks.model import ModelTask

    settings = _parse_model_settings(exported.raw_settings)
    metadata = settings.metadata_class.model_validate(exported.metadata)
    space = parse_space_settings(exported.raw_settings["space"]).build_space()
    task = settings.create_task(metadata, space)
    assert isinstance(task, ModelTask)
    return task.with_overrides(exported.architecture, exported.overrides)


def _list_graph_files(export_names: Collection[str]) -> list[str]:
    return [f"{name}{suffix}" for name in export_names for suffix in (".onnx", ".pt2")]
