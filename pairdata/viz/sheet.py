"""Contact sheets: pictures in rows, with captions."""

from collections.abc import Sequence

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ..transforms.core.arrays import Array
from .direction import COLOURS, Status
from .shown import Shown, Tile

_BACKGROUND_COLOUR = 22, 24, 29
_TITLE_COLOUR = 226, 229, 235
_CAPTION_COLOUR = 140, 147, 160

# These lengths are in pixels.
_GAP = 8
_LINE_HEIGHT = 18
_LONGEST_SIDE = 420
_LEAST_COLUMN_WIDTH = 150


def flow_colours(aflow: Array, full_colour_length: float | None = None) -> tuple[Array, float]:
    """Colour a (2, H, W) absolute flow. The hue shows each displacement's direction, and the saturation its length.

    Return the (H, W, 3) uint8 picture, and the length that has full saturation.
    """
    flow = aflow - np.indices(aflow.shape[1:])[::-1]
    u, v = flow.astype(np.float32)
    length = np.hypot(u, v)
    is_known = np.isfinite(u + v)
    if full_colour_length is None:
        full_colour_length = 1.0
        if is_known.any():  # With the maximum in place of a percentile, outliers would bleach the rest.
            full_colour_length = max(float(np.percentile(length[is_known], 99)), 1.0)

    hue = np.degrees(np.arctan2(v, u)) % 360
    saturation = np.minimum(length / full_colour_length, 1)
    hsv = np.stack([hue, saturation, np.ones_like(u)], -1)
    rgb = cv2.cvtColor(np.nan_to_num(hsv), cv2.COLOR_HSV2RGB)
    colours = np.rint(rgb * 255).astype(np.uint8)
    colours[~is_known] = COLOURS[Status.UNKNOWN]
    return colours, full_colour_length


def pair_tiles(shown: Shown) -> list[Tile]:
    """Return the tiles of one pair's row: both images, the flow, the mask, the warped image 2, and any extras."""
    aflow, status = shown.forward
    colours, full_colour_length = flow_colours(aflow)
    is_visible = status == Status.VISIBLE
    x, y = np.where(is_visible, aflow, 0).astype(np.float32)
    warped = cv2.remap(shown.images[1], x, y, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
    warped[~is_visible] = COLOURS[Status.UNKNOWN]
    return [
        ("image 1", shown.images[0]),
        ("image 2", shown.images[1]),
        (f"true flow, full colour at {full_colour_length * shown.zooms[0][0]:.0f} {shown.unit}", colours),
        (f"mask, {is_visible.mean():.0%} visible", COLOURS[status]),
        ("image 2, moved onto image 1", warped),
        *shown.extras,
    ]


def contact_sheet(pairs: Sequence[Shown]) -> Image.Image:
    """Return a picture with one row for each pair."""
    rows = []
    for pair in pairs:
        title = "   ".join(text for text in (pair.title, pair.note) if text)
        rows.append((title, pair_tiles(pair)))
    return sheet(rows)


class _Row:
    """One row of a sheet: an optional title, the shrunk pictures, and their captions."""

    def __init__(self, title: str, tiles: Sequence[Tile]) -> None:
        self.title = title
        self.captions = [caption for caption, _ in tiles]
        self.pictures = [Image.fromarray(pixels) for _, pixels in tiles]
        for picture in self.pictures:
            picture.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
        self.title_height = _LINE_HEIGHT if title else 0
        self.height = self.title_height + max(picture.height for picture in self.pictures) + _LINE_HEIGHT + _GAP


def sheet(rows: Sequence[tuple[str, Sequence[Tile]]]) -> Image.Image:
    """Lay out rows of tiles, each row under its title."""
    font = ImageFont.load_default(12)
    laid_out = [_Row(title, tiles) for title, tiles in rows]
    widths = [_LEAST_COLUMN_WIDTH]
    for row in laid_out:
        widths += [picture.width for picture in row.pictures]
        widths += [int(font.getlength(caption)) for caption in row.captions]
    column_width = max(widths) + _GAP
    column_count = max(len(row.pictures) for row in laid_out)
    size = _GAP + column_width * column_count, _GAP + sum(row.height for row in laid_out)

    page = Image.new("RGB", size, _BACKGROUND_COLOUR)
    draw = ImageDraw.Draw(page)
    top = _GAP
    for row in laid_out:
        draw.text((_GAP, top), _one_line(row.title), _TITLE_COLOUR, font)
        y = top + row.title_height
        for column, (caption, picture) in enumerate(zip(row.captions, row.pictures, strict=True)):
            x = _GAP + column * column_width
            page.paste(picture, (x, y))
            draw.text((x, y + picture.height + 2), caption, _CAPTION_COLOUR, font)
        top += row.height
    return page


def _one_line(text: str) -> str:
    """Return a text with single spaces for all whitespace, and with '?' for characters that are not valid Unicode."""
    valid = text.encode(errors="replace").decode()
    return " ".join(valid.split())
