import numpy as np
import pytest
import torch
from torch.nn import functional

from archwright.search_spaces.cell.architecture import PREDEFINED_CELLS
from archwright.workers.tasks.translation.settings import TranslationSettings
from tests.helpers.training import create_worker, run_trial

SOURCE = torch.tensor([[3, 4, 2]])  # Two words and `<eos>`.
TARGET = torch.tensor([[5, 6, 7, 2]])


def create_translation_worker(directory, sentence_count, **fields):
    """Return a worker for sentences whose translation is word for word."""
    rng = np.random.default_rng(0)
    sentences = [rng.permutation(8)[:4] for _ in range(sentence_count)]
    for language in ("en", "de"):
        lines = [" ".join(f"{language}{word}" for word in sentence) for sentence in sentences]
        (directory / f"train.{language}").write_text("\n".join(lines))
    return create_worker(TranslationSettings(kind="translation", data=str(directory), **fields))


@pytest.fixture
def model(tmp_path):
    torch.manual_seed(0)
    return create_translation_worker(tmp_path, 40, hidden=8).task.build_model(PREDEFINED_CELLS["nas"]).eval()


@pytest.mark.slow
def test_translator_learns_a_word_for_word_mapping(tmp_path):
    fields = {"hidden": 32, "epochs": 12, "batch_size": 32, "dropout": 0, "optimizer": {"lr": 0.03}}
    worker = create_translation_worker(tmp_path, 500, **fields)
    assert run_trial(worker, PREDEFINED_CELLS["lstm"]).score > 70


def test_compute_loss_ignores_padding(model):
    padded_loss = model.compute_loss(functional.pad(SOURCE, (0, 5)), functional.pad(TARGET, (0, 5)))
    torch.testing.assert_close(padded_loss, model.compute_loss(SOURCE, TARGET))


def test_decode_greedily_ignores_padding(model):
    assert model.decode_greedily(functional.pad(SOURCE, (0, 5))) == model.decode_greedily(SOURCE)


def test_decode_greedily_stops_at_twice_the_source_length_plus_five(model):
    model.output.bias.data[5] = 1000  # The model always predicts token 5, and never `<eos>`.
    assert model.decode_greedily(SOURCE) == [[5] * 9]  # The source has 2 words, and 2 * 2 + 5 = 9.


def test_translator_has_the_weight_keys_of_earlier_releases(model):
    assert set(model.state_dict()) == {
        "encoder.embedding",
        "encoder.cells.0.w_x",
        "encoder.cells.0.w_h",
        "decoder.embedding",
        "decoder.cells.0.w_x",
        "decoder.cells.0.w_h",
        "query.weight",
        "merge.weight",
        "merge.bias",
        "output.weight",
        "output.bias",
    }


@pytest.mark.slow
def test_read_data_gives_the_published_counts_of_multi30k(data_directory):
    settings = TranslationSettings(kind="translation", data=str(data_directory / "multi30k"))
    arrays = settings.read_data(seed=0, include_test_split=True).arrays
    assert [len(arrays[f"{split}.source"]) for split in ("train", "valid", "test")] == [29_000, 1014, 1000]
