"""Exporting a job's best model as files that can be used without Archwright."""

import json
import os
from functools import partial
from pathlib import Path
from typing import Any

from archwright.api.job_code import call_with_job_code, open_job_directory
from archwright.api.results import read_job_state
from archwright.config.fingerprints import compute_code_fingerprints, validate_fingerprints
from archwright.config.inputs import compute_data_fingerprints, read_data
from archwright.config.job import parse_job
from archwright.config.paths import find_references
from archwright.core.atomic_files import stage_files
from archwright.core.errors import ArchwrightError, InputError
from archwright.exporting.exported_model import ExportedModel
from archwright.exporting.model_files import find_obsolete_files, list_export_files, write_model_files
from archwright.job.records import count_test_evaluations
from archwright.job.state import JobState
from archwright.storage.base import Store, open_store
from archwright.storage.blob_keys import METADATA_KEY, get_weights_key

# The settings that can refer to user code, but not to code that builds the model.
_NON_MODEL_REFERENCE_KEYS = ("task.data", "task.optimizer.name", "search.strategy", "search.controller.optimizer.name")


def export_model(
    job: str, out: str | os.PathLike[str], *, accept_changes: bool = False, store: str | None = None
) -> Path:
    """Export the latest winner of `train`, or else the best trial of the search.

    The output directory changes only after every file has been written and verified against the model.

    Args:
        job: The job's name.
        out: The output directory. An earlier export in it is replaced, and other files are left as they are.
        accept_changes: Continue even if the job's data or code has changed.
        store: The store's URL. Default: ARCHWRIGHT_STORE, or an SQLite file in the user data directory.

    Returns:
        `out`, as a path.

    Raises:
        InputError: If the job has no trained model, its data or code has changed, or a file that no export wrote would
            be overwritten.
        ArchwrightError: If torch can't export the model, or the job's code raises an exception.
    """
    storage = open_store(store)
    state = read_job_state(storage, job)
    raw_settings = state.raw_settings
    output_directory = Path(out).resolve()
    with open_job_directory(storage, job, state) as job_directory:
        file_names = call_with_job_code(partial(list_export_files, raw_settings), raw_settings, job_directory)
        exported = _read_exported_model(storage, job, state)
        obsolete_names = find_obsolete_files(output_directory, file_names)
        if not accept_changes:
            _validate_inputs_unchanged(state, job_directory)
        with stage_files(output_directory, obsolete_names) as staging_directory:
            call_with_job_code(partial(write_model_files, exported, staging_directory), raw_settings, job_directory)
    return Path(out)


def _read_exported_model(store: Store, name: str, state: JobState) -> ExportedModel:
    retraining = state.latest_won_retraining
    winner = retraining.winner if retraining else None
    trial = winner or state.best
    weights = store.read_blob(name, get_weights_key(trial.id)) if trial else None
    if not (trial and weights):
        raise InputError(f"{name} has no trained weights, since no trial has finished")
    metadata_json = store.read_blob(name, METADATA_KEY)
    assert metadata_json
    return ExportedModel(
        job_name=name,
        raw_settings=state.raw_settings,
        metadata=json.loads(metadata_json),
        architecture=trial.architecture,
        overrides=winner.overrides if winner else {},
        weights=weights,
        search_trial=state.trials[winner.source_trial_id] if winner else trial,
        retrained=winner,
        test=retraining.test_trial if retraining else None,
        test_scoring_count=count_test_evaluations(state),
    )


def _validate_inputs_unchanged(state: JobState, job_directory: Path) -> None:
    """Raise `InputError` if the model's code or the local data has changed since the weights were trained.

    The weights could still load into a changed model, which would then give meaningless outputs.
    """
    raw_settings = state.raw_settings
    actual_fingerprints: dict[str, str] = {}
    if any(key not in _NON_MODEL_REFERENCE_KEYS for key in find_references(raw_settings)):
        actual_fingerprints |= compute_code_fingerprints(raw_settings, job_directory)
    if state.launch_target.is_local:
        actual_fingerprints |= call_with_job_code(partial(_fingerprint_data, raw_settings), raw_settings, job_directory)
    retraining = state.latest_won_retraining
    recorded_fingerprints = retraining.fingerprints if retraining else state.fingerprints
    validate_fingerprints(recorded_fingerprints, actual_fingerprints)


def _fingerprint_data(raw_settings: dict[str, Any]) -> dict[str, str]:
    """Return the data's fingerprints, or none if it is built in or unreadable: an export doesn't need the data."""
    job = parse_job(raw_settings)
    if job.task.data_source in job.task.builtin_data:
        return {}
    try:
        return compute_data_fingerprints(job, read_data(job))
    except ArchwrightError:
        return {}
