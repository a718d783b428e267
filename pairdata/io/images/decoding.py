"""Decoding images. Pillow reads headers and rare formats; faster or deeper decoders do the rest."""

import io
import struct
from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any, BinaryIO, NamedTuple

import cv2
import imagecodecs
import numpy as np
from PIL import Image, TiffImagePlugin, UnidentifiedImageError, features

from ...errors import warn_once
from ...transforms.core.arguments import MAX_PIXELS, check_pixels
from ...transforms.core.arrays import Array, Size
from ...transforms.core.messages import optional
from ...transforms.rendering.rgb import as_rgb
from . import tiff
from .jpeg import decode_jpeg

NEWER_ENDINGS = (".heic", ".heif", ".avif")
IMAGE_ENDINGS = (".jpg", ".jpeg", ".png", ".webp", ".tif", ".tiff", ".bmp", ".ppm", ".pgm", *NEWER_ENDINGS)
# Images with these extensions are left out of a listing, with a warning.
OTHER_ENDINGS = (".hif", ".gif", ".jp2", ".jfif", ".jpe", ".pnm", ".pbm", ".mpo")
UNREAD_ENDINGS = (".jxl", ".dng", ".cr2", ".cr3", ".nef", ".arw", ".raf", ".orf", ".rw2")

_FORMATS = ["JPEG", "PNG", "PPM", "BMP", "GIF", "TIFF", "WEBP", "JPEG2000"]
if "avif" in features.modules:
    _FORMATS.append("AVIF")
_PNG_BIT_DEPTH, _PNG_COLOUR_TYPE = 24, 25  # These are offsets of bytes in the file.
_GREY, _RGB, _RGBA = 0, 2, 6  # These are colour types of PNG.
_AS_STORED = cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION | cv2.IMREAD_ANYDEPTH


def has_decoder(ending: str) -> bool:
    """Return whether a decoder is installed for one of `NEWER_ENDINGS`."""
    return "AVIF" in _FORMATS if ending == ".avif" else find_spec("pillow_heif") is not None


class Header(NamedTuple):
    size: Size  # Of the decoded pixels.
    format: str
    mode: str  # Pillow's; "deep" for a TIFF that Pillow does not read in full; or "zstd" for a TIFF as packs have.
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
        brand = start[8:] if start[4:8] == b"ftyp" else b""
        if brand.startswith(b"avi") and "AVIF" not in _FORMATS:
            raise ValueError("AVIF needs Pillow 11.3 or later: run `pip install -U pillow`") from error
        if brand.startswith(_HEIF_BRANDS):
            header = Header(heif_size(start + file.read(), name), "HEIF", "RGB", 1)
        elif start.startswith(tiff.SIGNATURES):
            header = _deep_tiff_header(tiff.read_tags(file))
        else:
            raise ValueError("not an image, or its header is damaged" if start else "the file is empty") from error
    else:
        kind = "JPEG" if image.format == "MPO" else str(image.format)
        header = Header(image.size, kind, image.mode, _orientation(image, name), _white(image))
        if isinstance(image, TiffImagePlugin.TiffImageFile):
            tags = image.tag_v2
            if tiff.is_deep(tags):
                header = _deep_tiff_header(tags)
            else:
                mode = "zstd" if tiff.is_plain_zstd(tags) else header.mode
                header = header._replace(mode=mode, markers=tiff.no_data_markers(tags))
        elif image.mode == "F":
            header = header._replace(markers=[])
    check_pixels("the image", header.size)
    return header


def has_over_eight_bits(file: BinaryIO, header: Header) -> bool:
    if header.format == "TIFF":
        return tiff.bits_of(tiff.read_tags(file)) > 8
    if header.format == "PNG":
        file.seek(_PNG_BIT_DEPTH)
        return file.read(1) == b"\x10"
    return header.mode == "F" or header.mode.startswith("I") or (header.white or 0) > 255


