"""Run the examples at full size on Ray and check their scores. The test suite runs them only in reduced forms.

Usage: python -m benchmarks.examples. The exit code is 1 if a score is below its minimum.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import archwright

EXAMPLES_DIRECTORY = Path(__file__).parents[1] / "examples"
MIN_SCORES = {
    "demo.yaml": 0.98,  # Validation accuracy.
    "custom_space.yaml": 0.93,  # Validation accuracy.
    "own_images.py": 0.95,  # Test accuracy.
    "own_model.py": 0.01,  # Improvement in validation accuracy over the baseline.
    "tune_searcher.py": 0.95,  # Cross-validated accuracy.
}
# tune_searcher.py starts Ray itself. These keep it on the loopback interface and disable its usage statistics.
RAY_LOOPBACK_ENVIRONMENT = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}


def run_example(example_path: Path, working_directory: Path) -> float:
    """Run a job file or a script with a new store, and return the best score or the last number that it prints."""
    store_url = f"sqlite:///{working_directory / 'jobs.db'}"
    if example_path.suffix == ".yaml":
        return archwright.run(example_path, store=store_url, quiet=True).best.score
    # With this file in the home directory, Ray does not query cloud metadata addresses to identify its provider.
    (working_directory / "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
    environment = (
        os.environ | RAY_LOOPBACK_ENVIRONMENT | {"ARCHWRIGHT_STORE": store_url, "HOME": str(working_directory)}
    )
    output = subprocess.check_output([sys.executable, example_path], cwd=working_directory, env=environment, text=True)
    return float(output.split()[-1])


def main() -> None:
    """Print a Markdown table of the examples' scores."""
    failed_names = []
    print("| example | score | minimum |\n|---|---|---|")
    for name, min_score in MIN_SCORES.items():
        with tempfile.TemporaryDirectory() as temp_directory:
            score = run_example(EXAMPLES_DIRECTORY / name, Path(temp_directory))
        print(f"| {name} | {score:.3f} | {min_score} |", flush=True)
        if score < min_score:
            failed_names.append(name)
    if failed_names:
        sys.exit(f"the score is below its minimum for {', '.join(failed_names)}")


if __name__ == "__main__":
    main()
