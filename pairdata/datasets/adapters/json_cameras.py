"""The cameras of transforms.json, and of the layouts that extend it."""

import math
import re
from functools import lru_cache
from typing import Any, Literal

import numpy as np

from ...extend import Notes

JsonObject = dict[str, Any]
CameraLevel = Literal["frame", "top"]

_LENS_TOLERANCE = 0.02  # Pixels.
_FOCAL_TOLERANCE = 0.02  # As a fraction of the focal length.
_TERMS = "k1", "k2", "k3", "k4", "k5", "k6", "p1", "p2"
_FOCAL_KEYS = "fl_x", "fl_y", "camera_angle_x", "camera_angle_y", "x_fov", "y_fov"
_OTHER_MODELS = "latlong", "equirectangular", "orthographic", "ftheta_p0", "rolling_shutter"  # instant-ngp's flags.
CAMERA_KEYS = (
    *_FOCAL_KEYS,
    *_TERMS,
    *_OTHER_MODELS,
    "cx",
    "cy",
    "w",
    "h",
    "camera_model",
    "is_fisheye",
    "distortion_params",
)
_PERSPECTIVE = "OPENCV", "PINHOLE", "SIMPLE_PINHOLE", "SIMPLE_RADIAL", "RADIAL", "FULL_OPENCV"
_FISHEYE = "OPENCV_FISHEYE", "SIMPLE_RADIAL_FISHEYE", "RADIAL_FISHEYE"


def frames_in(content: Any) -> list[JsonObject]:
    if not isinstance(content, dict) or not isinstance(content.get("frames"), list):
        raise ValueError("it must hold a JSON object with a list 'frames'.")
    return content["frames"]


def file_name(top: str, name: str) -> str:
    name = name.replace("\\", "/").removeprefix("./")
    return name if is_absolute(name) else top + name


def is_absolute(name: str) -> bool:
    return bool(re.match(r"/|[\w+]+:/", name))


def camera_in(content: JsonObject, frame: JsonObject, prefer: CameraLevel | None) -> JsonObject:
    """Merge the camera keys of a frame with those at the top level of its file.

    Where the two disagree, `prefer` chooses between them. With None, a disagreement is an error.
    """
    shared, own = _camera_keys(content), _camera_keys(frame)
    differing = [key for key in own if shared.get(key, own[key]) != own[key]]
    shared_focal, own_focal = shared.keys() & _FOCAL_KEYS, own.keys() & _FOCAL_KEYS
    # One level may give the focal length as an angle, and the other level in pixels.
    is_restated = bool(shared_focal and own_focal) and shared_focal.isdisjoint(own_focal)
    if is_restated:
        differing += sorted(own_focal)
    if differing and prefer is None:
        raise ValueError(
            f"its {differing[0]!r} differs from the top level's camera. Pass prefer='frame' to read it as instant-ngp "
            "does, or prefer='top' as nerfstudio does."
        )
    other, preferred = (own, shared) if prefer == "top" else (shared, own)
    if is_restated:
        other = {key: value for key, value in other.items() if key not in _FOCAL_KEYS}
    return other | preferred


def _camera_keys(level: JsonObject) -> JsonObject:
    return {key: level[key] for key in CAMERA_KEYS if level.get(key) is not None}


def stated_size(camera: JsonObject) -> tuple[float, float]:
    """Return the camera's (width, height). They may be fractional, because Blender's add-ons do not round them."""
    width, height = (_number(camera, key) for key in "wh")
    if not 1 <= min(width, height) <= max(width, height) < math.inf:
        raise ValueError(f"'w' and 'h' must be numbers of pixels, got {width:g} and {height:g}")
    return width, height


def size_of(camera: JsonObject) -> tuple[int, int]:
    width, height = stated_size(camera)
    if width % 1 or height % 1:
        raise ValueError(f"'w' and 'h' must be whole numbers of pixels, got {width:g} and {height:g}")
    return int(width), int(height)


def intrinsics_of(camera: JsonObject, size: tuple[float, float]) -> np.ndarray:
    fx, fy = (_focal(camera, axis, side) for axis, side in zip("xy", size, strict=True))
    if fx is None and fy is None:
        raise ValueError("it has no focal length. Add 'fl_x' in pixels, or 'camera_angle_x' in radians.")
    cx, cy = (_number(camera, f"c{axis}", side / 2) for axis, side in zip("xy", size, strict=True))
    if fx is None:
        fx = fy
    if fy is None:
        fy = fx
    return np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])


def note_two_focal_lengths(notes: Notes, level: JsonObject, width: float, where: str) -> None:
    """Note a file's top level, or a frame, whose 'fl_x' disagrees with its own angle of view.

    The vertical angle is not compared, since exporters from Blender write the sensor's there, and not the image's.
    """
    angles = {key: level[key] for key in ("camera_angle_x", "x_fov") if level.get(key) is not None}
    if level.get("fl_x") is None or not angles:
        return
    try:
        by_angle = _focal(angles, "x", width) or 0
        stated = _number(level, "fl_x")
    except ValueError:  # The angle is not used, so an invalid angle is not an error.
        return
    if abs(by_angle - stated) > _FOCAL_TOLERANCE * stated:
        notes.caution(
            f"'fl_x' is used, but disagrees with {next(iter(angles))!r}",
            f"{where}: {stated:.6g} against {by_angle:.6g} pixels",
        )


