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
from .points import flat_points, move_points

# For the usual models: the meaning of each coefficient, and whether they bend the angle to the axis, as a fisheye does.
# n and d are the terms of the radial factor's numerator and denominator, and p the tangential ones.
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
# The others, with their numbers of coefficients, are left to pycolmap.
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
_SOLVED = 2e-6  # In focal lengths: about a thousandth of a pixel.


@dataclass(frozen=True)
class Lens:
    """A bend from the pixels of a pinhole camera to those of the same camera with distortion."""

    model: str
    focal: tuple[float, float]
    centre: tuple[float, float]
    coefficients: tuple[float, ...]
    undistorts: bool = False

    @classmethod
    def of(cls, model: str, intrinsics: Matrix, coefficients: Sequence[float]) -> "Lens":
        """From a K, and the model's parameters after its focal lengths and its centre."""
        (fx, _, cx), (_, fy, cy), _ = intrinsics.tolist()
        return cls(model, (fx, fy), (cx, cy), tuple(coefficients))

    def inverse(self) -> "Lens":
        return replace(self, undistorts=not self.undistorts)

    def __call__(self, x: Array, y: Array) -> Points:
        (fx, fy), (cx, cy), model = self.focal, self.centre, _model(self.model, self.coefficients)
        x, y, shape = flat_points(x, y)
        if isinstance(model, _Usual) and not model.is_fisheye and not self.undistorts:  # The common case, in one pass.
            x, y = model.bent(x, y, model.limit, (fx, fy, cx, cy)).reshape(2, *shape)
            return x, y
        rays = move_points(np.array([[1 / fx, 0, -cx / fx], [0, 1 / fy, -cy / fy], [0, 0, 1]]), x, y)
        u, v = model.undistort(rays) if self.undistorts else model.distort(rays)
        x, y = move_points(np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]]), u, v).reshape(2, *shape)
        return x, y


def check_lens(model: str, coefficients: Sequence[float]) -> None:
    one_of("the lens model", model, [*_USUAL, *_RARE])
    count = _RARE[model] if model in _RARE else len(_USUAL[model][0].split())
    if len(coefficients) != count or not np.isfinite(coefficients).all():
        raise ValueError(f"the lens model {model} takes {count} finite coefficients, got {list(coefficients)}")


@lru_cache(maxsize=1024)
def _model(name: str, coefficients: tuple[float, ...]) -> "_Usual | _Rare":
    check_lens(name, coefficients)
    return _Rare(name, coefficients) if name in _RARE else _Usual(name, coefficients)


def _fold(radii: Array, distorted: Array) -> float:
    """A polynomial turns back at some radius, and would bring points from far outside the view into it."""
    return float(radii[np.append(np.diff(distorted) > 0, False).argmin()])


class _Usual:
    """Bends rays, (2, N) float32 as x / z and y / z."""

    def __init__(self, name: str, coefficients: tuple[float, ...]) -> None:
        names, self.is_fisheye = _USUAL[name]
        given = dict(zip(names.split(), coefficients, strict=True))
        self._terms = np.array([given.get(term, 0) for term in _TERMS], np.float32)
        radii = np.arctan(_RADII) if self.is_fisheye else _RADII
        self.limit = _fold(radii, self.bent(radii, 0 * radii, np.inf)[0])

    def bent(self, x: Array, y: Array, limit: float, camera: Sequence[float] = (1, 1, 0, 0)) -> Array:
        """The polynomial alone, up to the radius `limit`, on pixels of a camera with that fx, fy, cx and cy."""
        out = np.empty((2, len(x)), np.float32)
        _bend(self._terms, np.array(camera, np.float32), np.float32(limit * limit), x, y, out)
        return out

    def distort(self, rays: Array) -> Array:
        u, v = _with_radius(rays, np.arctan) if self.is_fisheye else rays
        return self.bent(u, v, self.limit)

    def undistort(self, seen: Array) -> Array:
        points = seen.copy()
        for _ in range(_MOST_STEPS):
            if not _improve(self._terms, seen, points):
                break
        points[:, ~(np.abs(self.bent(points[0], points[1], self.limit) - seen).max(axis=0) <= 5 * _SOLVED)] = np.nan
        return _with_radius(points, np.tan) if self.is_fisheye else points


