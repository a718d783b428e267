"""The base for datasets whose frames have poses: a table of frames, and pairs of indices into it."""

import os
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from tqdm import tqdm

from ...errors import DataError, SizeError, StrPath, reading
from ...io.cache.disk import Cache
from ...io.cache.reader_names import reader_name
from ...io.maps.depth import read_depth
from ...io.maps.masks import read_mask
from ...io.maps.sizes import check_not_turned
from ...io.notes import Notes
from ...io.storage.folder import Folder
from ...io.storage.listed_folder import ListedFolder
from ...io.storage.paths import absolute
from ...io.store import MapFile, Reader, Store
from ...transforms.core.arguments import interval, whole_number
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
from ..image_options import PairBands, PairLevels
from ..listed.base import ListedPairs
from ..listed.rows import Rows, path_and_reader
from ..meta import ignoring
from ..pairs import Provenance
from ..scenes.checks import check_intrinsics
from ..scenes.frame import PosedFrame
from ..scenes.saved import ReadScenes
from ..scenes.scene import Scene, SceneTable, named
from ..splitting import SplitUnits
from ..summary import Contents
from .checking import FoundPairs, SceneChecks, checked_scenes
from .conventions import add_notes_of_scenes
from .doubts import has_empty_depth, note_stretched_depth
from .lost import check_some_frame_is_left
from .maps import read_resized_mask, read_z
from .overlap import pairs_by_overlap
from .starting import SceneJob, cache_of_torchrun, in_threads, run_job

_QUIET_SECONDS = 0.2  # A start that is quicker than this shows no progress bar.


