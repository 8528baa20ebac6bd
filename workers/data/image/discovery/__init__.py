"""Dataset discovery: from a directory, a label file or an archive to each image's label and split.

`discover.py` runs the steps: `scanning` lists the files, `class_directories` or `directory_labels` interprets the
directory names, `label_files` parses the label files, and `merging` combines both into a `Layout`.
"""

from archwright.workers.data.image.discovery.archives import extract_archive, is_archive
from archwright.workers.data.image.discovery.discover import discover_layout
from archwright.workers.data.image.discovery.options import DiscoveryOptions

__all__ = ["DiscoveryOptions", "discover_layout", "extract_archive", "is_archive"]
