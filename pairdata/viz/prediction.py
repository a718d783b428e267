"""A model's flow or matches, drawn against the truth."""

from typing import Any

import cv2
import numpy as np

from ..transforms.core.arrays import Array, Size
from ..transforms.geometry.matrices import project, resizing
from .direction import COLOURS, Status
from .sheet import flow_colours
from .shown import Shown, Tile, to_numpy

_RIGHT, _WRONG, _UNJUDGED = (70, 220, 110), (255, 70, 70), (170, 175, 185)
_THRESHOLD, _FULL_ERROR = 3, 10  # Pixels: for a match to be right, and for the brightest colour.
_MOST_DRAWN = 300


def flow_tiles(flow: Array, truth: Array, errors: Array, size: Size) -> list[Tile]:
    """For (2, H, W) displacements and their (H, W) errors, NaN where they do not count; drawn at `size`."""
    places = np.indices(flow.shape[1:])[::-1]
    colours, _ = flow_colours(flow + places, flow_colours(truth + places)[1])
    known = np.isfinite(errors)
    shades = np.rint(40 + 215 * np.minimum(np.nan_to_num(errors) / _FULL_ERROR, 1)).astype(np.uint8)
    heat = np.where(
        known[..., None], cv2.applyColorMap(shades, cv2.COLORMAP_INFERNO)[..., ::-1], COLOURS[Status.UNKNOWN]
    )
    mean = f"mean {errors[known].mean():.2f} px" if known.any() else "no truth"
    return [
        ("predicted flow, in the true flow's colours", cv2.resize(colours, size, interpolation=cv2.INTER_AREA)),
        (f"error, {mean}; brightest at {_FULL_ERROR} px", cv2.resize(heat, size, interpolation=cv2.INTER_AREA)),
    ]


def match_tiles(images: list[Array], sizes: list[Size], xy1: Array, xy2: Array, truth: Array) -> list[Tile]:
    """For (N, 2) points in images of `sizes`, and where the first truly are in image 2; drawn on `images`."""
    errors = np.linalg.norm(xy2 - truth, axis=1)
    first, second = ((image * 0.6).astype(np.uint8) for image in images)
    drawn = [
        np.rint(np.nan_to_num(np.stack(project(resizing(sizes[k], images[k].shape[1::-1]), *xy.T), 1)).clip(-1e4, 1e4))
        for k, xy in ((0, xy1), (1, xy2), (1, truth))
    ]
    for k in np.unique(np.linspace(0, len(xy1) - 1, min(len(xy1), _MOST_DRAWN)).astype(int)):
        start, found, true = (points[k].astype(int).tolist() for points in drawn)
        colour = _UNJUDGED if np.isnan(errors[k]) else _RIGHT if errors[k] <= _THRESHOLD else _WRONG
        cv2.circle(first, start, 2, colour, -1, cv2.LINE_AA)
        cv2.circle(second, found, 2, colour, -1, cv2.LINE_AA)
        if colour is _WRONG:
            cv2.line(second, found, true, colour, 1, cv2.LINE_AA)
    right, judged = (errors <= _THRESHOLD).sum(), np.isfinite(errors).sum()
    return [
        (f"{len(xy1)} matches; green: {right} of {judged} within {_THRESHOLD} px", first),
        ("in image 2; red lines lead to the truth", second),
    ]


def tiles_for(shown: Shown, prediction: Any) -> list[Tile]:
    """For a (2, H, W) flow, or for two (N, 2) arrays of matches that may be padded with NaN, in the crops' pixels."""
    aflow, sizes = shown.forward.aflow, [(image.shape[1], image.shape[0]) for image in shown.images]
    truth = aflow - np.indices(aflow.shape[1:])[::-1]
    if not isinstance(prediction, tuple | list):
        if (flow := to_numpy(prediction)).shape != aflow.shape:
            raise ValueError(f"a predicted flow must have shape {aflow.shape} for each pair, got {flow.shape}")
        return flow_tiles(flow, truth, np.linalg.norm(flow - truth, axis=0), sizes[0])
    points = [to_numpy(part).astype(np.float64) for part in prediction]
    if len(points) != 2 or points[0].shape[1:] != (2,) or points[0].shape != points[1].shape:
        raise ValueError(f"predicted matches must be two (N, 2) arrays for each pair, got {[p.shape for p in points]}")
    xy1, xy2 = (xy[np.isfinite(np.hstack(points)).all(axis=1)] for xy in points)
    columns, rows = np.rint(xy1).clip(0, np.subtract(sizes[0], 1)).astype(int).T
    return match_tiles(shown.images, sizes, xy1, xy2, xy1 + truth[:, rows, columns].T)
