"""Recognizing a parallel corpus by its file names, for `init`."""

import re
from collections.abc import Sequence
from pathlib import Path

from archwright.workers.data.split_names import find_split_word

_LANGUAGE_SUFFIX = re.compile(r"\.([a-z]{2}|src|tgt|source|target)")
_NON_LANGUAGE_SUFFIXES = {".ts", ".py", ".md", ".sh", ".gz", ".xz", ".pt", ".db", ".js", ".rs", ".go", ".cc"}
_PREFERRED_SOURCES = ("en", "src", "source")


def detect_languages(files: Sequence[Path]) -> dict[str, str]:
    """Return the `source` and `target` settings for training files such as `train.en` and `train.de`.

    Returns:
        An empty dict unless the training files are in exactly two languages.
    """
    train_files = [file for file in files if find_split_word(file.stem).split == "train"]
    suffixes = {file.suffix.lower() for file in train_files} - _NON_LANGUAGE_SUFFIXES
    languages = [suffix.removeprefix(".") for suffix in suffixes if _LANGUAGE_SUFFIX.fullmatch(suffix)]
    if len(languages) != 2:
        return {}
    # A language in `_PREFERRED_SOURCES` sorts first, because False < True. Ties are alphabetical.
    source, target = sorted(languages, key=lambda language: (language not in _PREFERRED_SOURCES, language))
    return {"source": source, "target": target}
