"""Whole workflows, from `init` to a model that runs without Archwright. benchmarks/end_to_end.py has larger ones."""

import re
from dataclasses import dataclass
from statistics import fmean

import numpy as np
import pytest

import archwright
from archwright.storage.base import open_store
from archwright.storage.blob_keys import get_weights_key
from tests.helpers import workflows
from tests.helpers.workspace import Workspace

pytestmark = pytest.mark.slow

TRAIN_OPTIONS = ("--top", 3, "--epochs", 2, "--seeds", 2, "--grid", "optimizer.lr=1e-6,0.1", "--debug")


def to_set_options(*overrides):
    return [argument for override in overrides for argument in ("--set", override)]


def test_cli_searches_retrains_and_exports_an_image_model_on_ray(workspace):
    test_images = workflows.write_labeled_digit_images(workspace.directory / "my digits", image_count=120)
    overrides = ["space={kind: conv, layers: 1, heights: [3], widths: [3], filters: [4, 8]}", "task.epochs=1"]
    overrides += ["cluster.workers=1"]

    workspace.run_cli("init", "my digits", "--params", "30k", *to_set_options(*overrides))
    check_output = workspace.run_cli("check", "job.yaml").stdout
    run_output = workspace.run_cli("run", "job.yaml").stdout
    train_output = workspace.run_cli("train", "job", "--top", 1).stdout
    workspace.run_cli("report", "job")
    workspace.run_cli("export", "job")

    assert re.search(r"limits +[1-9]\d* of \d+ random .*time +about \d+ ", check_output, re.DOTALL)
    assert run_output.startswith("job is finished")
    assert re.match(r"trial +settings +search +retrained +test\n", train_output)
    assert "<img " in (workspace.directory / "report.html").read_text()
    accuracy = workflows.measure_exported_accuracy(workspace.directory / "model", test_images)
    assert accuracy == pytest.approx(workspace.get_status()["train"]["test_score"])


@dataclass(frozen=True)
class ImageWorkflow:
    workspace: Workspace
    test_images: list[workflows.LabeledImage]
    train_output: str
    result: archwright.Result


@pytest.fixture(scope="module")
def finished_image_workflow(tmp_path_factory):
    """Run init, run, train and export in this process."""
    with Workspace(tmp_path_factory.mktemp("images")).activate() as workspace:
        test_images = workflows.write_labeled_digit_images(workspace.directory / "digit images", image_count=180)
        overrides = ["search.trials=3", "search.strategy=random", "task.epochs=1", "task.whitening=decorrelate"]
        overrides += ["space.layers=2", "space.filters=[8]"]
        workspace.invoke_cli("init", "digit images", *to_set_options(*overrides))
        workspace.invoke_cli("run", "job.yaml", "--debug")
        train_output = workspace.invoke_cli("train", "job", *TRAIN_OPTIONS).stdout
        workspace.invoke_cli("export", "job")
        return ImageWorkflow(workspace, test_images, train_output, archwright.result("job"))


@pytest.fixture
def image_workflow(finished_image_workflow, monkeypatch):
    monkeypatch.setenv("ARCHWRIGHT_STORE", finished_image_workflow.workspace.sqlite_url)
    return finished_image_workflow


def get_winner(result):
    [winner] = [finalist for finalist in result.finalists.rows if finalist.test_score is not None]
    return winner


