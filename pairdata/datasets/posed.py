"""The base of datasets whose frames have poses: a table of frames, and pairs of indices into it."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np

from ..errors import DataError
from ..files.maps import read_nearness
from ..files.store import Reader
from ..pair import Pair
from ..transforms.matrices import Array, Size
from ..transforms.view import View
from ..transforms.warp import Warp
from ..truth.base import Truth
from ..truth.camera import Camera, Lens
from ..truth.depth import Depth, Frame
from .base import Request
from .listed import ListedPairs, Row, Rows

Scene = tuple[list[Row], Any]  # Its frames, and (M, 2) indices into them.


def frame_row(image: str, depth: str | None, intrinsics: Any, camera_from_world: Any, scene: str, **more: Any) -> Row:
    """One frame. `intrinsics` put pixel centres at integers. `more` may hold a `lens`: a model and parameters."""
    matrix, pose = np.asarray(intrinsics, np.float64), np.asarray(camera_from_world, np.float64)
    if (
        matrix.shape != (3, 3)
        or not (np.isfinite(matrix).all() and matrix[0, 0] > 0 and matrix[1, 1] > 0)
        or matrix[2, :2].any()
    ):
        raise DataError(f"{image}: its intrinsics must be [[fx, 0, cx], [0, fy, cy], [0, 0, 1]], got {matrix.tolist()}")
    rigid = pose.shape in ((3, 4), (4, 4)) and np.isfinite(pose).all() and not pose[3:, :3].any()
    if not rigid or np.abs(pose[:3, :3] @ pose[:3, :3].T - np.eye(3)).max() > 1e-2:
        raise DataError(f"{image}: its pose must be a rotation and a translation, as [R | t], got {pose.tolist()}")
    return {"image": image, "depth": depth, "K": matrix.tolist(), "pose": pose[:3].tolist(), "scene": scene, **more}


def centred(intrinsics: Any) -> Array:
    """Convert a K that puts pixel corners at integers."""
    return np.asarray(intrinsics, np.float64) - [[0, 0, 0.5], [0, 0, 0.5], [0, 0, 0]]


class _Links:
    """Rows of pairs, made on demand: there can be millions of pairs among far fewer frames."""

    def __init__(self, scenes: Iterable[Scene]) -> None:
        links = [np.zeros((0, 2), np.int32)]

        def frames() -> Iterable[Row]:
            count = 0
            for rows, pairs in scenes:
                links.append(np.asarray(pairs, np.int32).reshape(-1, 2) + count)
                count += len(rows)
                yield from rows

        self._frames, self._pairs = Rows(frames()), np.concatenate(links)

    def __len__(self) -> int:
        return len(self._pairs)

    def __getitem__(self, i: int) -> Row:
        first, second = (self._frames[k] for k in self._pairs[i].tolist())
        return {"img1": first["image"], "img2": second["image"], "scene": first["scene"], "frames": (first, second)}


class PosedPairs(ListedPairs):
    _depth_scale = 1.0  # Units of the depth maps per unit of the poses.

    def _scenes(self) -> Iterable[Scene]:
        raise NotImplementedError

    def _table(self) -> Any:
        return _Links(self._scenes())

    def _depth_reader(self, path: str) -> Reader:
        return read_nearness

    def _frame(self, row: Row, size: Size, request: Request) -> Frame:
        lens = Lens(row["lens"][0], tuple(row["lens"][1])) if row.get("lens") else None
        camera = Camera(np.array(row["K"]), np.array([*row["pose"], (0, 0, 0, 1)], np.float64), lens)
        if row["depth"] is None:
            return Frame(camera, size)
        load = partial(request.store._plane, self._depth_reader(row["depth"]), self._path(row["depth"]))
        return Frame(camera, size, load, self._depth_scale)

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
