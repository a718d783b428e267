"""The base for datasets whose frames have poses: a table of frames, and pairs of indices into it."""

import hashlib
import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ...errors import SizeError, StrPath, reading
from ...io.cache.disk import Cache
from ...io.cache.reader_names import reader_name
from ...io.maps.depth import read_depth
from ...io.maps.masks import read_mask
from ...io.maps.sizes import check_not_turned
from ...io.storage.access import storage_of
from ...io.storage.folder import Folder
from ...io.storage.paths import absolute, joined
from ...io.store import MapFile, Store
from ...transforms.core.arguments import Tones, interval, whole_number
from ...transforms.core.arrays import Array, Size
from ...transforms.geometry.camera import Camera, project_points
from ...transforms.geometry.lens import Lens
from ...transforms.geometry.matrices import Matrix, invert, resizing, scaling
from ...transforms.geometry.warp import Warp
from ...transforms.rendering.view import View
from ...truth.depth import Depth
from ...truth.frame import Frame
from ...truth.matches import Matches
from ...truth.pair import Pair
from ..base import Request, overrides
from ..links import Links
from ..listed.base import ListedPairs
from ..listed.rows import Row, path_and_reader
from ..meta import ignoring
from ..splitting import Ties
from .checks import check_intrinsics
from .frame import PosedFrame
from .maps import read_resized_mask, read_z
from .overlap import pairs_by_overlap