def unused_parts(file: BinaryIO, header: Header) -> str:
    """Return what a TIFF holds besides the picture that is read from it, or nothing. Refuse one with too many bands."""
    if header.format != "TIFF" or header.mode == "zstd":
        return ""
    tags = tiff.read_tags(file)
    count = tiff.band_count(tags)
    if count > 4:
        raise ValueError(f"it has {count} bands, and an image has one or three. Choose them, as in bands=(2, 1, 0).")
    if tiff.has_dropped_band(tags):
        return f"band {count - 1} of {count}, counted from 0"
    return "the pages after the first" if tiff.has_further_page(file) else ""


def _deep_tiff_header(tags: tiff.Tags) -> Header:
    width, height, orientation = tags.get(tiff.WIDTH), tags.get(tiff.HEIGHT), tags.get(tiff.ORIENTATION, 1)
    if not (isinstance(width, int) and isinstance(height, int)):
        raise ValueError("the TIFF header is damaged or the file is truncated")
    size = (height, width) if orientation in (5, 6, 7, 8) else (width, height)
    return Header(size, "TIFF", "deep", orientation, None, tiff.is_inverted(tags), tiff.no_data_markers(tags))


def _white(image: Image.Image) -> int | None:
    """Return the largest value that a PPM or PGM declares, or None if OpenCV scales by it, as in 8-bit text files."""
    codec, _, _, arguments = image.tile[0] if image.format == "PPM" else ("", 0, 0, 0)  # type: ignore[attr-defined]
    if codec not in ("ppm", "ppm_plain") or not isinstance(arguments, tuple) or arguments[-1] is None:
        return None
    return arguments[-1] if codec == "ppm" or arguments[-1] > 255 else None


def _orientation(image: Image.Image, name: str) -> int:
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        return image.tag_v2.get(tiff.ORIENTATION, 1)
    if "exif" not in image.info:  # `getexif` would decode a PNG to look further.
        return 1
    exif = Image.Exif()
    try:
        exif.load(image.info["exif"])
        orientation = exif.get(tiff.ORIENTATION, 1)
    except (SyntaxError, ValueError, struct.error):
        warn_once(f"{name} has unreadable EXIF data, and is used as it is stored")
        return 1
    return orientation if isinstance(orientation, int) else 1


def decode_image(data: bytes, header: Header) -> Array:
    """Return (H, W[, C]) pixels at their own depth."""
    if header.mode == "deep":
        pixels = tiff.decode_deep(data)
    elif header.mode == "zstd":
        pixels = tiff.decode_zstd(data)
    elif header.format == "PNG" and header.mode == "RGB":
        pixels = _rgb_png(data)
    elif header.format in ("PNG", "PPM") and header.mode not in ("CMYK", "F"):
        pixels = cv2.cvtColor(_by_opencv(data, header, _AS_STORED), cv2.COLOR_BGR2RGB)
    else:
        try:
            is_heif = header.format == "HEIF"
            image = decode_heif(data) if is_heif else Image.open(io.BytesIO(data), formats=_FORMATS)
            pixels = np.asarray(image) if image.mode == "F" or image.mode.startswith("I") else as_rgb(image)
        except RuntimeError as error:  # What the HEIC and AVIF decoders raise for damage.
            raise ValueError(f"the {header.format} data is truncated or damaged: {error}") from error
    if pixels.shape[1::-1] != header.size:
        raise ValueError(f"the {header.format} data is truncated or damaged")
    return pixels


def _rgb_png(data: bytes) -> Array:
    """Decode the most usual kind of PNG, a third faster than OpenCV does. A transparent colour is kept as a colour."""
    return np.ascontiguousarray(_png_values(data)[..., :3])


def _png_values(data: bytes) -> Array:
    """Return a PNG's values in RGB order. A transparent colour adds an alpha channel."""
    try:
        return imagecodecs.png_decode(without_metadata(data))
    except RuntimeError as error:
        raise ValueError("the PNG data is truncated or damaged") from error