def _with_radius(points: Array, change: Callable[[Array], Array]) -> Array:
    radius = np.hypot(*points) + np.float32(1e-12)
    return points * (change(radius) / radius)


@helper
def _terms(t: Any) -> tuple[Any, ...]:
    """As a tuple they stay in registers."""
    return t[0], t[1], t[2], t[3], t[4], t[5], t[6], t[7], t[8]


@helper
def _bent_point(terms: tuple[Any, ...], u: Any, v: Any) -> tuple[Any, Any]:
    n1, n2, n3, n4, d1, d2, d3, p1, p2 = terms
    square, one, two = u * u + v * v, np.float32(1), np.float32(2)
    numerator = one + square * (n1 + square * (n2 + square * (n3 + square * n4)))
    factor = numerator / (one + square * (d1 + square * (d2 + square * d3)))
    return (
        u * factor + two * p1 * u * v + p2 * (square + two * u * u),
        v * factor + two * p2 * u * v + p1 * (square + two * v * v),
    )


@kernel
def _bend(t: Floats1, camera: Floats1, limit_squared: np.float32, x: Floats1, y: Floats1, out: Floats2) -> None:
    terms, out_x, out_y = _terms(t), out[0], out[1]
    fx, fy, cx, cy, one = camera[0], camera[1], camera[2], camera[3], np.float32(1)
    for k in range(len(x)):
        u, v = (x[k] - cx) * (one / fx), (y[k] - cy) * (one / fy)
        u, v = _bent_point(terms, u if u * u + v * v <= limit_squared else np.float32(np.nan), v)
        out_x[k], out_y[k] = u * fx + cx, v * fy + cy


@kernel
def _improve(t: Floats1, seen: Floats2, out: Floats2) -> int:
    """One step of Newton's method towards the points that are bent to `seen`. Returns how many were still off."""
    terms, x, y, out_x, out_y = _terms(t), seen[0], seen[1], out[0], out[1]
    step, count = np.float32(1 / 1024), 0
    for k in range(len(x)):
        u, v = out_x[k], out_y[k]
        here_x, here_y = _bent_point(terms, u, v)
        right_x, right_y = _bent_point(terms, u + step, v)
        below_x, below_y = _bent_point(terms, u, v + step)
        a, b, c, d = right_x - here_x, below_x - here_x, right_y - here_y, below_y - here_y
        miss_x, miss_y, gain = x[k] - here_x, y[k] - here_y, step / (a * d - b * c)
        out_x[k], out_y[k] = u + (d * miss_x - b * miss_y) * gain, v + (a * miss_y - c * miss_x) * gain
        count += abs(miss_x) + abs(miss_y) > np.float32(_SOLVED)
    return count


class _Rare:
    """The same through pycolmap, with a camera whose focal length is one and whose centre is zero."""

    def __init__(self, name: str, coefficients: tuple[float, ...]) -> None:
        pinhole = (1, 0, 0) if name.startswith("SIMPLE_") else (1, 1, 0, 0)
        self._camera = optional("pycolmap", f"the lens model {name}").Camera(model=name, params=pinhole + coefficients)
        self._limit = _fold(_RADII, self._bent(np.stack([_RADII, 0 * _RADII]))[0])

    def _bent(self, rays: Array) -> Array:
        return self._camera.img_from_cam(np.stack([*rays, np.ones(rays.shape[1])], axis=1)).reshape(-1, 2).T

    def distort(self, rays: Array) -> Array:
        seen, known = np.full(rays.shape, np.nan), np.hypot(*rays) <= self._limit
        seen[:, known] = self._bent(rays[:, known])
        return seen

    def undistort(self, seen: Array) -> Array:
        rays, known = np.full(seen.shape, np.nan), np.isfinite(seen).all(axis=0)
        rays[:, known] = self._camera.cam_from_img(seen[:, known].T.astype(np.float64)).reshape(-1, 2).T
        # A fisheye sees over 90 degrees from its axis, where no pinhole does: such a ray comes back elsewhere.
        return np.where(np.abs(self.distort(rays) - seen).max(axis=0) < 10 * _SOLVED, rays, np.nan)
