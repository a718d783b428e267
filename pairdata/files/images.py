"""The one image reader. Pillow reads headers and rare formats; faster or deeper decoders do the rest."""

import io
import os
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import BinaryIO, NamedTuple

import cv2
import numpy as np
from PIL import Image, TiffImagePlugin, UnidentifiedImageError, features

from ..errors import DataError, reading
from ..lazy import lazy
from ..transforms.arguments import MAX_PIXELS, check_pixels
from ..transforms.matrices import Array, Size, translation
from ..transforms.pixels import Box, Levels, Plane, Source, as_rgb, has_data, read_reduced
from ..transforms.view import View
from . import tiff
from .jpeg import MOST_REDUCTION, decode_jpeg
from .notices import warn_once
from .png import without_metadata

EXTENSIONS = (".jpg", ".jpeg", ".png", ".webp", ".tif", ".tiff", ".bmp", ".ppm", ".pgm")
# Pictures that a listing leaves out, but not in silence.
OTHER_EXTENSIONS = (".avif", ".gif", ".jp2", ".jfif", ".jpe", ".pnm", ".pbm", ".mpo")
UNREAD_EXTENSIONS = (".heic", ".heif", ".hif", ".jxl", ".dng", ".cr2", ".cr3", ".nef", ".arw", ".raf", ".orf", ".rw2")

_FORMATS = ("JPEG", "PNG", "PPM", "BMP", "GIF", "TIFF", "WEBP", "JPEG2000") + ("AVIF",) * ("avif" in features.modules)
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
_AS_STORED = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION | cv2.IMREAD_ANYDEPTH


class Header(NamedTuple):
    size: Size  # Of the decoded pixels.
    format: str
    mode: str  # Pillow's, or "deep" for a TIFF that Pillow does not read in full.
    orientation: int
    white: int | None = None  # The stored value of white, if the header gives one.
    is_inverted: bool = False  # Zero is white.
    markers: Sequence[float] | None = None  # If pixels can lack data: the values that say so, besides the usual.


def read_header(file: BinaryIO, name: str) -> Header:
    """Read what comes before the pixels, and refuse an image that is too large."""
    try:
        image = Image.open(file, formats=_FORMATS)
    except Image.DecompressionBombError as error:
        raise ValueError(f"the image is over the limit of {MAX_PIXELS:,} pixels") from error
    except UnidentifiedImageError as error:
        file.seek(0)
        start = file.read(12)
        if start[4:8] == b"ftyp" and start[8:].startswith((b"hei", b"mif", b"avi")):
            raise ValueError("HEIC cannot be read, and AVIF needs Pillow 11.3 or later: convert it") from error
        if not start.startswith(tiff.SIGNATURES):
            raise ValueError("not an image, or its header is damaged" if start else "the file is empty") from error
        header = _deep_tiff_header(tiff.read_tags(file))
    else:
        kind = "JPEG" if image.format == "MPO" else str(image.format)
        header = Header(image.size, kind, image.mode, _orientation(image, name), _white(image))
        if isinstance(image, TiffImagePlugin.TiffImageFile):
            tags = image.tag_v2
            header = (
                _deep_tiff_header(tags) if tiff.is_deep(tags) else header._replace(markers=tiff.no_data_markers(tags))
            )
        elif image.mode == "F":
            header = header._replace(markers=[])
    check_pixels("the image", header.size)
    return header


def _deep_tiff_header(tags: tiff.Tags) -> Header:
    width, height, orientation = tags.get(tiff.WIDTH), tags.get(tiff.HEIGHT), tags.get(_ORIENTATION, 1)
    if not (isinstance(width, int) and isinstance(height, int)):
        raise ValueError("the TIFF header is damaged or the file is truncated")
    size = (height, width) if orientation in (5, 6, 7, 8) else (width, height)
    return Header(size, "TIFF", "deep", orientation, None, tiff.is_inverted(tags), tiff.no_data_markers(tags))


def _white(image: Image.Image) -> int | None:
    """The largest value that a PPM or PGM declares. OpenCV scales by it only in 8-bit text files."""
    codec, _, _, arguments = image.tile[0] if image.format == "PPM" else ("", 0, 0, 0)  # type: ignore[attr-defined]
    if codec not in ("ppm", "ppm_plain") or not isinstance(arguments, tuple) or arguments[-1] is None:
        return None
    return arguments[-1] if codec == "ppm" or arguments[-1] > 255 else None


