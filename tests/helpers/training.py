"""Helpers that run trials on a worker in the test's own process."""

import textwrap

from archwright.search_spaces.registry import parse_space_settings
from archwright.workers.config import Limits
from archwright.workers.messages import TrialSpec
from archwright.workers.tasks.custom.settings import CustomSettings
from archwright.workers.tasks.images.settings import ImagesSettings
from archwright.workers.worker import Worker

_DEFAULT_SPACE_KINDS = {"images": "conv", "text": "cell", "translation": "cell"}


def create_conv_layer(filters, inputs=(), size=3):
    """Return one layer of a `conv` architecture: a square convolution with stride 1."""
    return {"type": "conv", "size": [size, size], "stride": [1, 1], "filters": filters, "inputs": list(inputs)}


SMALL_NETWORK = {"layers": [create_conv_layer(16), create_conv_layer(16, inputs=[1])]}


def create_default_space_settings(settings):
    """Return the settings of the space that the task normally searches, or of `choices` if it runs user code."""
    if settings.kind in _DEFAULT_SPACE_KINDS and not getattr(settings, "build", None):
        return parse_space_settings({"kind": _DEFAULT_SPACE_KINDS[settings.kind]})
    return parse_space_settings({"kind": "choices", "choices": {"unused": [0, 1]}})


def create_worker(settings, space_settings=None, limits=None, device="cpu", include_test_split=False):
    """Read the task's data with seed 0, and return a worker that has loaded it."""
    dataset = settings.read_data(0, include_test_split=include_test_split)
    space_settings = space_settings or create_default_space_settings(settings)
    return Worker(settings, space_settings, limits or Limits(), dataset, device)


def run_trial(worker, architecture, on_epoch=lambda report: False, **spec_fields):
    """Run a trial with id 1 and seed 0, and return its result. By default it is never pruned."""
    return worker.run_trial(TrialSpec(id=1, architecture=architecture, seed=0, **spec_fields), on_epoch)


def create_digits_settings(**fields):
    """Return the settings of a short training run on a subset of the digits, with `fields` overriding them."""
    defaults = {"epochs": 3, "batch_size": 32, "train_size": 128, "valid_size": 64}
    return ImagesSettings(kind="images", data="digits", **(defaults | fields))


def create_custom_settings(directory, body, costs=None):
    """Write a custom task's file to `directory`, and return the task's settings.

    Args:
        directory: An existing directory.
        body: The body of `evaluate(architecture, trial)`.
        costs: The dict that the task's `costs` function returns, or None for no such function.
    """
    source_path = directory / "custom_task.py"
    indented_body = textwrap.indent(textwrap.dedent(body), "    ")
    source_path.write_text(
        f"def get_costs(architecture):\n    return {costs!r}\n\ndef evaluate(architecture, trial):\n{indented_body}\n"
    )
    costs_reference = None if costs is None else f"{source_path}:get_costs"
    return CustomSettings(kind="custom", evaluate=f"{source_path}:evaluate", costs=costs_reference)
