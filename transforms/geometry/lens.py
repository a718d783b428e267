"""Lens distortion, in COLMAP's camera models."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from ..core.arguments import one_of
from ..core.arrays import Array
from ..core.compiled import Floats1, Floats2, helper, kernel
from ..core.messages import optional
from .matrices import Matrix, Points
from .points import flat_points, is_grid, move_points

# For each usual model, this gives the meaning of its coefficients, and whether it is a fisheye, whose polynomial acts
# on the angle to the axis. n and d are the terms of the radial factor's numerator and denominator, and p are the
# tangential terms.
_USUAL = {
    "SIMPLE_RADIAL": ("n1", False),
    "RADIAL": ("n1 n2", False),
    "OPENCV": ("n1 n2 p1 p2", False),
    "FULL_OPENCV": ("n1 n2 p1 p2 n3 d1 d2 d3", False),
    "SIMPLE_FISHEYE": ("", True),
    "FISHEYE": ("", True),
    "SIMPLE_RADIAL_FISHEYE": ("n1", True),
    "RADIAL_FISHEYE": ("n1 n2", True),
    "OPENCV_FISHEYE": ("n1 n2 n3 n4", True),
}
# The rare models are left to pycolmap. This gives the number of coefficients of each.
_RARE = {
    "FOV": 1,
    "THIN_PRISM_FISHEYE": 8,
    "RAD_TAN_THIN_PRISM_FISHEYE": 12,
    "SIMPLE_DIVISION": 1,
    "DIVISION": 1,
    "EUCM": 2,
}
_TERMS = "n1", "n2", "n3", "n4", "d1", "d2", "d3", "p1", "p2"
_RADII = np.geomspace(0.1, 30, 200, dtype=np.float32)
_MOST_STEPS = 30
_LEAST_KEPT_POINTS, _MOST_KEPT_POINTS = 10_000, 2_000_000  # Grids in this range of sizes are cached.
_SOLVED = 2e-6  # Undistortion stops at this error, in focal lengths. It is about a thousandth of a pixel.


@dataclass(frozen=True)
class Lens:
    """A deformation from the pixels of a pinhole camera to the pixels of the same camera with distortion."""

    model: str
    focal: tuple[float, float]
    centre: tuple[float, float]
    coefficients: tuple[float, ...]
    undistorts: bool = False

    @classmethod
    def of(cls, model: str, intrinsics: Matrix, coefficients: Sequence[float]) -> "Lens":
        """Build a lens from K, and from the model's parameters that follow its focal lengths and principal point."""
        (fx, _, cx), (_, fy, cy), _ = intrinsics.tolist()
        return cls(model, (fx, fy), (cx, cy), tuple(coefficients))

    def inverse(self) -> "Lens":
        return replace(self, undistorts=not self.undistorts)

    def __call__(self, x: Array, y: Array) -> Points:
        """Return the moved points. The result for a grid of points is shared, and must not be written to."""
        if is_grid(x, y) and _LEAST_KEPT_POINTS <= x.size * y.size <= _MOST_KEPT_POINTS:
            return _on_grid(self, np.asarray(x, np.float32).tobytes(), np.asarray(y, np.float32).tobytes())
        return self.moved(x, y)

    def moved(self, x: Array, y: Array) -> Points:
        fx, fy = self.focal
        cx, cy = self.centre
        model = _model(self.model, self.coefficients)
        x, y, shape = flat_points(x, y)
        if isinstance(model, _Usual) and not model.is_fisheye and not self.undistorts:
            # This common case takes a single pass over the points.
            x, y = model.apply_polynomial(x, y, model.limit, (fx, fy, cx, cy)).reshape(2, *shape)
            return x, y
        rays_from_pixels = np.array([[1 / fx, 0, -cx / fx], [0, 1 / fy, -cy / fy], [0, 0, 1]])
        pixels_from_rays = np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])
        rays = move_points(rays_from_pixels, x, y)
        u, v = model.undistort(rays) if self.undistorts else model.distort(rays)
        x, y = move_points(pixels_from_rays, u, v).reshape(2, *shape)
        return x, y


