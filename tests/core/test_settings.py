"""Key paths and messages of validation errors, also for a section whose class is selected by its `kind`."""

import pickle
from typing import Annotated, Literal

import pytest
from pydantic import BeforeValidator, PositiveInt, model_validator

from archwright import InputError
from archwright.core.settings import Settings, SettingsError, parse_settings, parse_settings_by_kind


class OptimizerSettings(Settings):
    name: Literal["sgd", "muon"] = "sgd"


class TaskSettings(Settings):
    kind: str

    @classmethod
    def list_known_keys(cls):
        return set(ImagesSettings.model_fields)


class ImagesSettings(TaskSettings):
    data: str
    epochs: PositiveInt = 1
    widths: list[PositiveInt] | None = None
    optimizer: OptimizerSettings = OptimizerSettings()

    @model_validator(mode="after")
    def _validate_optimizer(self):
        if self.optimizer.name == "muon" and self.epochs == 1:
            raise SettingsError(("optimizer", "name"), "muon needs at least 2 epochs")
        return self


def get_task_class(kind):
    if kind != "images":
        raise InputError(f"unknown value {kind!r}")
    return ImagesSettings


def parse_task(raw_settings):
    return parse_settings_by_kind(raw_settings, get_task_class)


class JobSettings(Settings):
    task: Annotated[TaskSettings, BeforeValidator(parse_task)]


TASK = {"kind": "images", "data": "digits"}


@pytest.mark.parametrize(
    ("raw_settings", "expected_message"),
    [
        ([], "should be a mapping of keys to values, not []"),
        ({}, "task: this key is required"),
        ({"tsak": TASK}, "tsak: unknown key; did you mean 'task'?"),
        ({"task": TASK, "epochs": 2}, "epochs: unknown key; did you mean 'task.epochs'?"),
        ({"task": "images"}, "task: should be a mapping of keys to values, not 'images'"),
        ({"task": {}}, "task.kind: this key is required"),
        ({"task": {"kind": "audio"}}, "task.kind: unknown value 'audio'"),
        ({"task": {"kind": "images"}}, "task.data: this key is required"),
        ({"task": TASK | {"epoch": 2}}, "task.epoch: unknown key; did you mean 'epochs'?"),
        ({"task": TASK | {"name": "sgd"}}, "task.name: unknown key; did you mean 'optimizer.name'?"),
        ({"task": TASK | {"epochs": 0}}, "task.epochs: should be greater than 0, not 0"),
        ({"task": TASK | {"widths": [8, -1]}}, "task.widths.1: should be greater than 0, not -1"),
        (
            {"task": TASK | {"optimizer": {"name": "sdg"}}},
            "task.optimizer.name: unknown value 'sdg'; did you mean 'sgd'?",
        ),
        ({"task": TASK | {"optimizer": {"name": "muon"}}}, "task.optimizer.name: muon needs at least 2 epochs"),
    ],
)
def test_parse_settings_names_the_invalid_key(raw_settings, expected_message):
    with pytest.raises(SettingsError) as raised:
        parse_settings(JobSettings, raw_settings)
    assert str(raised.value) == expected_message


def test_parse_settings_prefixes_the_location_of_the_full_key_path():
    locations = {("task", "epochs"): "job.yaml, line 4: "}
    with pytest.raises(SettingsError, match=r"^job\.yaml, line 4: task\.epochs: "):
        parse_settings(JobSettings, {"task": TASK | {"epochs": 0}}, locations.__getitem__)


@pytest.mark.parametrize("task", [TASK, ImagesSettings(**TASK)], ids=["raw", "parsed"])
def test_parse_settings_by_kind_returns_an_instance_of_the_class_for_the_kind(task):
    assert parse_settings(JobSettings, {"task": task}).task == ImagesSettings(kind="images", data="digits")


def test_settings_error_keeps_its_message_after_pickling():
    error = pickle.loads(pickle.dumps(SettingsError(("task", "epochs"), "is invalid", "job.yaml: ")))
    assert str(error) == "job.yaml: task.epochs: is invalid"
