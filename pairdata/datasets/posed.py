"""The base of datasets whose frames have poses: a table of frames, and pairs of indices into it."""

import warnings
from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np

from ..errors import DataError, reading
from ..files.maps import read_nearness
from ..files.store import Reader
from ..pair import Pair
from ..transforms.matrices import Array, Size
from ..transforms.no_data import no_data
from ..transforms.pixels import Plane
from ..transforms.view import View
from ..transforms.warp import Warp
from ..truth.base import Truth
from ..truth.camera import Camera, Lens
from ..truth.depth import Depth, Frame
from .base import Request
from .fit import check_intrinsics, check_not_turned
from .listed import ListedPairs, Row, Rows

Scene = tuple[list[Row], Any]  # Its frames, and (M, 2) indices into them.


def frame_row(image: str, depth: str | None, intrinsics: Any, camera_from_world: Any, scene: str, **more: Any) -> Row:
    """One frame. `intrinsics` put pixel centres at integers. `more` may hold a `lens`: a model and parameters.

    If the pose is a marker for having none, the row's is None, and pairs with this frame are left out.
    """
    pose = np.asarray(camera_from_world, np.float64)
    if not has_pose(pose):
        return {"image": image, "pose": None}
    rigid = pose.shape in ((3, 4), (4, 4)) and not pose[3:, :3].any()
    if not rigid or np.abs(pose[:3, :3] @ pose[:3, :3].T - np.eye(3)).max() > 1e-2:
        raise DataError(f"{image}: its pose must be a rotation and a translation, as [R | t], got {pose.tolist()}")
    matrix = checked_intrinsics(intrinsics, image)
    return {"image": image, "depth": depth, "K": matrix.tolist(), "pose": pose[:3].tolist(), "scene": scene, **more}


def has_pose(pose: Array) -> bool:
    """False for what trackers write when they are lost: NaN, inf, a marker, or one value for the whole rotation."""
    is_marked = ~(np.abs(pose) < 1e30) | (no_data(pose) & (np.abs(pose) < 1e6))
    return not is_marked.any() and not (pose.ndim == 2 and np.ptp(pose[:3, :3]) == 0)


def inverse_pose(pose: Array, name: str) -> Array:
    """The inverse of a (4, 4) pose. One that stands for no pose stays as it is."""
    with reading(f"{name} (its pose)"):
        return np.linalg.inv(pose) if has_pose(pose) else pose


def checked_intrinsics(intrinsics: Any, name: str) -> Array:
    matrix = np.asarray(intrinsics, np.float64)
    if matrix.shape != (3, 3) or not np.isfinite(matrix).all() or np.tril(matrix, -1).any() or not matrix[2, 2] > 0:
        raise DataError(f"{name}: its intrinsics must be [[fx, 0, cx], [0, fy, cy], [0, 0, 1]], got {matrix.tolist()}")
    if not (matrix[0, 0] > 0 and matrix[1, 1] > 0):
        raise DataError(
            f"{name}: its intrinsics have a focal length that is not positive, ({matrix[0, 0]:g}, {matrix[1, 1]:g}). "
            "A negative one means that the camera's axis points the other way: negate it, and that axis of the poses."
        )
    return matrix / matrix[2, 2]


def centred(intrinsics: Any) -> Array:
    """Convert a K that puts pixel corners at integers."""
    return np.asarray(intrinsics, np.float64) - [[0, 0, 0.5], [0, 0, 0.5], [0, 0, 0]]


class _Links:
    """Rows of pairs, made on demand: there can be millions of pairs among far fewer frames."""

    def __init__(self, scenes: Iterable[Scene]) -> None:
        links, lost = [np.zeros((0, 2), np.int32)], list[str]()

        def frames() -> Iterable[Row]:
            count = 0
            for rows, pairs in scenes:
                is_posed = np.array([row["pose"] is not None for row in rows], bool)
                pairs = np.asarray(pairs, np.int32).reshape(-1, 2)
                links.append((pairs if is_posed.all() else pairs[is_posed[pairs].all(axis=1)]) + count)
                lost.extend(row["image"] for row in rows if row["pose"] is None)
                count += len(rows)
                yield from rows

        self._frames, self._pairs = Rows(frames()), np.concatenate(links)
        if lost:
            warnings.warn(f"{len(lost)} frames have no pose and are left out, such as {lost[0]}", stacklevel=2)

    def __len__(self) -> int:
        return len(self._pairs)

    def __getitem__(self, i: int) -> Row:
        first, second = (self._frames[k] for k in self._pairs[i].tolist())
        return {"img1": first["image"], "img2": second["image"], "scene": first["scene"], "frames": (first, second)}


class PosedPairs(ListedPairs):
    _depth_scale = 1.0  # Units of the depth maps per unit of the poses.
    _misfit_remedy = "Use the images at the size for which the cameras were made."

    def _scenes(self) -> Iterable[Scene]:
        raise NotImplementedError

    def _table(self) -> Any:
        return _Links(self._scenes())

    def _depth_reader(self, path: str) -> Reader:
        return read_nearness

    def _intrinsics_for(self, row: Row, size: Size) -> Array:
        """K for the frame's image, now that its size is known."""
        check_intrinsics(self._path(row["image"]), matrix := np.array(row["K"]), size, self._misfit_remedy)
        return matrix

    def _frame(self, row: Row, size: Size, request: Request) -> Frame:
        lens = Lens(row["lens"][0], tuple(row["lens"][1])) if row.get("lens") else None
        camera = Camera(self._intrinsics_for(row, size), np.array([*row["pose"], (0, 0, 0, 1)], np.float64), lens)
        if row["depth"] is None:
            return Frame(camera, size)
        return Frame(camera, size, partial(self._nearness, row, size, request), self._depth_scale)

    def _nearness(self, row: Row, size: Size, request: Request) -> Plane:
        plane = request.store._plane(self._depth_reader(row["depth"]), path := self._path(row["depth"]))
        check_not_turned(path, (plane.shape[1], plane.shape[0]), size, "Try the other `exif`, or turn the depth maps.")
        return plane

    def _truth(self, row: Row, frame1: Frame, frame2: Frame) -> Truth:
        return Depth(frame1, frame2)

    def _pair(self, row: Row, view1: View, view2: View, request: Request) -> Pair:
        views, frames = [], []
        for entry, view in zip(row["frames"], (view1, view2), strict=True):
            frame = self._frame(entry, view.size, request)
            if request.pinhole and frame.camera.lens is not None:
                view, frame = view.warped(Warp.bent(frame.camera.lens.inverse())).as_original(), frame.undistorted()
            views.append(view)
            frames.append(frame)
        return Pair(views[0], views[1], self._truth(row, *frames))
