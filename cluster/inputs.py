"""The coordinator's single read of a job's data, and its check that data and code match the job's results."""

import asyncio
import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future

from archwright.cluster.backends.base import Backend, SharedInputs
from archwright.cluster.recorder import EventRecorder
from archwright.config.fingerprints import compute_code_fingerprints, find_changed_inputs, validate_fingerprints
from archwright.config.inputs import compute_data_fingerprints, read_data, require_unchanged_inputs
from archwright.config.job import Job
from archwright.core.errors import InputError
from archwright.job.events import InputsRead, RetrainingRequested
from archwright.job.retraining import Retraining
from archwright.storage.blob_keys import METADATA_KEY
from archwright.workers.data.dataset import Dataset

logger = logging.getLogger(__name__)


async def share_inputs(job: Job, recorder: EventRecorder, backend: Backend, *, is_retraining: bool) -> SharedInputs:
    """Read the data, check it and the code against the journal, record both, and share the data with workers.

    Args:
        job: The job's settings.
        recorder: The coordinator's recorder.
        backend: The backend whose workers receive the data.
        is_retraining: Whether `train` started this coordinator. Its runs restart if they used other inputs.

    Raises:
        InputError: If the data can't be read, or if the inputs changed and the user has not accepted that.
    """
    state = recorder.state
    accepts_changes = recorder.writer.control_flags.accept_changes
    dataset = await _run_in_daemon_thread(lambda: read_data(job))
    fingerprints = await _run_in_daemon_thread(
        lambda: compute_data_fingerprints(job, dataset) | compute_code_fingerprints(job)
    )

    has_results = bool(state.checkpoint_epochs) or any(trial.score is not None for trial in state.trials.values())
    if has_results:
        if not accepts_changes:
            validate_fingerprints(state.fingerprints, fingerprints)
        _validate_data_structure(job, dataset, await recorder.read_blob(METADATA_KEY))
    if is_retraining and _has_outdated_inputs(state.retrainings[-1], fingerprints, accepts_changes=accepts_changes):
        recorder.record_event(RetrainingRequested(request=state.retrainings[-1].request))

    recorder.record_event(InputsRead(fingerprints=fingerprints, metric_name=job.task.get_metric_name(dataset.metadata)))
    recorder.write_blob(METADATA_KEY, dataset.metadata.to_json().encode())
    if dataset.description:
        logger.info("%s", dataset.description)
    if state.active_retraining:
        dataset = await _run_in_daemon_thread(lambda: read_data(job, include_test_split=True))
        require_unchanged_inputs(job, dataset, fingerprints)
    return SharedInputs(backend.share_dataset(dataset), fingerprints, include_test_split=is_retraining)


def _validate_data_structure(job: Job, dataset: Dataset, stored_metadata: bytes | None) -> None:
    if stored_metadata is None:
        return
    changed_names = job.task.metadata_class.from_json(stored_metadata).find_structural_changes(dataset.metadata)
    if changed_names:
        raise InputError(
            f"the data's {' and '.join(changed_names)} changed, so this job's models don't fit it; start a new job"
        )


def _has_outdated_inputs(retraining: Retraining, fingerprints: dict[str, str], *, accepts_changes: bool) -> bool:
    if not retraining.fingerprints:
        return False
    # Format 1 hashed no test data, so `accept_changes` is the only indication that the test data changed.
    has_unverifiable_change = accepts_changes and not fingerprints.keys() <= retraining.fingerprints.keys()
    return has_unverifiable_change or bool(find_changed_inputs(retraining.fingerprints, fingerprints))


async def _run_in_daemon_thread[R](function: Callable[[], R]) -> R:
    """Return `function()`. Unlike `asyncio.to_thread`, this lets the job stop before a long read ends."""
    future: Future[R] = Future()

    def run_function() -> None:
        if not future.set_running_or_notify_cancel():
            return
        try:
            future.set_result(function())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run_function, daemon=True).start()
    return await asyncio.wrap_future(future)
