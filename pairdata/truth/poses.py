"""Intrinsics, poses and depth that are true of the crops, whatever jitter made them."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from ..transforms.core.arrays import Array
from ..transforms.geometry.camera import projected_depth
from ..transforms.geometry.matrices import Matrix, invert
from ..transforms.rendering.sprite import topmost
from ..transforms.rendering.view import View
from .frame import Frame
from .labels import PAIR_LABELS, POSE_KEYS, Label
from .pair import Pair
from .views import Views


class CropCamera(NamedTuple):
    """The pinhole camera that would have taken a view. A tilted picture corresponds to a rotated camera."""

    intrinsics: Matrix
    camera_from_world: Matrix
    turned_from_original: Matrix  # (4, 4): the rotation from the frame's own camera to this camera.


_NO_CAMERA = CropCamera(np.full((3, 3), np.nan), np.full((4, 4), np.nan), np.full((4, 4), np.nan))


def crop_camera(view: View, frame: Frame | None) -> CropCamera:
    """Return the camera of a view. It is NaN if the image has no camera, or if no pinhole camera gives the view."""
    if frame is None:
        return _NO_CAMERA
    matrix = view.view_from_original.matrix
    if matrix is None:
        return _NO_CAMERA
    intrinsics, rotation = _split(matrix @ frame.camera.intrinsics)
    turned_from_original = np.eye(4)
    turned_from_original[:3, :3] = rotation
    return CropCamera(intrinsics, turned_from_original @ frame.camera.camera_from_world, turned_from_original)


def pose_labels(views: Views | Pair, labels: Collection[Label]) -> dict[Label, Array]:
    """Return labels of the kinds 'K', 'pose', 'motion' and 'depth', as float32."""
    frames = views.frames or (None,) * len(views.views)
    cameras = list(map(crop_camera, views.views, frames))
    values = {}
    for label in labels:
        camera = cameras[label.view]
        if label.kind == "K":
            value = camera.intrinsics
        elif label.kind == "pose":
            value = camera.camera_from_world
        elif label.kind == "motion":
            value = _motion(camera, cameras[label.link.other])
        else:
            value = crop_depth(views.views[label.view], frames[label.view], camera)
        values[label] = value.astype(np.float32, copy=False)
    return values


def pose_keys(pair: Pair, what: Collection[str]) -> dict[str, Array]:
    """Return a pair's value for each of the `POSE_KEYS` that is in `what`."""
    labels = {key: PAIR_LABELS[key] for key in POSE_KEYS if key in what}
    values = pose_labels(pair, labels.values())
    return {key: values[label] for key, label in labels.items()}


def _motion(camera: CropCamera, other: CropCamera) -> Matrix:
    """Return the (4, 4) relative pose from `camera` to `other`, or NaN if either pose is unknown."""
    if not np.isfinite([camera.camera_from_world, other.camera_from_world]).all():
        return np.full((4, 4), np.nan)
    return other.camera_from_world @ np.linalg.inv(camera.camera_from_world)


def _split(projection: Matrix) -> tuple[Matrix, Matrix]:
    """Split a matrix into K and a rotation (RQ decomposition). A mirror makes fx negative."""
    # K is upper triangular, so the last row of K @ R is the last row of R, which is the camera's forward axis. The
    # middle row is the downward axis plus a multiple of the forward axis. The third axis is at right angles to both.
    scale = np.linalg.norm(projection[2])
    forward = projection[2] / scale
    down = projection[1] - (projection[1] @ forward) * forward
    down /= np.linalg.norm(down)
    # This is the cross product of `down` and `forward`, written out because np.cross is slow.
    across = down[[1, 2, 0]] * forward[[2, 0, 1]] - down[[2, 0, 1]] * forward[[1, 2, 0]]
    rotation = np.array([across, down, forward])
    return np.triu(projection @ rotation.T / scale), rotation


def shown_inverse_depth(view: View, frame: Frame, x: Array, y: Array) -> Array:
    """Return the inverse depth at points of a view's original image. It is NaN where unknown, and on an occluder."""
    inverse_depth = frame.inverse_depth_at(x, y)
    if not view.sprites:
        return inverse_depth
    shows_scene = topmost(view.sprites, x, y) < 0
    return np.where(shows_scene, inverse_depth, np.nan)


def crop_depth(view: View, frame: Frame | None, camera: CropCamera) -> Array:
    """Return the depth along the axis of the view's camera, with 0 where it is unknown."""
    if frame is None or camera is _NO_CAMERA:
        return np.zeros(view.size[::-1], np.float32)
    x, y = view.on_original()
    inverse_depth = shown_inverse_depth(view, frame, x, y)
    row = np.append(camera.turned_from_original[2, :3] @ invert(frame.camera.intrinsics), 0)
    x, y = frame.camera.without_lens(x, y)
    depth = projected_depth(row, x, y, inverse_depth, least=0)
    if not view.is_all_real():
        depth *= view.real_pixels()
    return depth
