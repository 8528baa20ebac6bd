"""Merging of the label files and the directories into one label and one split for each image."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

from archwright.core.errors import InputError
from archwright.workers.data.image.discovery.columns import is_one_to_one
from archwright.workers.data.image.discovery.directory_labels import DirectoryLabels
from archwright.workers.data.image.discovery.directory_names import are_serial_names, is_unlabeled_name
from archwright.workers.data.image.discovery.image_index import ImageIndex
from archwright.workers.data.image.discovery.label_files import LabelTable
from archwright.workers.data.image.discovery.layout import Example, IgnoredFile, IgnoreReason, Layout, format_names
from archwright.workers.data.image.discovery.options import DiscoveryOptions
from archwright.workers.data.labels import is_missing_label, normalize_label_case, normalize_labels
from archwright.workers.data.number_parsing import is_number
from archwright.workers.data.split_names import HELD_OUT_SPLITS, SPLIT_NAMES


def merge_sources(
    image_index: ImageIndex, tables: Sequence[LabelTable], directory_labels: DirectoryLabels, options: DiscoveryOptions
) -> Layout:
    """Return a layout in which each indexed image is an example or is ignored. Label files override directories.

    Raises:
        InputError: The sources give an image different labels, or most of the listed images are missing.
    """
    table_labels = _collect_labels(tables, options)
    table_splits = _collect_splits(tables)
    class_names_by_label = _match_directory_classes(table_labels, directory_labels, tables, options)
    if class_names_by_label is None:
        class_names_by_label = {}
        directory_labels = DirectoryLabels()
    ignored_files = _list_missing_images(tables, has_class_directories=bool(directory_labels.examples))

    has_train_list = any(table.file_split == "train" or table.row_splits for table in tables)
    split_tables = [table for table in tables if (table.file_split or table.row_splits) and not table.is_predictions]
    listed_images = {image for table in split_tables for image in table.images}
    test_images = {image for table in tables if table.file_split == "test" for image in table.images}
    is_unlabeled_directory = cache(lambda directory: is_unlabeled_name(Path(directory).name))
    examples = []
    for image in image_index.images:
        directory_example = directory_labels.examples.get(image)
        label = directory_example.label if directory_example else None
        if image in table_labels:
            label = table_labels[image]
            if label in class_names_by_label:
                label = class_names_by_label[label]
        if image in table_splits:
            split = table_splits[image]
        elif directory_example:
            split = directory_example.split
        else:
            split = _infer_split_from_path(image_index, image, label)

        is_unlisted = has_train_list and split == "train" and image not in listed_images
        if label and not is_unlisted:
            examples.append(Example(image, label, split))
            continue
        reason = directory_labels.ignore_reasons.get(image, IgnoreReason.NOT_LISTED)
        is_test_image = split == "test" or image in test_images or is_unlabeled_directory(image.rpartition("/")[0])
        if image in table_labels and not label:
            reason = IgnoreReason.BLANK_LABEL
        elif is_test_image and reason is not IgnoreReason.COPY:
            reason = IgnoreReason.UNLABELED_SPLIT
        ignored_files.append(IgnoredFile(image, reason))

    if len({example.split for example in examples}) == 1:  # The other splits are drawn from the only one.
        examples = [example._replace(split="train") for example in examples]
    used_images = {example.file for example in examples}
    used_tables = [table for table in tables if not table.is_predictions and not used_images.isdisjoint(table.images)]
    return Layout(examples, ignored_files, label_files=[str(table.file) for table in used_tables])


def _infer_split_from_path(image_index: ImageIndex, image: str, label: str | None) -> str:
    split_directory = image_index.get_split_directory(image)
    if split_directory is None or split_directory.name.casefold() == (label or "").casefold():  # A class named `test`.
        return "train"
    return split_directory.split


def _collect_labels(tables: Sequence[LabelTable], options: DiscoveryOptions) -> dict[str, str | None]:
    """Return the label of each listed image, or None if it is blank."""
    label_columns = {table.file: table.label_column for table in tables if table.label_column}
    if not label_columns:
        return {}
    images = []
    raw_labels = []
    files = []
    for table in tables:
        if table.label_column is None:
            continue
        for image, raw_label in zip(table.images, table.label_column.labels, strict=True):
            if image:
                images.append(image)
                raw_labels.append(raw_label)
                files.append(table.file)
    first_file = next(iter(label_columns))
    column_name = label_columns[first_file].name or ""
    target = options.target if column_name else "multiclass"  # One-hot columns were validated when they were decoded.
    labels = normalize_labels(raw_labels, f"the column {column_name!r} of {first_file}", target, column_name)
    canonical_labels = normalize_label_case(filter(None, labels))

    labels_by_image: dict[str, str | None] = dict.fromkeys(images)
    files_by_image: dict[str, Path] = {}
    for image, file, label_spelling in zip(images, files, labels, strict=True):
        if label_spelling is None:
            continue
        label = canonical_labels[label_spelling]
        first_label = labels_by_image[image]
        if first_label is None:
            labels_by_image[image] = label
            files_by_image[image] = file
        elif label != first_label and files_by_image[image] == file:
            raise InputError(
                f"{file} gives {image} the labels {first_label!r} and {label!r}, which is a multilabel target; "
                "multilabel classification is not supported yet"
            )
        elif label != first_label:
            raise InputError(
                f"{image} is {first_label!r} in {files_by_image[image]} but {label!r} in {file}; add one of the files "
                "to task.ignore, or name the other in task.data"
            )
    return labels_by_image


def _collect_splits(tables: Sequence[LabelTable]) -> dict[str, str]:
    """Return the split of each image that a column or a held-out file assigns. The precedence is test, valid, train.

    The name `train.csv` assigns no split, since that file often lists the validation images too.
    """
    splits: dict[str, str] = {}
    for table in tables:
        if table.is_predictions:
            continue
        default_split = table.file_split if table.file_split in HELD_OUT_SPLITS else None
        row_splits = table.row_splits or [None] * len(table.images)
        for image, row_split in zip(table.images, row_splits, strict=True):
            split = row_split or default_split
            if image and split:
                splits[image] = max(split, splits.get(image, split), key=SPLIT_NAMES.index)
    train_tables = [table for table in tables if table.file_split == "train"]
    train_images = (image for table in train_tables for image in table.images if image)
    if len(train_tables) > 1 and any(splits.get(image) in HELD_OUT_SPLITS for image in train_images):
        names = format_names(table.file.name for table in tables if table.file_split)
        raise InputError(f"the files {names} hold several different splits; add all but one set to task.ignore")
    return splits


def _match_directory_classes(
    table_labels: dict[str, str | None],
    directory_labels: DirectoryLabels,
    tables: Sequence[LabelTable],
    options: DiscoveryOptions,
) -> dict[str, str] | None:
    """Return the labels to rename to their class directories, or None if the directories are not classes."""
    # The two names of each image that both a label file and a directory label.
    labels = []
    directory_names = []
    for image, label in table_labels.items():
        if label and image in directory_labels.examples:
            labels.append(label)
            directory_names.append(directory_labels.examples[image].label)
    all_directory_names = {example.label for example in directory_labels.examples.values()}
    names_by_label = dict(zip(labels, directory_names, strict=True))
    # A label that is the name of another directory contradicts the directories.
    has_swapped_names = any(
        label != name and label in all_directory_names and not is_number(label)
        for label, name in names_by_label.items()
    )
    if is_one_to_one(labels, directory_names) and not has_swapped_names:
        covers_all_images = len(labels) == len(directory_labels.examples)
        if covers_all_images and not all(map(is_number, names_by_label)):
            return {}
        zero_padded_names = {str(int(name)): name for name in all_directory_names if name.isdecimal()}
        return zero_padded_names | names_by_label

    are_shards = are_serial_names(set(directory_names)) and not all_directory_names.issuperset(labels)
    if len(set(directory_names)) == 1 or are_shards or options.label_column is not None:
        return None
    file = next(table.file for table in tables if table.label_column)
    raise InputError(
        f"the directories and the label files disagree. Set task.layout: label_files for the classes "
        f'{format_names(labels)} of {file}, or task.layout: "{directory_labels.pattern}" for the classes '
        f"{format_names(directory_names)} of the directories"
    )


def _list_missing_images(tables: Sequence[LabelTable], *, has_class_directories: bool) -> list[IgnoredFile]:
    missing_images = []
    labeled_row_count = 0
    for table in tables:
        if table.label_column is None:
            continue
        for reference, image, label in zip(table.references, table.images, table.label_column.labels, strict=True):
            if is_missing_label(label):
                continue
            labeled_row_count += 1
            if image is None:
                missing_images.append(IgnoredFile(f"{table.file.parent}/{reference}", IgnoreReason.MISSING))
    if len(missing_images) > labeled_row_count / 2 and not has_class_directories:
        raise InputError(
            f"{len(missing_images):,} of {labeled_row_count:,} listed images are missing, "
            f"such as {missing_images[0].path}"
        )
    return missing_images
