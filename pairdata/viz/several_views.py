"""The viewer's page and contact sheet for the samples of a `MultiViewLoader`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from ..planning.plan import Plan
from ..samples.views.tracks import follow_pixels
from ..transforms.core.arrays import Array
from ..transforms.rendering.render import render_all
from ..truth.views import Views
from .direction import Status, direction_of
from .document import data_url, document, packed
from .sheet import sheet

_MOST_MATCHES = 300_000  # The page holds about this many matches for one sample, whatever its number of views.
_POSITION_STEP = 1 / 16  # Positions are stored in steps of this many pixels.
_VIEWS_PER_ROW = 4


class GridMatches(NamedTuple):
    """Where the grid points of one view are in each view. All but `positions` are (S, points)."""

    positions: Array  # (S, 2, points), with NaN where unknown.
    status: Array
    occlusion_known: Array


@dataclass
class ShownViews:
    """Everything that the page shows of one multi-view sample.

    S views have S(S - 1) flow maps, which are too large for a page. So matches are kept for a grid of points.

    Attributes:
        images: The views, (H, W, 3) uint8.
        names: The name of each view's image.
        stride: The distance between grid points, in pixels. The first point is at `stride // 2` along both axes.
        matches: The matches of each view's grid points.
        title: The sample's heading.
        command: A shell command that shows this sample again.
    """

    images: list[Array]
    names: list[str]
    stride: int
    matches: list[GridMatches]
    title: str
    command: str = ""


def views_from_plan(plan: Plan, views: Views) -> ShownViews:
    """Render a plan's `views`, and follow a grid of points from each view through all the others."""
    count = len(views.views)
    width, height = views.views[0].size
    stride = math.ceil(count * math.sqrt(width * height / _MOST_MATCHES))
    stride = min(stride, width, height)
    pixels = np.arange(width * height).reshape(height, width)[stride // 2 :: stride, stride // 2 :: stride].ravel()
    names = plan.name.split(" -> ")
    if len(names) != count:  # The views are warps of one photograph.
        names = [plan.name] * count
    return ShownViews(
        images=render_all(views.views),
        names=names,
        stride=stride,
        matches=[_matches(views, origin, pixels) for origin in range(count)],
        title=f"sample {plan.index}: {plan.source} {plan.scene}".rstrip(),
    )


def _matches(views: Views, origin: int, pixels: Array) -> GridMatches:
    tracks = follow_pixels(views, origin, pixels)
    positions = tracks.positions.transpose(0, 2, 1)
    is_real = tracks.visible[origin]
    status = []
    for other, (x, y) in enumerate(positions):
        landed = is_real if other == origin else views.pair(origin, other).lands(x, y)
        status.append(direction_of(positions[other], landed, tracks.visible[other], is_real).status)
    return GridMatches(positions, np.array(status), tracks.occlusion_known)


def views_page(samples: Sequence[ShownViews], heading: str) -> str:
    """Return the HTML of a page that shows each sample's views side by side."""
    data = {"heading": heading, "pairs": [_sample_data(sample) for sample in samples]}
    return document("views", ["views_main.js"], data)


def _sample_data(sample: ShownViews) -> dict[str, Any]:
    """Return a sample in the form that the page's script reads."""
    matches = []
    for positions, status, occlusion_known in sample.matches:
        x, y = np.where(status < Status.UNKNOWN, positions.transpose(1, 0, 2), np.nan)
        matches.append(
            {
                "x": packed(x, _POSITION_STEP),
                "y": packed(y, _POSITION_STEP),
                "status": packed(status),
                "occlusionKnown": packed(occlusion_known),
            }
        )
    return {
        "title": sample.title,
        "command": sample.command,
        "names": sample.names,
        "stride": sample.stride,
        "images": [data_url(image) for image in sample.images],
        "matches": matches,
    }


def views_sheet(samples: Sequence[ShownViews]) -> Image.Image:
    """Return a picture of each sample's views. A caption says how much of view 0 is visible in its view."""
    rows = []
    for sample in samples:
        visible_fractions = (sample.matches[0].status == Status.VISIBLE).mean(axis=1)
        tiles = [("view 0", sample.images[0])]
        for view in range(1, len(sample.images)):
            tiles.append((f"view {view}, shows {visible_fractions[view]:.0%} of view 0", sample.images[view]))
        for start in range(0, len(tiles), _VIEWS_PER_ROW):
            rows.append((sample.title if start == 0 else "", tiles[start : start + _VIEWS_PER_ROW]))
    return sheet(rows)
