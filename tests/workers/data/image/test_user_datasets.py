"""Images from `file.py:function`."""

import pytest

from archwright import InputError
from tests.workers.data.image.helpers import (
    IMAGES,
    LABELS,
    TEST_ROWS,
    list_examples,
    list_expected_examples,
    read_dataset,
    write_user_dataset,
)

MAP_STYLE_DATASET = """
import torch
from PIL import Image

class Pets(torch.utils.data.Dataset):
    classes = ["cat", "dog"]
    def __len__(self): return 40
    def __getitem__(self, index): return {image}, torch.tensor(labels[index])

load = Pets
"""
ITERABLE_DATASET = """
import torch

class Pets(torch.utils.data.IterableDataset):
    classes = ["cat", "dog"]
    def __len__(self): return 40
    def __iter__(self): return zip(images, labels)

load = Pets
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    "code",
    [
        MAP_STYLE_DATASET.format(image="torch.tensor(images[index]).permute(2, 0, 1) / 255"),
        MAP_STYLE_DATASET.format(image="Image.fromarray(images[index])"),
        ITERABLE_DATASET,
    ],
    ids=["tensors", "Pillow images", "iterable with a length"],
)
def test_read_user_datasets_reads_torch_datasets(tmp_path, code):
    assert list_examples(read_dataset(write_user_dataset(tmp_path, IMAGES, LABELS, code))) == list_expected_examples()


def test_read_user_datasets_reads_a_dict_of_iterators_as_splits(tmp_path):
    code = "def load(): return {'Training': zip(images[:30], labels[:30]), 'test': zip(images[30:], labels[30:])}"
    dataset = read_dataset(write_user_dataset(tmp_path, IMAGES, LABELS, code))
    assert list_examples(dataset, "test") == list_expected_examples(TEST_ROWS, "01")


def test_read_user_datasets_rejects_a_key_that_is_not_a_split(tmp_path):
    code = "def load(): return {'train': zip(images, labels), 'extra': zip(images, labels)}"
    with pytest.raises(InputError, match=r"got keys \['train', 'extra'\]"):
        read_dataset(write_user_dataset(tmp_path, IMAGES, LABELS, code))
