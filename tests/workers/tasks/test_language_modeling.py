import math
import re
from itertools import pairwise

import numpy as np
import pytest
import torch

from archwright.search_spaces.cell.architecture import PREDEFINED_CELLS
from archwright.search_spaces.cell.space import CellSpace
from archwright.workers.config import Limits
from archwright.workers.tasks.language_modeling.settings import TextSettings
from tests.helpers.training import create_worker, run_trial

LSTM = PREDEFINED_CELLS["lstm"]
NAS_CELL = PREDEFINED_CELLS["nas"]
VOCABULARY_SIZE = 11  # The nine distinct words of `create_text_worker`, `<unk>` and `<eos>`.


def create_text_worker(directory, **fields):
    """Return a worker for a repetitive text."""
    text_path = directory / "story.txt"
    text_path.write_text("the cat sat on the mat\nthe dog lay by the door\n" * 200)
    return create_worker(TextSettings(kind="text", data=str(text_path), **({"hidden": 16, "bptt": 10} | fields)))


@pytest.mark.slow
def test_language_model_learns_a_repetitive_text(tmp_path):
    worker = create_text_worker(tmp_path, epochs=4, layers=1, recurrent_dropout=0.1, optimizer={"lr": 0.03})
    assert run_trial(worker, LSTM).score < 2.5  # A unigram model's perplexity is 8.4.


@pytest.mark.parametrize(
    ("unit", "convert_loss_to_score"), [("word", math.exp), ("character", lambda loss: loss / math.log(2))]
)
def test_score_matches_a_token_by_token_evaluation(tmp_path, unit, convert_loss_to_score):
    task = create_text_worker(tmp_path, unit=unit, valid_size=60).task
    model = task.build_model(NAS_CELL).eval()
    h = model.stack.create_zero_state(1)
    c = model.stack.create_zero_state(1)
    losses = []
    with torch.no_grad():
        for token, next_token in pairwise(task.tensors["valid"].long()):
            logits, h, c = model(token[None], h, c)
            losses.append(-logits.log_softmax(1)[0, next_token].item())
    assert task.score_model(model, "valid").score == pytest.approx(convert_loss_to_score(np.mean(losses)), rel=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("is_static", [True, False])
@pytest.mark.parametrize(("cell", "matrix_count", "expected_hidden_size"), [(LSTM, 16, 24), (NAS_CELL, 32, 17)])
def test_params_selects_the_largest_hidden_size_within_the_budget(
    tmp_path, monkeypatch, is_static, cell, matrix_count, expected_hidden_size
):
    monkeypatch.setattr(CellSpace, "builds_static_models", is_static)
    task = create_text_worker(tmp_path, hidden=None, params=10_000, normalize=False).task
    # The square matrices of two layers, the tied embedding and the output bias.
    expected_count = matrix_count * expected_hidden_size**2 + VOCABULARY_SIZE * expected_hidden_size + VOCABULARY_SIZE
    assert task.measure_costs(cell, Limits(params=1))["params"] == expected_count


def test_params_below_the_smallest_model_fails_the_trial(tmp_path):
    worker = create_text_worker(tmp_path, hidden=None, params=5)
    assert "task.params is 5, but the smallest model" in run_trial(worker, LSTM).error


def test_diverging_cell_fails_within_a_few_steps(tmp_path):
    linear_cell = {"nodes": [["add", "identity"]] * 15, "inject": ["add", "identity"], "indices": [14, 0]}
    result = run_trial(create_text_worker(tmp_path, bptt=35, init_scale=0.3), linear_cell, on_epoch=pytest.fail)
    assert re.fullmatch("training diverged: .* at step [1-4]", result.error)


def test_language_model_has_the_weight_keys_of_earlier_releases(tmp_path):
    model = create_text_worker(tmp_path, layers=1).task.build_model(LSTM)
    assert set(model.state_dict()) == {
        "stack.embedding",
        "stack.cells.0.w_x",
        "stack.cells.0.w_h",
        "stack.norms.0.weight",
        "stack.norms.0.bias",
        "stack.norms.0.running_mean",
        "stack.norms.0.running_var",
        "stack.norms.0.num_batches_tracked",
        "output.weight",
        "output.bias",
    }


def test_read_data_trains_on_every_file_that_is_not_a_held_out_split(tmp_path):
    for name in ("emma", "night-train", "valid", "test"):
        (tmp_path / f"{name}.txt").write_text("a b c\n" * 50)
    dataset = TextSettings(kind="text", data=str(tmp_path)).read_data(seed=0)
    assert len(dataset.arrays["train"]) == 2 * 50 * 4  # 2 files of 50 lines, each with 3 words and `<eos>`.


@pytest.mark.slow
def test_read_data_gives_the_published_counts_of_penn_treebank(data_directory):
    dataset = TextSettings(kind="text", data=str(data_directory / "ptb")).read_data(seed=0, include_test_split=True)
    token_counts = {split: len(tokens) for split, tokens in dataset.arrays.items()}
    assert token_counts == {"train": 929_589, "valid": 73_760, "test": 82_430}
    assert len(dataset.metadata.vocabulary) == 10_000
    assert np.count_nonzero(dataset.arrays["train"] == dataset.metadata.vocabulary.index("<eos>")) == 42_068
