"""Inference of a label file's path column, and resolution of each of its cells to an image."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from archwright.core.errors import InputError
from archwright.workers.data.image.discovery.columns import Column
from archwright.workers.data.image.discovery.image_index import ImageIndex
from archwright.workers.data.image.discovery.label_columns import has_label_name
from archwright.workers.data.image.discovery.layout import format_names
from archwright.workers.data.image.discovery.scanning import MAX_DEPTH, is_image_name

_SAMPLE_SIZE = 200
_MAX_CANDIDATE_COUNT = 16
_MAX_SUFFIX_COMPONENT_COUNT = 8
_MIN_ID_MATCH_FRACTION = 0.2  # Of the cells of a path column without image suffixes.
_MIN_DIRECTORY_MATCH_FRACTION = 0.9
# In order of decreasing confidence. A number is the name of a column in a file without a header.
_PATH_NAME_PATTERNS = (
    re.compile(r"((image|img|file|photo|picture) ?)*(file|name|path|id)?s?(?<=.)"),
    re.compile(r"(?!.*\bmask).*(file|name|path|image|img|\bid\b).*"),
    re.compile(r"\d+"),
)

_Candidates = list[list[str]]
"""For each row, the images that it could refer to."""


@dataclass(frozen=True)
class PathColumn:
    """A column, and the method by which its cells are matched to images."""

    column: Column
    find_images: Callable[[str], list[str]]
    """Returns the images that a cell could refer to."""
    match_count: int
    """The number of distinct cells, in a sample, that name an image."""
    dropped_component_count: int = 0
    """The number of leading path components that `find_images` disregards."""


def match_column(column: Column, image_index: ImageIndex, file: Path) -> PathColumn:
    """Match a column's cells as paths relative to the label file, or else by successively shorter path suffixes.

    All rows use the same method, so that a row whose image is missing can't match another image with the same name.
    """
    sample = set(_take_sample(column.cells)) - {""}
    depth = max((len(re.split(r"[/\\]", cell)) for cell in sample), default=1)

    def count_matches(find_images: Callable[[str], list[str]]) -> int:
        return sum(1 for cell in sample if find_images(cell))

    find_by_path = partial(image_index.find_by_path, str(file.parent))
    best_match = PathColumn(column, find_by_path, count_matches(find_by_path))
    for component_count in range(min(depth, _MAX_SUFFIX_COMPONENT_COUNT), 0, -1):
        if best_match.match_count >= len(sample) / 2:
            break
        find_by_suffix = partial(image_index.find_by_suffix, component_count=component_count)
        match_count = count_matches(find_by_suffix)
        if match_count > 2 * best_match.match_count:  # A less specific method must match far more cells.
            best_match = PathColumn(column, find_by_suffix, match_count, depth - component_count)
    return best_match


def find_path_column(columns: Sequence[Column], image_index: ImageIndex, file: Path) -> PathColumn | None:
    """Return the column that names the images, or None. Columns rank by image suffix, match count, then name.

    Raises:
        InputError: Two columns are equally likely, and name different images.
    """
    matches_by_rank: dict[tuple[bool, int, int], list[PathColumn]] = {}
    for column in columns:
        sample = _take_sample(column.cells)
        has_image_suffix = any(map(is_image_name, sample))
        name_score = _score_path_name(column)
        # Class indices, epochs and row numbers also match files named `0.png`.
        is_unnamed_number = not name_score and all(cell.isdecimal() for cell in sample if cell)
        if not has_image_suffix and (has_label_name(column) or is_unnamed_number):
            continue
        match = match_column(column, image_index, file)
        if match.match_count and (has_image_suffix or match.match_count >= _MIN_ID_MATCH_FRACTION * len(sample)):
            matches_by_rank.setdefault((has_image_suffix, match.match_count, name_score), []).append(match)
    if not matches_by_rank:
        return None
    best_matches = matches_by_rank[max(matches_by_rank)]
    sampled_images = [list(map(match.find_images, _take_sample(match.column.cells))) for match in best_matches]
    if any(images != sampled_images[0] for images in sampled_images):
        names = format_names(match.column.name for match in best_matches)
        raise InputError(f"{file}: any of the columns {names} could name the images; name one in task.path_column")
    return best_matches[0]


def resolve_references(
    path_column: PathColumn,
    other_columns: Sequence[Column],
    row_splits: Sequence[str | None],
    image_index: ImageIndex,
    file: Path,
) -> list[str | None]:
    """Return each row's image, or None if it is missing.

    Among images with the same name, a row refers to the one in the directory that another of its cells names, then
    the one below the label file, then the one in its split's directory, then the one with its exact spelling.

    Raises:
        InputError: A row could still refer to several images.
    """
    references = path_column.column.cells
    candidates = [path_column.find_images(reference) for reference in references]
    if any(len(images) > 1 for images in candidates):
        candidates = _filter_by_directory_column(candidates, references, other_columns, image_index)

    def is_below_label_file(image: str, row: int) -> bool:
        return image.startswith(f"{file.parent}/")

    def is_in_row_split(image: str, row: int) -> bool:
        split_directory = image_index.get_split_directory(image)
        image_split = split_directory.split if split_directory else "train"
        return image_split == (row_splits[row] or "train")

    def has_exact_path(image: str, row: int) -> bool:
        return image.endswith("/" + references[row].replace("\\", "/").removeprefix("./"))

    def has_exact_stem(image: str, row: int) -> bool:
        return image.rpartition(".")[0].endswith("/" + references[row])

    candidates = _filter_candidates(candidates, is_below_label_file, is_location_filter=True)
    candidates = _filter_candidates(candidates, is_in_row_split, is_location_filter=True)
    candidates = _filter_candidates(candidates, has_exact_path, is_location_filter=False)
    candidates = _filter_candidates(candidates, has_exact_stem, is_location_filter=False)
    for reference, images in zip(references, candidates, strict=True):
        if len(images) > 1:
            raise InputError(
                f"{file}: {reference!r} could be {images[0]} or {images[1]}; write paths in the file, or add the "
                "directory that it does not describe to task.ignore"
            )
    return [images[0] if images else None for images in candidates]


def _take_sample[T](values: Sequence[T]) -> Sequence[T]:
    stride = len(values) // _SAMPLE_SIZE + 1
    return values[::stride]


def _score_path_name(column: Column) -> int:
    """Return 0 if the column is not named like a path column, and a higher number for a more certain name."""
    for index, pattern in enumerate(_PATH_NAME_PATTERNS):
        if pattern.fullmatch(column.words):
            return len(_PATH_NAME_PATTERNS) - index
    return 0


def _filter_candidates(
    candidates: _Candidates, is_accepted: Callable[[str, int], bool], *, is_location_filter: bool
) -> _Candidates:
    """Keep the images for which `is_accepted(image, row)` holds. A row with no accepted image is left unfiltered.

    The exception is a location filter that every ambiguous row passes. It applies to all the rows, so that a row
    whose image is missing can't match an image with the same name in another split.
    """
    if not 1 < max(map(len, candidates)) <= _MAX_CANDIDATE_COUNT:
        return candidates
    accepted = [[image for image in images if is_accepted(image, row)] for row, images in enumerate(candidates)]
    ambiguous_rows = (row for row, images in enumerate(candidates) if len(images) > 1)
    if is_location_filter and all(accepted[row] for row in ambiguous_rows):
        return accepted
    return [accepted[row] or images for row, images in enumerate(candidates)]


def _filter_by_directory_column(
    candidates: _Candidates, references: Sequence[str], columns: Sequence[Column], image_index: ImageIndex
) -> _Candidates:
    """Use a column that names each image's directory, if there is one: the row `0.png,cat` refers to `cat/0.png`."""
    sampled_rows = _take_sample([row for row, images in enumerate(candidates) if images])

    def find_images(column: Column, rows: Sequence[int]) -> _Candidates:
        return [image_index.find_by_suffix(f"{column.cells[row]}/{references[row]}", MAX_DEPTH) for row in rows]

    def count_matches(column: Column) -> int:
        return len({images[0] for images in find_images(column, sampled_rows) if images})

    directory_column = max(columns, key=count_matches, default=None)
    if directory_column is None or count_matches(directory_column) < _MIN_DIRECTORY_MATCH_FRACTION * len(sampled_rows):
        return candidates
    return find_images(directory_column, range(len(references)))
