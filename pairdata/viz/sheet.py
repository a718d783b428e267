"""Contact sheets: pictures in rows, with captions."""

from collections.abc import Sequence

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ..transforms.core.arrays import Array
from .direction import COLOURS, Status
from .shown import Shown, Tile

_PAPER, _INK, _FAINT = (22, 24, 29), (226, 229, 235), (140, 147, 160)
_GAP, _LINE, _WIDEST = 8, 18, 420


def flow_colours(aflow: Array, reach: float | None = None) -> tuple[Array, float]:
    """Displacements as (H, W, 3) uint8, hue for direction and saturation for length; and the length of full colour."""
    u, v = (aflow - np.indices(aflow.shape[1:])[::-1]).astype(np.float32)
    length, known = np.hypot(u, v), np.isfinite(u + v)
    if reach is None:  # Not the longest, since outliers would bleach the rest.
        reach = max(float(np.percentile(length[known], 99)), 1.0) if known.any() else 1.0
    hsv = np.stack([np.degrees(np.arctan2(v, u)) % 360, np.minimum(length / reach, 1), np.ones_like(u)], -1)
    colours = np.rint(cv2.cvtColor(np.nan_to_num(hsv), cv2.COLOR_HSV2RGB) * 255).astype(np.uint8)
    colours[~known] = COLOURS[Status.UNKNOWN]
    return colours, reach


def pair_tiles(shown: Shown) -> list[Tile]:
    aflow, status = shown.forward
    colours, reach = flow_colours(aflow)
    landed = status <= Status.OCCLUDED
    x, y = np.where(landed, aflow, 0).astype(np.float32)
    pulled = cv2.remap(shown.images[1], x, y, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
    pulled[~landed] = COLOURS[Status.UNKNOWN]
    return [
        ("image 1", shown.images[0]),
        ("image 2", shown.images[1]),
        (f"flow, full colour at {reach * shown.zooms[0][0]:.0f} {shown.unit}", colours),
        (f"mask, {np.mean(status == Status.VISIBLE):.0%} visible", COLOURS[status]),
        ("image 2, moved onto image 1", pulled),
        *shown.extras,
    ]


def contact_sheet(pairs: Sequence[Shown]) -> Image.Image:
    return sheet([("   ".join(filter(None, (pair.title, pair.note))), pair_tiles(pair)) for pair in pairs])


def sheet(rows: Sequence[tuple[str, Sequence[Tile]]]) -> Image.Image:
    """Lay out rows of tiles, each under its title."""
    pictures = [[Image.fromarray(pixels) for _, pixels in tiles] for _, tiles in rows]
    for row in pictures:
        for picture in row:
            picture.thumbnail((_WIDEST, _WIDEST))
    font = ImageFont.load_default(12)
    longest = max(font.getlength(caption) for _, tiles in rows for caption, _ in tiles)
    width = max(*(picture.width for row in pictures for picture in row), 150, int(longest)) + _GAP
    heights = [
        _LINE * (1 + bool(title)) + max(p.height for p in row) + _GAP
        for (title, _), row in zip(rows, pictures, strict=True)
    ]
    page = Image.new("RGB", (_GAP + width * max(map(len, pictures)), _GAP + sum(heights)), _PAPER)
    draw, top = ImageDraw.Draw(page), _GAP
    for (title, tiles), row, height in zip(rows, pictures, heights, strict=True):
        draw.text((_GAP, top), " ".join(title.encode(errors="replace").decode().split()), _INK, font)
        for column, ((caption, _), picture) in enumerate(zip(tiles, row, strict=True)):
            left, y = _GAP + column * width, top + _LINE * bool(title)
            page.paste(picture, (left, y))
            draw.text((left, y + picture.height + 2), caption, _FAINT, font)
        top += height
    return page
