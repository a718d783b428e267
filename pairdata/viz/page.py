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
from .shown import Shown

_LOSSLESS_PIXELS = 256 * 256
_STEPS_PER_PIXEL = 16


class Curve(NamedTuple):
    points: list[tuple[float, float]]  # With y from 0 to 1.
    across: str  # What the axes are called.
    up: str


def page(pairs: Sequence[Shown], heading: str, report: str = "", curve: Curve | None = None) -> str:
    data: dict[str, Any] = {
        "heading": heading,
        "stepsPerPixel": _STEPS_PER_PIXEL,
        "pairs": [_pair(pair) for pair in pairs],
    }
    data |= {"report": report, "curve": curve and curve._asdict()}
    data["colours"] = COLOURS.tolist()
    scripts = [f"page_{name}.js" for name in ("labels", "panels", "pointer", "stepping")]
    parts = {
        slot: "\n".join(files(__package__).joinpath(name).read_text("utf-8") for name in names)
        for slot, names in (("html", ["page.html"]), ("css", ["page.css"]), ("js", scripts))
    }
    parts["json"] = json.dumps(data).replace("<", "\\u003c")  # So that no file name can close the script element.
    return re.sub(r"\{\{(\w+)\}\}", lambda slot: parts[slot[1]], parts["html"])


def _pair(pair: Shown) -> dict[str, Any]:
    return {
        "title": pair.title,
        "note": pair.note,
        "command": pair.command,
        "sparse": pair.is_sparse,
        "zooms": pair.zooms,
        "unit": pair.unit,
        "fixed": pair.fixed and _pair(pair.fixed),
        "cameras": pair.rays and {"baseline": pair.rays[0].tolist(), "rays": _with_nulls(pair.rays[1])},
        "depths": [{"caption": caption, "image": _picture(image, False)} for caption, image in pair.depths],
        "images": [_picture(image, image[..., 0].size <= _LOSSLESS_PIXELS) for image in pair.images],
        "labels": [direction and _labels(direction) for direction in (pair.forward, pair.backward)],
        "extras": [{"caption": caption, "image": _picture(image, False)} for caption, image in pair.extras],
        "origins": [
            {"image": _picture(image, False), "outline": outline.round(1).tolist(), "size": size}
            for image, outline, size in pair.origins
        ],
    }


def _with_nulls(values: Array) -> list[Any]:
    """JSON has no NaN."""
    return np.where(np.isfinite(values), values.round(6).astype(object), None).tolist()  # type: ignore[call-overload]


def _picture(pixels: Array, lossless: bool) -> str:
    kind = "png" if lossless else "jpeg"
    Image.fromarray(pixels).save(buffer := io.BytesIO(), kind, quality=85)
    return f"data:image/{kind};base64,{base64.b64encode(buffer.getvalue()).decode()}"


def _labels(direction: DirectionMap) -> str:
    """Each pixel's status; then, for known pixels, x and y displacements as int32 differences, byte plane by plane."""
    aflow, status = direction
    flow = (aflow - np.indices(status.shape)[::-1])[:, status < Status.UNKNOWN]
    steps = np.diff(np.rint(flow.clip(-1e6, 1e6) * _STEPS_PER_PIXEL).astype("<i4").ravel(), prepend=np.int32(0))
    zigzag = (steps << 1) ^ (steps >> 31)  # Small numbers of either sign get zeros in their high bytes.
    return base64.b64encode(zlib.compress(status.tobytes() + zigzag.view(np.uint8).reshape(-1, 4).T.tobytes())).decode()
