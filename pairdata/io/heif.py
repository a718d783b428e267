"""HEIC pictures. The library's plug-in for Pillow is not registered: that would change `Image.open` for everyone."""

import io
from typing import Any

from PIL import Image

from ..transforms.basics.extras import optional
from ..transforms.basics.types import Size

BRANDS = b"hei", b"hev", b"mif", b"msf"


def heif_size(data: bytes, name: str) -> Size:
    """The upright size. In this format the turn is part of decoding, and the EXIF orientation only repeats it."""
    try:
        return _opened(data, name).size
    except RuntimeError as error:
        raise ValueError(str(error)) from error


def decode_heif(data: bytes) -> Image.Image:
    return _opened(data, "HEIC").to_pillow()


def _opened(data: bytes, name: str) -> Any:
    return optional("pillow_heif", f"reading {name}").open_heif(io.BytesIO(data))
