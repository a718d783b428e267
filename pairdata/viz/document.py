"""One HTML file that holds its style, its script and its data, and the forms in which pictures and maps go into it."""

import base64
import io
import json
import re
import zlib
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

import numpy as np
from PIL import Image

from ..transforms.core.arrays import Array

_COMMON_SCRIPTS = "common_elements.js", "common_decoding.js", "common_drawing.js", "common_stepping.js"
_MOST_STEPS = 2**29  # Packed values are clipped to this many steps, so that their differences fit into int32.


def document(name: str, scripts: Sequence[str], data: dict[str, Any]) -> str:
    """Return the page that is made of `name`.html, `name`.css and the scripts, which share one scope and the data."""
    slots = {
        "css": _read_resource("common.css") + _read_resource(f"{name}.css"),
        "body": _read_resource(f"{name}.html"),
        "js": "\n".join(_read_resource(script) for script in (*_COMMON_SCRIPTS, *scripts)),
        # Escaping stops a file name from closing the script element.
        "json": json.dumps(data, allow_nan=False).replace("<", "\\u003c"),
    }
    # The template marks each slot with double braces, such as {{css}}.
    return re.sub(r"\{\{(\w+)\}\}", lambda match: slots[match[1]], _read_resource("common.html"))


def _read_resource(name: str) -> str:
    return files(__package__).joinpath(name).read_text("utf-8")


def data_url(pixels: Array, lossless: bool = False) -> str:
    """Encode an image as a data URL."""
    file_format = "png" if lossless else "jpeg"
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, file_format, quality=85)
    encoded = base64.b64encode(buffer.getvalue()).decode()
    return f"data:image/{file_format};base64,{encoded}"


def packed(values: Array, step: float = 1) -> dict[str, Any]:
    """Encode an array for `unpack` in common_decoding.js, rounded to multiples of `step`. NaN is kept.

    The bytes say for each value whether it is known, and then hold the known values. Each of those is stored as an
    int32 difference from the one before. All lowest bytes come first, then all second bytes, and so on.
    """
    flat = np.asarray(values, np.float64).ravel()
    is_known = ~np.isnan(flat)
    steps = np.rint(flat[is_known] / step).clip(1 - _MOST_STEPS, _MOST_STEPS - 1).astype("<i4")
    differences = np.diff(steps, prepend=np.int32(0))
    zigzag = (differences << 1) ^ (differences >> 31)  # Small numbers of either sign get zeros in their high bytes.
    byte_planes = zigzag.view(np.uint8).reshape(-1, 4).T
    compressed = zlib.compress(is_known.tobytes() + byte_planes.tobytes())
    return {"count": len(flat), "step": step, "bytes": base64.b64encode(compressed).decode()}
