"""Posed pairs from single photographs."""

import math
import os
from collections.abc import Iterable
from functools import partial
from typing import Any, Literal, get_args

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
from ..interfaces import ImageSource
from ..summary import Contents
from .pairs import SyntheticPairDataset
from .reliefs import NO_LAYERS, made_up_layers, made_up_relief, read_relief

DepthMapKind = Literal["inverse", "relative", "z"]

_DEPTH_ENDINGS = ".png", ".npy", ".npz", ".pfm", ".exr", ".tif", ".tiff", ".h5"


def _depth_path(path: Any) -> str:
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"depths must be paths of files, got a {type(path).__name__}")
    return os.path.expanduser(path)


class ParallaxPairs(SyntheticPairDataset):
    """Posed pairs with parallax and occlusion, made by rendering each photograph from a second camera.

    It is worth using with a depth map for each photograph, such as a monocular network's estimate. Without depth maps,
    the geometry is random and unrelated to the picture, and makes poor training data. The second camera is drawn anew
    for each sample.

    Args:
        images: A dataset of images, or a folder, which is searched with its subfolders.
        depths: A folder of depth maps that have the images' names, or a list with one path for each image, in the
            images' order. A map may have any resolution. With None, each sample gets a random hilly surface with
            slanted planes in front of it.
        depth: What the depth maps hold. 'inverse' is inverse depth of unknown scale and shift, as most monocular
            networks give. 'relative' is depth of unknown scale and shift that grows with distance, as Marigold gives.
            'z' is true depth with 0 where it is unknown, and the sample's depth and pose are then in the maps' unit.
        baseline: The distance between the cameras, as a fraction of the nearest depth. It is a range `(low, high)` or
            one number, of at most 0.5.
        turn: The largest rotation of the second camera, in degrees, up to 45.
        focal: The focal length, as a multiple of the image's longer side. It is a range `(low, high)` or one number,
            from 0.3 to 10.

    Example:
        >>> import numpy as np
        >>> from pairdata import DemoImages, ParallaxPairs
        >>> np.save("floor.npy", np.linspace(0, 1, 48)[:, None] * np.ones(64))  # Inverse depth grows downwards.
        >>> pairs = ParallaxPairs(DemoImages(1), depths=["floor.npy"])
        >>> img1, img2, meta = pairs.get_pair(0, "K1 T_1to2")
        >>> meta["K1"].shape, meta["T_1to2"].shape
        ((3, 3), (4, 4))
    """

    def __init__(
        self,
        images: ImageSource | StrPath,
        depths: Iterable[StrPath] | StrPath | None = None,
        *,
        depth: DepthMapKind = "inverse",
        baseline: tuple[float, float] | float = (0.06, 0.2),
        turn: float = 10,
        focal: tuple[float, float] | float = (0.7, 1.3),
    ) -> None:
        super().__init__(ImgFolder(images, recursive=True) if isinstance(images, str | os.PathLike) else images)
        self._kind = check.one_of("depth", depth, get_args(DepthMapKind))
        if depths is None and depth != "inverse":
            raise ValueError(f"depth={depth!r} would have no effect, since there are no depths. Pass depths too.")
        self._baseline = check.fixed_or_interval("baseline", baseline, 0, 0.5)
        self._turn = check.number("turn", turn, 0, 45)
        self._focal = check.fixed_or_interval("focal", focal, 0.3, 10)
        if isinstance(depths, str | os.PathLike):
            depths = self._matched(depths)
        self._depths = None if depths is None else Names(map(_depth_path, depths))
        if self._depths is not None and len(self._depths) != self.nimg:
            raise ValueError(f"images and depths must be as many, got {self.nimg} and {len(self._depths)}")

    def _matched(self, root: StrPath) -> Iterable[str]:
        """Yield for each image the path of the depth map in `root` that has the image's name."""
        folder = existing_folder(root, "depth maps, or a list of them")
        by_stem: dict[str, list[str]] = {}
        for name in folder.files("", _DEPTH_ENDINGS, recursive=True):
            by_stem.setdefault(os.path.splitext(name)[0], []).append(name)
        for image in map(self.name_image, range(self.nimg)):
            found = by_stem.get(image) or by_stem.get(os.path.splitext(image)[0], [])
            if len(found) != 1:
                if found:
                    cause = f"{' and '.join(found)} both fit"
                else:
                    cause = f"no file ({' '.join(_DEPTH_ENDINGS)}) has the name of"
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
        kind = "made-up depth" if self._depths is None else "depth, seen by a made-up camera"
        return Contents(notes, {kind: self.npairs})

    def _relief(self, path: str, size: Size, request: Request) -> Array:
        """Return the inverse depth of one image. The unknown shift of a relative map is drawn at random."""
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
        """Draw both cameras, for a scene with that `nearest` depth and that `usual` depth."""
        focal = log_uniform(rng, *self._focal) * max(size)
        intrinsics = np.array([[focal, 0, (size[0] - 1) / 2], [0, focal, (size[1] - 1) / 2], [0, 0, 1]])
        # Mostly sideways, since moving along the axis gives little parallax in the middle of the picture.
        angle, forward = rng.uniform(0, math.tau), rng.uniform(-0.6, 0.6)
        centre = np.array([math.cos(angle), math.sin(angle), forward]) / math.hypot(1, forward)
        centre *= rng.uniform(*self._baseline) * nearest
        # The camera turns back towards the middle of the scene, so that the images overlap, and a little at random.
        most = math.radians(self._turn)
        turn = np.array([-centre[1], centre[0], 0]) / usual + rng.uniform(-1, 1, 3) * (0.3, 0.3, 0.7) * most
        motion = np.eye(4)
        motion[:3, :3] = cv2.Rodrigues(turn * min(1, most / (np.linalg.norm(turn) + 1e-12)))[0]
        motion[:3, 3] = -motion[:3, :3] @ centre
        return Camera(intrinsics, np.eye(4)), Camera(intrinsics, motion)
