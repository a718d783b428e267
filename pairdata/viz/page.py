"""The interactive page: one HTML file that holds its pictures, labels, style and script."""

import base64
import io
import json
import re
import zlib
from collections.abc import Sequence
from importlib.resources import files
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from ..transforms.core.arrays import Array
from .direction import COLOURS, DirectionMap, Status
from .shown import Shown, Thumbnail, Tile

_LOSSLESS_PIXELS = 256 * 256  # An image with up to this many pixels is stored as a PNG, and a larger one as a JPEG.
_STEPS_PER_PIXEL = 16  # The flow is stored as whole multiples of one such step.
_SCRIPTS = "page_labels.js", "page_panels.js", "page_pointer.js", "page_stepping.js"


class Curve(NamedTuple):
    """A plot for the page: (x, y) points with y from 0 to 1, and the titles of its x axis and its y axis."""

    points: list[tuple[float, float]]
    across: str
    up: str


def page(pairs: Sequence[Shown], heading: str, report: str = "", curve: Curve | None = None) -> str:
    """Return the HTML of a page that shows the pairs, with the text of a report and a curve if they are given."""
    data = {
        "heading": heading,
        "stepsPerPixel": _STEPS_PER_PIXEL,
        "pairs": [_pair_data(pair) for pair in pairs],
        "report": report,
        "curve": None if curve is None else curve._asdict(),
        "colours": COLOURS.tolist(),
    }
    slots = {
        "css": _read_resource("page.css"),
        "js": "\n".join(_read_resource(name) for name in _SCRIPTS),
        "json": json.dumps(data).replace("<", "\\u003c"),  # Escaping stops a file name from closing the script element.
    }
    # The template marks each slot with double braces, such as {{css}}.
    return re.sub(r"\{\{(\w+)\}\}", lambda match: slots[match[1]], _read_resource("page.html"))


def _read_resource(name: str) -> str:
    return files(__package__).joinpath(name).read_text("utf-8")


def _pair_data(pair: Shown) -> dict[str, Any]:
    """Return a pair in the form that the page's script reads."""
    cameras = None
    if pair.rays is not None:
        baseline, rays = pair.rays
        cameras = {"baseline": baseline.tolist(), "rays": _with_nulls(rays)}
    backward = None if pair.backward is None else _encoded_labels(pair.backward)
    return {
        "title": pair.title,
        "note": pair.note,
        "command": pair.command,
        "sparse": pair.is_sparse,
        "zooms": pair.zooms,
        "unit": pair.unit,
        "fixed": None if pair.fixed is None else _pair_data(pair.fixed),
        "cameras": cameras,
        "depths": [_tile_data(tile) for tile in pair.depths],
        "images": [_data_url(image, lossless=image[..., 0].size <= _LOSSLESS_PIXELS) for image in pair.images],
        "labels": [_encoded_labels(pair.forward), backward],
        "extras": [_tile_data(tile) for tile in pair.extras],
        "origins": [_thumbnail_data(thumbnail) for thumbnail in pair.thumbnails],
    }


def _tile_data(tile: Tile) -> dict[str, Any]:
    caption, image = tile
    return {"caption": caption, "image": _data_url(image, lossless=False)}


def _thumbnail_data(thumbnail: Thumbnail) -> dict[str, Any]:
    return {
        "image": _data_url(thumbnail.image, lossless=False),
        "outline": thumbnail.outline.round(1).tolist(),
        "size": thumbnail.size,
    }


def _with_nulls(values: Array) -> list[Any]:
    """Return an array as nested lists, with None for each value that is not finite, since JSON has no NaN."""
    rounded = values.round(6).astype(object)
    return np.where(np.isfinite(values), rounded, None).tolist()  # type: ignore[call-overload]


def _data_url(pixels: Array, lossless: bool) -> str:
    """Encode an image as a data URL."""
    file_format = "png" if lossless else "jpeg"
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, file_format, quality=85)
    encoded = base64.b64encode(buffer.getvalue()).decode()
    return f"data:image/{file_format};base64,{encoded}"


def _encoded_labels(direction: DirectionMap) -> str:
    """Encode one direction for page_labels.js, compressed and in base64.

    The bytes hold each pixel's status, and then the x and the y displacements of the known pixels. Each displacement
    is stored as an int32 difference from the one before. All lowest bytes come first, then all second bytes, and so on.
    """
    aflow, status = direction
    flow = aflow - np.indices(status.shape)[::-1]
    known_flow = flow[:, status < Status.UNKNOWN]
    steps = np.rint(known_flow.clip(-1e6, 1e6) * _STEPS_PER_PIXEL).astype("<i4")
    differences = np.diff(steps.ravel(), prepend=np.int32(0))
    zigzag = (differences << 1) ^ (differences >> 31)  # Small numbers of either sign get zeros in their high bytes.
    byte_planes = zigzag.view(np.uint8).reshape(-1, 4).T
    compressed = zlib.compress(status.tobytes() + byte_planes.tobytes())
    return base64.b64encode(compressed).decode()
