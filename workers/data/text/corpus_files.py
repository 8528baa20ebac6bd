"""The files of a text corpus, and the split of each."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from archwright.core.errors import InputError
from archwright.workers.data.formats import describe_unsupported_files, is_documentation
from archwright.workers.data.image.discovery.scanning import FileTree
from archwright.workers.data.split_names import (
    SPLIT_NAMES,
    SplitMention,
    SplitRule,
    find_split_word,
    infer_path_splits,
    infer_splits,
)
from archwright.workers.data.text import format1


@dataclass(frozen=True)
class CorpusFiles:
    """The files that a reader uses. For a parallel corpus, those of the source language."""

    split_files: dict[str, list[Path]]
    """The files of train, valid and test."""
    total_file_count: int
    """The number of files in the corpus's directory, including the unused ones."""

    @property
    def files(self) -> list[Path]:
        """The files of all the splits."""
        return [file for files in self.split_files.values() for file in files]


def find_text_files(path: Path, reader_version: int) -> CorpusFiles:
    """Return `path` as the training split if it is a file, or else the .txt files below it.

    Raises:
        InputError: The directory has no such files.
    """
    if not path.is_dir():
        return CorpusFiles({"train": [path], "valid": [], "test": []}, total_file_count=1)
    return _find_corpus_files(path, ".txt", reader_version, _infer_text_splits)


def find_source_files(path: Path, source_language: str, reader_version: int) -> CorpusFiles:
    """Return the files below the directory `path` whose suffix is `source_language`.

    Raises:
        InputError: `path` is not a directory, or has no such files.
    """
    if not path.is_dir():
        raise InputError(f"task.data must be a directory of parallel files, got {path}")
    return _find_corpus_files(path, f".{source_language}", reader_version, _infer_parallel_splits)


def find_target_file(source_file: Path, target_language: str) -> Path:
    """Return the path of a source file's translation, matching its name in any letter case. It may not exist."""
    name = f"{source_file.stem}.{target_language}"
    for file in source_file.parent.iterdir():
        if file.name.lower() == name.lower():
            return file
    return source_file.with_name(name)


def _find_corpus_files(directory: Path, suffix: str, reader_version: int, split_rule: SplitRule) -> CorpusFiles:
    if reader_version == 1:
        split_files = format1.list_split_files(directory, suffix)
        return CorpusFiles(split_files, sum(len(files) for files in split_files.values()))
    tree = FileTree(directory)
    files = [file for file in map(Path, tree.other_files) if file.suffix.lower() == suffix.lower()]
    files = [file for file in files if not is_documentation(file)]
    if not files:
        raise InputError(f"found no {suffix} files in {directory}{describe_unsupported_files(tree.other_files)}")
    total_file_count = len(tree.other_files) + len(tree.ignored_files) + tree.root.image_count
    return CorpusFiles(_group_by_split(directory, sorted(files), split_rule), total_file_count)


def _group_by_split(directory: Path, files: list[Path], split_rule: SplitRule) -> dict[str, list[Path]]:
    """Assign each file to the split of the first component of its relative path that denotes one, or to train."""
    components_by_file = {file: (*file.relative_to(directory).parent.parts, file.stem) for file in files}
    splits_by_path = infer_path_splits(components_by_file.values(), split_rule)
    split_files: dict[str, list[Path]] = {split: [] for split in SPLIT_NAMES}
    for file, components in components_by_file.items():
        split = next(filter(None, splits_by_path[components]), "train")
        split_files[split].append(file)
    if not split_files["train"] and not (split_files["valid"] and split_files["test"]):
        return {"train": files, "valid": [], "test": []}  # The held-out splits are taken from the only split.
    return split_files


def _infer_parallel_splits(names: Collection[str]) -> dict[str, str]:
    """Return the split of every name that mentions one, such as `test_2016_flickr`."""
    splits = infer_splits(names)
    for name in names:
        split = find_split_word(name).split
        if split:
            splits.setdefault(name, split)
    return splits


def _infer_text_splits(names: Collection[str]) -> dict[str, str]:
    """Return the splits of names such as `ptb.test`, or `news_test` beside `news` or `train`.

    A title such as `the turing test` denotes no split.
    """
    splits = infer_splits(names)
    mentions = {name: find_split_word(name) for name in names}
    words_without_split = {mention.other_words for mention in mentions.values() if mention.split is None}
    train_names = [name for name, mention in mentions.items() if mention.split == "train"]
    has_train_file = any(name in splits for name in train_names) or (bool(train_names) and not words_without_split)
    for name, mention in mentions.items():
        if mention.split is None:
            continue
        is_title = " " in name
        _, _, name_after_first_dot = name.partition(".")
        has_split_suffix = not is_title and find_split_word(name_after_first_dot) == SplitMention(mention.split, ())
        has_training_counterpart = mention.other_words in words_without_split or (has_train_file and not is_title)
        if has_split_suffix or has_training_counterpart:
            splits.setdefault(name, mention.split)
    return splits
