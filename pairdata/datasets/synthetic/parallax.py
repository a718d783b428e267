"""Posed pairs from single photographs."""

import math
import os
from collections.abc import Iterable
from functools import partial
from typing import Any

import cv2
import numpy as np

from ...errors import DataError, StrPath
from ...io.maps.sizes import check_not_turned
from ...io.notes import Notes
from ...io.storage.folder import Names, existing_folder
from ...transforms.core import arguments as check
from ...transforms.core.arrays import Array, Size
from ...transforms.core.randomness import Rng, log_uniform
from ...transforms.geometry.camera import Camera
from ...truth.pair import Pair
from ...truth.parallax import ReliefScene, pair_of
from ..base import Request, view_of
from ..images import ImgFolder
from ..summary import Contents
from .pairs import SyntheticPairDataset
from .reliefs import NO_LAYERS, made_up_layers, made_up_relief, read_relief

_DEPTH_ENDINGS = ".png", ".npy", ".npz", ".pfm", ".exr", ".tif", ".tiff", ".h5"


def _depth_path(path: Any) -> str:
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"depths must be paths of files, got a {type(path).__name__}")
    return os.path.expanduser(path)


class ParallaxPairs(SyntheticPairDataset):
    """Each photograph, and the same scene from a second place: posed pairs with parallax and occlusion.

    Args:
        images: a dataset of images, or their folder, with its subfolders.
        depths: a file for each image, in their order, or a folder of files with the images' names; at any resolution.
            With None, a scene is made up for each draw: a relief, with slanted layers before it.
        depth: what the files hold: 'inverse' depth of unknown scale and shift, as most monocular networks give;
            'relative' depth that grows with distance, as Marigold gives; or true 'z', with 0 where unknown.
            Depth and poses are then in the files' unit.
        baseline: the range of the distance between the cameras, as a share of the nearest depth; at most 0.5.
        turn: the second camera's largest rotation, in degrees; at most 45.
        focal: the range of the focal length, as a multiple of the longer side; from 0.3 to 10.
    """

    def __init__(
        self,
        images: Any,
        depths: Iterable[StrPath] | StrPath | None = None,
        *,
        depth: str = "inverse",
        baseline: tuple[float, float] | float = (0.06, 0.2),
        turn: float = 10,
        focal: tuple[float, float] | float = (0.7, 1.3),
    ) -> None:
        super().__init__(ImgFolder(images, recursive=True) if isinstance(images, str | os.PathLike) else images)
        self._kind = check.one_of("depth", depth, ("inverse", "relative", "z"))
        if depths is None and depth != "inverse":
            raise ValueError(f"depth={depth!r} would have no effect, since there are no depths")
        self._baseline = check.fixed_or_interval("baseline", baseline, 0, 0.5)
        self._turn, self._focal = check.number("turn", turn, 0, 45), check.fixed_or_interval("focal", focal, 0.3, 10)
        if isinstance(depths, str | os.PathLike):
            depths = self._matched(depths)
        self._depths = None if depths is None else Names(map(_depth_path, depths))
        if self._depths is not None and len(self._depths) != self.nimg:
            raise ValueError(f"images and depths must be as many, got {self.nimg} and {len(self._depths)}")

    def _matched(self, root: StrPath) -> Iterable[str]:
        folder, by_stem = existing_folder(root, "depth maps, or a list of them"), dict[str, list[str]]()
        for name in folder.files("", _DEPTH_ENDINGS, recursive=True):
            by_stem.setdefault(os.path.splitext(name)[0], []).append(name)
        for image in map(self.name_image, range(self.nimg)):
            if len(found := by_stem.get(image) or by_stem.get(os.path.splitext(image)[0], [])) != 1:
                none = f"no file ({' '.join(_DEPTH_ENDINGS)}) has the name of"
                cause = f"{' and '.join(found)} both fit" if found else none
                raise DataError(f"{folder.root}: {cause} the image {image}. Pass depths as a list to choose.")
            yield folder.path(found[0])

    def describe_pair(self, i: int, request: Request) -> Pair:
        view, rng = view_of(self, i, request), request.rng
        if self._depths is None:
            relief, layers, nearest = made_up_relief(view.size, rng), made_up_layers(view.size, rng), 1.0
        else:
            relief, layers = self._relief(self._depths[i], view.size, request), NO_LAYERS
            nearest = 1 / float(relief.max())
        own, other = self._cameras(view.size, nearest, 1 / float(relief.mean()), rng)
        return pair_of(view, ReliefScene(view.size, relief, layers, own, other))

    def own_summary(self) -> Contents:
        notes = Notes()
        if self._depths is not None:
            notes.convention("depth", self._kind, "passed" if "depth" in self._passed_names else "assumed")
        return Contents(
            notes, {"made-up depth" if self._depths is None else "depth, seen by a made-up camera": self.npairs}
        )

    def _relief(self, path: str, size: Size, request: Request) -> Array:
        is_relative = self._kind != "z"
        relief = request.store.map_plane(path, f"relief {is_relative}", partial(read_relief, path, is_relative))[:]
        check_not_turned(path, (relief.shape[1], relief.shape[0]), size, "Try the other `exif`, or turn the maps.")
        if not is_relative:
            return relief
        farthest = np.float32(request.rng.uniform(0.05, 0.4))  # The map's unknown shift.
        if self._kind == "relative":  # Depth runs from 1 to 1 / farthest.
            return 1 / (1 + (1 / farthest - 1) * relief)
        return farthest + (1 - farthest) * relief

    def _cameras(self, size: Size, nearest: float, usual: float, rng: Rng) -> tuple[Camera, Camera]:
        focal = log_uniform(rng, *self._focal) * max(size)
        intrinsics = np.array([[focal, 0, (size[0] - 1) / 2], [0, focal, (size[1] - 1) / 2], [0, 0, 1]])
        # Mostly sideways, since moving along the axis gives little parallax in the middle of the picture.
        angle, forward = rng.uniform(0, math.tau), rng.uniform(-0.6, 0.6)
        centre = np.array([math.cos(angle), math.sin(angle), forward]) / math.hypot(1, forward)
        centre *= rng.uniform(*self._baseline) * nearest
        # It turns back towards the middle of the scene, and a little at random, so that the pictures overlap.
        most = math.radians(self._turn)
        turn = np.array([-centre[1], centre[0], 0]) / usual + rng.uniform(-1, 1, 3) * (0.3, 0.3, 0.7) * most
        motion = np.eye(4)
        motion[:3, :3] = cv2.Rodrigues(turn * min(1, most / (np.linalg.norm(turn) + 1e-12)))[0]
        motion[:3, 3] = -motion[:3, :3] @ centre
        return Camera(intrinsics, np.eye(4)), Camera(intrinsics, motion)
