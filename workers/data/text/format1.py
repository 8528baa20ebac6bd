"""The splits of text files under `reader_version` 1. Frozen, defects included, so that format 1 jobs resume."""

from pathlib import Path

from archwright.workers.data.split_names import SPLIT_NAMES, find_format1_split


def list_split_files(directory: Path, suffix: str) -> dict[str, list[Path]]:
    """Return the files of each split. Any word of a path can name its split, and the default is train."""
    split_files: dict[str, list[Path]] = {split: [] for split in SPLIT_NAMES}
    for file in sorted(directory.rglob("*")):
        if file.suffix.lower() == suffix.lower() and not file.name.startswith("."):
            split = find_format1_split(str(file.relative_to(directory))) or "train"
            split_files[split].append(file)
    return split_files
