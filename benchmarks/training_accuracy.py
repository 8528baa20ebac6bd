"""Train each built-in kind of model to convergence on a small dataset, and check its score against a bound."""

import argparse
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from archwright.core.states import TrialState
from archwright.search_spaces.cell.architecture import PREDEFINED_CELLS
from archwright.workers.messages import TrialMode
from archwright.workers.tasks.images.settings import ImagesSettings
from archwright.workers.tasks.language_modeling.settings import TextSettings
from archwright.workers.tasks.translation.settings import TranslationSettings
from tests.helpers.training import SMALL_NETWORK, create_worker, run_trial

_CUSTOM_MODEL_SOURCE = """
from torch import nn

def build(architecture):
    return nn.Sequential(nn.Conv2d(1, 8, 3), nn.ReLU(), nn.Flatten(), nn.Linear(288, 10))
"""


@dataclass(frozen=True)
class ScoreCheck:
    """A measured score and the bound that it must reach: a lower bound if `goal` is `max`, otherwise an upper one."""

    name: str
    score: float
    bound: float
    goal: str

    @property
    def passed(self):
        """Whether the score is within the bound."""
        if self.goal == "max":
            return self.score >= self.bound
        return self.score <= self.bound


def check_image_classifiers(directory, device):
    """Yield the checks of a built-in network and of a custom model on the digits."""
    (directory / "custom_model.py").write_text(_CUSTOM_MODEL_SOURCE)
    common_fields = {"kind": "images", "data": "digits", "epochs": 6, "batch_size": 32}

    builtin_worker = create_worker(ImagesSettings(**common_fields), device=device)
    builtin_result = _run_successful_trial(builtin_worker, SMALL_NETWORK)
    yield ScoreCheck("digits, two convolutions: accuracy", builtin_result.score, bound=0.9, goal="max")

    custom_settings = ImagesSettings(**common_fields, build=f"{directory}/custom_model.py:build")
    custom_result = _run_successful_trial(create_worker(custom_settings, device=device), {})
    yield ScoreCheck("digits, custom model: accuracy", custom_result.score, bound=0.8, goal="max")


def check_language_models(directory, device):
    """Yield the checks of word-level and character-level LSTMs on two repeated sentences."""
    corpus_path = directory / "corpus.txt"
    corpus_path.write_text("the cat sat on the mat\nthe dog lay by the door\n" * 200)
    for unit, metric_name, bound in (("word", "perplexity", 2.5), ("character", "bits per character", 1.5)):
        settings = TextSettings(
            kind="text", data=str(corpus_path), unit=unit, hidden=16, epochs=8, bptt=10, recurrent_dropout=0.1
        )
        result = _run_successful_trial(create_worker(settings, device=device), PREDEFINED_CELLS["lstm"])
        yield ScoreCheck(f"repeated sentences, LSTM: {metric_name}", result.score, bound, goal="min")


def check_translation_model(directory, device):
    """Yield the validation and test checks of an LSTM on sentences that translate word for word."""
    # Each sentence has 4 to 6 distinct words from a vocabulary of 8.
    sentences = [np.random.default_rng(seed).permutation(8)[: 4 + seed % 3] for seed in range(900)]
    for language in ("en", "de"):
        lines = [" ".join(f"{language}{word_id}" for word_id in sentence) for sentence in sentences]
        (directory / f"train.{language}").write_text("\n".join(lines) + "\n")
    settings = TranslationSettings(
        kind="translation", data=str(directory), hidden=32, epochs=12, batch_size=32, dropout=0
    )
    worker = create_worker(settings, device=device, include_test_split=True)
    architecture = PREDEFINED_CELLS["lstm"]

    train_result = _run_successful_trial(worker, architecture)
    yield ScoreCheck("word-for-word translation, LSTM: validation BLEU", train_result.score, bound=70, goal="max")

    test_result = _run_successful_trial(worker, architecture, mode=TrialMode.TEST, test_weights=train_result.weights)
    yield ScoreCheck("word-for-word translation, LSTM: test BLEU", test_result.score, bound=70, goal="max")


def _run_successful_trial(worker, architecture, **spec_fields):
    result = run_trial(worker, architecture, **spec_fields)
    if result.state is not TrialState.DONE:
        raise RuntimeError(f"the trial's state is {result.state}: {result.error}")
    return result


def main():
    """Print a Markdown table of the checks, and exit with status 1 if any failed."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    args = parser.parse_args()
    print("| check | score | bound | result |\n|---|---|---|---|")
    checks = []
    for run_checks in (check_image_classifiers, check_language_models, check_translation_model):
        with tempfile.TemporaryDirectory() as directory:
            for check in run_checks(Path(directory), args.device):
                checks.append(check)
                status = "passed" if check.passed else "FAILED"
                print(f"| {check.name} | {check.score:.3f} | {check.bound} | {status} |", flush=True)
    if not all(check.passed for check in checks):
        sys.exit(1)


if __name__ == "__main__":
    main()
