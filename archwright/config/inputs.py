"""Reading a job's data, and fingerprinting the data and code that produce its results."""

from collections.abc import Mapping

from archwright.config import fingerprints
from archwright.config.job import Job
from archwright.core.child_process import call_in_child_process
from archwright.core.errors import InputError
from archwright.core.user_code import get_source_file
from archwright.workers.data.dataset import Dataset

# The journal stores these fingerprint keys, and error messages quote them.
_DATASET_KEY = "the data set"
_FORMAT1_DATA_KEY = "the data"


def read_data(job: Job, include_test_split: bool = False) -> Dataset:
    """Read the job's data. If `task.data` is a user's function, it runs in a child process.

    Args:
        job: The job's settings. Relative paths start at the current directory.
        include_test_split: Whether to return the test split and every training example, as `train` needs.

    Raises:
        InputError: If the data is missing or invalid.
        UserCodeError: If the user's function raises an exception.
    """
    data_source = job.task.data_source
    if data_source and get_source_file(data_source):
        return call_in_child_process(job.task.read_data, job.search.seed, include_test_split)
    return job.task.read_data(job.search.seed, include_test_split)


def compute_data_fingerprints(job: Job, search_data: Dataset) -> dict[str, str]:
    """Return the digests that identify the data, given the result of `read_data(job)`."""
    data_fingerprints = {_DATASET_KEY: search_data.digest}
    if job.task.reader_version == 1:
        data_fingerprints[_FORMAT1_DATA_KEY] = search_data.compute_format1_fingerprint()
    return data_fingerprints


def require_unchanged_inputs(job: Job, dataset: Dataset, expected_fingerprints: Mapping[str, str]) -> None:
    """Raise `InputError` unless `dataset` and the code in the current directory match `expected_fingerprints`."""
    actual_fingerprints = {_DATASET_KEY: dataset.digest} | fingerprints.compute_code_fingerprints(job)
    changed_names = fingerprints.find_changed_inputs(expected_fingerprints, actual_fingerprints)
    if changed_names:
        raise InputError(
            f"{' and '.join(changed_names)} changed while the job was running, so a new worker would not train as the "
            "others did. Restore it and resume, or resume with --accept-changes"
        )
