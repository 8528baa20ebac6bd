"""The steps of discovery, and the check that they use nearly all of the images."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

from archwright.core.errors import InputError
from archwright.workers.data.formats import SUPPORTED_FORMATS, describe_unsupported_files
from archwright.workers.data.image.discovery import sources, unread_files
from archwright.workers.data.image.discovery.class_directories import infer_directory_labels
from archwright.workers.data.image.discovery.directory_labels import DirectoryLabels, apply_layout_pattern
from archwright.workers.data.image.discovery.image_index import ImageIndex
from archwright.workers.data.image.discovery.label_files import LabelFileReader
from archwright.workers.data.image.discovery.layout import IgnoredFile, IgnoreReason, Layout, format_names
from archwright.workers.data.image.discovery.merging import merge_sources
from archwright.workers.data.image.discovery.options import DiscoveryOptions
from archwright.workers.data.image.discovery.scanning import FileTree

MAX_UNUSED_FRACTION = 0.1
# Many images with these reasons indicate that the layout was misinterpreted.
_UNINTENDED_IGNORE_REASONS = (IgnoreReason.NO_CLASS, IgnoreReason.NO_SPLIT, IgnoreReason.NOT_LISTED)


def discover_layout(path: Path, options: DiscoveryOptions) -> Layout:
    """Return the label and split of each image under a directory or in a label file, and the files that are not used.

    Raises:
        InputError: The layout is ambiguous or unsupported, or would leave over `MAX_UNUSED_FRACTION` of the images
            unused. The message names the setting that resolves the problem.
    """
    if path.is_dir():
        return _discover_directory(path.absolute(), options)
    return _discover_label_file(path.absolute(), replace(options, layout=None))


def _discover_label_file(file: Path, options: DiscoveryOptions) -> Layout:
    file_splits = sources.list_sibling_files(file, options.ignore)
    image_index = sources.index_listed_images(list(file_splits), options.ignore)
    tables = LabelFileReader(image_index, options, configured_file=file).read_tables(file_splits)
    if not tables or tables[0].file != file:
        raise InputError(f"{file} names no image that exists in or below {file.parent}. {SUPPORTED_FORMATS}")
    if tables[0].label_column is None:
        raise InputError(
            f"{file} has no label column; name it in task.label_column, or if the images are in class directories, "
            "set task.data to their parent"
        )
    layout = merge_sources(image_index, tables, DirectoryLabels(), options)
    _validate_training_classes(file, layout)
    return layout


def _discover_directory(directory: Path, options: DiscoveryOptions) -> Layout:
    tree = FileTree(directory, options.ignore)
    if not tree.root.image_count:
        raise InputError(f"found no images in {directory}{describe_unsupported_files(tree.other_files)}")
    image_index = ImageIndex(str(directory), tree.root.list_images())
    directory_labels = DirectoryLabels()
    ambiguity_error = None
    if options.layout is None:
        try:
            directory_labels = infer_directory_labels(tree.root)
        except InputError as error:  # Label files may still resolve the ambiguity.
            ambiguity_error = error
    elif options.layout != "label_files":
        directory_labels = apply_layout_pattern(tree.root, options.layout)
    file_splits = sources.list_label_files(tree, image_index)
    tables = LabelFileReader(image_index, options, directory_labels.examples).read_tables(file_splits)
    layout = merge_sources(image_index, tables, directory_labels, options)

    unused_images = [file for file in layout.ignored_files if file.reason in _UNINTENDED_IGNORE_REASONS]
    has_too_many_unused_images = len(unused_images) > MAX_UNUSED_FRACTION * (len(unused_images) + len(layout.examples))
    if ambiguity_error and (has_too_many_unused_images or not layout.examples):
        raise ambiguity_error
    if not layout.examples and file_splits:
        names = format_names(file.name for file in file_splits)
        raise InputError(
            f"{directory} needs a directory for each class, or a label file: in {names}, no rows have both an image "
            "that exists and a label. If a column was not detected, name it in task.path_column or task.label_column"
        )
    _validate_training_classes(directory, layout)
    if has_too_many_unused_images:
        raise _create_unused_images_error(directory, unused_images, len(image_index.images))

    label_files = set(layout.label_files)
    unread_paths = [path for path in tree.other_files if path not in label_files]
    if options.split_column is None and all(example.split == "train" for example in layout.examples):
        unread_files.validate_no_unread_split(unread_paths, image_index)
    if options.layout is None and not layout.label_files:
        unread_files.validate_no_masks(layout.examples)
    other_files = [IgnoredFile(path, IgnoreReason.OTHER_FILE) for path in unread_paths]
    return replace(layout, ignored_files=layout.ignored_files + other_files + tree.ignored_files)


def _create_unused_images_error(directory: Path, unused_images: list[IgnoredFile], image_count: int) -> InputError:
    parent_counts = Counter(str(Path(file.path).parent.relative_to(directory)) for file in unused_images)
    parent_names = format_names(name for name, _ in parent_counts.most_common())
    return InputError(
        f"{len(unused_images):,} of the {image_count:,} images in {directory} would not be used, such as "
        f"{unused_images[0].path} ({unused_images[0].reason}). Label them, set task.layout, or add them to "
        f"task.ignore; they are in {parent_names}. To use only the images that a label file lists, set task.data to "
        "that file"
    )


def _validate_training_classes(path: Path, layout: Layout) -> None:
    class_names = {example.label for example in layout.examples if example.split == "train"}
    if len(class_names) < 2:
        raise InputError(
            f"classification needs training images of two classes or more, and {path} has "
            f"{sorted(class_names) or 'none'}. Put the images in a directory for each class, or list them with their "
            "labels in a CSV file. If the directories are the classes, regardless of their names, set task.layout"
        )
