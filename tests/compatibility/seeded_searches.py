"""Short seeded searches, whose trials must not change between releases unless the changelog says so.

After an intended change, record the trials again with `python -m tests.compatibility.seeded_searches`.
The searches are short, so that rounding differences between CPUs don't change a choice.
"""

import json
import tempfile
from pathlib import Path
from typing import Any

import archwright

EXPECTED_TRIALS_PATH = Path(__file__).with_name("seeded-trials.json")
# Enough for each strategy to use its results: `evolution` samples its first population at random.
TRIAL_COUNTS = {"guided": 16, "reinforce": 40, "evolution": 40, "random": 8}
CHOICES = {"x": list(range(12)), "y": list(range(10)), "operation": ["add", "multiply", "subtract"]}

# The noise comes from the trial's seed, so the scores also test the derivation of that seed.
_EVALUATE = """
import random


def evaluate(architecture, trial):
    x = architecture["x"]
    y = architecture["y"]
    score = {"add": x + y, "multiply": x * y / 4, "subtract": x - y}[architecture["operation"]]
    return score + random.randrange(1024) / 1024
"""


def run_job(strategy: str, directory: Path, **run_options: Any) -> list[list[Any]]:
    """Run a one-worker job with its files in `directory`, and return each trial's decision values and score."""
    (directory / "seeded.py").write_text(_EVALUATE)
    settings = {
        "space": {"kind": "choices", "choices": CHOICES},
        "task": {"kind": "custom", "evaluate": "seeded.py:evaluate"},
        "search": {"strategy": strategy, "trials": TRIAL_COUNTS[strategy], "goal": "max", "seed": 7},
        "cluster": {"workers": 1, "samples": 4, "shards": 2, "accumulate": 2},
    }
    job_path = directory / f"{strategy}.yaml"
    job_path.write_text(json.dumps(settings))
    result = archwright.run(job_path, store=f"sqlite:///{directory}/jobs.db", **run_options)
    return [[*trial.architecture.values(), trial.score] for trial in result.trials]


def run_searcher(strategy: str) -> list[list[Any]]:
    """Ask a `Searcher` for two architectures at a time, and return the decision values of each."""
    searcher = archwright.Searcher(CHOICES, strategy=strategy, seed=7, goal="min", samples=4)
    trials = []
    while len(trials) < TRIAL_COUNTS[strategy]:
        for architecture in reversed(searcher.ask(2)):
            x, y, operation = architecture.values()
            loss = (x - 8.3) ** 2 + 1.7 * abs(y - 2.4) + len(operation)  # The constants are arbitrary.
            searcher.tell(architecture, loss)
            trials.append([x, y, operation])
    return trials


def main() -> None:
    """Record the trials of every search as the expected values."""
    expected_trials = {}
    for strategy in TRIAL_COUNTS:
        with tempfile.TemporaryDirectory() as temp_directory:
            expected_trials[f"job/{strategy}"] = run_job(strategy, Path(temp_directory))
        expected_trials[f"searcher/{strategy}"] = run_searcher(strategy)
    lines = [f" {json.dumps(key)}: {json.dumps(trials)}" for key, trials in expected_trials.items()]
    EXPECTED_TRIALS_PATH.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
