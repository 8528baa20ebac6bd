import numpy as np
import pytest
from PIL import Image

from archwright import InputError
from archwright.config.inputs import compute_data_fingerprints, read_data, require_unchanged_inputs
from archwright.config.loader import load_job

RANDOM_SPLIT_SOURCE = """
import torch

def load():
    dataset = torch.utils.data.TensorDataset(torch.rand(40, 1, 8, 8), torch.arange(40) % 2)
    train, test = torch.utils.data.random_split(dataset, [30, 10])
    return {"train": train, "test": test}
"""


def load_image_job(data):
    return load_job({"space": {"kind": "conv"}, "task": {"kind": "images", "data": data}}).job


def test_require_unchanged_inputs_detects_a_renamed_class(tmp_path):
    data_directory = tmp_path / "images"
    for index, pixels in enumerate(np.random.default_rng(0).integers(0, 256, (40, 8, 8), dtype=np.uint8)):
        class_directory = data_directory / "ab"[index % 2]
        class_directory.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(class_directory / f"{index}.png")
    job = load_image_job(data_directory)
    expected_fingerprints = compute_data_fingerprints(job, read_data(job))
    require_unchanged_inputs(job, read_data(job, include_test_split=True), expected_fingerprints)

    (data_directory / "a").rename(data_directory / "c")  # The two classes swap their indices.

    with pytest.raises(InputError, match="the data set changed while the job was running"):
        require_unchanged_inputs(job, read_data(job), expected_fingerprints)


@pytest.mark.slow
def test_read_data_seeds_a_dataset_function(tmp_path):
    (tmp_path / "data.py").write_text(RANDOM_SPLIT_SOURCE)
    job = load_image_job(f"{tmp_path}/data.py:load")
    digest_from_child_process = read_data(job).digest
    assert job.task.read_data(job.search.seed, include_test_split=True).digest == digest_from_child_process
