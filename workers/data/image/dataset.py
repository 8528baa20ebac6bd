"""The common form into which every image source is loaded."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from archwright.workers.data.dataset import Array
from archwright.workers.data.image.intensity import PixelRanges


@dataclass(frozen=True)
class ImageDataset:
    """Labeled images of one size, before they are split."""

    pixels: Array
    """N x H x W x C bytes, possibly memory-mapped."""
    labels: Sequence[str | None]
    """Each image's class name, or None to exclude the image."""
    splits: Sequence[str]
    """Each image's split in the source: train, valid or test."""
    classes: Sequence[str] = ()
    """The class names in order, if the source defines an order."""
    flip_invariant: bool = False
    """Whether a horizontal flip is known to preserve an image's class."""
    pixel_ranges: PixelRanges = field(default_factory=dict)
    """The source values that were mapped to 0 and 255."""
    notes: Sequence[str] = ()
    """A line for the user about each kind of input that was not used."""
    ignored_file_count: int = 0
    """The number of files that are not among the images. Images whose label is None are not counted here."""
    pixel_digest: str | None = None
    """The digest of `pixels`, if the source has cached it."""
