"""The cameras of transforms.json, and of the layouts that extend it."""

import math
import re
from typing import Any

import numpy as np

JsonObject = dict[str, Any]

_TERMS = "k1", "k2", "k3", "k4", "k5", "k6", "p1", "p2"
_FOCAL_KEYS = "fl_x", "fl_y", "camera_angle_x", "camera_angle_y", "x_fov", "y_fov"
_OTHER_MODELS = "latlong", "equirectangular", "orthographic", "ftheta_p0", "rolling_shutter"  # instant-ngp's flags.
_KEYS = (*_FOCAL_KEYS, *_TERMS, *_OTHER_MODELS, "cx", "cy", "w", "h", "camera_model", "is_fisheye", "distortion_params")
_PERSPECTIVE = "OPENCV", "PINHOLE", "SIMPLE_PINHOLE", "SIMPLE_RADIAL", "RADIAL", "FULL_OPENCV"
_FISHEYE = "OPENCV_FISHEYE", "SIMPLE_RADIAL_FISHEYE", "RADIAL_FISHEYE"


def frames_in(content: Any) -> list[JsonObject]:
    if not isinstance(content, dict) or not isinstance(content.get("frames"), list):
        raise ValueError("expected an object with a list 'frames'")
    return content["frames"]


def file_name(top: str, name: str) -> str:
    name = name.replace("\\", "/").removeprefix("./")
    return name if re.match(r"/|[\w+]+:/", name) else top + name


def camera_in(content: JsonObject, frame: JsonObject, prefer: str | None) -> JsonObject:
    """A frame's camera keys, from both levels. Where those disagree, `prefer` is 'frame' or 'top'."""
    shared, own = ({key: level[key] for key in _KEYS if level.get(key) is not None} for level in (content, frame))
    differing = [key for key in own if shared.get(key, own[key]) != own[key]]
    focal_keys = [level.keys() & _FOCAL_KEYS for level in (shared, own)]
    if is_restated := all(focal_keys) and not focal_keys[0] & focal_keys[1]:  # An angle here, and pixels there.
        differing += sorted(focal_keys[1])
    if differing and prefer is None:
        raise ValueError(
            f"its {differing[0]!r} differs from the top level's camera. Pass prefer='frame' to read it as instant-ngp "
            "does, or prefer='top' as nerfstudio does."
        )
    loser, winner = (own, shared) if prefer == "top" else (shared, own)
    return {key: value for key, value in loser.items() if not (is_restated and key in _FOCAL_KEYS)} | winner


def size_of(camera: JsonObject) -> tuple[int, int]:
    width, height = (_number(camera, key) for key in "wh")
    if min(width, height) < 1 or width % 1 or height % 1:
        raise ValueError(f"'w' and 'h' must be whole numbers of pixels, got {width:g} and {height:g}")
    return int(width), int(height)


def intrinsics_of(camera: JsonObject, size: tuple[int, int]) -> np.ndarray:
    fx, fy = (_focal(camera, axis, side) for axis, side in zip("xy", size, strict=True))
    if fx is None and fy is None:
        raise ValueError("it has no focal length: expected 'fl_x' or 'camera_angle_x'")
    cx, cy = (_number(camera, f"c{axis}", side / 2) for axis, side in zip("xy", size, strict=True))
    return np.array([[fy if fx is None else fx, 0, cx], [0, fx if fy is None else fy, cy], [0, 0, 1]])


def pose_of(frame: JsonObject) -> np.ndarray | None:
    if frame["transform_matrix"] is None:
        return None
    pose = np.array(frame["transform_matrix"], np.float64)
    return pose.reshape(4, 4) if pose.shape == (16,) else pose


def lens_of(camera: JsonObject) -> tuple[str, list[float]] | None:
    """COLMAP's name for the model, and its coefficients."""
    model = camera.get("camera_model", "OPENCV")
    model = next(
        (key for key in _OTHER_MODELS if np.any(camera.get(key, 0)) or key in camera.keys() & {"ftheta_p0"}), model
    )
    if model not in _PERSPECTIVE + _FISHEYE:
        is_panorama = re.search("equirect|latlong|omnidirectional|vr180", str(model), re.IGNORECASE)
        cause = "a panorama, which no pinhole camera describes" if is_panorama else "not one that can be read"
        raise ValueError(f"the camera model {model} is {cause}")
    if (listed := camera.get("distortion_params")) is not None:
        if len(listed) != 6:
            raise ValueError(f"'distortion_params' must be k1 k2 k3 k4 p1 p2, got {listed}")
        camera = camera | dict(zip(("k1", "k2", "k3", "k4", "p1", "p2"), listed, strict=True))
    terms = {key: _number(camera, key, 0) for key in _TERMS}
    if is_fisheye := model in _FISHEYE or bool(camera.get("is_fisheye")):
        name, used = "OPENCV_FISHEYE", "k1 k2 k3 k4"
    else:  # Elsewhere than in FULL_OPENCV, k4 multiplies the eighth power, and none of our models has that term.
        name, used = "FULL_OPENCV", "k1 k2 p1 p2 k3" + " k4 k5 k6" * (model == "FULL_OPENCV")
    coefficients = [terms.pop(key) for key in used.split()]
    if left := [key for key, value in terms.items() if value]:
        raise ValueError(f"the camera model {name if is_fisheye else model} is not read with a {left[0]!r}")
    if is_fisheye:
        return name, coefficients
    return (name, coefficients + [0] * (8 - len(coefficients))) if any(coefficients) else None


def _focal(camera: JsonObject, axis: str, side: int) -> float | None:
    if f"fl_{axis}" in camera:
        return _number(camera, f"fl_{axis}")
    for key, half_turn in ((f"camera_angle_{axis}", math.pi), (f"{axis}_fov", 180)):
        if key in camera:
            if not 0 < (angle := _number(camera, key)) < half_turn:
                raise ValueError(f"{key!r} must be between 0 and {half_turn:g}, got {angle:g}")
            return side / 2 / math.tan(angle / half_turn * math.pi / 2)
    return None


def _number(camera: JsonObject, key: str, default: float | None = None) -> float:
    value = camera[key] if default is None else camera.get(key, default)
    try:
        return float(value)
    except (ValueError, TypeError) as error:
        raise ValueError(f"{key!r} must be a number, got {value!r}") from error