class PosedPairs(ListedPairs):
    """Base for pairs whose truth follows from depth and poses. A subclass implements `list_scenes`.

    If that gives no pair, those of `list_pairs` are used. Set `skips_missing` to leave out, with one warning, the
    frames whose files are not there. For scenes that list no pairs:

    Args:
        overlap: the range for the share of frame 1 that frame 2 sees. It is measured on the depth maps, all of which
            are read for that. With no depth it is estimated from the cameras.
        pairs_per_frame: at most this many partners, spread over that range.
        cache: a folder or `Cache` that keeps the pairs found, so that a second start opens no depth map.
    """

    skips_missing = False
    _misfit_remedy = "Use the images at the size for which the cameras were made."

    def __init__(
        self,
        root: StrPath,
        *,
        exif: bool = False,
        levels: Tones = None,
        overlap: tuple[float, float] = (0.3, 1.0),
        pairs_per_frame: int = 10,
        cache: Cache | StrPath | None = None,
    ) -> None:
        self._pairing = interval("overlap", overlap, 0, 1), whole_number("pairs_per_frame", pairs_per_frame, 1)
        self._pairs_cache = cache if cache is None or isinstance(cache, Cache) else Cache(cache)
        super().__init__(root, exif=exif, levels=levels)

    def list_scenes(self, folder: Folder) -> Iterable[tuple[Sequence[PosedFrame], Any]]:
        """Yield for each scene its frames, and its pairs as (M, 2) indices into them, or None to have them found."""
        raise NotImplementedError(f"{type(self).__name__} must define list_scenes(folder)")

    def list_pairs(self, folder: Folder) -> Iterable[dict[str, Any]]:
        return ()

    def calibrated_size(self, intrinsics: np.ndarray, size: tuple[int, int]) -> tuple[int, int] | None:
        """Return the size for which a K was made, given that of its picture; K is then scaled to the picture.

        (1, 1) is for a K in shares of the sides, which needs no `corner_origin`. With None,
        the default, K is taken as it is unless it cannot fit.
        """
        return None

    def shared_points(self, first: int, second: int) -> np.ndarray:
        """For frames with no depth, numbered through all scenes: return the (N, 3) world points that both see.

        Without this, such frames have their cameras as their only truth.
        """
        raise NotImplementedError(f"{type(self).__name__} has no shared points")

    def ties(self, indices: Array) -> Ties:
        if isinstance(self._rows, Links):
            top = absolute(self.root)
            return self._rows.ties(indices, lambda name: absolute(joined(top, name)))
        return super().ties(indices)

    def _table(self, folder: Folder) -> Any:
        def missing_file(row: Row) -> str | None:
            return next((name for name in _files(row) if not folder.kind(name)), None) if self.skips_missing else None

        return Links(self.list_scenes(folder), missing_file, self._paired) or super()._table(folder)

    def _paired(self, rows: list[Row]) -> Array:
        def measure() -> Array:
            return np.array(pairs_by_overlap(map(self._lone_frame, rows), *self._pairing), np.int32).reshape(1, -1)

        facts = [(type(self).__name__, self._pairing, self.exif)]
        if self._pairs_cache is None or None in (names := [reader_name(row) for row in rows]):
            return measure().reshape(-1, 2)
        for path in (self._path(name) for row in rows for name in _files(row)):
            with reading(path):
                facts.append(storage_of(path).stamp(path))  # type: ignore[arg-type]
        kind = f"pairs {hashlib.blake2b(ascii((facts, names)).encode()).hexdigest()}"
        return self._pairs_cache.map_plane(self._path(rows[0]["image"]), kind, measure)[:].reshape(-1, 2)

    def _lone_frame(self, row: Row) -> Frame:
        size = Store().image_source(self._path(row["image"]), self._image_options()).view().size
        return self._frame(row, size, Store())

    def _fitted(self, intrinsics: Any, size: Size, path: str, made_for: Size | None = None) -> Matrix:
        matrix = np.array(intrinsics)
        with reading(path):
            made_for = self.calibrated_size(matrix, size) if made_for is None else (made_for[0], made_for[1])
        if made_for is None:
            check_intrinsics(path, matrix, size, self._misfit_remedy)
            return matrix
        if made_for == (1, 1):  # Shares count from the image's corner, not from its first pixel's centre.
            return scaling(*size, 0.5, 0.5) @ matrix
        check_not_turned(
            path, size, made_for, "Try the other `exif`, or check that intrinsics_size is (width, height)."
        )
        return resizing(made_for, size) @ matrix

    def _frame(self, row: Row, size: Size, store: Store) -> Frame:
        path = self._path(row["image"])
        if "size" in row and tuple(row["size"]) != size:
            sizes = f"{size[0]} x {size[1]}, but its camera is for {row['size'][0]} x {row['size'][1]}"
            raise SizeError(f"{path}: the image is {sizes}", tuple(row["size"]), size)
        made_for = row.get("intrinsics_size")
        is_exact = "size" in row and made_for is None
        intrinsics = np.array(row["K"]) if is_exact else self._fitted(row["K"], size, path, made_for)
        lens = Lens.of(row["lens"][0], intrinsics, row["lens"][1]) if "lens" in row else None
        camera = Camera(intrinsics, np.array([*row["pose"], (0, 0, 0, 1)], np.float64), lens)
        if row["depth"] is None:
            return Frame(camera, size)
        name, reader = path_and_reader(row["depth"], read_depth)
        samples, remedy = ((), "") if row.get("is_depth_resized", True) else ((1,), self._misfit_remedy)
        depth = MapFile(self._path(name), "depth", reader, store, "its image", size, samples, remedy)
        depth_from_image, scale = None, row.get("depth_scale", 1)
        if "depth_K" in row:
            own = self._fitted(row["depth_K"], (depth.shape[1], depth.shape[0]), depth.path)
            depth_from_image = own @ invert(intrinsics)
        if "max_depth" in row or row.get("is_distance"):
            optics = (intrinsics, row.get("lens"), size, depth_from_image) if row.get("is_distance") else None
            depth = replace(depth, reader=partial(read_z, reader, row.get("max_depth", np.inf) * scale, optics))
        return Frame(camera, size, depth, scale, depth_from_image)

    def _pair(self, row: Row, view1: View, view2: View, request: Request) -> Pair:
        if "frames" not in row:
            return super()._pair(row, view1, view2, request)
        views, frames = [], []
        for entry, view in zip(row["frames"], (view1, view2), strict=True):
            frame = self._frame(entry, view.size, request.store)
            if "mask" in entry:
                name, reader = path_and_reader(entry["mask"], read_mask)
                reader = partial(read_resized_mask, reader, view.size)
                view = ignoring(view, MapFile(self._path(name), "mask", reader, request.store, "its image", view.size))
            if request.pinhole and frame.camera.lens is not None:
                view, frame = view.warped(Warp.bent(frame.camera.lens.inverse())).as_original(), frame.undistorted()
            views.append(view)
            frames.append(frame)
        if frames[0].inverse_depth is not None or not overrides(self, PosedPairs, "shared_points"):
            return Pair(views[0], views[1], Depth(*frames))
        x, y, z = np.asarray(self.shared_points(*row["numbers"]), np.float64).T
        seen = [frame.camera.pixels(*project_points(frame.camera.camera_from_world, x, y, z)[:2]) for frame in frames]
        matches: np.ndarray = np.array(seen).transpose(2, 0, 1)
        return Pair(views[0], views[1], Matches(matches[np.isfinite(matches).all(axis=(1, 2))], (frames[0], frames[1])))


def _files(row: Row) -> list[str]:
    cells = (row.get(key) for key in ("image", "depth", "mask"))
    return [os.fspath(cell[0] if isinstance(cell, tuple) else cell) for cell in cells if cell is not None]
