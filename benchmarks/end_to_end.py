"""Run whole workflows through the command line on Ray, and check the quality of the exported models.

Usage: python -m benchmarks.end_to_end [digits] [cell]

tests/test_end_to_end.py runs smaller versions. benchmarks/full_searches.py runs on CIFAR-10 and Penn Treebank.
"""

import argparse
import math
import tempfile
import time
from pathlib import Path

from tests.helpers import workflows
from tests.helpers.workspace import Workspace

MIN_DIGITS_ACCURACY = 0.9


def check_digits(workspace: Workspace) -> str:
    """Search, retrain and export a classifier of three digits with the settings of `init`, and describe the result."""
    test_images = workflows.write_digit_images(workspace.directory / "digit images")
    workspace.run_cli("init", "digit images", "--params", "30k")
    workspace.run_cli("check", "job.yaml")
    workspace.run_cli("run", "job.yaml", "--set", "search.trials=4", "--set", "task.epochs=2")
    workspace.run_cli("train", "job", "--top", 3, "--epochs", 3, "--seeds", 2, "--grid", "optimizer.lr=1e-6,0.1")
    workspace.run_cli("report", "job")
    workspace.run_cli("export", "job")

    test_score = workspace.get_status()["train"]["test_score"]
    accuracy = workflows.measure_exported_accuracy(workspace.directory / "model", test_images)
    assert math.isclose(accuracy, test_score, abs_tol=1e-6), f"the export scores {accuracy}, and `train` {test_score}"
    assert accuracy > MIN_DIGITS_ACCURACY, f"the test accuracy must exceed {MIN_DIGITS_ACCURACY}, got {accuracy}"
    return f"test accuracy {accuracy:.3f}"


def check_cell_transfer(workspace: Workspace) -> str:
    """Search a cell for language modeling, compare it with the LSTM on translation, and describe the result."""
    workflows.write_text_corpus(workspace.directory / "story.txt", repeat_count=200)
    workspace.run_cli("init", "story.txt", "--out", "words.yaml", "--set", "task.hidden=16", "--set", "task.bptt=10")
    workspace.run_cli("run", "words.yaml", "--set", "search.trials=6", "--set", "task.epochs=8")
    workspace.run_cli("export", "words", "--out", "words")
    completion = workflows.run_model_card_example(workspace.directory / "words")
    assert completion == workflows.TEXT_CORPUS_COMPLETION, f"the language model predicts {completion!r}"

    workflows.write_parallel_corpus(workspace.directory / "pairs", repeat_count=200)
    workspace.run_cli("init", "pairs", "--out", "pairs.yaml", "--set", "task.hidden=16")
    workspace.run_cli("run", "pairs.yaml", "--set", "space.cells=[job:words, lstm]", "--set", "task.epochs=10")
    workspace.run_cli("export", "pairs", "--out", "translator")
    translation = workflows.run_model_card_example(workspace.directory / "translator")
    assert translation == workflows.PARALLEL_CORPUS_TRANSLATION, f"the translation is {translation!r}"
    return f"completion {completion!r}, translation {translation!r}"


CHECKS = {"digits": check_digits, "cell": check_cell_transfer}


def main() -> None:
    """Run the workflows that the command line names, or all of them, and print one line for each."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workflows", nargs="*", choices=CHECKS)
    for name in parser.parse_args().workflows or CHECKS:
        start_time = time.perf_counter()
        with tempfile.TemporaryDirectory() as temp_directory, Workspace(Path(temp_directory)).activate() as workspace:
            description = CHECKS[name](workspace)
        print(f"{name}: {description} ({time.perf_counter() - start_time:.0f} s)", flush=True)


if __name__ == "__main__":
    main()