@lru_cache(maxsize=4)
def _on_grid(lens: Lens, columns: bytes, rows: bytes) -> Points:
    """Return a grid of points moved by the lens.

    The result is cached, because a view's image and depth need the same grid. Without jitter, so do all the views of
    one camera.
    """
    x, y = lens.moved(np.frombuffer(columns, np.float32)[None], np.frombuffer(rows, np.float32)[:, None])
    x.flags.writeable = y.flags.writeable = False
    return x, y


def check_lens(model: str, coefficients: Sequence[float]) -> None:
    """Refuse an unknown lens model, or coefficients that do not suit the model."""
    one_of("the lens model", model, [*_USUAL, *_RARE])
    if model in _RARE:
        count = _RARE[model]
    else:
        term_names, _ = _USUAL[model]
        count = len(term_names.split())
    if len(coefficients) != count or not np.isfinite(coefficients).all():
        raise ValueError(f"the lens model {model} takes {count} finite coefficients, got {list(coefficients)}")


@lru_cache(maxsize=1024)
def _model(name: str, coefficients: tuple[float, ...]) -> "_Usual | _Rare":
    check_lens(name, coefficients)
    return _Rare(name, coefficients) if name in _RARE else _Usual(name, coefficients)


def _fold_radius(radii: Array, distorted: Array) -> float:
    """Return the radius at which the distorted radius stops growing.

    Beyond that radius, the polynomial would bring points from far outside the view into the view.
    """
    is_growing = np.append(np.diff(distorted) > 0, False)
    return float(radii[is_growing.argmin()])


class _Usual:
    """A usual lens model. It works on rays, which are (2, N) float32 as x / z and y / z."""

    def __init__(self, name: str, coefficients: tuple[float, ...]) -> None:
        names, self.is_fisheye = _USUAL[name]
        given = dict(zip(names.split(), coefficients, strict=True))
        self._terms = np.array([given.get(term, 0) for term in _TERMS], np.float32)
        radii = np.arctan(_RADII) if self.is_fisheye else _RADII
        distorted_radii, _ = self.apply_polynomial(radii, np.zeros_like(radii), np.inf)
        self.limit = _fold_radius(radii, distorted_radii)

    def apply_polynomial(self, x: Array, y: Array, limit: float, camera: Sequence[float] = (1, 1, 0, 0)) -> Array:
        """Apply only the polynomial to the pixels of a `camera` of (fx, fy, cx, cy). Radii over `limit` give NaN."""
        out = np.empty((2, len(x)), np.float32)
        _distort(self._terms, np.array(camera, np.float32), np.float32(limit * limit), x, y, out)
        return out

    def distort(self, rays: Array) -> Array:
        u, v = _with_radius(rays, np.arctan) if self.is_fisheye else rays
        return self.apply_polynomial(u, v, self.limit)

    def undistort(self, seen: Array) -> Array:
        """Invert `distort` by Newton's method. Points for which the method does not converge become NaN."""
        points = seen.copy()
        for _ in range(_MOST_STEPS):
            unsolved_count = _newton_step(self._terms, seen, points)
            if unsolved_count == 0:
                break
        errors = np.abs(self.apply_polynomial(points[0], points[1], self.limit) - seen)
        is_solved = errors.max(axis=0) <= 5 * _SOLVED
        points[:, ~is_solved] = np.nan
        return _with_radius(points, np.tan) if self.is_fisheye else points


def _with_radius(points: Array, change: Callable[[Array], Array]) -> Array:
    """Move (2, N) points towards or away from the origin, so that each radius r becomes `change(r)`."""
    radius = np.hypot(*points) + np.float32(1e-12)
    return points * (change(radius) / radius)


@helper
def _terms(table: Any) -> tuple[Any, ...]:
    """Return the nine coefficients as a tuple, which the compiler keeps in registers."""
    return table[0], table[1], table[2], table[3], table[4], table[5], table[6], table[7], table[8]


