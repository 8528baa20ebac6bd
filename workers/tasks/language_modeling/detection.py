"""Recognizing a text corpus, for `init`."""

from collections.abc import Iterable
from pathlib import Path

from archwright.core.errors import InputError
from archwright.workers.data.split_names import find_split_word
from archwright.workers.tasks.data_probe import DataProbe, is_prose


def is_text_corpus(probe: DataProbe) -> bool:
    """Return whether the data is a `.txt` file of prose, or a directory that by size consists mostly of such files.

    Raises:
        InputError: If the files are in directories that appear to be the classes of a text classification dataset.
    """
    if not probe.path.is_dir():
        return probe.is_supported_file(".txt") and is_prose(probe.path)
    if not probe.has_prose_files or _sum_file_sizes(probe.text_files) < _sum_file_sizes(probe.data_files) / 2:
        return False
    _validate_no_class_directories(probe)
    return True


def _sum_file_sizes(files: Iterable[Path]) -> int:
    return sum(file.stat().st_size for file in files if file.is_file())


def _validate_no_class_directories(probe: DataProbe) -> None:
    directory_names = {file.parent.name for file in probe.text_files if file.parent != probe.path}
    class_names = sorted(name for name in directory_names if find_split_word(name).split is None)
    if len(class_names) > 1:
        raise InputError(
            f"{probe.path} has text in the directories {class_names[0]} and {class_names[1]}, and classifying text is "
            "not supported yet. To train a language model on all of it, pass --set task.kind=text"
        )
