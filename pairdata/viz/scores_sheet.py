"""The worst pairs of `pairdata eval` as one picture."""

from collections.abc import Sequence

import cv2
import numpy as np
from PIL import Image

from ..transforms.core.arrays import Array
from .compared import ComparedFlow, error_range
from .prediction import flow_tiles, match_tiles
from .scored import AnsweredPair
from .sheet import flow_colours, sheet
from .shown import Tile


def scores_sheet(pairs: Sequence[AnsweredPair]) -> Image.Image:
    """Return a picture with one row for each pair."""
    rows = []
    for pair in pairs:
        title = f"{pair.title}; {pair.error_name}: {pair.error}"
        if pair.labelled_by:
            title += f", against labels by {pair.labelled_by}, which are no ground truth"
        rows.append((title, _tiles(pair)))
    return sheet(rows)


def _tiles(pair: AnsweredPair) -> list[Tile]:
    comparison = pair.comparison
    if isinstance(comparison, ComparedFlow):
        image1, image2 = pair.images
        size = image1.shape[1], image1.shape[0]
        colours, _ = flow_colours(comparison.truth + np.indices(comparison.errors.shape)[::-1])
        _, brightest = error_range(comparison.errors)
        return [
            ("image 1", image1),
            ("image 2", image2),
            ("true flow", cv2.resize(colours, size, interpolation=cv2.INTER_AREA)),
            *flow_tiles(comparison.prediction, comparison.truth, comparison.errors, size, brightest),
        ]

    # Where the ground truth or the prediction is an epipolar line, the nearest point on that line is drawn.
    truth, prediction = comparison.truth, comparison.prediction
    if truth.shape[1] == 3:
        truth = _nearest_on_lines(truth, prediction)
    if prediction.shape[1] == 3:
        prediction = _nearest_on_lines(prediction, truth)
    first, second = match_tiles(pair.images, pair.sizes, comparison.starts, prediction, truth, comparison.errors)
    if comparison.has_lines:
        second = "in image 2; errors are epipolar distances", second[1]
    return [first, second]


def _nearest_on_lines(lines: Array, points: Array) -> Array:
    """Return the point on each of (N, 3) lines with unit normals that is nearest to its one of (N, 2) points."""
    normals, offsets = lines[:, :2], lines[:, 2]
    distances = (normals * points).sum(axis=1) + offsets
    return points - distances[:, None] * normals
