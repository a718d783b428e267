"""A model's flow or matches, drawn against the ground truth."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from ..transforms.core.arrays import Array, Size
from ..transforms.geometry.matrices import project, resizing
from .direction import COLOURS, Status
from .sheet import flow_colours
from .shown import Shown, Tile, to_numpy

_RIGHT_COLOUR = 70, 220, 110
_WRONG_COLOUR = 255, 70, 70
_UNJUDGED_COLOUR = 170, 175, 185
_THRESHOLD = 3  # A match is right if its error is at most this many pixels.
_MOST_DRAWN = 300


def flow_tiles(flow: Array, truth: Array, errors: Array, size: Size, brightest: float = 10) -> list[Tile]:
    """Return pictures of a predicted flow and of its error, resized to `size`.

    `flow` and `truth` are (2, H, W) displacements. `errors` is (H, W), with NaN where a pixel does not count. An
    error of `brightest` pixels or more gets the brightest colour.
    """
    grid = np.indices(flow.shape[1:])[::-1]
    _, full_colour_length = flow_colours(truth + grid)
    colours, _ = flow_colours(flow + grid, full_colour_length)

    is_known = np.isfinite(errors)
    brightness = np.minimum(np.nan_to_num(errors) / brightest, 1)
    shades = np.rint(40 + 215 * brightness).astype(np.uint8)
    heat_map = cv2.applyColorMap(shades, cv2.COLORMAP_INFERNO)[..., ::-1]
    heat_map = np.where(is_known[..., None], heat_map, COLOURS[Status.UNKNOWN])

    mean = f"mean {errors[is_known].mean():.2f} px" if is_known.any() else "no ground truth"
    return [
        ("predicted flow, in the true flow's colours", cv2.resize(colours, size, interpolation=cv2.INTER_AREA)),
        (
            f"error, {mean}; brightest at {brightest:g} px",
            cv2.resize(heat_map, size, interpolation=cv2.INTER_AREA),
        ),
    ]


def match_tiles(
    images: list[Array], sizes: list[Size], xy1: Array, xy2: Array, truth: Array, errors: Array
) -> list[Tile]:
    """Return both images with predicted matches drawn on them.

    Args:
        images: The two pictures to draw on, which may be shrunk.
        sizes: The sizes of the images that the points refer to.
        xy1: The matches' points in image 1, (N, 2).
        xy2: Their predicted points in image 2, (N, 2).
        truth: Where the points `xy1` truly are in image 2, (N, 2), with NaN where that is unknown.
        errors: The error of each match, (N,), with NaN where it is not judged.

    Returns:
        A captioned picture of each image.
    """
    canvas1, canvas2 = ((image * 0.6).astype(np.uint8) for image in images)
    starts = _on_canvas(xy1, sizes[0], canvas1)
    predicted_ends = _on_canvas(xy2, sizes[1], canvas2)
    true_ends = _on_canvas(truth, sizes[1], canvas2)

    evenly_spaced = np.linspace(0, len(xy1) - 1, min(len(xy1), _MOST_DRAWN))
    for match in np.unique(evenly_spaced.astype(int)).tolist():
        colour = _colour_of(errors[match])
        end = predicted_ends[match].tolist()
        cv2.circle(canvas1, starts[match].tolist(), 2, colour, -1, cv2.LINE_AA)
        if np.isnan(xy2[match]).any():
            continue
        cv2.circle(canvas2, end, 2, colour, -1, cv2.LINE_AA)
        if colour == _WRONG_COLOUR and np.isfinite(truth[match]).all():
            cv2.line(canvas2, end, true_ends[match].tolist(), colour, 1, cv2.LINE_AA)

    right_count = (errors <= _THRESHOLD).sum()
    judged_count = (~np.isnan(errors)).sum()
    verdict = f"green: {right_count} of {judged_count} within {_THRESHOLD} px"
    if not judged_count:
        verdict = "none can be judged"
    return [
        (f"{len(xy1)} predicted; {verdict}", canvas1),
        ("in image 2; red lines lead to the truth", canvas2),
    ]


def _on_canvas(points: Array, size: Size, canvas: Array) -> Array:
    """Return the pixels of `canvas` that show (N, 2) points of an image of `size`, as integers that OpenCV can draw."""
    height, width = canvas.shape[:2]
    moved = np.stack(project(resizing(size, (width, height)), *points.T), 1)
    return np.rint(np.nan_to_num(moved).clip(-1e4, 1e4)).astype(int)


def _colour_of(error: float) -> tuple[int, int, int]:
    if np.isnan(error):
        return _UNJUDGED_COLOUR
    return _RIGHT_COLOUR if error <= _THRESHOLD else _WRONG_COLOUR


def tiles_for(shown: Shown, prediction: Any) -> list[Tile]:
    """Return pictures of one pair's prediction against the ground truth.

    The prediction is in the crops' pixels: a (2, H, W) flow, or two (N, 2) arrays of matches that may be padded with
    NaN.
    """
    aflow = shown.forward.aflow
    true_flow = aflow - np.indices(aflow.shape[1:])[::-1]
    sizes = [(image.shape[1], image.shape[0]) for image in shown.images]

    if isinstance(prediction, tuple | list):
        xy1, xy2 = _unpadded_matches(prediction)
        last_pixel = np.subtract(sizes[0], 1)
        columns, rows = np.rint(xy1).clip(0, last_pixel).astype(int).T
        truth = xy1 + true_flow[:, rows, columns].T
        return match_tiles(shown.images, sizes, xy1, xy2, truth, np.linalg.norm(xy2 - truth, axis=1))

    flow = to_numpy(prediction)
    if flow.shape != aflow.shape:
        raise ValueError(f"a predicted flow must have shape {aflow.shape} for each pair, got {flow.shape}")
    return flow_tiles(flow, true_flow, np.linalg.norm(flow - true_flow, axis=0), sizes[0])


def _unpadded_matches(prediction: Sequence[Any]) -> tuple[Array, Array]:
    """Check the shapes of predicted matches, and return the matches whose coordinates are all finite."""
    points = [to_numpy(part).astype(np.float64) for part in prediction]
    shapes = [part.shape for part in points]
    if len(shapes) != 2 or shapes[0][1:] != (2,) or shapes[0] != shapes[1]:
        raise ValueError(f"predicted matches must be two (N, 2) arrays for each pair, got {shapes}")
    is_finite = np.isfinite(np.hstack(points)).all(axis=1)
    return points[0][is_finite], points[1][is_finite]