class PosedPairs(ListedPairs):
    """The base class for an adapter whose ground truth follows from depth maps and cameras.

    A subclass defines `list_scenes`. For many scenes, it defines `find_scenes` and `read_scene` instead. `overlap` and
    `pairs_per_frame` apply only to scenes that list no pairs of their own. If the scenes give no pair at all, the rows
    of `list_pairs` are used. For one scene of your own, `PosedFrames` needs no subclass.

    Args:
        root: As in `ListedPairs`.
        exif: As in `ListedPairs`.
        levels: As in `ListedPairs`.
        bands: As in `ListedPairs`.
        overlap: The range `(low, high)` of overlap that makes two frames a pair, as the fraction of frame 1 that
            frame 2 sees. It is measured on the depth maps, or estimated from the cameras if there are none.
        pairs_per_frame: The largest number of pairs that have the same frame as image 1. They are spread over the
            range of overlap.
        cache: A folder or a `Cache` that keeps the scenes and their pairs, so that a second start reads no frame. With
            None, nothing is kept from one run to the next.

    Attributes:
        layout: A description of the expected files, for the error that is raised if there are no pairs.
        skips_missing: Set this to leave out the frames whose files are missing, with one warning.
        readers: If `read_scene` gives a frame's file as `(name, reader)`, list that reader function here. The cache
            stores only the function's name, and looks the function up in this list.

    Example:
        >>> import numpy as np
        >>> from pairdata.extend import PosedFrame, PosedPairs, Scene, pose_from_quaternion, read_numbers
        >>> class MyScans(PosedPairs):
        ...     def list_scenes(self, folder):
        ...         K = np.array([[300, 0, 161.5], [0, 290, 117], [0, 0, 1]])
        ...         poses = pose_from_quaternion(read_numbers(folder.path("poses.txt")))
        ...         frames = [
        ...             PosedFrame(f"rgb/{k}.png", f"depth/{k}.png", K, pose, to_world=True, depth_scale=1000)
        ...             for k, pose in enumerate(poses)
        ...         ]
        ...         yield Scene(frames)
        >>> len(MyScans("rgbd"))  # Each of the three frames is paired with both others.
        6
    """

    layout = "the files that list_scenes looks for, with frames that overlap"
    skips_missing = False
    readers: Sequence[Reader] = ()
    _reads_lenses = False  # Whether the frames' lenses come from the dataset's files.
    _missing_remedies: Mapping[str, str] = {}  # What to do if no frame has its 'pose', 'image' or 'depth'.
    _misfit_remedy = "Use the images at the size for which the cameras were made."

    def __init__(
        self,
        root: StrPath,
        *,
        exif: bool = False,
        levels: PairLevels = None,
        bands: PairBands = None,
        overlap: tuple[float, float] = (0.3, 1.0),
        pairs_per_frame: int = 10,
        cache: Cache | StrPath | None = None,
    ) -> None:
        self._pairing = interval("overlap", overlap, 0, 1), whole_number("pairs_per_frame", pairs_per_frame, 1)
        if cache is None:
            self._scene_cache = cache_of_torchrun()
        else:
            self._scene_cache = cache if isinstance(cache, Cache) else Cache(cache)
        super().__init__(root, exif=exif, levels=levels, bands=bands)

    def list_scenes(self, folder: Folder) -> Iterable[Scene | tuple[Sequence[PosedFrame], Any]]:
        """List the scenes. By default, this calls `read_scene` for each name from `find_scenes`.

        Args:
            folder: The dataset's folder.

        Yields:
            Each `Scene`, or a tuple `(frames, pairs)`. `pairs` is (M, 2) indices into `frames`, or None to have the
            pairs found by their overlap.
        """
        for name in self.find_scenes(folder):
            yield from self.read_scene(folder, name)

    def find_scenes(self, folder: Folder) -> Iterable[str]:
        """Find the scenes, without reading them.

        Define this method and `read_scene` in place of `list_scenes`. Scenes are then read in parallel threads, and
        the `cache` keeps each whole scene, and not only its pairs.

        Args:
            folder: The dataset's folder.

        Returns:
            A name for each scene, such as that of the file that describes it.
        """
        raise NotImplementedError(f"{type(self).__name__} must define list_scenes(folder)")

    def read_scene(self, folder: Folder, name: str) -> Iterable[Scene]:
        """Read the scene that `find_scenes` has named. This may be called from several threads at once.

        Get the path of the scene's description from `folder.watched`, so that the cache notices when the file changes.
        If a frame names a reader function, list that function in the class attribute `readers`.

        Args:
            folder: The dataset's folder.
            name: One of the names from `find_scenes`.

        Returns:
            The scenes under that name, usually one. The method may be a generator.
        """
        raise NotImplementedError(f"{type(self).__name__} must define read_scene(folder, name)")

    def list_pairs(self, folder: Folder) -> Iterable[dict[str, Any]]:
        return ()

    def calibrated_size(self, intrinsics: np.ndarray, size: tuple[int, int]) -> tuple[int, int] | None:
        """Say which image size a K was calibrated for. Define this if the images may have been resized since.

        It is not called for the image of a frame that has a `size` or an `intrinsics_size`. It is also called for a
        frame's `depth_intrinsics`, with the size of the depth map.

        Args:
            intrinsics: The frame's K, (3, 3).
            size: The (width, height) of the image as it is read.

        Returns:
            The (width, height) that K was calibrated for, from which K is scaled to the image. (1, 1) means that K is
            normalised by width and height: leave the frame's `corner_origin` False in that case. With None, the
            default, K is used as it is, and refused if it does not seem to fit the image.
        """
        return None

    def shared_points(self, first: int, second: int) -> np.ndarray | None:
        """Give sparse ground truth for two frames that have no depth, such as points from structure from motion.

        Args:
            first: The index of the pair's first frame, counted through all the scenes in their order.
            second: The index of the pair's second frame.

        Returns:
            The (N, 3) points in world coordinates that both frames see. With None, or if a subclass does not define
            this method, the cameras are the pair's only ground truth.
        """
        raise NotImplementedError(f"{type(self).__name__} has no shared points")

    def _new_folder(self) -> ListedFolder:
        return ListedFolder(self.root, keeps_stamps=self._scene_cache is not None)

    def _list(self, folder: ListedFolder) -> Rows | SceneTable:
        with tqdm(desc="reading scenes", unit=" scenes", disable=None, leave=False, delay=_QUIET_SECONDS) as bar:
            table = SceneTable.of(self._checked_scenes(folder, bar))
        check_some_frame_is_left(table.frames, folder.notes, self._missing_remedies)
        return table if table.npairs else super()._list(folder)

    def _checked_scenes(self, folder: ListedFolder, bar: Any) -> Iterator[Scene]:
        run = partial(run_job, folder=folder, cache=self._scene_cache)
        find_pairs = partial(self._pairs_by_overlap, bar=bar)
        checks = SceneChecks(find_pairs, self.skips_missing, self._passed_names, self._reads_lenses)
        check = partial(checked_scenes, checks=checks)
        results: Iterator[ReadScenes]
        if overrides(self, PosedPairs, "list_scenes"):  # A user's `list_scenes` and readers may not be thread-safe.
            results = (run(self._job_for_scene(scene, check)) for scene in self.list_scenes(folder))
        else:
            key = self._cache_key()
            names = self._tops = list(self.find_scenes(folder))
            bar.total = len(names)
            results = in_threads(run, (self._job_for_name(name, key, check) for name in names))
        notes = Notes()
        for listed in results:
            notes.add_rows(listed.notes)
            folder.read_folders.update(listed.used_folders)
            bar.update()
            yield from listed.scenes
        add_notes_of_scenes(folder.notes, notes)

    def _cache_key(self) -> str | None:
        """Return a key for how scenes are read: the class, its code, the absolute root and the options."""
        options = {name: value for name, value in vars(self).items() if name not in ("_scene_cache", "_spec")}
        return reader_name([type(self), type(self).read_scene, absolute(self.root), options])

    def _job_for_name(self, name: str, key: str | None, check: Callable[..., ReadScenes]) -> SceneJob:
        return SceneJob(
            lambda own: check(map(named, self.read_scene(own, name)), own, name=name),
            key and f"{key} {name}",
            self.readers,
        )

    def _job_for_scene(self, given: Any, check: Callable[..., ReadScenes]) -> SceneJob:
        if isinstance(given, Scene):
            scene = named(given)
        elif isinstance(given, Sequence) and len(given) == 2 and not isinstance(given[0], PosedFrame):
            scene = Scene(*given)
        else:
            raise TypeError(f"list_scenes must yield a Scene, or a tuple of frames and pairs, got {given!r:.80}")
        key, readers = None, []
        if self._scene_cache is not None and scene.edges is None:  # Only the search for pairs is worth keeping.
            names = [reader_name(vars(frame)) for frame in scene.frames]
            options = type(self).__name__, absolute(self.root), self.root, self._pairing, self.exif, self.skips_missing
            key = None if None in names else ascii((options, scene.is_ordered, names))
            cells = (cell for frame in scene.frames for cell in (frame.depth, frame.mask))
            readers = list({id(cell[1]): cell[1] for cell in cells if isinstance(cell, tuple)}.values())
        return SceneJob(lambda own: check([scene], own), key, readers)

    def _pairs_by_overlap(self, frames: list[PosedFrame], notes: Notes, bar: Any) -> FoundPairs:
        without_depth = set()

        def opened(listed: PosedFrame) -> Frame:
            bar.set_postfix_str(os.path.basename(listed.image), refresh=False)
            bar.update(0)
            frame = self.open_frame(listed)
            note_stretched_depth(listed, frame, notes)
            if has_empty_depth(frame):
                without_depth.add(listed.image)
            return frame

        edges, overlaps = pairs_by_overlap(map(opened, frames), *self._pairing)
        return FoundPairs(edges, overlaps, "" if len(edges) else self._why_no_pairs(frames), without_depth)

    def _why_no_pairs(self, frames: list[PosedFrame]) -> str:
        """Return why a scene has no pairs, as words that can follow '3 scenes'."""
        hint = ", perhaps for a wrong depth unit," if any(frame.depth is not None for frame in frames) else ""
        return f"have no two frames whose overlap is within {self._pairing[0]}{hint}"

    def _used_folders(self) -> Iterable[str]:
        if not self.is_posed:
            return super()._used_folders()
        return self._read_folders

    def own_summary(self) -> Contents:
        contents = super().own_summary()
        if not self.is_posed:
            return contents
        frames, first = self.scene_table.frames, self.scene_table.edges[:, 0]
        with_depth = int(frames.have_depth()[first].sum())
        with_points = int((self._frames_with_points() & ~frames.have_depth())[first].sum())
        rest = len(first) - with_depth - with_points
        return contents._replace(
            truths={"depth and cameras": with_depth, "shared points": with_points, "cameras only": rest}
        )

    def _frames_with_points(self) -> Array:
        """Return for each frame whether its scene has shared points, by asking about one pair of each."""
        table = self.scene_table
        has_points = np.zeros(len(table.is_ordered), bool)
        if self.may_have_points():
            scenes, pairs = np.unique(table.scene_numbers(table.edges[:, 0]), return_index=True)
            has_points[scenes] = [self.shared_points(*edge) is not None for edge in table.edges[pairs].tolist()]
        return np.repeat(has_points, np.diff(table.starts))

    def may_have_points(self) -> bool:
        """Internal. Return whether the dataset defines `shared_points`."""
        return overrides(self, PosedPairs, "shared_points")

    @property
    def is_posed(self) -> bool:
        """Internal. Whether the pairs come from `list_scenes`, and not from `list_pairs`."""
        return isinstance(self._listing, SceneTable)

    def split_units(self, indices: Array) -> SplitUnits:
        if not self.is_posed:
            return super().split_units(indices)
        return self.scene_table.split_units(indices, self.identify_frame)

    def identify_frame(self, number: int) -> Hashable:
        """Internal. Return an identifier for the image of a frame, which is unique across datasets."""
        return absolute(self._path(self.scene_table.frames.images[number]))

    def scene_numbers(self, indices: Array) -> tuple[Array, list[str]]:
        frames = self.scene_table.frames if self.is_posed else None
        if frames is None or frames.has_unnamed_scene():
            return super().scene_numbers(indices)
        return frames.scene_numbers[self.scene_table.edges[:, 0][indices]], list(frames.scenes)

    def overlaps(self, indices: Array) -> Array | None:
        known = self.scene_table.overlaps if self.is_posed else None
        return None if known is None else known[indices]

    def provenance(self, i: int) -> Provenance:
        if not self.is_posed:
            return super().provenance(i)
        files = {}
        for view, number in enumerate(self.scene_table.edges[i].tolist()):
            frame = self.scene_table.frames[number]
            files[key_of("image", view)] = self._stored_file(frame.image)
            if frame.depth is not None:
                files[key_of("depth", view)] = self._stored_file(frame.depth)
        return Provenance(self, i, files)

    def frames_beside(self, i: int, step: int) -> list[PosedFrame | None]:
        """Internal. Return the frames `step` after those of pair `i`, with None past the end of a scene."""
        if not self.is_posed:
            return [None, None]
        return [self.scene_table.beside(number, step) for number in self.scene_table.edges[i].tolist()]

    def describe_pair(self, i: int, request: Request) -> Pair:
        if not self.is_posed:
            return super().describe_pair(i, request)
        numbers = self.scene_table.edges[i].tolist()
        frames = [self.scene_table.frames[number] for number in numbers]
        images = self._views_of_pair(i, [frame.image for frame in frames], request)
        pair = self._posed_views(frames, images, request).pair(0, 1)
        points = self.points_of_pair(i)
        return pair if points is None else replace(pair, truth=projected_points(points, pair.frames or ()))

    def points_of_pair(self, i: int) -> np.ndarray | None:
        """Internal. Return the world points that are the ground truth of pair `i`, or None if it has none."""
        if not self.may_have_points():
            return None
        first, second = self.scene_table.edges[i].tolist()
        return self.shared_points(first, second) if self.scene_table.frames[first].depth is None else None

    def frame_key(self, number: int) -> Hashable:
        """Internal. Return a key that two frames share only if they have the same files, readers and camera."""
        frames = self.scene_table.frames
        pose, place, _ = frames.records[number].item()
        files = frames.images[number], frames.depths[number], frames.masks[number]
        return id(self), files, pose.tobytes() + frames.settings[place].tobytes()

    def describe_frames(self, numbers: Sequence[int], request: Request) -> PosedViews:
        """Internal. Return views of the frames with these numbers in `scene_table`. No pixel is read yet."""
        frames = [self.scene_table.frames[number] for number in numbers]
        if self._has_own_images():
            images = [view_of(self, int(self._image_numbers[number]), request) for number in numbers]
        else:
            images = [self._view_of_file(frame.image, request.store, self._image_options()) for frame in frames]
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
                undistort = Warp.deformed(frame.camera.lens.inverse())
                view = view.warped(undistort).as_original()
                frame = frame.undistorted()
            views.append(view)
            frames.append(frame)
        return PosedViews(tuple(views), tuple(frames))

    def open_frame(self, frame: PosedFrame) -> Frame:
        """Internal. Return the camera and depth of a frame. The header of its image is read, to get the size."""
        return self._opened(frame, self._view_of_file(frame.image, Store(), self._image_options()).size, Store())

    def _opened(self, frame: PosedFrame, size: Size, store: Store) -> Frame:
        """Return a frame's camera and depth, for an image that has turned out to be of `size`."""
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
        samples: tuple[int, ...] = ()  # Any resolution is allowed.
        remedy = ""
        if not frame.is_depth_resized:
            samples, remedy = (1,), self._misfit_remedy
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
        """Return K in the pixels of an image of `size`. `made_for` is the size that K was calibrated for, if known."""
        matrix = np.array(intrinsics)
        if made_for is None:
            with reading(path):
                made_for = self.calibrated_size(matrix, size)
            # `corner_origin` has moved the principal point by half a pixel, which here is half the image.
            if made_for == (1, 1) and matrix[:2, 2].max() < 0.25:
                raise DataError(
                    f"{path}: the normalised principal point is near the image's corner. If the frame has "
                    "corner_origin=True, remove that: it does not apply to a normalised K."
                )
        else:
            made_for = made_for[0], made_for[1]
        if made_for is None:
            check_intrinsics(path, matrix, size, self._misfit_remedy)
            return matrix
        # Normalised coordinates count from the image's corner, not from the centre of its first pixel.
        if made_for == (1, 1):
            return scaling(*size, 0.5, 0.5) @ matrix
        check_not_turned(
            path, size, made_for, "Try the other `exif`, or check that intrinsics_size is (width, height)."
        )
        return resizing(made_for, size) @ matrix


def projected_points(points: Any, frames: Iterable[Frame]) -> ListedMatches:
    """Return the matches of (N, 3) world points that two frames both see."""
    x, y, z = np.asarray(points, np.float64).T
    seen = [frame.camera.pixels(*project_points(frame.camera.camera_from_world, x, y, z)[:2]) for frame in frames]
    matches: np.ndarray = np.array(seen).transpose(2, 0, 1)
    return ListedMatches(matches[np.isfinite(matches).all(axis=(1, 2))])
