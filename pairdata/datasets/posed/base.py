"""The base for datasets whose frames have poses: a table of frames, and pairs of indices into it."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ...errors import DataError, SizeError, StrPath, reading, warn
from ...io.cache.disk import Cache
from ...io.cache.reader_names import reader_name
from ...io.maps.depth import read_depth
from ...io.maps.masks import read_mask
from ...io.maps.sizes import check_not_turned
from ...io.storage.access import storage_of
from ...io.storage.folder import Folder
from ...io.storage.paths import absolute, joined
from ...io.store import MapFile, Store
from ...transforms.core.arguments import IntensityRange, interval, whole_number
from ...transforms.core.arrays import Array, Size
from ...transforms.geometry.camera import Camera, project_points
from ...transforms.geometry.lens import Lens
from ...transforms.geometry.matrices import Matrix, invert, resizing, scaling
from ...transforms.geometry.warp import Warp
from ...transforms.rendering.view import View
from ...truth.frame import Frame
from ...truth.labels import key_of
from ...truth.matches import ListedMatches
from ...truth.pair import Pair
from ...truth.views import PosedViews
from ..base import Request, overrides, view_of
from ..listed.base import ListedPairs
from ..listed.rows import Rows, path_and_reader
from ..meta import ignoring
from ..pairs import Provenance
from ..scenes.checks import check_intrinsics
from ..scenes.frame import PosedFrame, files_of, standardised
from ..scenes.frame_table import FrameTable
from ..scenes.scene import Scene, SceneTable, checked_edges, checked_overlaps
from ..splitting import SplitUnits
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
        levels: IntensityRange = None,
        overlap: tuple[float, float] = (0.3, 1.0),
        pairs_per_frame: int = 10,
        cache: Cache | StrPath | None = None,
    ) -> None:
        self._pairing = interval("overlap", overlap, 0, 1), whole_number("pairs_per_frame", pairs_per_frame, 1)
        self._pairs_cache = cache if cache is None or isinstance(cache, Cache) else Cache(cache)
        super().__init__(root, exif=exif, levels=levels)

    def list_scenes(self, folder: Folder) -> Iterable[Scene | tuple[Sequence[PosedFrame], Any]]:
        """Yield each `Scene`, or a tuple of its frames and its pairs: (M, 2) indices, or None to have them found."""
        raise NotImplementedError(f"{type(self).__name__} must define list_scenes(folder)")

    def list_pairs(self, folder: Folder) -> Iterable[dict[str, Any]]:
        return ()

    def calibrated_size(self, intrinsics: np.ndarray, size: tuple[int, int]) -> tuple[int, int] | None:
        """Return the size for which a K was made, given that of its picture; K is then scaled to the picture.

        Return (1, 1) if K is normalised by the image's width and height. `corner_origin` is then ignored. With None,
        the default, K is taken as it is unless it cannot fit.
        """
        return None

    def shared_points(self, first: int, second: int) -> np.ndarray:
        """For frames with no depth, numbered through all scenes: return the (N, 3) world points that both see.

        Without this, such frames have their cameras as their only truth.
        """
        raise NotImplementedError(f"{type(self).__name__} has no shared points")

    def _list(self, folder: Folder) -> Rows | SceneTable:
        table = SceneTable.of(self._checked_scenes(folder))
        return table if table.npairs else super()._list(folder)

    def _checked_scenes(self, folder: Folder) -> Iterator[Scene]:
        """Yield the scenes with their edges, less those to frames that cannot be used."""
        frame_count, without_pose, missing = 0, list[str](), list[str]()
        for given in self.list_scenes(folder):
            scene = given if isinstance(given, Scene) else Scene(*given)
            frames = list(map(standardised, scene.frames))
            is_usable = np.zeros(len(frames), bool)
            for number, frame in enumerate(frames):
                if frame.pose is None:
                    without_pose.append(frame.image)
                elif self.skips_missing and (absent := [name for name in files_of(frame) if not folder.kind(name)]):
                    missing.append(absent[0])
                else:
                    is_usable[number] = True
            frame_count += len(frames)
            yield Scene(FrameTable.of(frames), *self._edges(scene, frames, is_usable), scene.is_ordered)

        if frame_count and len(without_pose) + len(missing) == frame_count:
            lack = f"all its files, such as {missing[0]}" if missing else f"a pose, such as {without_pose[0]}"
            raise DataError(f"none of the {frame_count} frames has {lack}")
        for names, cause in ((without_pose, "have no pose"), (missing, "are listed, but lack a file,")):
            if names:
                warn(f"{len(names)} frames {cause} and are left out, such as {names[0]}")

    def _edges(self, scene: Scene, frames: list[PosedFrame], is_usable: Array) -> tuple[Array, Array | None]:
        """Return the edges between usable frames, and their overlaps if those are known."""
        if scene.edges is None:
            numbers = np.flatnonzero(is_usable).astype(np.int32)
            if len(numbers) < 2:
                return np.zeros((0, 2), np.int32), None
            found, shares = self._pairs_by_overlap([frames[number] for number in numbers])
            return numbers[found], shares
        edges = checked_edges(scene.edges, len(frames))
        overlaps = checked_overlaps(scene.overlaps, len(edges))
        if is_usable.all():
            return edges, overlaps
        is_kept = is_usable[edges].all(axis=1)
        return edges[is_kept], None if overlaps is None else overlaps[is_kept]

    def _pairs_by_overlap(self, frames: list[PosedFrame]) -> tuple[Array, Array]:
        def measure() -> Array:
            edges, overlaps = pairs_by_overlap(map(self.open_frame, frames), *self._pairing)
            return np.column_stack([edges, overlaps.view(np.int32)]).reshape(1, -1)

        names = [reader_name(vars(frame)) for frame in frames]
        if self._pairs_cache is None or None in names:
            rows = measure().reshape(-1, 3)
        else:
            facts: list[Any] = [(type(self).__name__, self._pairing, self.exif)]
            for path in (self._path(name) for frame in frames for name in files_of(frame)):
                with reading(path):
                    facts.append(storage_of(path).stamp(path))
            kind = f"pairs with overlaps {hashlib.blake2b(ascii((facts, names)).encode()).hexdigest()}"
            rows = self._pairs_cache.map_plane(self._path(frames[0].image), kind, measure)[:].reshape(-1, 3)
        return rows[:, :2], rows[:, 2].copy().view(np.float32)

    @property
    def _is_posed(self) -> bool:
        """Whether the pairs come from `list_scenes`, and not from `list_pairs`."""
        return isinstance(self._listing, SceneTable)

    def split_units(self, indices: Array) -> SplitUnits:
        if not self._is_posed:
            return super().split_units(indices)
        top = absolute(self.root)
        return self.scene_table.split_units(indices, lambda name: absolute(joined(top, name)))

    def provenance(self, i: int) -> Provenance:
        if not self._is_posed:
            return super().provenance(i)
        files = {}
        for view, number in enumerate(self.scene_table.edges[i].tolist()):
            frame = self.scene_table.frames[number]
            files[key_of("image", view)] = self._stored_file(frame.image)
            if frame.depth is not None:
                files[key_of("depth", view)] = self._stored_file(frame.depth)
        return Provenance(self, i, files)

    def frames_beside(self, i: int, step: int) -> list[PosedFrame | None]:
        """Return the frames that are `step` further on than those of pair `i`, with None past a scene's end."""
        if not self._is_posed:
            return [None, None]
        return [self.scene_table.beside(number, step) for number in self.scene_table.edges[i].tolist()]

    def describe_pair(self, i: int, request: Request) -> Pair:
        if not self._is_posed:
            return super().describe_pair(i, request)
        numbers = self.scene_table.edges[i].tolist()
        frames = [self.scene_table.frames[number] for number in numbers]
        images = self._views_of_pair(i, [frame.image for frame in frames], request)
        pair = self._posed_views(frames, images, request).pair(0, 1)
        if frames[0].depth is None and overrides(self, PosedPairs, "shared_points"):
            return replace(pair, truth=_projected(self.shared_points(*numbers), pair.frames or ()))
        return pair

    def describe_frames(self, numbers: Sequence[int], request: Request) -> PosedViews:
        """Return views of the frames with those numbers in `scene_table`, with no pixel read yet."""
        frames = [self.scene_table.frames[number] for number in numbers]
        if self._has_own_images():
            images = [view_of(self, int(self._image_numbers[number]), request) for number in numbers]
        else:
            images = [self._view_of_file(frame.image, request.store) for frame in frames]
        return self._posed_views(frames, images, request)

    def _posed_views(self, listed: list[PosedFrame], images: list[View], request: Request) -> PosedViews:
        views, frames = [], []
        for entry, view in zip(listed, images, strict=True):
            frame = self._opened(entry, view.size, request.store)
            if entry.mask is not None:
                name, reader = path_and_reader(entry.mask, read_mask)
                reader = partial(read_resized_mask, reader, view.size)
                view = ignoring(view, MapFile(self._path(name), "mask", reader, request.store, "its image", view.size))
            if request.pinhole and frame.camera.lens is not None:
                view, frame = view.warped(Warp.deformed(frame.camera.lens.inverse())).as_original(), frame.undistorted()
            views.append(view)
            frames.append(frame)
        return PosedViews(tuple(views), tuple(frames))

    def open_frame(self, frame: PosedFrame) -> Frame:
        """Return the camera and depth of one of the dataset's frames. The header of its image is read for the size."""
        return self._opened(frame, self._view_of_file(frame.image, Store()).size, Store())

    def _opened(self, frame: PosedFrame, size: Size, store: Store) -> Frame:
        path = self._path(frame.image)
        if frame.size is not None and tuple(frame.size) != size:
            sizes = f"{size[0]} x {size[1]}, but its camera is for {frame.size[0]} x {frame.size[1]}"
            raise SizeError(f"{path}: the image is {sizes}", tuple(frame.size), size)
        if frame.size is not None and frame.intrinsics_size is None:
            intrinsics = frame.intrinsics
        else:
            intrinsics = self._fitted(frame.intrinsics, size, path, frame.intrinsics_size)
        lens = None if frame.lens is None else Lens.of(frame.lens[0], intrinsics, frame.lens[1])
        camera = Camera(intrinsics, frame.pose, lens)
        if frame.depth is None:
            return Frame(camera, size)

        name, reader = path_and_reader(frame.depth, read_depth)
        samples, remedy = ((), "") if frame.is_depth_resized else ((1,), self._misfit_remedy)
        depth = MapFile(self._path(name), "depth", reader, store, "its image", size, samples, remedy)
        depth_from_image = None
        if frame.depth_intrinsics is not None:
            own = self._fitted(frame.depth_intrinsics, (depth.shape[1], depth.shape[0]), depth.path)
            depth_from_image = own @ invert(intrinsics)
        if frame.max_depth is not None or frame.is_distance:
            optics = (intrinsics, frame.lens, size, depth_from_image) if frame.is_distance else None
            farthest = np.inf if frame.max_depth is None else frame.max_depth * frame.depth_scale
            depth = replace(depth, reader=partial(read_z, reader, farthest, optics))
        return Frame(camera, size, depth, frame.depth_scale, depth_from_image)

    def _fitted(self, intrinsics: Any, size: Size, path: str, made_for: Size | None = None) -> Matrix:
        matrix = np.array(intrinsics)
        with reading(path):
            made_for = self.calibrated_size(matrix, size) if made_for is None else (made_for[0], made_for[1])
        if made_for is None:
            check_intrinsics(path, matrix, size, self._misfit_remedy)
            return matrix
        if made_for == (
            1,
            1,
        ):  # Normalised coordinates count from the image's corner, not from its first pixel's centre.
            return scaling(*size, 0.5, 0.5) @ matrix
        check_not_turned(
            path, size, made_for, "Try the other `exif`, or check that intrinsics_size is (width, height)."
        )
        return resizing(made_for, size) @ matrix


def _projected(points: Any, frames: Iterable[Frame]) -> ListedMatches:
    """Return the matches of (N, 3) world points that two frames both see."""
    x, y, z = np.asarray(points, np.float64).T
    seen = [frame.camera.pixels(*project_points(frame.camera.camera_from_world, x, y, z)[:2]) for frame in frames]
    matches: np.ndarray = np.array(seen).transpose(2, 0, 1)
    return ListedMatches(matches[np.isfinite(matches).all(axis=(1, 2))])