def _raw_png(data: bytes) -> Array:
    """Decode a PNG of ground truth as OpenCV would, and in less time. It must be grey, RGB or RGBA."""
    values = _png_values(data)
    if data[_PNG_COLOUR_TYPE] == _GREY:
        return values if values.ndim == 2 else values[..., 0]
    return cv2.cvtColor(values, cv2.COLOR_RGB2BGR if values.shape[2] == 3 else cv2.COLOR_RGBA2BGRA)


def _by_opencv(data: bytes, header: Header, flags: int) -> Array:
    pixels = cv2.imdecode(np.frombuffer(without_metadata(data) if header.format == "PNG" else data, np.uint8), flags)
    if pixels is None:
        raise ValueError(f"the {header.format} data is truncated or damaged")
    return pixels


def decode_raw(data: bytes, name: str) -> tuple[Array, Header]:
    header = read_header(io.BytesIO(data), name)
    if header.format == "HEIF":
        raise ValueError("HEIC is read for images only, and not for masks or other ground truth. Save it as a PNG.")
    if header.format == "JPEG" and header.mode != "CMYK":
        return decode_jpeg(data, header.size, 0, header.size[1], name)[..., ::-1], header
    if header.format == "GIF":  # Older OpenCV does not read it.
        return np.asarray(Image.open(io.BytesIO(data)).convert("RGBA"))[..., [2, 1, 0, 3]], header
    if header.format == "PNG" and data[_PNG_BIT_DEPTH] >= 8 and data[_PNG_COLOUR_TYPE] in (_GREY, _RGB, _RGBA):
        return _raw_png(data), header
    if header.mode != "deep":
        return _by_opencv(data, header, cv2.IMREAD_UNCHANGED), header
    pixels = tiff.decode_deep(data)
    if header.markers:  # Integers have no NaN, but zero means unknown in depth, disparity and masks alike.
        unknown = np.nan if pixels.dtype.kind == "f" else 0
        pixels = np.where(np.isin(pixels, np.array(header.markers)), unknown, pixels)
    return swap_red_and_blue(pixels), header


def swap_red_and_blue(pixels: Array) -> Array:
    """Convert between RGB(A) and OpenCV's BGR(A). Pixels with another number of channels are returned as they are."""
    if pixels.shape[2:] not in ((3,), (4,)):
        return pixels
    order = [2, 1, 0, 3][: pixels.shape[2]]
    return pixels[..., order]


_NEEDED = b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"IEND"


def without_metadata(data: bytes) -> bytes:
    """Return the PNG with only the chunks that define its pixels. Refuse a truncated file before libpng sees it."""
    kept, start, position, kind = [], 0, 8, b""
    while kind != b"IEND":
        if position + 12 > len(data):
            raise ValueError("the PNG data is truncated or damaged")
        length, kind = struct.unpack_from(">I4s", data, position)
        end = position + 12 + length  # Length, kind, content and checksum.
        if kind not in _NEEDED:
            kept.append(memoryview(data)[start:position])
            start = end
        position = end
    return b"".join([*kept, memoryview(data)[start:position]]) if kept else data


_HEIF_BRANDS = b"hei", b"hev", b"mif", b"msf"


def heif_size(data: bytes, name: str) -> Size:
    """Return the upright (width, height). A HEIF decoder turns the image itself, so EXIF must not be applied again."""
    try:
        return _open_heif(data, name).size
    except RuntimeError as error:
        raise ValueError(str(error)) from error


def decode_heif(data: bytes) -> Image.Image:
    return _open_heif(data, "HEIC").to_pillow()


def _open_heif(data: bytes, name: str) -> Any:
    """The library's plug-in for Pillow is not registered, since that would change `Image.open` for everyone."""
    return optional("pillow_heif", f"reading {name}").open_heif(io.BytesIO(data))
