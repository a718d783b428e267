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
    correction: tuple[Any, ...]  # The name and arguments of the correction, as plain data that can be pickled.
    fix: str = ""  # The argument that undoes it, if there is one.


class Passed(NamedTuple):
    """The arguments that say how frames were read."""

    pose: str = "camera_to_world"
    axes: str = "opencv"
    depth: str = "z"
    intrinsics_size: tuple[int, int] | None = None


def spread_over(size: Size, count: int = 24) -> Points:
    """Return a regular grid of `count` by `count` points over an image."""
    x, y = np.meshgrid(*((np.arange(count) + 0.5) * side / count - 0.5 for side in size))
    return x.ravel(), y.ravel()


def agreement(frames: Frames, where_seen: bool = False) -> float:
    """Return the fraction of frame 1's depth that agrees with frame 2's, within about 2%. No image is read.

    With `where_seen`, only the points that land on a known depth of frame 2 are counted.
    """
    first, second = frames
    if first.inverse_depth is None:
        return 0
    x, y = spread_over(first.size)
    inverse_depth = first.inverse_depth_at(x, y, interpolated=False)
    depth_row = second.camera.pinhole_from(first.camera)[2]
    depth = projected_depth(depth_row, *first.camera.without_lens(x, y), inverse_depth)
    x2, y2 = Depth(*frames).probe(x, y)
    misfit = np.abs(depth * second.inverse_depth_at(x2, y2, interpolated=False) - 1) / 0.02
    count = np.isfinite(misfit if where_seen else inverse_depth).sum()
    return float(np.nansum(1 / (1 + misfit.clip(0, 1e3) ** 2)) / max(1, count))


def likeliest_misreading(frames: Sequence[Frame], passed: Passed) -> Mistake | None:
    """Return the mistake whose correction makes the depths of successive frames agree, or None if none does."""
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
    """Yield the common mistakes with cameras and depth.

    `merit` scores a correction. For a numeric mistake, such as the depth scale, the value that scores best is used.
    """
    to_world = passed.pose == "camera_to_world"
    pose = "pose='world_to_camera'" if to_world else "pose='camera_to_world'"
    if passed.axes == "opencv":
        axes, turned = "opengl", "the cameras have y up and z backward"
    else:
        axes, turned = "opencv", "the cameras have y down and z forward"
    inverted = "camera-to-world and world-to-camera are confused"
    yield Mistake("pose inverted", inverted, ("poses", passed.axes, True, passed.axes), pose)
    yield Mistake("OpenGL axes", turned, ("poses", passed.axes, False, axes), f"axes={axes!r}")
    both = f"axes={axes!r}, {pose}"
    yield Mistake("OpenGL axes", f"{turned}, and {inverted}", ("poses", passed.axes, True, axes), both)
    yield Mistake("pose inverted", "the motion is from camera 2 to camera 1", ("exchange", "pose"))
    for is_to_world, (step, order) in product((to_world, not to_world), ((-1, "4, 5, 6, 3"), (1, "6, 3, 4, 5"))):
        detail = "w is first, but was read as last" if step < 0 else "w is last, but was read as first"
        fix = f"poses=poses[:, [0, 1, 2, {order}]]"
        if is_to_world != to_world:
            fix += f", {pose}"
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
    if max(abs(across - 1), abs(down - 1)) > 0.1:  # A smaller difference may be an error of calibration.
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
    if 1 / _POSE_NOISE < factor < _POSE_NOISE:  # A wrong unit would be off by more.
        return
    best_merit = merit(("depth scale", factor))
    scale = _rounded(factor * first.depth_scale)
    round_scales = [each for each in _ROUND_SCALES if 0.85 < each / scale < 1.18]
    if round_scales:
        round_factor = best_of(np.divide(round_scales, first.depth_scale))
        if merit(("depth scale", round_factor)) > 0.93 * best_merit:
            scale = round_factor * first.depth_scale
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
    """Return the mistake of reading depth at the `given` scale. A usual unit that fits is preferred to the estimate.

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
    """Return the frames with the correction of one of the `misreadings` applied."""
    name, *values = correction
    first, second = frames
    if name != "exchange":
        return REREADINGS[name](first, *values), REREADINGS[name](second, *values)
    return borrowing(first, second, *values), borrowing(second, first, *values)


def borrowing(frame: Frame, other: Frame, part: str) -> Frame:
    """Return `frame` with the 'pose' or the 'depth' of `other`."""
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
    # For the quaternion q, as x y z w, this table is 4 q q^T. Its longest row is the most accurate multiple of q.
    rotation = pose[:3, :3]
    trace = np.trace(rotation)
    axis = (rotation - rotation.T)[(2, 0, 1), (1, 2, 0)]
    table = np.block([[rotation + rotation.T + (1 - trace) * np.eye(3), axis[:, None]], [axis, 1 + trace]])
    quaternion = table[table.diagonal().argmax()]
    row = [*pose[:3, 3], *np.roll(quaternion, step)]
    pose = pose_from_quaternion(np.array([row]))[0]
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
        factor = (1 + u * u + v * v) ** (self.power / 2)
        return (super().inverse_depth_at(x, y, interpolated) * factor).astype(np.float32)


def _along_rays(frame: Frame, power: int) -> Frame:
    return _AlongRays(**{field.name: getattr(frame, field.name) for field in fields(Frame)}, power=power)


REREADINGS: dict[str, Callable[..., Frame]] = {
    "poses": _with_convention,
    "quaternion": _with_quaternion_rolled,
    "intrinsics": _with_intrinsics_shrunk,
    "ray length": _along_rays,
    "depth scale": lambda frame, factor: replace(frame, depth_scale=frame.depth_scale * factor),
}
