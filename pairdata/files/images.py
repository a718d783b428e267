"""The one image reader. Pillow reads headers and rare formats; OpenCV decodes the rest, faster and at full depth."""

import io
import os
import struct
import warnings
from dataclasses import dataclass
from typing import BinaryIO, NamedTuple

import cv2
import numpy as np
from PIL import Image, TiffImagePlugin, UnidentifiedImageError

from ..errors import DataError, reading
from ..lazy import lazy
from ..transforms.arguments import MAX_PIXELS, check_pixels
from ..transforms.matrices import Array, Size, translation
from ..transforms.pixels import Box, Levels, Source, as_rgb, read_reduced
from ..transforms.view import View
from .jpeg import shortened

EXTENSIONS = (".jpg", ".jpeg", ".png", ".webp", ".tif", ".tiff", ".bmp", ".ppm", ".pgm")

_FORMATS = ("JPEG", "PNG", "PPM", "BMP", "GIF", "TIFF", "WEBP", "JPEG2000")
_ORIENTATION = 0x0112
# For each EXIF orientation, the upright x and y axes in terms of the stored ones.
_AXES = {
    2: ((-1, 0), (0, 1)),
    3: ((-1, 0), (0, -1)),
    4: ((1, 0), (0, -1)),
    5: ((0, 1), (1, 0)),
    6: ((0, -1), (1, 0)),
    7: ((0, -1), (-1, 0)),
    8: ((0, 1), (-1, 0)),
}
_JPEG_REDUCTIONS = 0, cv2.IMREAD_REDUCED_GRAYSCALE_2, cv2.IMREAD_REDUCED_GRAYSCALE_4, cv2.IMREAD_REDUCED_GRAYSCALE_8
_SPARE_ROWS = 4  # A row's colour is interpolated from the rows below it too.
_AS_STORED = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION


class Header(NamedTuple):
    size: Size  # Of the decoded pixels.
    format: str
    mode: str  # Pillow's, or "deep" for a TIFF that only OpenCV reads in full.
    orientation: int


def read_header(file: BinaryIO) -> Header:
    """Read what comes before the pixels, and refuse an image that is too large."""
    try:
        image = Image.open(file, formats=_FORMATS)
    except Image.DecompressionBombError as error:
        raise ValueError(f"the image is over the limit of {MAX_PIXELS:,} pixels") from error
    except UnidentifiedImageError as error:
        file.seek(0)
        start = file.read(8)
        if start[:4] not in (b"II*\0", b"MM\0*"):
            raise ValueError("not an image, or its header is damaged" if start else "the file is empty") from error
        header = _deep_tiff_header(file, start)
    else:
        deep = isinstance(image, TiffImagePlugin.TiffImageFile) and np.max(image.tag_v2.get(258, 8)) > 8
        mode = "deep" if deep and image.mode in ("RGB", "RGBA") else image.mode
        header = Header(image.size, "JPEG" if image.format == "MPO" else str(image.format), mode, _orientation(image))
    check_pixels("the image", header.size)
    return header


def _deep_tiff_header(file: BinaryIO, start: bytes) -> Header:
    tags = TiffImagePlugin.ImageFileDirectory_v2(start)
    file.seek(tags.next)
    tags.load(file)
    width, height, orientation = tags.get(256), tags.get(257), tags.get(_ORIENTATION, 1)
    if not (isinstance(width, int) and isinstance(height, int)):
        raise ValueError("the TIFF header is damaged or the file is truncated")
    return Header((height, width) if orientation in (5, 6, 7, 8) else (width, height), "TIFF", "deep", orientation)


def _orientation(image: Image.Image) -> int:
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        return image.tag_v2.get(_ORIENTATION, 1)
    if "exif" not in image.info:  # `getexif` would decode a PNG to look further.
        return 1
    exif = Image.Exif()
    try:
        exif.load(image.info["exif"])
        orientation = exif.get(_ORIENTATION, 1)
    except (SyntaxError, ValueError, struct.error):
        warnings.warn("an image has unreadable EXIF data, and is used as it is stored", stacklevel=2)
        return 1
    return orientation if isinstance(orientation, int) else 1


