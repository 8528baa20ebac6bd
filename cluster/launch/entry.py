"""The entry point of a submitted job. It imports only the standard library, so it can report missing packages."""

import json
import os
import sys
from importlib.util import find_spec

MISSING_PACKAGES_EXIT_CODE = 3
JOB_UNREACHABLE_EXIT_CODE = 4
LAUNCH_VARIABLE = "ARCHWRIGHT_LAUNCH"
"""Holds the arguments of `driver.main` as hex-encoded JSON, since a shell would interpret them on the command line."""
MIN_PYTHON_VERSION = (3, 14)
# The modules that coordinators and workers import, and the packages that provide them.
REQUIRED_PACKAGES = {
    "PIL": "pillow",
    "cloudpickle": "cloudpickle",
    "filelock": "filelock",
    "imagecodecs": "imagecodecs",
    "numpy": "numpy",
    "pillow_heif": "pillow-heif",
    "platformdirs": "platformdirs",
    "pooch": "pooch",
    "psutil": "psutil",
    "pydantic": "pydantic",
    "redis": "redis",
    "sacrebleu": "sacrebleu",
    "safetensors": "safetensors",
    "scipy": "scipy",
    "sklearn": "scikit-learn",
    "torch": "torch",
}


def main() -> None:
    """Check the cluster's Python and packages, then run the job's coordinator."""
    if sys.version_info < MIN_PYTHON_VERSION:
        actual_version = ".".join(map(str, sys.version_info[:2]))
        min_version = ".".join(map(str, MIN_PYTHON_VERSION))
        sys.exit(f"archwright: Python is {actual_version}; it must be {min_version} or later")
    missing_packages = [package for module, package in REQUIRED_PACKAGES.items() if not find_spec(module)]
    if missing_packages:
        print(f"archwright: the cluster lacks {', '.join(missing_packages)}")
        sys.exit(MISSING_PACKAGES_EXIT_CODE)
    from archwright.cluster import driver

    driver.main(*json.loads(bytes.fromhex(os.environ[LAUNCH_VARIABLE])))


if __name__ == "__main__":
    main()
