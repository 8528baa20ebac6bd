"""Heuristics that infer a directory's role, other than being a split, from its name."""

import re
import unicodedata
from collections.abc import Collection, Iterable

from archwright.workers.data.image.discovery.scanning import Directory
from archwright.workers.data.split_names import SPLIT_NAMES, are_abbreviated_splits, normalize_words, parse_split_name

# These patterns apply to the output of `normalize_words`.
_UNLABELED = re.compile(r"\b(unlabell?ed|unsup(ervised)?|pred(ict(ions?)?|s)?|infer(ence)?|submission)\b")
_CONTAINER = re.compile(
    r"((all|raw|jpeg|jpg|png) )?(images?|imgs?|jpegimages|annotations?|labels|data ?set|data|thumbnails|thumbs)( \d+)?"
    r"|.*\b(part|batch|shard|chunk|fold|split) \d+"
)
_SUBSET = re.compile(
    r"\b(extras?|additional|public|private|unseen|query|gallery|final|backup|samples?|examples?|external|ood"
    r"|aug(mented)?|originals?|raw|processed|all|rest|others?|misc|check|benchmark|challenge|verify"
    r"|gr[ae]yscale|segmented|resized|cropped)\b"
)
_VEHICLE = re.compile(
    r"\b(bus|car|truck|lorry|van|(air|aero)?plane|aircraft|helicopter|boat|ship|(motor)?bike|(bi|motor)cycle|scooter"
    r"|tram|subway|metro|taxi|tractor|automobile)(es|s)?\b"
)
_MASKS = re.compile(r"(.* )?(masks|segmentations?|annotations?|ground truth)")
_MIN_NESTED_NAME_REPETITION = 1.5  # The mean number of directories in which a nested name occurs.
_MIN_NESTED_CLASS_COUNT = 5
_MIN_SPLIT_SIZE_RATIO = 3  # Of the largest split to the smallest.
_CLASS_PREFIXES = ("", "c", "n", "class", "cls", "label", "category", "digit", "grade", "type", "level", "stage")


def is_unlabeled_name(name: str) -> bool:
    """Return whether a name such as `seg_pred` or `unlabeled` marks images that are published without labels."""
    return bool(_UNLABELED.search(normalize_words(name)))


def is_container_name(name: str) -> bool:
    """Return whether a name such as `images` or `part_2` describes how files are stored, not their content."""
    return bool(_CONTAINER.fullmatch(normalize_words(name)))


def is_subset_name(name: str) -> bool:
    """Return whether a name such as `extra` or `public` would, beside `train`, be another subset of the dataset."""
    return bool(_SUBSET.search(normalize_words(name))) or is_unlabeled_name(name) or is_container_name(name)


def is_vehicle_name(name: str) -> bool:
    """Return whether a name such as `bus` shows that a sibling named `train` is the vehicle."""
    return bool(_VEHICLE.search(normalize_words(name)))


def is_mask_name(name: str) -> bool:
    """Return whether a directory inside a class holds annotations of its images, not examples."""
    return bool(_MASKS.fullmatch(normalize_words(name)))


def are_likely_subsets(directories: Collection[Directory]) -> bool:
    """Return whether directories are likely to be subsets of a dataset, with its classes on the next level.

    The names on that level must repeat, as classes do. The directories must also be named like ids or subsets, or be
    few and sized like splits, or have many more distinct subdirectory names than there are directories.
    """
    nested_names = [name for directory in directories for name in get_class_names(directory)]
    nested_names = [name for name in nested_names if not parse_split_name(name)]
    distinct_nested_names = set(nested_names)
    if not nested_names or len(nested_names) < _MIN_NESTED_NAME_REPETITION * len(distinct_nested_names):
        return False
    names = [directory.name for directory in directories]
    if are_serial_names(names):
        return not _are_class_numbers(names)
    if any(map(is_subset_name, names)) or are_abbreviated_splits(names):
        return True
    image_counts = [directory.image_count for directory in directories]
    has_split_sizes = len(directories) <= len(SPLIT_NAMES) and max(image_counts) >= _MIN_SPLIT_SIZE_RATIO * min(
        image_counts
    )
    if has_split_sizes and not any(map(is_vehicle_name, names)):
        return True
    has_many_nested_names = len(distinct_nested_names) >= max(2 * len(directories), _MIN_NESTED_CLASS_COUNT)
    return has_many_nested_names and not are_serial_names(distinct_nested_names)


def are_serial_names(names: Collection[str]) -> bool:
    """Return whether the names differ only in their numbers or are hexadecimal, as ids of patients or shards are."""
    differ_only_in_last_character = len({name[:-1] for name in names}) == 1
    if differ_only_in_last_character and all(re.search(r"([a-z][A-Z]|[ _-]\w)$", name) for name in names):
        return True  # `siteA` and `siteB`.
    if not all(re.search(r"\d", name) or re.fullmatch("[a-f]{2}", name) for name in names):
        return False
    is_hexadecimal = all(re.fullmatch(r"[\da-f-]+", name) for name in names)
    return is_hexadecimal or len({re.sub(r"\d+", "", name) for name in names}) == 1


def _are_class_numbers(names: Collection[str]) -> bool:
    """Return whether serial names are class numbers: `0`, `1`, `2` or `class_7`, but not `10253` or `patient_7`."""
    if all(name.isdecimal() for name in names):
        return max(map(int, names)) <= len(names)
    # The last character is a digit or a serial letter, as in `classA`.
    return all(re.sub(r"[\d\W_]+", "", name[:-1]).casefold() in _CLASS_PREFIXES for name in names)


def get_normalized_names(directories: Iterable[Directory]) -> set[str]:
    """Return the directories' names, in a form that disregards letter case and Unicode composition."""
    return {unicodedata.normalize("NFC", directory.name).casefold() for directory in directories}


def unwrap_directory(directory: Directory) -> Directory:
    """Descend while most of a directory's images are in its only subdirectory, as in `seg_train/seg_train`."""
    while len(directory.subdirectories) == 1 and directory.subdirectories[0].image_count > len(directory.images):
        directory = directory.subdirectories[0]
    return directory


def get_class_names(directory: Directory) -> set[str]:
    """Return the names that would be the classes if `directory` were a split."""
    return get_normalized_names(unwrap_directory(directory).subdirectories)
