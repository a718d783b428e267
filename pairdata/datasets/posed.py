"""The base for datasets whose frames have poses: a table of frames, and pairs of indices into it."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from ..errors import DataError, SizeError, reading
from ..io.fit import check_not_turned
from ..io.listing import Folder
from ..io.maps import read_depth
from ..io.store import MapFile, Store
from ..transforms.basics.arguments import number
from ..transforms.basics.types import Array, Size
from ..transforms.geometry.camera import Camera, project_points
from ..transforms.geometry.lens import Lens, check_lens
from ..transforms.geometry.matrices import Matrix, invert, resizing, scaling
from ..transforms.geometry.warp import Warp
from ..transforms.rendering.view import View
from ..truth.depth import Depth
from ..truth.frame import Frame
from ..truth.matches import Matches
from ..truth.pair import Pair
from .base import Request
from .cameras import check_intrinsics, checked_intrinsics, checked_pose, has_pose
from .listed import ListedPairs
from .rows import Row, Rows, path_and_reader

_HALF_PIXEL = np.array([[0, 0, 0.5], [0, 0, 0.5], [0, 0, 0]])


@dataclass(frozen=True)
class PosedFrame:
    """One image with its camera. Axes are x right, y down and z forward.

    Args:
        image: a name in the dataset's folder.
        depth: a name, (name, reader) or None. The map holds z at any resolution, and 0 where unknown.
        intrinsics: K, (3, 3), with pixel centres at integers unless `corner_origin` puts their corners there.
        pose: (4, 4) or (3, 4), camera from world unless `to_world`. With NaN, or None, the frame is left out.
        scene: frames of one scene stay on one side of a split.
        depth_scale: units of the depth map per unit of the poses.
        depth_intrinsics: the depth map's own K, if it is not a resized image.
        lens: the name of a COLMAP camera model, and its parameters after the focal lengths and the centre.
        size: the (width, height) that the image must have, if the camera says.
        is_depth_resized: whether the depth map may have another size than the image.
    """

    image: str
    depth: Any
    intrinsics: Any
    pose: Any
    scene: str = ""
    _: KW_ONLY
    to_world: bool = False
    corner_origin: bool = False
    depth_scale: float = 1
    depth_intrinsics: Any = None
    lens: tuple[str, Sequence[float]] | None = None
    size: tuple[int, int] | None = None
    is_depth_resized: bool = True

    @property
    def has_pose(self) -> bool:
        """False for what trackers write when they are lost: NaN, inf, a marker, or one value for the whole rotation."""
        return self.pose is not None and has_pose(np.asarray(self.pose, np.float64))


Scene = tuple[Sequence[PosedFrame], Any]  # Its frames, and (M, 2) indices into them.


def frame_row(frame: PosedFrame) -> Row:
    """A frame as it is stored: checked, in one convention, and without what has its default."""
    if not frame.has_pose:
        return {"image": frame.image}
    pose = checked_pose(np.asarray(frame.pose, np.float64), frame.image)
    row = {
        "image": frame.image,
        "depth": frame.depth,
        "scene": frame.scene,
        "pose": (np.linalg.inv(pose) if frame.to_world else pose)[:3],
    }
    for key, matrix in (("K", frame.intrinsics), ("depth_K", frame.depth_intrinsics)):
        if key == "K" or matrix is not None:
            name = frame.image if key == "K" else path_and_reader(frame.depth, read_depth)[0]
            row[key] = checked_intrinsics(matrix, name) - frame.corner_origin * _HALF_PIXEL
    if frame.lens is not None:
        with reading(frame.image):
            check_lens(*frame.lens)
    number(f"the depth_scale of {frame.image}", frame.depth_scale, 1e-9)
    rare = "depth_scale", "lens", "size", "is_depth_resized"
    return row | {key: value for key in rare if (value := getattr(frame, key)) is not getattr(PosedFrame, key)}


def _checked_links(indices: Any) -> Array:
    pairs = np.asarray(indices if hasattr(indices, "__array__") else list(indices))
    if pairs.size and (pairs.dtype.kind not in "iuf" or pairs.shape[-1] != 2 or (pairs % 1).any()):
        raise TypeError(f"a scene's pairs must be (M, 2) whole numbers, got {pairs.dtype} {pairs.shape}")
    return pairs.astype(np.int32).reshape(-1, 2)


class _Links:
    """Rows of pairs, made on demand: there can be millions of pairs among far fewer frames."""

    def __init__(self, scenes: Iterable[Scene]) -> None:
        links, lost = [np.zeros((0, 2), np.int32)], list[str]()

        def rows() -> Iterable[Row]:
            count = 0
            for frames, indices in scenes:
                own = list(map(frame_row, frames))
                is_posed, pairs = np.array(["pose" in row for row in own], bool), _checked_links(indices)
                if pairs.size and not 0 <= pairs.min() <= pairs.max() < len(own):
                    raise IndexError(
                        f"a scene of {len(own)} frames has pairs with indices {pairs.min()} to {pairs.max()}"
                    )
                links.append((pairs if is_posed.all() else pairs[is_posed[pairs].all(axis=1)]) + count)
                lost.extend(row["image"] for row in own if "pose" not in row)
                count += len(own)
                yield from own

        self._frames, self._pairs = Rows(rows()), np.concatenate(links)
        if lost and len(lost) == len(self._frames):
            raise DataError(f"none of the {len(lost)} frames has a pose, such as {lost[0]}")
        if lost:
            warnings.warn(f"{len(lost)} frames have no pose and are left out, such as {lost[0]}", stacklevel=2)

    def __len__(self) -> int:
        return len(self._pairs)

    def __getitem__(self, i: int) -> Row:
        numbers = self._pairs[i].tolist()
        first, second = frames = [self._frames[number] for number in numbers]
        return {
            "img1": first["image"],
            "img2": second["image"],
            "scene": first["scene"],
            "frames": frames,
            "numbers": numbers,
        }


class PosedPairs(ListedPairs):
    """Base for pairs whose truth follows from depth and poses. A subclass implements `list_scenes`.

    If that gives no pair, those of `list_pairs` are used.
    """

    _misfit_remedy = "Use the images at the size for which the cameras were made."

    def list_scenes(self, folder: Folder) -> Iterable[tuple[Sequence[PosedFrame], Any]]:
        """Yield for each scene its frames, and its pairs as (M, 2) indices into them."""
        raise NotImplementedError(f"{type(self).__name__} must define list_scenes(folder)")

    def list_pairs(self, folder: Folder) -> Iterable[dict[str, Any]]:
        return ()

    def calibrated_size(self, intrinsics: np.ndarray, size: tuple[int, int]) -> tuple[int, int] | None:
        """Return the size for which a K was made, given that of its picture; K is then scaled to the picture.

        (1, 1) is for a K in shares of the sides. With None, the default, K is taken as it is unless it cannot fit.
        """
        return None

    def shared_points(self, first: int, second: int) -> np.ndarray:
        """For frames with no depth, numbered through all scenes: return the (N, 3) world points that both see."""
        raise NotImplementedError(f"{type(self).__name__}: frames need a depth, or shared_points(first, second)")

    def _table(self, folder: Folder) -> Any:
        return _Links(self.list_scenes(folder)) or super()._table(folder)

    def _fitted(self, intrinsics: Any, size: Size, path: str) -> Matrix:
        matrix = np.array(intrinsics)
        with reading(path):
            made_for = self.calibrated_size(matrix, size)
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
        intrinsics = np.array(row["K"]) if "size" in row else self._fitted(row["K"], size, path)
        lens = Lens.of(row["lens"][0], intrinsics, row["lens"][1]) if "lens" in row else None
        camera = Camera(intrinsics, np.array([*row["pose"], (0, 0, 0, 1)], np.float64), lens)
        if row["depth"] is None:
            return Frame(camera, size)
        name, reader = path_and_reader(row["depth"], read_depth)
        samples, remedy = ((), "") if row.get("is_depth_resized", True) else ((1,), self._misfit_remedy)
        depth = MapFile(self._path(name), "depth", reader, store, "its image", size, samples, remedy)
        depth_from_image = None
        if "depth_K" in row:
            depth_from_image = self._fitted(row["depth_K"], (depth.shape[1], depth.shape[0]), depth.path) @ invert(
                intrinsics
            )
        return Frame(camera, size, depth, row.get("depth_scale", 1), depth_from_image)

    def _pair(self, row: Row, view1: View, view2: View, request: Request) -> Pair:
        if "frames" not in row:
            return super()._pair(row, view1, view2, request)
        views, frames = [], []
        for entry, view in zip(row["frames"], (view1, view2), strict=True):
            frame = self._frame(entry, view.size, request.store)
            if request.pinhole and frame.camera.lens is not None:
                view, frame = view.warped(Warp.bent(frame.camera.lens.inverse())).as_original(), frame.undistorted()
            views.append(view)
            frames.append(frame)
        if frames[0].inverse_depth is not None:
            return Pair(views[0], views[1], Depth(*frames))
        x, y, z = np.asarray(self.shared_points(*row["numbers"]), np.float64).T
        seen = [frame.camera.pixels(*project_points(frame.camera.camera_from_world, x, y, z)[:2]) for frame in frames]
        matches: np.ndarray = np.array(seen).transpose(2, 0, 1)
        return Pair(views[0], views[1], Matches(matches[np.isfinite(matches).all(axis=(1, 2))], (frames[0], frames[1])))
