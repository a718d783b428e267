"""An image on disk, as the source of a view."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np

from ...errors import DataError, reading, warn_once
from ...transforms.core.arguments import IntensityRange
from ...transforms.core.arrays import Array, Size
from ...transforms.core.plain import Plain, lazy
from ...transforms.geometry.matrices import translation
from ...transforms.rendering.pixels import Box, Plane, Source, read_reduced
from ...transforms.rendering.rgb import as_rgb, has_data
from ...transforms.rendering.view import View
from ..storage.access import storage_of
from ..storage.paths import without_credentials
from .decoding import Header, decode_image, has_over_eight_bits, read_header, unused_parts
from .jpeg import MOST_REDUCTION, decode_jpeg
from .tiff import decode_bands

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


@dataclass(frozen=True, repr=False)
class ImageOptions(Plain):
    exif: bool = False
    intensity_range: IntensityRange = None
    error: type[DataError] = DataError
    bands: tuple[int, ...] | None = None  # Of a TIFF.


class ImageFile(Source):
    """An image on disk. Its header and its pixels are each read when first needed, and kept."""

    def __init__(self, path: str, options: ImageOptions) -> None:
        self.path, self.options = path, options

    @property
    def size(self) -> Size:
        return self.header.size

    @lazy
    def _decoded(self) -> dict[int, Array]:
        """The upper rows of a JPEG, by level."""
        return {}

    @contextmanager
    def _opened(self) -> Iterator[BinaryIO]:
        with reading(self.path, self.options.error), storage_of(self.path).open(self.path) as file:
            yield file

    @lazy
    def header(self) -> Header:
        with self._opened() as file:
            return read_header(file, self.path)

    @lazy
    def usable(self) -> Plane | None:
        """The mask of pixels that have data, or None if all do. Only an image that can have holes is decoded for it."""
        return None if self.header.markers is None else has_data(self._stored, self.header.markers)

    @lazy
    def _stored(self) -> Array:
        with self._opened() as file:
            data, header = file.read(), self.header
            if header.format == "TIFF" and self.options.bands is not None:
                return decode_bands(data, self.options.bands)
            unused = unused_parts(io.BytesIO(data), header)
            if unused:
                warn_once(f"the TIFFs in {self._folder} have more than is used: {unused}. Pass bands= to choose.")
            is_jpeg = header.format == "JPEG" and header.mode != "CMYK"
            return decode_jpeg(data, self.size, 0, self.size[1], self.path) if is_jpeg else decode_image(data, header)

    @property
    def _folder(self) -> str:
        """The image's folder. A warning that names the folder, and not the file, is given once for a whole dataset."""
        return os.path.dirname(without_credentials(self.path)) or "."

    def is_deep(self) -> bool:
        """Whether the file has more than 8 bits a sample."""
        with self._opened() as file:
            return has_over_eight_bits(file, read_header(file, self.path))

    def unused(self) -> str:
        """Return which bands or pages are not used, if any."""
        with self._opened() as file:
            return unused_parts(file, self.header) if self.options.bands is None else ""

    @lazy
    def _whole(self) -> Array:
        header, intensity_range = self.header, self.options.intensity_range
        if isinstance(intensity_range, tuple) and intensity_range[0] >= 255 and self._stored.dtype == np.uint8:
            intensity_range = None  # These levels are meant for images of over 8 bits, and would make this one black.
        if intensity_range is None and header.white:
            intensity_range = 0, header.white
        with reading(self.path, self.options.error):
            pixels = as_rgb(self._stored, intensity_range, f"an image in {self._folder}", self.usable)
        return 255 - pixels if header.is_inverted else pixels

    @property
    def is_plain_jpeg(self) -> bool:
        """Whether it is a JPEG whose decoded colours are used as they are. It can be decoded coarsely, or in part."""
        return self.header.format == "JPEG" and self.header.mode != "CMYK" and self.options.intensity_range is None

    def read(self, level: int, box: Box) -> Array:
        if not self.is_plain_jpeg:
            return read_reduced(self._whole, level, box)
        reduction = min(level, MOST_REDUCTION)
        rows = min(box[3] << (level - reduction), -(-self.size[1] >> reduction))
        if len(self._decoded.get(reduction, ())) < rows:
            with self._opened() as file:
                pixels = decode_jpeg(file.read(), self.size, reduction, rows, self.path)
                if len(pixels) < rows or pixels.shape[1] != -(-self.size[0] >> reduction):
                    raise ValueError("the JPEG data is truncated or damaged")
                self._decoded[reduction] = pixels
        return read_reduced(self._decoded[reduction], level - reduction, box)

    def view(self) -> View:
        """Return a view of the whole image: upright if `options.exif` is set, and otherwise as it is stored."""
        view = View.of(self) if self.usable is None else View.of(self).but(usable=self.usable[:])
        decoded_upright = self.header.format == "TIFF"  # Neither library can be told not to turn a TIFF.
        if self.header.orientation not in _AXES or self.options.exif == decoded_upright:
            return view
        orientation = self.header.orientation
        if decoded_upright:  # Undo the turn. Each orientation is its own inverse, except for the two quarter turns.
            orientation = {6: 8, 8: 6}.get(orientation, orientation)
        return oriented(view, orientation)


def oriented(view: View, orientation: int) -> View:
    """Apply an EXIF orientation from 2 to 8. The ground truth is taken to refer to the turned image."""
    turn = np.eye(3)
    turn[:2, :2] = _AXES[orientation]
    width, height = view.size
    size = (width, height) if turn[0, 0] else (height, width)
    to_centre = translation((1 - width) / 2, (1 - height) / 2)
    return view.warped(translation((size[0] - 1) / 2, (size[1] - 1) / 2) @ turn @ to_centre, size).as_original()


def image_size(path: str, exif: bool = False) -> tuple[int, int]:
    """Read the size of an image from its header.

    Args:
        path: The image file. It may be in a zip file, or at a URL.
        exif: Whether to give the size after the image is turned upright by its EXIF orientation.

    Returns:
        The (width, height) in pixels.

    Example:
        >>> from pairdata.extend import image_size
        >>> image_size("photos/0.jpg")
        (401, 303)
    """
    return ImageFile(path, ImageOptions(exif)).view().size