@pytest.mark.xdist_group("image_workflow")
class TestImageWorkflow:
    def test_train_runs_each_finalist_at_each_grid_point_with_each_seed(self, image_workflow):
        finalists = image_workflow.result.finalists.rows

        assert len({finalist.trial for finalist in finalists}) == 3
        assert [finalist.changes for finalist in finalists] == [
            {"epochs": 2, "optimizer.lr": 1e-6},
            {"epochs": 2, "optimizer.lr": 0.1},
        ] * 3
        assert [len(finalist.retrained_scores) for finalist in finalists] == [2] * 6

    def test_train_selects_the_best_mean_validation_score(self, image_workflow):
        best_mean_score = max(fmean(finalist.retrained_scores) for finalist in image_workflow.result.finalists.rows)

        winner = get_winner(image_workflow.result)

        assert fmean(winner.retrained_scores) == best_mean_score
        assert winner.changes["optimizer.lr"] == 0.1

    def test_train_repeated_does_not_use_the_test_data_again(self, image_workflow):
        output = image_workflow.workspace.invoke_cli("train", "job", *TRAIN_OPTIONS).stdout

        assert output == image_workflow.train_output
        assert archwright.result("job").finalists.test_scorings == 1

    def test_store_keeps_only_the_weights_of_the_best_trial_and_the_winner(self, image_workflow):
        store = open_store()

        trial_ids = [trial_id for trial_id in range(-20, 20) if store.read_blob("job", get_weights_key(trial_id))]

        [winning_run_id, best_trial_id] = trial_ids
        assert winning_run_id < 0
        assert best_trial_id == image_workflow.result.best.id

    def test_exported_model_reproduces_the_test_score(self, image_workflow):
        model_directory = image_workflow.workspace.directory / "model"

        accuracy = workflows.measure_exported_accuracy(model_directory, image_workflow.test_images)

        assert accuracy == pytest.approx(get_winner(image_workflow.result).test_score)
        assert accuracy > 0.6  # Chance is 1/3.

    def test_model_card_counts_the_misclassified_test_images(self, image_workflow):
        model_card = (image_workflow.workspace.directory / "model" / "model_card.md").read_text()
        error_rate = 1 - get_winner(image_workflow.result).test_score

        class_counts = re.findall(r"^- ` .* `: (\d+) of (\d+) test examples correct", model_card, re.MULTILINE)

        error_count = sum(int(total) - int(correct) for correct, total in class_counts)
        assert error_count == round(error_rate * len(image_workflow.test_images))

    def test_model_card_example_reads_transparent_and_16_bit_images(self, image_workflow):
        model_directory = image_workflow.workspace.directory / "model"
        images = [image.pixels for image in image_workflow.test_images[:6]]
        # Black with this alpha channel, composited on white, gives the original image.
        transparent_images = [np.stack([np.zeros_like(pixels), 255 - pixels], axis=2) for pixels in images]
        images_16_bit = [pixels.astype(np.uint16) << 8 for pixels in images]

        predictions = workflows.classify_with_model_card_example(
            model_directory, [*images, *transparent_images, *images_16_bit]
        )

        assert len(set(predictions)) > 1
        assert predictions == predictions[:6] * 3

    def test_export_does_not_overwrite_a_file_that_no_export_wrote(self, image_workflow, tmp_path):
        (tmp_path / "labels.json").write_text("the user's own labels")

        with pytest.raises(archwright.InputError, match="that no export wrote"):
            archwright.export("job", tmp_path)

        assert (tmp_path / "labels.json").read_text() == "the user's own labels"


def test_cell_from_a_language_model_search_is_exported_and_reused_for_translation(workspace):
    workflows.write_text_corpus(workspace.directory / "story.txt", repeat_count=100)
    workflows.write_parallel_corpus(workspace.directory / "pairs", repeat_count=60)
    overrides = ["search.strategy=random", "baselines=[]", "task.hidden=16", "task.layers=1", "task.dropout=0"]
    overrides += ["task.epochs=3", "task.batch_size=8", "task.optimizer={name: adam, lr: 0.03}"]

    workspace.invoke_cli("init", "story.txt", "--out", "words.yaml", *to_set_options(*overrides))
    workspace.invoke_cli("run", "words.yaml", "--debug", *to_set_options("search.trials=3", "task.bptt=5"))
    workspace.invoke_cli("export", "words", "--out", "words")
    workspace.invoke_cli("init", "pairs", "--out", "pairs.yaml", *to_set_options(*overrides))
    translation_options = to_set_options("space.cells=[job:words]", "task.epochs=8", "task.init_scale=0.3")
    workspace.invoke_cli("run", "pairs.yaml", "--debug", *translation_options)
    workspace.invoke_cli("export", "pairs", "--out", "translator")

    assert "| test score | - |" in (workspace.directory / "words" / "model_card.md").read_text()
    assert workflows.run_model_card_example(workspace.directory / "words") == workflows.TEXT_CORPUS_COMPLETION
    assert archwright.result("pairs").best.architecture == archwright.result("words").best.architecture
    translation = workflows.run_model_card_example(workspace.directory / "translator")
    assert translation == workflows.PARALLEL_CORPUS_TRANSLATION