def _orientation(image: Image.Image, name: str) -> int:
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        return image.tag_v2.get(_ORIENTATION, 1)
    if "exif" not in image.info:  # `getexif` would decode a PNG to look further.
        return 1
    exif = Image.Exif()
    try:
        exif.load(image.info["exif"])
        orientation = exif.get(_ORIENTATION, 1)
    except (SyntaxError, ValueError, struct.error):
        warn_once(f"{name} has unreadable EXIF data, and is used as it is stored")
        return 1
    return orientation if isinstance(orientation, int) else 1


def _decode(data: bytes, header: Header) -> Array:
    """Return (H, W[, C]) pixels at their own depth."""
    if header.mode == "deep":
        pixels = tiff.decode_deep(data)
    elif header.format in ("PNG", "PPM") and header.mode not in ("CMYK", "F"):
        pixels = _by_opencv(data, header, _AS_STORED)
    else:
        image = Image.open(io.BytesIO(data), formats=_FORMATS)
        pixels = np.asarray(image) if image.mode == "F" or image.mode.startswith("I") else as_rgb(image)
    if pixels.shape[1::-1] != header.size:
        raise ValueError(f"the {header.format} data is truncated or damaged")
    return pixels


def _by_opencv(data: bytes, header: Header, flags: int) -> Array:
    pixels = cv2.imdecode(np.frombuffer(without_metadata(data) if header.format == "PNG" else data, np.uint8), flags)
    if pixels is None:
        raise ValueError(f"the {header.format} data is truncated or damaged")
    return pixels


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
            return read_header(file, self.path)

    @lazy
    def usable(self) -> Plane | None:
        """Where pixels have data, if some have none. Only a float image is decoded to tell."""
        return None if self.header.markers is None else has_data(self._stored, self.header.markers)

    @lazy
    def _stored(self) -> Array:
        with reading(self.path, self.options.error), open(self.path, "rb") as file:
            data, header = file.read(), self.header
            is_jpeg = header.format == "JPEG" and header.mode != "CMYK"
            return decode_jpeg(data, self.size, 0, self.size[1], self.path) if is_jpeg else _decode(data, header)

    @lazy
    def _whole(self) -> Array:
        header, levels = self.header, self.options.levels
        with reading(self.path, self.options.error):
            # Naming the folder, not the file, makes one warning serve a whole dataset.
            name = f"an image in {os.path.dirname(self.path) or '.'}"
            levels = (0, header.white) if levels is None and header.white else levels
            pixels = as_rgb(self._stored, levels, name, self.usable)
        return 255 - pixels if header.is_inverted else pixels

    def read(self, level: int, box: Box) -> Array:
        # A plain JPEG can be decoded coarsely, or in part, with no effect on the colours.
        if self.header.format != "JPEG" or self.header.mode == "CMYK" or self.options.levels is not None:
            return read_reduced(self._whole, level, box)
        reduction = min(level, MOST_REDUCTION)
        rows = min(box[3] << (level - reduction), -(-self.size[1] >> reduction))
        if len(self._decoded.get(reduction, ())) < rows:
            with reading(self.path, self.options.error), open(self.path, "rb") as file:
                pixels = decode_jpeg(file.read(), self.size, reduction, rows, self.path)
                if len(pixels) < rows or pixels.shape[1] != -(-self.size[0] >> reduction):
                    raise ValueError("the JPEG data is truncated or damaged")
                self._decoded[reduction] = pixels
        return read_reduced(self._decoded[reduction], level - reduction, box)

    def view(self) -> View:
        """The whole image, upright if the options say so and otherwise in its stored order."""
        view = View.of(self) if self.usable is None else View.of(self).but(usable=self.usable)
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
        return decode_raw(file.read(), path)[0]


def decode_raw(data: bytes, name: str) -> tuple[Array, Header]:
    header = read_header(io.BytesIO(data), name)
    if header.format == "JPEG" and header.mode != "CMYK":
        return decode_jpeg(data, header.size, 0, header.size[1], name)[..., ::-1], header
    if header.mode != "deep":
        return _by_opencv(data, header, cv2.IMREAD_UNCHANGED), header
    pixels = tiff.decode_deep(data)
    if header.markers:  # A type with no NaN gets the zero that is unknown in depth, disparity and masks alike.
        pixels = np.where(np.isin(pixels, np.array(header.markers)), np.nan if pixels.dtype.kind == "f" else 0, pixels)
    return pixels[..., [2, 1, 0, 3][: pixels.shape[2]]] if pixels.shape[2:] in ((3,), (4,)) else pixels, header