def pose_of(frame: JsonObject) -> np.ndarray | None:
    if frame["transform_matrix"] is None:
        return None
    pose = np.array(frame["transform_matrix"], np.float64)
    return pose.reshape(4, 4) if pose.shape == (16,) else pose


def _camera_model(camera: JsonObject) -> str:
    """Return the name of the camera's model, or raise an error if the model is not supported."""
    flags = [key for key in _OTHER_MODELS if np.any(camera.get(key, 0)) or (key == "ftheta_p0" and key in camera)]
    model: str = flags[0] if flags else camera.get("camera_model", "OPENCV")
    if model in _PERSPECTIVE + _FISHEYE:
        return model
    is_panorama = re.search("equirect|latlong|omnidirectional|vr180", str(model), re.IGNORECASE)
    cause = "a panorama, which no pinhole camera describes" if is_panorama else "not supported"
    raise ValueError(f"the camera model {model} is {cause}. Convert the images to perspective views first.")


def lens_of(camera: JsonObject, intrinsics: np.ndarray, size: tuple[float, float]) -> tuple[str, list[float]] | None:
    """Return COLMAP's name for the lens model and its coefficients, or None if there is no distortion."""
    model = _camera_model(camera)
    listed = camera.get("distortion_params")
    if listed is not None:
        if len(listed) != 6:
            raise ValueError(f"'distortion_params' must be k1 k2 k3 k4 p1 p2, got {listed}")
        camera = camera | dict(zip(("k1", "k2", "k3", "k4", "p1", "p2"), listed, strict=True))
    terms = {key: _number(camera, key, 0) for key in _TERMS}
    is_fisheye = model in _FISHEYE or bool(camera.get("is_fisheye"))
    if is_fisheye:
        used = "k1 k2 k3 k4"
    elif model == "FULL_OPENCV":
        used = "k1 k2 p1 p2 k3 k4 k5 k6"
    else:
        used = "k1 k2 p1 p2 k3 k4"
    coefficients = [terms.pop(key) for key in used.split()]
    unsupported = [key for key, value in terms.items() if value]
    if unsupported:
        shown_model = "OPENCV_FISHEYE" if is_fisheye else model
        raise ValueError(
            f"the camera model {shown_model} has no coefficient {unsupported[0]!r}, but the file gives one. "
            "Correct its 'camera_model', or undistort the images first."
        )
    if is_fisheye:
        return "OPENCV_FISHEYE", coefficients
    if not any(coefficients):
        return None
    if model != "FULL_OPENCV" and coefficients[5]:
        k1, k2, p1, p2, k3, k4 = coefficients
        (fx, _, cx), (_, fy, cy), _ = intrinsics.tolist()
        reach = math.hypot(max(cx, size[0] - cx) / fx, max(cy, size[1] - cy) / fy)
        n1, n2, n3, *denominator = _as_ratio((k1, k2, k3, k4), reach, max(fx, fy))
        return "FULL_OPENCV", [n1, n2, p1, p2, n3, *denominator]
    return "FULL_OPENCV", coefficients + [0] * (8 - len(coefficients))


@lru_cache(maxsize=64)
def _as_ratio(terms: tuple[float, ...], reach: float, focal: float) -> list[float]:
    """Fit OpenCV's ratio of two cubics in r^2 to a radial distortion with four terms, which pairdata cannot apply.

    `reach` is the distorted radius of the image's farthest corner, in focal lengths. The fit must hold out to there.
    """
    radii = np.linspace(0, 2 * reach, 1000)[1:]
    factors = np.polynomial.polynomial.polyval(radii**2, (1, *terms))
    is_shown = np.logical_and.accumulate((radii * factors < 1.02 * reach) & (np.diff(radii * factors, prepend=0) > 0))
    radii, factors = radii[is_shown], factors[is_shown]
    powers = radii[:, None] ** (2, 4, 6)
    # (1 + powers @ above) = factors * (1 + powers @ below) is linear in both.
    solution = np.linalg.lstsq(np.hstack([powers, -factors[:, None] * powers]), factors - 1, rcond=None)[0]
    below = 1 + powers @ solution[3:]
    error = focal * np.abs(radii * ((1 + powers @ solution[:3]) / below - factors)).max(initial=0)
    if not len(radii) or below.min() <= 0 or error > _LENS_TOLERANCE:
        raise ValueError("its lens has a 'k4' that OpenCV's model cannot approximate. Undistort the images first.")
    return list(solution.tolist())


def _focal(camera: JsonObject, axis: str, side: float) -> float | None:
    if f"fl_{axis}" in camera:
        return _number(camera, f"fl_{axis}")
    for key, half_turn in ((f"camera_angle_{axis}", math.pi), (f"{axis}_fov", 180)):
        if key in camera:
            angle = _number(camera, key)
            if not 0 < angle < half_turn:
                raise ValueError(f"{key!r} must be between 0 and {half_turn:g}, got {angle:g}")
            return side / 2 / math.tan(angle / half_turn * math.pi / 2)
    return None


def _number(camera: JsonObject, key: str, default: float | None = None) -> float:
    value = camera[key] if default is None else camera.get(key, default)
    try:
        return float(value)
    except (ValueError, TypeError) as error:
        raise ValueError(f"{key!r} must be a number, got {value!r}") from error


def keys_of_frames(entries: list[JsonObject]) -> list[str]:
    return sorted({key for entry in entries for key in entry})
