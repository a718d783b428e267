"""The usual ways to misread cameras and depth, and how to undo each. The audit tries them too."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from itertools import pairwise, product
from typing import Any, NamedTuple

import numpy as np

from ...transforms.core.arrays import Array, Size
from ...transforms.geometry.camera import Camera, pose_from_quaternion, projected_depth
from ...transforms.geometry.lens import Lens
from ...transforms.geometry.matrices import Points, scaling
from ...truth.depth import Depth
from ...truth.frame import Frame
from ..scenes.frame import AXES

Frames = tuple[Frame, Frame]

_ROUND_SCALES = (*(digit * 10.0**power for digit in (1, 2, 4, 5) for power in range(-5, 6)), 256.0, 1 / 256)

# These are the metric units, and the units of KITTI (256), Matterport3D (4000) and TUM (5000).
_USUAL_UNITS = 0.001, 0.01, 0.1, 1.0, 10.0, 100.0, 256.0, 1000.0, 4000.0, 5000.0, 10000.0
_POSE_NOISE = 1.6  # Noise in measured poses can look like a depth scale that is wrong by this factor.
_AS_GOOD = 0.9  # A depth scale fits too if it fits this fraction as well as the best.


class Mistake(NamedTuple):
    cause: str
    detail: str
    correction: tuple[Any, ...]  # What undoes it: a name and its numbers, so that it can be pickled and written out.
    fix: str = ""  # The argument that undoes it, if there is one.


class Passed(NamedTuple):
    """The arguments that say how frames were read."""

    pose: str = "camera_to_world"
    axes: str = "opencv"
    depth: str = "z"
    intrinsics_size: tuple[int, int] | None = None


def spread_over(size: Size, count: int = 24) -> Points:
    """`count` by `count` points, evenly over an image."""
    x, y = np.meshgrid(*((np.arange(count) + 0.5) * side / count - 0.5 for side in size))
    return x.ravel(), y.ravel()


def agreement(frames: Frames, where_seen: bool = False) -> float:
    """The share of frame 1's depth that frame 2 measures too, within about 2%. No image is read.

    With `where_seen`, it is the share of those points only that land on frame 2's depth.
    """
    first, second = frames
    if first.inverse_depth is None:
        return 0
    x, y = spread_over(first.size)
    inverse_depth, row = first.inverse_depth_at(x, y, interpolated=False), second.camera.pinhole_from(first.camera)[2]
    depth = projected_depth(row, *first.camera.without_lens(x, y), inverse_depth)
    misfit = np.abs(depth * second.inverse_depth_at(*Depth(*frames).probe(x, y), interpolated=False) - 1) / 0.02
    count = np.isfinite(misfit if where_seen else inverse_depth).sum()
    return float(np.nansum(1 / (1 + misfit.clip(0, 1e3) ** 2)) / max(1, count))


def likeliest_misreading(frames: Sequence[Frame], passed: Passed) -> Mistake | None:
    """The one that makes the depths of successive frames agree, if any does."""
    pairs = list(pairwise(frames))

    def merit(correction: tuple[Any, ...]) -> float:
        return float(np.mean([agreement(reread(pair, correction)) for pair in pairs]))

    best = max(misreadings(pairs[0], passed, merit), key=lambda mistake: merit(mistake.correction))
    if merit(best.correction) <= max(0.15, 2 * merit(("depth scale", 1))):
        return None
    if best.correction[0] != "depth scale":
        return best
    given = frames[0].depth_scale
    estimate = given * best.correction[1]
    fits = {scale: merit(("depth scale", scale / given)) for scale in scales_to_compare(estimate)}
    return likeliest_depth_scale(given, estimate, fits)


def misreadings(frames: Frames, passed: Passed, merit: Callable[[tuple[Any, ...]], float]) -> Iterator[Mistake]:
    """The usual mistakes with cameras and depth. An amount is that whose correction has the most `merit`."""
    to_world = passed.pose == "camera_to_world"
    pose = f"pose={'world_to_camera' if to_world else 'camera_to_world'!r}"
    axes = "opengl" if passed.axes == "opencv" else "opencv"
    inverted = "camera-to-world and world-to-camera are confused"
    turned = f"the cameras have y {'up and z backward' if axes == 'opengl' else 'down and z forward'}"
    yield Mistake("pose inverted", inverted, ("poses", passed.axes, True, passed.axes), pose)
    yield Mistake("OpenGL axes", turned, ("poses", passed.axes, False, axes), f"axes={axes!r}")
    both = f"axes={axes!r}, {pose}"
    yield Mistake("OpenGL axes", f"{turned}, and {inverted}", ("poses", passed.axes, True, axes), both)
    yield Mistake("pose inverted", "the motion is from camera 2 to camera 1", ("exchange", "pose"))
    for is_to_world, (step, order) in product((to_world, not to_world), ((-1, "4, 5, 6, 3"), (1, "6, 3, 4, 5"))):
        detail = f"w is {'first, but was read as last' if step < 0 else 'last, but was read as first'}"
        fix = f"poses=poses[:, [0, 1, 2, {order}]]" + f", {pose}" * (is_to_world != to_world)
        yield Mistake("quaternion order", detail, ("quaternion", passed.axes, to_world, step, is_to_world), fix)
    yield from _other_resolution(frames[0], passed, merit)
    if frames[0].inverse_depth is None:
        return
    if passed.depth == "z":
        detail = "the maps hold the distance along each ray, and not z"
        yield Mistake("depth is distance", detail, ("ray length", 1), "depth='distance'")
    else:
        yield Mistake(
            "depth is distance", "the maps were read as distances, but hold z", ("ray length", -1), "depth='z'"
        )
    if frames[1].inverse_depth is not None:
        yield Mistake("truth of the other view", "each image has the other's depth map", ("exchange", "depth"))
    yield from _other_depth_scale(frames, merit)


def _other_resolution(frame: Frame, passed: Passed, merit: Callable[[tuple[Any, ...]], float]) -> Iterator[Mistake]:
    # The principal point is near the middle of the image that the intrinsics were made for.
    across, down = (frame.camera.intrinsics[:2, 2] + 0.5) / np.divide(frame.size, 2)
    if min(across, down) <= 0 or max(abs(across - 1), abs(down - 1)) < 0.04 or passed.intrinsics_size == (1, 1):
        return
    options = [(across, down), *((factor, factor) for factor in across * 2 ** np.linspace(-0.12, 0.12, 13))]
    across, down = map(float, max(options, key=lambda factors: merit(("intrinsics", *factors))))
    if max(abs(across - 1), abs(down - 1)) > 0.1:  # Less is an error of calibration.
        width, height = np.rint(np.multiply(passed.intrinsics_size or frame.size, (across, down))).astype(int)
        detail, fix = f"they fit images of about {width} x {height}", f"intrinsics_size=({width}, {height})"
        yield Mistake("intrinsics at another resolution", detail, ("intrinsics", across, down), fix)


def _other_depth_scale(frames: Frames, merit: Callable[[tuple[Any, ...]], float]) -> Iterator[Mistake]:
    first, second = frames
    inverse_depth = first.inverse_depth_at(*spread_over(first.size), interpolated=False)
    baseline = np.linalg.norm((second.camera.camera_from_world @ first.camera.world_from_camera)[:3, 3])
    if not baseline or np.isnan(inverse_depth).all():
        return

    def best_of(factors: Iterable[float]) -> float:
        return float(max(factors, key=lambda factor: merit(("depth scale", float(factor)))))

    # Whatever the units, cameras that share a view are from a thousandth of the depth to twice the depth apart.
    apart = np.concatenate([2 ** np.arange(-10, -5, 1 / 2), 2 ** np.arange(-5, 1, 1 / 8)])
    factor = best_of(apart / (baseline * np.nanmedian(inverse_depth)))
    for reach in (1 / 4, 1 / 24):
        factor = best_of(factor * 2 ** np.linspace(-reach, reach, 9))
    if 1 / _POSE_NOISE < factor < _POSE_NOISE:  # Units differ by more.
        return
    found, scale = merit(("depth scale", factor)), float(f"{factor * first.depth_scale:.3g}")
    near = [each for each in _ROUND_SCALES if 0.85 < each / scale < 1.18]
    if near and merit(("depth scale", usual := best_of(np.divide(near, first.depth_scale)))) > 0.93 * found:
        scale = usual * first.depth_scale
    yield _depth_scale_mistake(first.depth_scale, scale, "")


def _depth_scale_mistake(given: float, scale: float, remark: str) -> Mistake:
    detail = f"it fits the poses when multiplied by {_rounded(given / scale):g}{remark}"
    return Mistake("depth at another scale", detail, ("depth scale", scale / given), f"depth_scale={scale:g}")


def _rounded(value: float, digits: int = 3) -> float:
    return float(f"{value:.{digits}g}")


def is_usual_unit(scale: float) -> bool:
    """Return whether depth maps are commonly stored with that many units per unit of length."""
    return bool(np.isclose(scale, _USUAL_UNITS).any())


def scales_to_compare(estimate: float) -> list[float]:
    """Return an estimate of the depth scale, some scales around it, and the usual units that noise could hide."""
    around = [_rounded(estimate * factor, 2) for factor in (1 / _POSE_NOISE, 0.8, 1.25, _POSE_NOISE)]
    units = [unit for unit in _USUAL_UNITS if 1 / _POSE_NOISE < unit / estimate < _POSE_NOISE]
    return sorted({_rounded(estimate, 6), *around, *units})


def _fitting(fits: Mapping[float, float]) -> list[float]:
    """Return the depth scales that fit about as well as the best one."""
    best = max(fits.values())
    return [scale for scale, fit in fits.items() if fit >= best - (1 - _AS_GOOD) * abs(best)]


def usual_unit_among(fits: Mapping[float, float]) -> float | None:
    """Return the usual unit that fits best, or None unless it fits about as well as the best of all depth scales."""
    return max(filter(is_usual_unit, _fitting(fits)), key=lambda unit: fits[unit], default=None)


def likeliest_depth_scale(given: float, estimate: float, fits: Mapping[float, float]) -> Mistake:
    """Return the mistake of reading depth with the `given` scale. A usual unit that fits too goes before the estimate.

    `fits` says how well the data fits each of `scales_to_compare(estimate)`.
    """
    unit = usual_unit_among(fits)
    fitting = _fitting(fits)
    remark = ""
    if max(fitting) > 1.15 * min(fitting):
        remark = f". The data cannot settle the scale: from {min(fitting):g} to {max(fitting):g}, all fit about as well"
        if unit is not None:
            remark += f", and {unit:g} is a usual unit"
        remark += ". Look up the unit of the files"
    elif unit is None:
        remark = ", which is an estimate and no usual unit. With measured poses, it can be 40% off"
    return _depth_scale_mistake(given, _rounded(estimate, 6) if unit is None else unit, remark)


def reread(frames: Frames, correction: tuple[Any, ...]) -> Frames:
    """The frames with a correction of `misreadings`."""
    (name, *values), (first, second) = correction, frames
    if name != "exchange":
        return REREADINGS[name](first, *values), REREADINGS[name](second, *values)
    return borrowing(first, second, *values), borrowing(second, first, *values)


def borrowing(frame: Frame, other: Frame, part: str) -> Frame:
    """A frame with the 'pose' or the 'depth' of another."""
    if part == "pose":
        return _posed(frame, other.camera.camera_from_world)
    return replace(frame, inverse_depth=other.inverse_depth, depth_from_image=other.depth_from_image)


def _posed(frame: Frame, camera_from_world: Array) -> Frame:
    return replace(frame, camera=replace(frame.camera, camera_from_world=camera_from_world))


def _with_convention(frame: Frame, was: str, is_inverted: bool, axes: str) -> Frame:
    pose = AXES[was] @ frame.camera.camera_from_world
    return _posed(frame, AXES[axes] @ (np.linalg.inv(pose) if is_inverted else pose))


def _with_quaternion_rolled(frame: Frame, axes: str, was_to_world: bool, step: int, to_world: bool) -> Frame:
    pose = AXES[axes] @ frame.camera.camera_from_world
    if np.array_equal(pose, np.eye(4)):  # The first camera of a relative pose, which no quaternion gave.
        return frame
    pose = np.linalg.inv(pose) if was_to_world else pose
    # For the quaternion q, as x y z w, this table is 4 q q^T. Its longest row is the most exact multiple of q.
    turn, trace = pose[:3, :3], np.trace(pose[:3, :3])
    axis = (turn - turn.T)[(2, 0, 1), (1, 2, 0)]
    table = np.block([[turn + turn.T + (1 - trace) * np.eye(3), axis[:, None]], [axis, 1 + trace]])
    pose = pose_from_quaternion(np.array([[*pose[:3, 3], *np.roll(table[table.diagonal().argmax()], step)]]))[0]
    return _posed(frame, AXES[axes] @ (np.linalg.inv(pose) if to_world else pose))


def _with_intrinsics_shrunk(frame: Frame, across: float, down: float) -> Frame:
    camera = frame.camera
    intrinsics = scaling(1 / across, 1 / down) @ camera.intrinsics
    lens = camera.lens and Lens.of(camera.lens.model, intrinsics, camera.lens.coefficients)
    return replace(frame, camera=Camera(intrinsics, camera.camera_from_world, lens))


@dataclass(frozen=True, repr=False, kw_only=True)
class _AlongRays(Frame):
    """A frame whose depths are divided by the length of their rays, to a `power`."""

    power: int

    def inverse_depth_at(self, x: Array, y: Array, interpolated: bool = True) -> Array:
        u, v = self.camera.rays(x, y)
        return (super().inverse_depth_at(x, y, interpolated) * (1 + u * u + v * v) ** (self.power / 2)).astype(
            np.float32
        )


def _along_rays(frame: Frame, power: int) -> Frame:
    return _AlongRays(**{field.name: getattr(frame, field.name) for field in fields(Frame)}, power=power)


REREADINGS: dict[str, Callable[..., Frame]] = {
    "poses": _with_convention,
    "quaternion": _with_quaternion_rolled,
    "intrinsics": _with_intrinsics_shrunk,
    "ray length": _along_rays,
    "depth scale": lambda frame, factor: replace(frame, depth_scale=frame.depth_scale * factor),
}
