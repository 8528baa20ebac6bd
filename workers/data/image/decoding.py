"""Decoding of an image file to an array of its stored values."""

from functools import cache
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from archwright.workers.data.dataset import Array
from archwright.workers.data.image.conversion import Size, get_pixel_values

MAX_PIXELS = 2**27
# An allowlist, since Pillow runs external programs for some other formats.
PILLOW_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "AVIF", "PPM")
_HEIF_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"hevm", b"hevs", b"mif1", b"msf1")
# The EXIF orientations whose display needs each operation. The operations are applied in this order.
_TRANSPOSED_ORIENTATIONS = (5, 6, 7, 8)
_HORIZONTALLY_FLIPPED_ORIENTATIONS = (2, 3, 6, 7)
_VERTICALLY_FLIPPED_ORIENTATIONS = (3, 4, 7, 8)
_JPEG_OVERSAMPLING_FACTOR = 4  # A JPEG is decoded at no less than this multiple of its final size.
_SEPARATE_PLANES = 2  # TIFF's PlanarConfiguration for channels-first data.


def open_image(file: str, formats: tuple[str, ...] | None = None) -> Image.Image:
    """Open a file by its content, whatever its suffix, without decoding it.

    Args:
        file: The file's path.
        formats: The allowed Pillow formats. Default: `PILLOW_FORMATS` and HEIF.

    Raises:
        Exception: Pillow's decoders raise many types. An image over `MAX_PIXELS` gives `ValueError`.
    """
    try:
        image = Image.open(file, formats=formats or PILLOW_FORMATS)
    except UnidentifiedImageError:
        if formats or not _is_heif_file(file):
            raise
        _register_heif_decoder()
        image = Image.open(file, formats=["HEIF"])
    if image.width * image.height > MAX_PIXELS:
        image.close()
        raise ValueError(f"{image.width} x {image.height} is over the limit of {MAX_PIXELS:,} pixels")
    return image


def read_sizes(files: list[str], formats: tuple[str, ...] | None = None) -> list[Size]:
    """Return the displayed size of each readable file, or one size of 1 x 1 if there is none."""
    sizes = []
    for file in files:
        try:
            with open_image(file, formats) as image:
                if image.getexif().get(ExifTags.Base.Orientation, 1) in _TRANSPOSED_ORIENTATIONS:
                    sizes.append((image.width, image.height))
                else:
                    sizes.append((image.height, image.width))
        except Exception:  # The error is reported when the file is decoded.
            continue
    return sizes or [(1, 1)]


def reduce_jpeg_resolution(image: Image.Image, size: Size) -> None:
    """Let a large JPEG decode at a smaller scale, which is many times faster, if it will be resized to `size`."""
    if image.format != "HEIF":  # For HEIF, `draft` would select the embedded thumbnail.
        min_side = _JPEG_OVERSAMPLING_FACTOR * max(size)
        image.draft(None, (min_side, min_side))


def decode_file(file: str, size: Size) -> Array:
    """Return a file's H x W x C values at their stored depth, in enough detail to be resized to `size`."""
    with open_image(file) as image:
        if _is_16_bit_color(image):
            return _decode_16_bit_color(file, image)
        reduce_jpeg_resolution(image, size)
        return get_pixel_values(image)


def _is_16_bit_color(image: Image.Image) -> bool:
    if image.format not in ("PNG", "TIFF") or image.mode not in ("RGB", "RGBA"):
        return False
    if image.format == "TIFF":
        return 16 in np.ravel(image.getexif()[ExifTags.Base.BitsPerSample])
    # Pillow reveals a PNG's bit depth only in the decoder's raw mode, such as `RGB;16B`.
    return any(";16" in str(tile.args) for tile in image.tile)  # type: ignore[attr-defined]


def _decode_16_bit_color(file: str, image: Image.Image) -> Array:
    """Decode with imagecodecs. Pillow keeps only the high byte, which reduces 12-bit color to 16 levels."""
    import imagecodecs

    decode_bytes = imagecodecs.png_decode if image.format == "PNG" else imagecodecs.tiff_decode
    values: Array = decode_bytes(Path(file).read_bytes())
    if image.getexif().get(ExifTags.Base.PlanarConfiguration) == _SEPARATE_PLANES:
        values = values.transpose(1, 2, 0)
    orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
    if orientation in _TRANSPOSED_ORIENTATIONS:
        values = values.swapaxes(0, 1)
    if orientation in _HORIZONTALLY_FLIPPED_ORIENTATIONS:
        values = values[:, ::-1]
    if orientation in _VERTICALLY_FLIPPED_ORIENTATIONS:
        values = values[::-1]
    channel_count = len(image.mode)  # The mode is RGB or RGBA.
    return values[..., :channel_count]


def _is_heif_file(file: str) -> bool:
    with Path(file).open("rb") as stream:
        header = stream.read(12)  # Four bytes each: the box size, `ftyp`, and the brand.
    return header[8:] in _HEIF_BRANDS


@cache
def _register_heif_decoder() -> None:
    import pillow_heif

    pillow_heif.register_heif_opener()
