"""The usual mistakes. Each is undone in turn, to see whether the images then align better."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from ..io.image_file import oriented
from ..transforms.basics.types import Array, Size
from ..transforms.geometry.matrices import Points, invert, project, scaling
from ..transforms.rendering.pixels import Blank
from ..transforms.rendering.view import View
from ..truth.depth import Depth
from ..truth.frame import Frame
from .alignment import Evidence

_QUICK = slice(2000)
_TILES = 4


class Guess(NamedTuple):
    cause: str
    detail: str
    score: float


class Offset(NamedTuple):
    """What must be added to the truth, in pixels of image 2, and how far the image's parts differ about it."""

    x: float
    y: float
    scatter: float


def guesses(seen: Evidence) -> Iterator[Guess]:
    """Every mistake but a constant offset, the likelier of two that look alike first."""
    for cause, detail, landed in _undone(seen):
        yield Guess(cause, detail, seen.score(*landed))
    yield _best_scale(seen)
    yield _best_orientation(seen)


def _undone(seen: Evidence) -> Iterator[tuple[str, str, Points]]:
    x, y, x2, y2 = seen.x, seen.y, seen.x2, seen.y2
    u, v = x2 - x, y2 - y
    if seen.truth.homography is not None:
        yield "homography inverted", "it maps image 2 to image 1", project(invert(seen.truth.homography), x, y)
    if isinstance(seen.truth, Depth):
        first, second = seen.truth.frames
        swapped = Depth(_posed(first, first.camera.world_from_camera), _posed(second, second.camera.world_from_camera))
        yield "pose inverted", "camera-to-world and world-to-camera are confused", swapped.probe(x, y)
        backward = Depth(_posed(first, second.camera.camera_from_world), _posed(second, first.camera.camera_from_world))
        yield "pose inverted", "the motion is from camera 2 to camera 1", backward.probe(x, y)
    yield "flow negated", "it points the other way, or the images are in the other order", (x - u, y - v)
    yield "flow negated", "in x only", (x - u, y2)
    yield "flow negated", "in y only", (x2, y - v)
    yield "x and y swapped", "in the displacements", (x + v, y + u)
    yield "x and y swapped", "in the positions", (y2, x2)
    yield "absolute flow given as relative", "it holds positions: give it as 'aflow'", (u, v)
    yield "relative flow given as absolute", "it holds displacements: give it as 'flow'", (x2 + x, y2 + y)
    width, height = seen.sizes[0]
    for share in (1, 2):
        yield (
            "flow at another scale",
            "it is in units of the image's size",
            (x + u * width / share, y + v * height / share),
        )


def _posed(frame: Frame, camera_from_world: Array) -> Frame:
    return replace(frame, camera=replace(frame.camera, camera_from_world=camera_from_world))


def _best_scale(seen: Evidence) -> Guess:
    def stretched(factor: float) -> Points:
        return seen.x + factor * (seen.x2 - seen.x), seen.y + factor * (seen.y2 - seen.y)

    def resized(factor: float) -> Points:
        matrix = scaling(factor, factor) @ np.asarray(seen.truth.homography) @ scaling(1 / factor, 1 / factor)
        return project(matrix, seen.x, seen.y)

    found = []
    for landed in (stretched, resized) if seen.truth.homography is not None else (stretched,):
        factors = np.append(2 ** np.arange(-3, 3.1, 1 / 8), [2.0**power for power in (-8, -6, -5, -4, 4, 5, 6, 8)])
        best = max([*factors, 20, 1 / 20], key=lambda factor: seen.score(*landed(factor), (1, 2), _QUICK))
        best = max(
            best * 2 ** np.linspace(-1 / 8, 1 / 8, 17), key=lambda factor: seen.score(*landed(factor), part=_QUICK)
        )
        # A few percent is noise in the truth, not a wrong unit.
        found.append((seen.score(*landed(best)) if not 0.9 < best < 1.11 else -1, best))
    score, factor = max(found)
    return Guess("flow at another scale", f"it fits when multiplied by {factor:.3g}", score)


def _best_orientation(seen: Evidence) -> Guess:
    def stored(size: Size, orientation: int, x: Array, y: Array) -> Points:
        return (
            (x, y) if orientation == 1 else oriented(View.of(Blank(size)), orientation).view_from_source.inverse()(x, y)
        )

    def score(turns: tuple[int, int], part: slice = slice(None)) -> float:
        start = stored(seen.sizes[0], turns[0], seen.x, seen.y)
        return seen.score(*stored(seen.sizes[1], turns[1], seen.x2, seen.y2), part=part, start=start)

    options = [turns for turn in range(2, 9) for turns in ((1, turn), (turn, 1), (turn, turn))]
    best = max(options, key=lambda turns: score(turns, _QUICK))
    which = "both images" if min(best) > 1 else "image 1" if best[0] > 1 else "image 2"
    return Guess(
        "EXIF rotation", f"the truth fits {which} in orientation {max(best)}; try the other `exif`", score(best)
    )


def best_offset(seen: Evidence, wide: bool) -> Offset:
    """The shift that aligns best, from a search of 40 pixels each way if `wide`, and otherwise of about 3."""
    shift = np.zeros(2)
    for band, step, reach in ((2, 4, 10), (1, 1, 3)) if wide else ((1, 1, 2),):
        steps = np.array(list(product(range(-reach, reach + 1), repeat=2))) * step * seen.pixel + shift
        shift = max(steps, key=lambda s: seen.score(seen.x2 + s[0], seen.y2 + s[1], (band,), slice(1000)))
    shift = _climb(seen, shift, slice(None))

    # A constant offset is the same in every part of the image. The errors of real measurements are not.
    order = np.flatnonzero(seen.lands())
    strips = np.array_split(order[np.argsort(seen.y[order])], _TILES)
    tiles = [tile for strip in strips for tile in np.array_split(strip[np.argsort(seen.x[strip])], _TILES)]
    local = np.array([_climb(seen, shift, tile) for tile in tiles])
    return Offset(float(shift[0]), float(shift[1]), float(np.median(np.hypot(*(local - shift).T))))


def _climb(seen: Evidence, shift: Array, part: slice | Array) -> Array:
    """Move to the top of the score by fitting parabolas."""
    step = 0.5 * seen.pixel
    for axis in np.tile(np.eye(2), (3, 1)):
        low, middle, high = (
            seen.score(seen.x2 + dx, seen.y2 + dy, (0,), part) for dx, dy in shift + np.outer((-step, 0, step), axis)
        )
        bend = 2 * middle - low - high
        shift = shift + axis * step * (np.clip((high - low) / (2 * bend), -1, 1) if bend > 0 else np.sign(high - low))
    return shift
