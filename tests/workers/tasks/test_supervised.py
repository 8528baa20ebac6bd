import textwrap

import pytest
import torch

from archwright.workers.config import Limits
from archwright.workers.tasks.images.settings import ImagesSettings
from tests.helpers.training import SMALL_NETWORK, create_digits_settings, create_worker, run_trial


def create_custom_model_worker(directory, source):
    (directory / "network.py").write_text("from torch import nn\n" + textwrap.dedent(source))
    return create_worker(create_digits_settings(build=f"{directory}/network.py:build", epochs=1))


@pytest.mark.parametrize(
    ("fields", "expected_name", "expected_lr"),
    [
        ({}, "muon", 0.2),
        ({"optimizer": "nesterov"}, "nesterov", 0.1),
        ({"build": "network.py:build"}, "nesterov", 0.1),
        ({"build": "network.py:build", "optimizer": {"lr": 0.01}}, "nesterov", 0.01),
        ({"build": "network.py:build", "optimizer": "muon"}, "muon", 0.2),
    ],
)
def test_default_optimizer_depends_on_build_and_is_kept_by_a_round_trip(fields, expected_name, expected_lr):
    settings = ImagesSettings(kind="images", data="digits", **fields)
    assert settings.optimizer.name == expected_name
    assert settings.optimizer.lr == expected_lr
    assert ImagesSettings(**settings.model_dump()) == settings


def test_intermediate_epoch_scores_the_mean_of_the_weights(monkeypatch):
    task = create_worker(create_digits_settings()).task
    model = task.build_model(SMALL_NETWORK)
    bias = model.network.classifier.bias
    train_step = task.create_train_step(model)
    scored_models = []

    def set_bias_at_each_step(batches, after_step):
        for value in (1, 2, 6):
            bias.data.fill_(value)
            after_step()

    monkeypatch.setattr(train_step, "train_on_batches", set_bias_at_each_step)
    monkeypatch.setattr(task, "evaluate_model", lambda model, split: scored_models.append(model))
    task.train_epoch(train_step, is_intermediate=True)

    [scored_model] = scored_models
    assert scored_model.network.classifier.bias.tolist() == pytest.approx([3] * 10)


def test_weight_averaging_does_not_affect_training():
    worker = create_worker(create_digits_settings())
    trained_states = []
    for is_intermediate in (False, True):
        torch.manual_seed(0)
        train_step = worker.task.create_train_step(worker.task.build_model(SMALL_NETWORK))
        worker.task.train_epoch(train_step, is_intermediate=is_intermediate)
        trained_states.append(train_step.model.state_dict())
    torch.testing.assert_close(*trained_states, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("expression", "expected_error"),
    [
        ("nn.Sequential(nn.Flatten(), nn.LazyLinear(3))", "must return (2, 10) scores, not (2, 3)"),
        ("None", "network.py:build returned NoneType, not a torch.nn.Module"),
    ],
)
def test_invalid_custom_model_fails_the_trial(tmp_path, expression, expected_error):
    worker = create_custom_model_worker(tmp_path, f"def build(architecture): return {expression}")
    assert expected_error in run_trial(worker, {}).error


def test_custom_model_can_call_view_on_the_feature_maps_of_grayscale_images(tmp_path):
    source = """
        class Flatten(nn.Module):
            def forward(self, features):
                return features.view(len(features), -1)

        def build(architecture):
            return nn.Sequential(nn.Conv2d(1, 8, 3), Flatten(), nn.Linear(288, 10))
    """
    assert run_trial(create_custom_model_worker(tmp_path, source), {}).error is None


def test_build_function_gets_the_arguments_that_it_declares_despite_undefined_annotations(tmp_path):
    source = """
        def build(architecture: NeverImported, shape, classes):
            return nn.Sequential(nn.Flatten(), nn.Linear(shape[1] * shape[2], classes))
    """
    task = create_custom_model_worker(tmp_path, source).task
    assert task.measure_costs({}, Limits(params=1))["params"] == 64 * 10 + 10  # 8 x 8 pixels and 10 classes.
