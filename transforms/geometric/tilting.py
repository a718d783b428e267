"""Rotations and tilts, which keep the size of the canvas."""

import math
import re

import numpy as np

from ..base import BILINEAR, Transform, opencv_filter, transform
from ..core import arguments as check
from ..core.arrays import Size
from ..core.randomness import Rng
from ..geometry.matrices import (
    Matrix,
    about_centre,
    from_coefficients,
    from_corner_origin,
    inside,
    invert,
    project,
    rotation,
)
from ..rendering.view import View
from ..spec import REGISTERED

# For each edge, this gives the axis that crosses the edge, and whether the edge is at the far end of that axis.
_EDGES = {"left": (0, False), "right": (0, True), "up": (1, False), "down": (1, True)}


@transform
class RandomRotation(Transform):
    """Rotate the image about its centre by a random angle. Pixels move, and the labels follow.

    The image keeps its size, so its corners are cut off, and the corners of the output are black.

    Args:
        degrees: The range (low, high) from which the anticlockwise angle is drawn uniformly, or a number d for -d to d.
        interpolation: As in `Scale`.

    Example:
        >>> import numpy as np
        >>> from pairdata import RandomRotation
        >>> image = np.array([[10, 20], [30, 40]], np.uint8)
        >>> np.asarray(RandomRotation((90, 90))(image))[..., 0].tolist()
        [[20, 40], [10, 30]]
    """

    degrees: float | tuple[float, float]
    interpolation: int = BILINEAR

    def __post_init__(self) -> None:
        self._range()
        opencv_filter(self)

    def _range(self) -> tuple[float, float]:
        return check.spread("RandomRotation: degrees", self.degrees, 0, -math.inf, math.inf)

    def apply(self, view: View, rng: Rng) -> View:
        angle = rng.uniform(*self._range())
        return view.warped(about_centre(rotation(angle), view.size))


@transform
class RandomTilting(Transform):
    """Tilt the image in perspective, as if one edge came nearer. Pixels move, and the labels follow.

    One edge is chosen at random. Both of its ends move outwards along the edge by the same distance, while the opposite
    edge stays in place. The image keeps its size, and has no black border. `RandomTilt` is another name for this class.

    Args:
        magnitude: The largest distance, as a fraction of the image's longer side. The distance is drawn uniformly from
            1 px to this limit.
        directions: The edges to choose from: "all", or some of "left", "right", "up" and "down", joined by commas or
            hyphens as in "left,right".

    Example:
        >>> from pairdata import DemoImages, PairLoader, RandomTilting, SyntheticPairDataset
        >>> pairs = SyntheticPairDataset(DemoImages(1), "Scale(128)", RandomTilting(0.5, "left"))
        >>> flow = PairLoader(pairs, what="flow", seed=0)[0]["flow"]
        >>> bool(flow[1, 0, 0] < 0 < flow[1, -1, 0])  # The top left corner moves up, and the bottom left moves down.
        True
    """

    magnitude: float
    directions: str = "all"

    def __post_init__(self) -> None:
        check.number("RandomTilting: magnitude", self.magnitude, 0, 100)
        self._edges()

    def _edges(self) -> list[str]:
        if self.directions == "all":
            return list(_EDGES)
        words = re.split(r"[\s,-]+", str(self.directions).strip().lower())
        return [check.one_of("RandomTilting: directions", word, _EDGES) for word in words]

    def apply(self, view: View, rng: Rng) -> View:
        edges = self._edges()
        edge = edges[int(rng.random() * len(edges))]
        most = self.magnitude * max(view.size)
        least = min(1, most)
        distance = least + (most - least) * rng.random()
        return view.warped(_tilt_matrix(view.size, edge, distance))


def _tilt_matrix(size: Size, edge_name: str, distance: float) -> Matrix:
    """Return the homography that moves both ends of one edge of an image outwards by `distance` pixels."""
    axis, is_far = _EDGES[edge_name]
    across, along = size[axis], size[1 - axis]
    # With the edge at u = 0 and v measured from its middle, the warp is (u, v) -> (u, v) * gain / (1 + falloff * u).
    gain = 1 + 2 * distance / along
    falloff = (gain - 1) / across
    sign = -1 if is_far else 1
    edge = across - 0.5 if is_far else -0.5
    middle = (along - 1) / 2
    # For a left or right edge, put u = sign * (x - edge) and v = y - middle. The divisor becomes slope * x + base,
    # and x' = edge + gain * (x - edge) / divisor and y' = middle + gain * (y - middle) / divisor. Written over the
    # common divisor, the two numerators and the divisor are the matrix's rows.
    slope = falloff * sign
    base = 1 - falloff * sign * edge
    across_scale = gain + edge * slope
    across_shift = edge * (base - gain)
    along_shear = middle * slope
    along_shift = middle * (base - gain)
    if axis == 0:
        entries = [across_scale, 0, across_shift, along_shear, gain, along_shift, slope, 0, base]
    else:  # For an upper or lower edge, x and y change places.
        entries = [gain, along_shear, along_shift, 0, across_scale, across_shift, 0, slope, base]
    return np.array(entries, np.float64).reshape(3, 3)


RandomTilt = RandomTilting
REGISTERED["RandomTilt"] = RandomTilting


@transform
class Tilt(Transform):
    """Apply a fixed perspective warp, given by Pillow's eight coefficients. Pixels move, and the labels follow.

    As in Pillow's `Image.transform`, the coefficients map the output to the input, and pixel corners are at integers.
    The output's point (x, y) shows the input's point `((a x + b y + c) / w, (d x + e y + f) / w)`, where
    `w = g x + h y + 1`. The image keeps its size, and nothing is drawn at random.

    Args:
        a: The factor on x in the input's x.
        b: The factor on y in the input's x.
        c: The offset of the input's x, in pixels.
        d: The factor on x in the input's y.
        e: The factor on y in the input's y.
        f: The offset of the input's y, in pixels.
        g: The factor on x in the divisor w, per pixel.
        h: The factor on y in the divisor w, per pixel.

    Example:
        >>> import numpy as np
        >>> from pairdata import Tilt
        >>> row = np.array([[10, 20, 30]], np.uint8)
        >>> np.asarray(Tilt(1, 0, 1, 0, 1, 0, 0, 0)(row))[..., 0].tolist()  # Each pixel shows its right neighbour.
        [[20, 30, 0]]
    """

    a: float
    b: float
    c: float
    d: float
    e: float
    f: float
    g: float
    h: float

    def __post_init__(self) -> None:
        self._old_from_new()

    def _old_from_new(self) -> np.ndarray:
        values = [check.number(f"Tilt: {name}", getattr(self, name), -math.inf) for name in "abcdefgh"]
        return from_corner_origin(from_coefficients(values, "the matrix of Tilt"))

    def apply(self, view: View, rng: Rng) -> View:
        old_from_new = self._old_from_new()
        x = np.linspace(0, view.size[0] - 1, 64)[None]
        y = np.linspace(0, view.size[1] - 1, 64)[:, None]

        def count_shown(matrix: Matrix) -> int:
            old_x, old_y = project(matrix, x, y)
            return inside(old_x, old_y, view.size).sum()

        # Eight numbers lose the matrix's sign, which says on which side of the horizon the picture lies.
        # The canvas's top left corner is taken to be before the horizon, unless nothing would then be shown.
        if not count_shown(old_from_new):
            old_from_new = -old_from_new
        return view.warped(invert(old_from_new))
