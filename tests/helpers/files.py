"""Creating directory trees for tests."""

from collections.abc import Mapping
from pathlib import Path


def write_files(directory: Path, contents: Mapping[str, str]) -> None:
    """Write text files, keyed by their paths relative to `directory`, and create their parent directories."""
    for relative_path, text in contents.items():
        file = directory / relative_path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text, newline="")
