"""Inference of which sibling directories are splits. A class may also be named `train`, `valid` or `test tube`."""

from archwright.core.errors import InputError
from archwright.workers.data.image.discovery.directory_labels import (
    Roles,
    create_ambiguity_error,
    format_layout_setting,
)
from archwright.workers.data.image.discovery.directory_names import (
    get_class_names,
    get_normalized_names,
    is_subset_name,
    is_unlabeled_name,
    is_vehicle_name,
)
from archwright.workers.data.image.discovery.scanning import Directory
from archwright.workers.data.split_names import find_split_word, infer_splits, parse_split_name

_MAX_AMBIGUOUS_SIBLING_COUNT = 3


def find_split_directories(siblings: list[Directory], parent_split: str | None, roles: Roles) -> dict[Directory, str]:
    """Return the split of each of `siblings` that is a split and not a class.

    Args:
        siblings: The subdirectories of one directory.
        parent_split: The split that their ancestors denote, if any.
        roles: The roles of the levels above them, for error messages.

    Raises:
        InputError: A directory could be either a split or a class, or two could be the same split.
    """
    named_splits = infer_splits(sibling.name for sibling in siblings)
    splits = _find_candidates(siblings, named_splits, parent_split)
    train_directories = [directory for directory, split in splits.items() if split == "train"]
    held_out_directories = [directory for directory, split in splits.items() if split != "train"]
    other_directories = [sibling for sibling in siblings if sibling not in splits]
    if not splits or "invalid" in get_normalized_names(other_directories):  # The classes `valid` and `invalid`.
        return {}
    are_splits_on_next_level = all(map(_has_only_split_subdirectories, siblings))  # `{bus,train}/{train,test}`
    if len(named_splits) < len(siblings) and are_splits_on_next_level:
        return {}
    if parent_split and other_directories and not any(map(get_class_names, splits)):  # `train/{bus,train}`
        return {}
    if not held_out_directories:
        if not _is_train_split(train_directories, other_directories, roles):
            return {}
        return splits

    # Beside `test/{bus,train}`, the directories `bus` and `train` are the training classes.
    class_names = get_normalized_names(train_directories + other_directories)
    if all(len(get_class_names(directory) & class_names) > 1 for directory in held_out_directories):
        return {directory: splits[directory] for directory in held_out_directories}
    if not any(directory.name in named_splits for directory in splits):  # Such as `freight train` and `test tube`.
        labeled_directories = [directory for directory in other_directories if not is_unlabeled_name(directory.name)]
        max_labeled_count = 0 if train_directories else 1  # Without a train directory, one other could serve as it.
        if len(labeled_directories) > max_labeled_count:
            return {}
        if any(" " in directory.name for directory in splits):
            raise create_ambiguity_error(held_out_directories[0], siblings, roles)
    if train_directories:
        _validate_distinct_splits(splits, roles)
        return splits

    # The other directories are the training classes or their parent, so the held-out splits must share those classes.
    if len(other_directories) == 1:
        class_names |= get_class_names(other_directories[0])
    shares_classes = all(
        get_normalized_names(directory.subdirectories) & class_names for directory in held_out_directories
    )
    if other_directories and not shares_classes:
        raise create_ambiguity_error(held_out_directories[0], siblings, roles)
    return splits


def _find_candidates(
    siblings: list[Directory], named_splits: dict[str, str], parent_split: str | None
) -> dict[Directory, str]:
    """Return the siblings that are in `named_splits`, or that only mention a split but have other evidence for it."""
    mentioned_splits = {}
    for sibling in siblings:
        split = named_splits.get(sibling.name) or find_split_word(sibling.name).split
        if split:
            mentioned_splits[sibling] = split
    are_all_splits = len(mentioned_splits) == len(siblings) and len(set(mentioned_splits.values())) > 1
    if are_all_splits and not parent_split and not any(" " in sibling.name for sibling in siblings):
        return mentioned_splits
    return {
        directory: split
        for directory, split in mentioned_splits.items()
        if directory.name in named_splits or directory.subdirectories
    }


def _is_train_split(train_directories: list[Directory], other_directories: list[Directory], roles: Roles) -> bool:
    """Return whether directories named like `train`, with no held-out sibling, are a split rather than a class."""
    if not other_directories:
        _validate_distinct_splits(dict.fromkeys(train_directories, "train"), roles)
        return True
    siblings = train_directories + other_directories
    if any(is_subset_name(directory.name) for directory in other_directories):
        if not any(directory.subdirectories for directory in other_directories):  # `train/{cat,dog}` and `unlabeled`
            return True
    elif any(map(get_class_names, siblings)):  # `{bus,train}/{day,night}`
        has_vehicles = any(is_vehicle_name(directory.name) for directory in other_directories)
        if has_vehicles or len(other_directories) > _MAX_AMBIGUOUS_SIBLING_COUNT:
            return False
    elif all(_is_possible_class_name(directory.name) for directory in train_directories):  # `{owl,train}`
        return False
    raise create_ambiguity_error(train_directories[0], siblings, roles)


def _is_possible_class_name(name: str) -> bool:
    """Return True for `train` and `freight train`, and False for `training_set`."""
    return name.casefold() == "train" or not parse_split_name(name)


def _validate_distinct_splits(splits: dict[Directory, str], roles: Roles) -> None:
    """Allow `train_1` beside `train_2`, but not `train` beside `train_masks`."""
    first_directories: dict[str, Directory] = {}
    for directory, split in splits.items():
        first_directory = first_directories.setdefault(split, directory)
        if find_split_word(first_directory.name).other_words != find_split_word(directory.name).other_words:
            raise InputError(
                f"both {first_directory.path} and {directory.path} could be the {split} split. Add one to task.ignore, "
                f"or set {format_layout_setting(*roles, 'split', 'class')} to read both"
            )


def _has_only_split_subdirectories(directory: Directory) -> bool:
    names = [subdirectory.name for subdirectory in directory.subdirectories]
    return len(names) > 1 and len(infer_splits(names)) == len(names)