@helper
def _distorted_point(terms: tuple[Any, ...], u: Any, v: Any) -> tuple[Any, Any]:
    n1, n2, n3, n4, d1, d2, d3, p1, p2 = terms
    square, one, two = u * u + v * v, np.float32(1), np.float32(2)
    numerator = one + square * (n1 + square * (n2 + square * (n3 + square * n4)))
    factor = numerator / (one + square * (d1 + square * (d2 + square * d3)))
    return (
        u * factor + two * p1 * u * v + p2 * (square + two * u * u),
        v * factor + two * p2 * u * v + p1 * (square + two * v * v),
    )


@kernel
def _distort(table: Floats1, camera: Floats1, limit_squared: np.float32, x: Floats1, y: Floats1, out: Floats2) -> None:
    terms, out_x, out_y = _terms(table), out[0], out[1]
    fx, fy, cx, cy, one = camera[0], camera[1], camera[2], camera[3], np.float32(1)
    for k in range(len(x)):
        u, v = (x[k] - cx) * (one / fx), (y[k] - cy) * (one / fy)
        u, v = _distorted_point(terms, u if u * u + v * v <= limit_squared else np.float32(np.nan), v)
        out_x[k], out_y[k] = u * fx + cx, v * fy + cy


@kernel
def _newton_step(table: Floats1, seen: Floats2, out: Floats2) -> int:
    """Move `out` one step towards the points that are distorted to `seen`. Return how many were still unsolved."""
    terms, x, y, out_x, out_y = _terms(table), seen[0], seen[1], out[0], out[1]
    step, count = np.float32(1 / 1024), 0
    for k in range(len(x)):
        u, v = out_x[k], out_y[k]
        here_x, here_y = _distorted_point(terms, u, v)
        right_x, right_y = _distorted_point(terms, u + step, v)
        below_x, below_y = _distorted_point(terms, u, v + step)
        a, b, c, d = right_x - here_x, below_x - here_x, right_y - here_y, below_y - here_y
        miss_x, miss_y, gain = x[k] - here_x, y[k] - here_y, step / (a * d - b * c)
        out_x[k], out_y[k] = u + (d * miss_x - b * miss_y) * gain, v + (a * miss_y - c * miss_x) * gain
        count += abs(miss_x) + abs(miss_y) > np.float32(_SOLVED)
    return count


class _Rare:
    """A rare lens model. It uses a pycolmap camera whose focal length is one and whose principal point is zero."""

    def __init__(self, name: str, coefficients: tuple[float, ...]) -> None:
        pycolmap = optional("pycolmap", f"the lens model {name}")
        pinhole = (1, 0, 0) if name.startswith("SIMPLE_") else (1, 1, 0, 0)
        self._camera = pycolmap.Camera(model=name, params=pinhole + coefficients)
        distorted_radii, _ = self._project(np.stack([_RADII, np.zeros_like(_RADII)]))
        self._limit = _fold_radius(_RADII, distorted_radii)

    def _project(self, rays: Array) -> Array:
        points = np.stack([*rays, np.ones(rays.shape[1])], axis=1)
        return self._camera.img_from_cam(points).reshape(-1, 2).T

    def distort(self, rays: Array) -> Array:
        seen = np.full(rays.shape, np.nan)
        known = np.hypot(*rays) <= self._limit
        seen[:, known] = self._project(rays[:, known])
        return seen

    def undistort(self, seen: Array) -> Array:
        rays = np.full(seen.shape, np.nan)
        known = np.isfinite(seen).all(axis=0)
        pixels = seen[:, known].T.astype(np.float64)
        rays[:, known] = self._camera.cam_from_img(pixels).reshape(-1, 2).T
        # A fisheye sees more than 90 degrees from its axis, which no pinhole camera does. Such a ray is distorted back
        # to another place, so the round trip finds it.
        errors = np.abs(self.distort(rays) - seen).max(axis=0)
        return np.where(errors < 10 * _SOLVED, rays, np.nan)
