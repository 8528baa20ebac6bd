"""`--set` and `train --grid` override task settings in the same way."""

import pytest

from archwright.config.loader import load_job


@pytest.mark.parametrize(
    ("task_fields", "overrides", "expected_lr"),
    [
        ({}, {"optimizer.name": "adam"}, 0.003),
        ({}, {"optimizer": "sgd"}, 0.1),
        ({}, {"optimizer.lr": 0.5, "optimizer.name": "adam"}, 0.5),
        ({}, {"optimizer.schedule": "cosine"}, 0.2),
        ({"optimizer": "adam"}, {"optimizer.name": "muon"}, 0.2),
        ({"optimizer": {"lr": 0.05}}, {"optimizer.name": "adam"}, 0.05),
        ({"build": "model.py:build"}, {"optimizer.name": "adam"}, 0.003),
        ({"build": "model.py:build", "optimizer": {"lr": 0.1}}, {"optimizer.name": "adam"}, 0.1),
        ({"optimizer": {"name": "adam", "lr": 0.003}}, {"optimizer.name": "sgd"}, 0.003),
        ({}, {"optimizer.schedule.warmup": 0.2}, 0.2),
    ],
)
def test_with_overrides_gives_the_settings_that_load_job_gives(task_fields, overrides, expected_lr):
    raw_settings = {"space": {"kind": "conv"}, "task": {"kind": "images", "data": "digits", **task_fields}}
    job_overrides = {f"task.{path}": value for path, value in overrides.items()}

    overridden_after_loading = load_job(raw_settings).job.task.with_overrides(overrides)
    overridden_while_loading = load_job(raw_settings, job_overrides).job.task

    assert overridden_after_loading == overridden_while_loading
    assert overridden_after_loading.optimizer.lr == expected_lr