def decode(data: bytes, header: Header, reduction: int = 0) -> Array:
    """Return (H, W[, C]) pixels at their own depth; for a JPEG, reduced by 2**reduction."""
    pixels: Array | None
    if header.mode == "deep":  # OpenCV 4.11 swaps a deep TIFF's channels if it is asked for RGB.
        pixels = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH)
        pixels = None if pixels is None else pixels[..., ::-1]
    elif header.format in ("JPEG", "PNG", "PPM") and header.mode not in ("CMYK", "F"):
        flags = _AS_STORED | cv2.IMREAD_ANYDEPTH | _JPEG_REDUCTIONS[reduction]
        pixels = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    else:
        image = Image.open(io.BytesIO(data), formats=_FORMATS)
        pixels = np.asarray(image) if image.mode == "F" or image.mode.startswith("I") else as_rgb(image)
    if pixels is None or pixels.shape[1::-1] != tuple(-(-side >> reduction) for side in header.size):
        raise ValueError(f"the {header.format} data is truncated or damaged")
    return pixels


def _decode_top(data: bytes, header: Header, reduction: int, rows: int) -> Array | None:
    """The first `rows` rows of what `decode` gives for a JPEG, or None if it takes a whole decode to get them."""
    if (top := shortened(data, (rows + _SPARE_ROWS) << reduction)) is None:
        return None
    pixels = cv2.imdecode(np.frombuffer(top, np.uint8), _AS_STORED | _JPEG_REDUCTIONS[reduction])
    shape = rows + _SPARE_ROWS, -(-header.size[0] >> reduction)
    return pixels[:rows] if pixels is not None and pixels.shape[:2] == shape else None


@dataclass(frozen=True)
class ImageOptions:
    exif: bool = False
    levels: Levels = None
    error: type[DataError] = DataError


class ImageFile(Source):
    """An image on disk. Opening reads the header; pixels are decoded when first read, and kept."""

    def __init__(self, path: str, options: ImageOptions) -> None:
        self.path, self.options = path, options
        self._decoded: dict[int, Array] = {}
        super().__init__(self.header.size)

    @lazy
    def header(self) -> Header:
        with reading(self.path, self.options.error), open(self.path, "rb") as file:
            return read_header(file)

    def read(self, level: int, box: Box) -> Array:
        # Such a file can be decoded coarsely, or in part, with no effect on the colours.
        is_plain_jpeg = self.header.format == "JPEG" and self.header.mode != "CMYK" and self.options.levels is None
        reduction = min(level, len(_JPEG_REDUCTIONS) - 1) if is_plain_jpeg else 0
        rows = min(box[3] << (level - reduction), -(-self.size[1] >> reduction))
        if len(self._decoded.get(reduction, ())) < rows:
            with reading(self.path, self.options.error), open(self.path, "rb") as file:
                data = file.read()
                pixels = _decode_top(data, self.header, reduction, rows) if is_plain_jpeg else None
                pixels = decode(data, self.header, reduction) if pixels is None else pixels
                # Naming the folder, not the file, makes one warning serve a whole dataset.
                name = f"an image in {os.path.dirname(self.path) or '.'}"
                self._decoded[reduction] = as_rgb(pixels, self.options.levels, name)
        return read_reduced(self._decoded[reduction], level - reduction, box)

    def view(self) -> View:
        """The whole image, upright if the options say so and otherwise in its stored order."""
        view = View.of(self)
        decoded_upright = self.header.format == "TIFF"  # Neither library can be told not to turn a TIFF.
        if self.header.orientation not in _AXES or self.options.exif == decoded_upright:
            return view
        # All orientations but the two quarter turns undo themselves.
        orientation = self.header.orientation
        return oriented(view, {6: 8, 8: 6}.get(orientation, orientation) if decoded_upright else orientation)


def oriented(view: View, orientation: int) -> View:
    """Apply an EXIF orientation from 2 to 8. Truth is taken to speak of the result."""
    turn = np.eye(3)
    turn[:2, :2] = _AXES[orientation]
    (width, height), size = view.size, view.size if turn[0, 0] else view.size[::-1]
    to_centre = translation((1 - width) / 2, (1 - height) / 2)
    return view.warped(translation((size[0] - 1) / 2, (size[1] - 1) / 2) @ turn @ to_centre, size).as_original()


def read_raw(path: str) -> Array:
    """Return a picture that holds data, at its own depth and with channels in OpenCV's B, G, R, A order."""
    with reading(path), open(path, "rb") as file:
        data = file.read()
        read_header(io.BytesIO(data))
        pixels = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
        if pixels is None:
            raise ValueError("the image data is truncated or damaged")
        return pixels
