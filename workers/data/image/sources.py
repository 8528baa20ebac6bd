"""The files that the `images` task reads."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from archwright.workers.data.downloads import locate_data
from archwright.workers.data.image import binary_formats, format1_layouts
from archwright.workers.data.image.discovery import DiscoveryOptions, discover_layout, is_archive
from archwright.workers.data.image.npz import is_npz_file

if TYPE_CHECKING:
    from archwright.workers.tasks.images.settings import ImagesSettings


def list_image_files(settings: ImagesSettings) -> list[Path]:
    """Return the archive or .npz file itself, or the IDX or CIFAR files, or else the image files and label files."""
    path = locate_data(settings.data)
    if is_archive(path) or is_npz_file(path):
        return [path]
    binary_files = binary_formats.list_files(path)
    if binary_files:
        return binary_files
    if settings.reader_version == 1:
        layout = format1_layouts.read_layout(path)
    else:
        layout = discover_layout(path, DiscoveryOptions.from_settings(settings))
    return [Path(file) for file in layout.source_files]
