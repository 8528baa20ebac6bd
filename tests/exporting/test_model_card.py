import pytest

from archwright.config.loader import load_job
from archwright.controller.history import Trial
from archwright.exporting.exported_model import ExportedModel
from archwright.exporting.model_card import render_model_card
from archwright.workers.data.metadata import ImageMetadata
from tests.helpers.training import SMALL_NETWORK


def render_image_card(test_metrics=None, **metadata_fields):
    job = load_job({"space": {"kind": "conv"}, "task": {"kind": "images", "data": "digits"}}).job
    default_fields = {"classes": ["cat", "a `dog`\n# heading"], "shape": [1, 8, 8], "metric": "accuracy"}
    metadata = ImageMetadata(flip_invariant=False, mean=[0], std=[1], **default_fields, **metadata_fields)
    task = job.task.create_task(metadata, job.space.build_space())
    trial = Trial(id=7, tokens=(), score=0.5)
    exported = ExportedModel(
        job_name="job",
        raw_settings=job.model_dump(mode="json"),
        metadata=metadata.to_stored(),
        architecture=SMALL_NETWORK,
        overrides={},
        weights=b"",
        search_trial=trial,
        retrained=trial if test_metrics else None,
        test=Trial(id=-2, tokens=(), score=0.75, metrics=test_metrics) if test_metrics else None,
        test_scoring_count=2,
    )
    return render_model_card(exported, task, task.build_model(SMALL_NETWORK))


def test_model_card_without_a_test_score_says_that_the_score_is_optimistic():
    card = render_image_card()
    assert "as the search trained it" in card
    assert "its score there is optimistic" in card


def test_model_card_lists_the_worst_classes_with_their_names_escaped():
    # These are the stored keys: the aliases of `ClassResult`, `EXAMPLE_COUNT_KEY` and `WORST_CLASSES_KEY`.
    worst_class = {"label": 0, "pictures": 4, "right": 1, "taken_for": 1}
    card = render_image_card({"accuracy": 0.75, "pictures": 12, "hardest": [worst_class]})
    assert "- ` cat `: 1 of 4 test examples correct; most often confused with ``` a `dog` # heading ```\n" in card
    assert "scored test data 2 times" in card


@pytest.mark.parametrize(
    ("pixel_ranges", "expected_code"),
    [({"integer": (100, 4095)}, "black, white = [100, 4095]"), (None, ".clip(0, 65535) >> 8")],
)
def test_model_card_example_scales_16_bit_images_as_training_did(pixel_ranges, expected_code):
    assert expected_code in render_image_card(pixel_ranges=pixel_ranges)
