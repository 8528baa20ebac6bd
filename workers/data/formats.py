"""Detection of data formats that no task reads yet, so that error messages can name them."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from archwright.workers.data.number_parsing import is_number

IMAGE_SUFFIXES = "png|jpe?g|jpe|jfif|bmp|gif|tiff?|webp|avif|hei[cf]|hif|p[pgbn]m"
"""A regular expression that matches the suffix of an image file, without its dot."""
SUPPORTED_FORMATS = (
    "Supported: images (class directories, a label file, a zip or tar of those, .npz, IDX, CIFAR), UTF-8 text, "
    "parallel sentences, and a CSV table of architectures with their scores"
)
_SUFFIXES_BY_KIND = {
    "audio": ".wav .flac .mp3 .ogg .m4a .aif .aiff .opus",
    "video": ".mp4 .avi .mov .mkv .webm",
    "time series": ".ts .tsf .edf",
    "medical volumes": ".dcm .nii",
    "feature tables": ".arff .parquet .feather .arrow .xls .xlsx",
    "serialized arrays": ".npy .h5 .hdf5 .mat .pt .pkl .tfrecord",
}
_DOCUMENTATION_NAME = re.compile(
    r"(read_?me|licen[sc]es?|copying|copyright|credits|attributions?|requirements|changelog)([._-].*)?", re.IGNORECASE
)
_IMAGE_PATH = re.compile(rf"\w\.({IMAGE_SUFFIXES})(?=$|[\s,;|\"])", re.IGNORECASE)
_PIXEL_HEADER = re.compile(r"label|pix|px|\dx\d|^\d+,", re.IGNORECASE)
_MAX_HEAD_CHARACTER_COUNT = 2**18
_SAMPLED_ROW_COUNT = 20
_MIN_NUMERIC_COLUMN_COUNT = 16
_MIN_PIXEL_COLUMN_COUNT = 64
_MIN_NUMERIC_CELL_FRACTION = 0.95


def is_documentation(file: Path) -> bool:
    """Return whether a file is named like a README or a license, and is therefore not data."""
    return bool(_DOCUMENTATION_NAME.fullmatch(file.stem)) and file.suffix.lower() not in (".csv", ".tsv")


def describe_unsupported_files(paths: Iterable[str]) -> str:
    """Return the end of an error message: the kind of most of the files, if known, and the supported formats."""
    files_by_suffix: dict[str, Path] = {}
    suffix_counts: Counter[str] = Counter()
    for path in map(Path, paths):
        files_by_suffix.setdefault(path.suffix.lower(), path)
        suffix_counts[path.suffix.lower()] += 1
    for suffix, _ in suffix_counts.most_common():
        kind = identify_unsupported_file(files_by_suffix[suffix])
        if kind:
            return f": it holds {kind}, which no task reads yet. {SUPPORTED_FORMATS}"
    return f". {SUPPORTED_FORMATS}"


def identify_unsupported_file(file: Path) -> str | None:
    """Return what a file holds, such as `audio` or `time series`, if it is of a known kind that no task reads."""
    for kind, suffixes in _SUFFIXES_BY_KIND.items():
        if file.suffix.lower() in suffixes.split():
            return kind
    if file.suffix.lower() not in (".csv", ".tsv", ".txt", ".dat", ".data"):
        return None
    return _identify_numeric_rows(read_first_lines(file))


def is_image_list(file: Path) -> bool:
    """Return whether most lines of a text file hold an image's path, as `cat/1.png 0` does."""
    lines = read_first_lines(file)
    image_line_count = sum(1 for line in lines if _IMAGE_PATH.search(line))
    return bool(lines) and image_line_count >= len(lines) / 2


def read_first_lines(file: Path, line_count: int | None = 200) -> list[str]:
    """Return up to `line_count` non-blank lines from the start of a file, for format detection.

    At most `_MAX_HEAD_CHARACTER_COUNT` characters are read, even if `line_count` is None. The list is empty if the
    file is unreadable.
    """
    if not file.is_file():
        return []
    try:
        with file.open(encoding="utf-8-sig", errors="replace") as stream:
            head = stream.read(_MAX_HEAD_CHARACTER_COUNT)
    except OSError:
        return []
    lines = head.split("\n")
    if len(head) == _MAX_HEAD_CHARACTER_COUNT and len(lines) > 1:
        lines.pop()  # The last line is truncated.
    return [line.strip() for line in lines if line.strip()][:line_count]


def _identify_numeric_rows(lines: Sequence[str]) -> str | None:
    """Return a description if the lines, with or without a header, are time series or flattened images."""
    if any(line.lower().startswith(("@problemname", "@relation")) for line in lines):
        return "time series"
    if len(lines) < 2:
        return None
    first_row, *rows = (re.split(r"[,;\s]+", line.replace('"', "")) for line in lines[:_SAMPLED_ROW_COUNT])
    row_lengths = {len(row) for row in rows}
    if min(row_lengths) < _MIN_NUMERIC_COLUMN_COUNT:
        return None
    cells = [cell for row in rows for cell in row if cell and cell.lower() != "nan"]
    number_count = sum(1 for cell in cells if is_number(cell))
    if number_count < _MIN_NUMERIC_CELL_FRACTION * len(cells):
        return None
    if len(row_lengths) == 1 and min(row_lengths) >= _MIN_PIXEL_COLUMN_COUNT:
        pixel_value_count = sum(1 for cell in cells if cell.isdecimal() and len(cell) <= 3)
        if pixel_value_count >= _MIN_NUMERIC_CELL_FRACTION * len(cells) and _PIXEL_HEADER.search(lines[0]):
            return "rows of pixels (save them in an .npz file, as N x height x width)"
    has_header = not all(is_number(cell) for cell in first_row if cell)
    float_count = sum(1 for cell in cells if "." in cell)
    if not has_header and float_count > len(cells) / 2:
        return "time series or feature vectors, one on each line"
    return None
