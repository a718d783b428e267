"""The viewer's page, which `pairdata viz` and `pairdata check` write."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..transforms.core.arrays import Array
from .direction import COLOURS, DirectionMap, Status
from .document import data_url, document, packed
from .shown import Shown, Thumbnail

_LOSSLESS_PIXELS = 256 * 256  # An image with up to this many pixels is stored as a PNG, and a larger one as a JPEG.
_FLOW_STEP = 1 / 16  # The flow is stored in steps of this many pixels.
_DEPTH_STEP = 0.001  # The logarithm of the depth is stored in such steps, which keeps three digits of any depth.
_SCRIPTS = (
    "viewer_labels.js",
    "viewer_maps.js",
    "viewer_comparison.js",
    "viewer_overlays.js",
    "viewer_epipolar.js",
    "viewer_pointer.js",
    "viewer_main.js",
)


def viewer_page(pairs: Sequence[Shown], heading: str, report: str = "") -> str:
    """Return the HTML of a page that shows the pairs, under the text of a report if one is given."""
    data = {
        "heading": heading,
        "pairs": [_pair_data(pair) for pair in pairs],
        "report": report,
        "colours": COLOURS.tolist(),
    }
    return document("viewer", _SCRIPTS, data)


def _pair_data(pair: Shown) -> dict[str, Any]:
    """Return a pair in the form that the page's script reads."""
    cameras = None
    if pair.rays is not None:
        baseline, rays = pair.rays
        cameras = {"baseline": baseline.tolist(), "rays": _with_nulls(rays)}
    return {
        "title": pair.title,
        "note": pair.note,
        "notice": pair.notice,
        "fault": pair.fault,
        "command": pair.command,
        "isSparse": pair.is_sparse,
        "knowsOcclusion": pair.knows_occlusion,
        "isBackwardDerived": pair.is_backward_derived,
        "zooms": pair.zooms,
        "unit": pair.unit,
        "fixed": None if pair.fixed is None else _pair_data(pair.fixed),
        "cameras": cameras,
        "logDepths": [_depth_data(depth) for depth in pair.depths],
        "occluders": [packed(mask) for mask in pair.occluders],
        "images": [data_url(image, lossless=image[..., 0].size <= _LOSSLESS_PIXELS) for image in pair.images],
        "labels": [_labels_data(direction) for direction in (pair.forward, pair.backward) if direction is not None],
        "origins": [_thumbnail_data(thumbnail) for thumbnail in pair.thumbnails],
    }


def _labels_data(direction: DirectionMap) -> dict[str, Any]:
    aflow, status = direction
    u, v = np.where(status < Status.UNKNOWN, aflow - np.indices(status.shape)[::-1], np.nan)
    return {"status": packed(status), "u": packed(u, _FLOW_STEP), "v": packed(v, _FLOW_STEP)}


def _depth_data(depth: Array) -> dict[str, Any] | None:
    if np.isnan(depth).all():
        return None
    return packed(np.log(depth), _DEPTH_STEP)


def _thumbnail_data(thumbnail: Thumbnail) -> dict[str, Any]:
    return {"image": data_url(thumbnail.image), "outline": thumbnail.outline.round(1).tolist(), "size": thumbnail.size}


def _with_nulls(values: Array) -> list[Any]:
    """Return an array as nested lists, with None for each value that is not finite, since JSON has no NaN."""
    rounded = values.round(6).astype(object)
    return np.where(np.isfinite(values), rounded, None).tolist()  # type: ignore[call-overload]
