"""What an adapter may need to know while it lists: a JSON file's content, and an image's size."""

import json
from typing import Any

from ..errors import reading
from .image_file import ImageFile, ImageOptions
from .text import read_text


def read_json(path: str) -> Any:
    """Return the content of a JSON file, in any of the usual text encodings."""
    with reading(path, also=(RecursionError,)):
        try:
            return json.loads(read_text(path))
        except json.JSONDecodeError as error:
            raise ValueError(f"not JSON, which has no comments or trailing commas: {error}") from error


def image_size(path: str, exif: bool = False) -> tuple[int, int]:
    """Return an image's (width, height) from its header; with `exif`, that of the upright image."""
    return ImageFile(path, ImageOptions(exif)).view().size
