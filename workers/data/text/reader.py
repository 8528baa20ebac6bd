"""The readers of the `text` task (a stream of tokens) and the `translation` task (sentence pairs)."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from archwright.core.errors import InputError
from archwright.core.text_files import read_text
from archwright.workers.data.dataset import Array, Dataset, DatasetSummary, compute_digest, format_split_sizes
from archwright.workers.data.downloads import locate_data
from archwright.workers.data.formats import SUPPORTED_FORMATS, identify_unsupported_file, is_image_list
from archwright.workers.data.metadata import TextMetadata, TranslationMetadata
from archwright.workers.data.text.corpus_files import CorpusFiles, find_source_files, find_target_file, find_text_files
from archwright.workers.data.text.vocabulary import (
    END_TOKEN,
    PAD_TOKEN,
    UNKNOWN_TOKEN,
    build_vocabulary,
    encode_tokens,
    index_vocabulary,
)

if TYPE_CHECKING:
    from archwright.workers.tasks.language_modeling.settings import TextSettings
    from archwright.workers.tasks.translation.settings import TranslationSettings

# Without `task.valid_size`, these limits keep validation a small fraction of an epoch.
MAX_VALID_TOKENS = 100_000
MAX_VALID_PAIRS = 5000
_MAX_HELD_OUT_PAIRS = 1000
_VALIDATED_FILE_COUNT = 20

_Sentence = tuple[str, ...]


class _SentencePair(NamedTuple):  # A tuple, because the digest hashes its JSON.
    source: _Sentence
    target: _Sentence


def list_text_files(settings: TextSettings) -> list[Path]:
    """Return the files that `read_text_corpus` reads."""
    return find_text_files(locate_data(settings.data), settings.reader_version).files


def list_pair_files(settings: TranslationSettings) -> list[Path]:
    """Return the files that `read_parallel_corpus` reads."""
    files = []
    for source_file in find_source_files(locate_data(settings.data), settings.source, settings.reader_version).files:
        files += [source_file, find_target_file(source_file, settings.target)]
    return files


def read_text_corpus(settings: TextSettings, seed: int, include_test_split: bool) -> Dataset:
    """Read and tokenize a corpus. A split that has no files is taken from the end of the training text.

    Args:
        settings: The job's `task` section.
        seed: Unused, since the split is not random.
        include_test_split: Whether to include the test split and to disregard `train_size`.

    Returns:
        A dataset with `TextMetadata`, and under each split's name a one-dimensional array of token ids.

    Raises:
        InputError: The files are missing, are not text, or are too short.
    """
    path = locate_data(settings.data)
    corpus = find_text_files(path, settings.reader_version)
    if settings.reader_version > 1:
        _validate_text_files(corpus.split_files["train"][:_VALIDATED_FILE_COUNT])
    # Until the vocabulary is known, the splits hold indices into `distinct_tokens`, in order of first occurrence.
    token_indices: dict[str, int] = defaultdict(itertools.count().__next__)  # A new token gets the next index.
    splits = {}
    for split, files in corpus.split_files.items():
        tokens = _iterate_tokens(files, settings.unit)
        splits[split] = np.fromiter((token_indices[token] for token in tokens), np.int32)
    distinct_tokens = list(token_indices)
    digest = compute_digest(distinct_tokens, *splits.values())

    splits = _hold_out_tokens(splits, corpus, settings)
    split_sizes = {split: len(indices) for split, indices in splits.items()}
    token_counts = np.bincount(splits["train"])
    indices_by_frequency = np.argsort(-token_counts, kind="stable")
    train_tokens = (distinct_tokens[index] for index in indices_by_frequency if token_counts[index])
    vocabulary = build_vocabulary(train_tokens, (UNKNOWN_TOKEN, END_TOKEN), settings.vocabulary)
    if not include_test_split:
        splits = {"train": splits["train"][: settings.train_size], "valid": splits["valid"]}
    if len(splits["train"]) < 2 * settings.batch_size or len(splits["valid"]) < 2:
        raise InputError(
            f"{path} has too little text for task.batch_size={settings.batch_size}: "
            f"{format_split_sizes(split_sizes)} {settings.unit}s"
        )
    token_ids = np.array(encode_tokens(distinct_tokens, index_vocabulary(vocabulary)), np.int32)
    return Dataset(
        metadata=TextMetadata(vocabulary=vocabulary),
        arrays={split: token_ids[indices] for split, indices in splits.items()},
        description=f"{len(vocabulary):,} distinct {settings.unit}s: {format_split_sizes(split_sizes)}",
        summary=DatasetSummary("next_token", split_sizes, ignored=corpus.total_file_count - len(corpus.files)),
        digest=digest,
    )


def read_parallel_corpus(settings: TranslationSettings, seed: int, include_test_split: bool) -> Dataset:
    """Read and tokenize sentence pairs. A split that has no files is drawn at random from the training pairs.

    Args:
        settings: The job's `task` section.
        seed: Determines the held-out pairs.
        include_test_split: Whether to include the test split and to disregard `train_size`.

    Returns:
        A dataset with `TranslationMetadata`. The arrays `SPLIT.source` and `SPLIT.target` have a row of token ids for
        each sentence, which ends with `<eos>` and is padded with 0. A held-out split also has `SPLIT.references`: the
        UTF-8 bytes of its target sentences, one on each line.

    Raises:
        InputError: The files are missing, differ in their sentence counts, or have too few pairs.
    """
    path = locate_data(settings.data)
    corpus = find_source_files(path, settings.source, settings.reader_version)
    splits = {
        split: [pair for file in files for pair in _read_pairs(file, settings.target)]
        for split, files in corpus.split_files.items()
    }
    digest = compute_digest(splits)

    splits = _hold_out_pairs(splits, corpus, settings, seed)
    splits["train"] = [pair for pair in splits["train"] if max(map(len, pair)) <= settings.max_length]
    split_sizes = {split: len(pairs) for split, pairs in splits.items()}
    if not (splits["train"] and splits["valid"]):
        raise InputError(f"{path} has too few sentence pairs: {format_split_sizes(split_sizes)}")
    special_tokens = (PAD_TOKEN, UNKNOWN_TOKEN, END_TOKEN)
    source_words = (word for pair in splits["train"] for word in pair.source)
    target_words = (word for pair in splits["train"] for word in pair.target)
    metadata = TranslationMetadata(
        source_vocabulary=build_vocabulary(source_words, special_tokens, settings.vocabulary),
        target_vocabulary=build_vocabulary(target_words, special_tokens, settings.vocabulary),
    )
    if not include_test_split:
        splits = {"train": splits["train"][: settings.train_size], "valid": splits["valid"]}
    used_file_count = 2 * len(corpus.files)  # Each source file has a target file.
    ignored_count = max(corpus.total_file_count - used_file_count, 0)
    return Dataset(
        metadata=metadata,
        arrays=_encode_pairs(splits, metadata, settings.max_length),
        description=f"{settings.source} to {settings.target} sentence pairs: {format_split_sizes(split_sizes)}",
        summary=DatasetSummary("sequence", split_sizes, ignored=ignored_count),
        digest=digest,
    )


def _get_max_valid_size(settings: TextSettings | TranslationSettings, default_limit: int) -> int | None:
    """Return the maximum size of the validation split, or None if it is unlimited."""
    if settings.valid_size or settings.reader_version == 1:
        return settings.valid_size
    return default_limit


def _validate_text_files(files: Iterable[Path]) -> None:
    for file in files:
        kind = identify_unsupported_file(file)
        if kind:
            raise InputError(f"{file} is not text: it holds {kind}, which no task reads yet. {SUPPORTED_FORMATS}")
        if is_image_list(file):
            raise InputError(f"{file} is not text, but a list of images; set task.kind: images")


def _iterate_tokens(files: Iterable[Path], unit: str) -> Iterator[str]:
    for file in files:
        for line in read_text(file).split("\n"):
            if line.strip():
                yield from line.split() if unit == "word" else list(line.strip())
                yield END_TOKEN


def _hold_out_tokens(source_splits: dict[str, Array], corpus: CorpusFiles, settings: TextSettings) -> dict[str, Array]:
    """Take each split that has no files from the end of train. A random sample would leak neighboring text."""
    splits = dict(source_splits)
    token_count = len(splits["train"])
    max_valid_size = _get_max_valid_size(settings, MAX_VALID_TOKENS)
    held_out_sizes = {
        "test": token_count // 20,  # 5%.
        "valid": settings.valid_size or min(token_count // 10, max_valid_size or token_count),  # 10%.
    }
    for split, held_out_size in held_out_sizes.items():
        if not corpus.split_files[split]:
            boundary = max(len(splits["train"]) - held_out_size, 0)
            splits[split] = splits["train"][boundary:]
            splits["train"] = splits["train"][:boundary]
    splits["valid"] = splits["valid"][:max_valid_size]
    return splits


def _read_pairs(source_file: Path, target_language: str) -> list[_SentencePair]:
    target_file = find_target_file(source_file, target_language)
    sources = _read_sentences(source_file)
    targets = _read_sentences(target_file)
    if len(sources) != len(targets):  # Empty lines that only one file has can't be sentences.
        sources = [sentence for sentence in sources if sentence]
        targets = [sentence for sentence in targets if sentence]
    if len(sources) != len(targets):
        raise InputError(f"{source_file} has {len(sources):,} sentences but {target_file} has {len(targets):,}")
    return [_SentencePair(source, target) for source, target in zip(sources, targets, strict=True) if source and target]


def _read_sentences(file: Path) -> list[_Sentence]:
    return [tuple(line.split()) for line in read_text(file).rstrip().split("\n")]


def _hold_out_pairs(
    source_splits: dict[str, list[_SentencePair]], corpus: CorpusFiles, settings: TranslationSettings, seed: int
) -> dict[str, list[_SentencePair]]:
    """Draw each split that has no files from train. All the translations of one sentence share a split."""
    splits = dict(source_splits)
    sentences = list(dict.fromkeys(pair.source for pair in splits["train"]))
    available_indices = np.random.default_rng(seed).permutation(len(sentences)).tolist()
    default_size = min(len(sentences) // 10, _MAX_HELD_OUT_PAIRS)
    held_out_sizes = {"valid": settings.valid_size or default_size, "test": default_size}
    for split, held_out_size in held_out_sizes.items():
        if not corpus.split_files[split]:
            held_out_sentences = {sentences[index] for index in available_indices[:held_out_size]}
            available_indices = available_indices[held_out_size:]
            splits[split] = [pair for pair in splits["train"] if pair.source in held_out_sentences]
            splits["train"] = [pair for pair in splits["train"] if pair.source not in held_out_sentences]
    splits["valid"] = splits["valid"][: _get_max_valid_size(settings, MAX_VALID_PAIRS)]
    return splits


def _encode_pairs(
    splits: dict[str, list[_SentencePair]], metadata: TranslationMetadata, max_length: int
) -> dict[str, Array]:
    arrays = {}
    for split, pairs in splits.items():
        sources = [pair.source[:max_length] for pair in pairs]
        targets = [pair.target[:max_length] for pair in pairs]
        arrays[f"{split}.source"] = _encode_sentences(sources, metadata.source_vocabulary)
        arrays[f"{split}.target"] = _encode_sentences(targets, metadata.target_vocabulary)
        if split != "train":  # BLEU compares with the original words, not with `<unk>`.
            references = "\n".join(" ".join(pair.target) for pair in pairs)
            arrays[f"{split}.references"] = np.frombuffer(references.encode(), np.uint8)
    return arrays


def _encode_sentences(sentences: Sequence[_Sentence], vocabulary: list[str]) -> Array:
    token_ids = index_vocabulary(vocabulary)
    del token_ids[PAD_TOKEN]  # A literal `<pad>` in a sentence is an unknown word, not padding.
    max_length = max(map(len, sentences), default=0)
    rows = np.zeros((len(sentences), max_length + 1), np.int32)  # One more column for `END_TOKEN`.
    for row, sentence in zip(rows, sentences, strict=True):
        row[: len(sentence) + 1] = encode_tokens([*sentence, END_TOKEN], token_ids)
    return rows
