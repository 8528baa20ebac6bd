"""Recognition of the train, valid and test splits in the names of files, directories, columns and arrays."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple

SPLIT_NAMES = ("train", "valid", "test")
HELD_OUT_SPLITS = ("valid", "test")
SplitRule = Callable[[Collection[str]], dict[str, str]]
"""Given the names in one directory, returns the split of each name that denotes one."""

# Frozen, since format 1 jobs must keep their splits.
_FORMAT1_SPLIT_WORDS = {"train": r"train(ing)?", "valid": r"val(id(ation)?)?|dev", "test": r"test(ing)?|t10k"}
_SPLIT_WORDS = {
    "train": r"train(ing)?|trn|treino|entrenamiento|训练集?",
    "valid": r"val(id(ation|ate|ating)?)?|dev(el(opment)?)?|eval(uation)?|publictest|验证集?",
    "test": r"test(ing|s)?|tst|teste|prueba|测试集?|holdout|heldout|privatetest",
}
# Words that don't change the meaning of a split's name, as in `testset` or `train_images`.
_FILLER_WORD = (
    r"(?:(?:data)?sets?|data|images?|imgs?|pics?|pictures?|photos?|files?|samples?|split|seg|dir|folder|list)"
)
_SPLIT_PATTERNS = {
    split: re.compile(f"{_FILLER_WORD}?({words}){_FILLER_WORD}?") for split, words in _SPLIT_WORDS.items()
}
_COMPOUND_WORDS = re.compile(r"\b(?:(hold|held) (out)|(public|private) (test))\b")
_EVAL_WORD = re.compile("(?<!d)eval", re.IGNORECASE)
_ABBREVIATED_SPLITS = frozenset(("tr", "va", "vl", "te", "ts"))


class SplitMention(NamedTuple):
    """A name divided into its split word and its other words: `cars_test` is ("test", ("cars",))."""

    split: str | None
    """None if the name mentions no split, or several."""
    other_words: tuple[str, ...]
    """Without numbers and filler words such as `set` or `images`."""


def split_words(name: str) -> list[str]:
    """Return the lowercase words and numbers of a name in snake case, camel case or plain text."""
    spaced_name = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", name))
    return re.findall(r"[^\W\d_]+|\d+", spaced_name.casefold())


def normalize_words(name: str) -> str:
    """Return the result of `split_words` joined by spaces: `valLoss_2` gives `val loss 2`."""
    return " ".join(split_words(name))


def find_split_word(name: str) -> SplitMention:
    """Return the split that a name mentions, and the name's other words."""
    words = _COMPOUND_WORDS.sub(lambda match: match[0].replace(" ", ""), normalize_words(name)).split()
    splits = set()
    other_words = []
    for word in words:
        split = _parse_split_word(word)
        if split:
            splits.add(split)
        elif not (word.isdigit() or re.fullmatch(_FILLER_WORD, word)):
            other_words.append(word)
    if len(splits) != 1:
        return SplitMention(None, tuple(other_words))
    return SplitMention(splits.pop(), tuple(other_words))


def parse_split_name(name: str) -> str | None:
    """Return the split that a whole name denotes: `Training`, `testset` or `seg_train`, but not `test tube`."""
    mention = find_split_word(name)
    return None if mention.other_words else mention.split


def are_abbreviated_splits(names: Iterable[str]) -> bool:
    """Return whether all the names are like `tr`, `va` and `te`, which are too short to be read as splits."""
    return _ABBREVIATED_SPLITS.issuperset(name.lower() for name in names)


def infer_splits(sibling_names: Iterable[str]) -> dict[str, str]:
    """Return the split of each name that denotes one, among the names in one directory or column.

    `cars_test` is a split beside `cars_train`. `eval` is the test split if there is another validation split.
    """
    mentions = {name: find_split_word(name) for name in sibling_names}
    # A name's qualifier is its other words: `cars` in `cars_train`.
    train_qualifiers = {mention.other_words for mention in mentions.values() if mention.split == "train"}
    held_out_qualifiers = {mention.other_words for mention in mentions.values() if mention.split in HELD_OUT_SPLITS}
    shared_qualifiers = train_qualifiers & held_out_qualifiers
    splits = {}
    for name, mention in mentions.items():
        if mention.split and (not mention.other_words or mention.other_words in shared_qualifiers):
            splits[name] = mention.split
    valid_names = [name for name, split in splits.items() if split == "valid"]
    eval_names = [name for name in valid_names if _EVAL_WORD.search(name)]
    if len(eval_names) < len(valid_names):
        splits |= dict.fromkeys(eval_names, "test")
    return splits


def infer_path_splits(
    paths: Collection[tuple[str, ...]], split_rule: SplitRule = infer_splits
) -> dict[tuple[str, ...], list[str | None]]:
    """Return the split that each component of each path denotes among its siblings, or None.

    Args:
        paths: Relative paths, each as its components.
        split_rule: Applied to the names in each directory.
    """
    names_by_parent = defaultdict(set)
    for path in paths:
        for depth, name in enumerate(path):
            names_by_parent[path[:depth]].add(name)
    splits_by_parent = {parent: split_rule(names) for parent, names in names_by_parent.items()}
    return {path: [splits_by_parent[path[:depth]].get(name) for depth, name in enumerate(path)] for path in paths}


def parse_format1_split_name(name: str) -> str | None:
    """Return the split that a whole name denotes under the rules of format 1, or None."""
    for split, pattern in _FORMAT1_SPLIT_WORDS.items():
        if re.fullmatch(pattern, name, re.IGNORECASE):
            return split
    return None


def find_format1_split(name: str) -> str | None:
    """Return the split of the first word that denotes one under the rules of format 1, as in `ptb.test.txt`."""
    for word in re.split(r"[\W_]+", name):
        split = parse_format1_split_name(word)
        if split:
            return split
    return None


def _parse_split_word(word: str) -> str | None:
    for split, pattern in _SPLIT_PATTERNS.items():
        if pattern.fullmatch(word):
            return split
    return None
