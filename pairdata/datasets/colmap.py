"""COLMAP reconstructions."""

import glob
import os
import re
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..errors import DataError, SizeError, StrPath
from ..files.colmap import read_model
from ..transforms.arguments import whole_number
from ..transforms.matrices import Array, Size
from ..transforms.pixels import Levels
from ..truth.base import Truth
from ..truth.camera import moved
from ..truth.depth import Depth, Frame
from ..truth.matches import Matches
from .listed import Row, parts
from .posed import PosedPairs, Scene, centred, frame_row


class Colmap(PosedPairs):
    """Pairs of a COLMAP model's images that share at least `min_shared` points. Needs pycolmap.

    Truth is dense where the workspace has depth maps, and otherwise the projections of the shared points.
    `model` and `images` name those folders, if they are not sparse/ (or the largest of sparse/0/, sparse/1/ and so on)
    and images/.
    """

    _expected = "images/, and sparse/ or sparse/0/ with cameras, images and points3D as .bin or .txt, that share points"

    def __init__(
        self,
        root: StrPath,
        min_shared: int = 15,
        *,
        model: StrPath | None = None,
        images: StrPath | None = None,
        exif: bool = False,
        levels: Levels = None,
    ) -> None:
        self._min_shared = whole_number("min_shared", min_shared, 1)
        self._model, self._images = (None if path is None else os.fspath(path) for path in (model, images))
        super().__init__(root, exif=exif, levels=levels)

    def _folders(self) -> list[str]:
        """The workspace's models. A dense workspace comes first: only its cameras fit its depth maps."""
        if self._model is not None:
            return [self._model]
        for model in ("dense/sparse/", "dense/[0-9]*/sparse/", "sparse/", "sparse/[0-9]*/", ""):
            if found := self._find(f"{model}cameras.bin", f"{model}cameras.txt"):
                top = parts(found[0], model.count("/") + 1)[0]
                # Binary and text models may lie side by side.
                found = self._find(f"{glob.escape(top)}{model}cameras.*", depth=1)
                return sorted({parts(path, 1)[0] for path in found if path.endswith((".bin", ".txt"))})
        return []

    def _largest(self, folders: list[str]) -> tuple[str, Any]:
        models = ((folder, read_model(self._path(folder))) for folder in folders)
        folder, model = max(models, key=lambda entry: entry[1].num_reg_images())
        if others := [other for other in folders if other != folder]:
            warnings.warn(
                f"{self.root} has several models. The largest, {folder}, is read, and not {', '.join(others)}; "
                "pass model= to choose.",
                stacklevel=2,
            )
        return folder, model

    def _workspace(self, folder: str) -> str:
        """The folder that holds a model's images/ and stereo/, with a closing slash or empty."""
        top = re.sub(r"(^|(?<=/))sparse(/\d+)?/?$", "", folder)
        return top if self._model is None or os.path.isdir(self._path(f"{top}stereo")) else ""

    def _scenes(self) -> Iterator[Scene]:
        if not (folders := self._folders()):
            return
        folder, model = self._largest(folders)
        top = self._workspace(folder)
        images = sorted((image for image in model.images.values() if image.has_pose), key=lambda image: image.name)
        seen = [
            np.unique([point.point3D_id for point in image.get_observation_points2D()]).astype(np.int64)
            for image in images
        ]
        ids, self._seen = np.unique(np.concatenate([np.zeros(0, np.int64), *seen]), return_inverse=True)
        self._starts = np.cumsum([0, *map(len, seen)])
        if unknown := set(ids.tolist()) - set(model.point3D_ids()):
            raise DataError(f"{self._path(folder)}: points3D lacks point {min(unknown)}; is it truncated?")
        self._points = np.array([model.point3D(point).xyz for point in ids.tolist()]).reshape(-1, 3)

        frames = []
        for number, image in enumerate(images):
            camera, maps = image.camera, f"{top}stereo/depth_maps/{image.name}"
            if camera.model.name == "EQUIRECTANGULAR":
                raise DataError(f"{self._path(folder)}: {image.name} is a panorama, which no pinhole camera describes")
            lens = None if camera.model.name.endswith("PINHOLE") else (camera.model.name, camera.params.tolist())
            depth = self._present(depth=self._first(f"{maps}.geometric.bin", f"{maps}.photometric.bin")).get("depth")
            path, pose = f"{self._images or top + 'images'}/{image.name}", image.cam_from_world().matrix()
            more = {"lens": lens, "number": number, "size": (camera.width, camera.height)}
            frames.append(
                frame_row(path, depth, centred(camera.calibration_matrix()), pose, os.path.abspath(self.root), **more)
            )
        yield frames, np.concatenate([np.zeros((0, 2), int), *self._sharing()])

    def _seen_by(self, image: int) -> Array:
        return self._seen[self._starts[image] : self._starts[image + 1]]

    def _sharing(self) -> Iterator[Array]:
        """For each image, its pairs with the later ones. Only the tracks of its own points are visited."""
        count = len(self._starts) - 1
        tracks = np.repeat(np.arange(count), np.diff(self._starts))[np.argsort(self._seen, kind="stable")]
        lengths = np.bincount(self._seen)
        ends = np.cumsum(lengths)
        for image in range(count):
            own = self._seen_by(image)
            visited = np.repeat(ends[own] - np.cumsum(lengths[own]), lengths[own]) + np.arange(lengths[own].sum())
            others = np.flatnonzero(np.bincount(tracks[visited]) >= self._min_shared)
            others = others[others > image]
            yield np.stack([np.full_like(others, image), others], axis=1)

    def _intrinsics_for(self, row: Row, size: Size) -> Array:
        if tuple(row["size"]) != size:
            sizes = f"{size[0]} x {size[1]}, but its camera is for {row['size'][0]} x {row['size'][1]}"
            raise SizeError(f"{self._path(row['image'])}: the image is {sizes}", tuple(row["size"]), size)
        return np.array(row["K"])

    def _truth(self, row: Row, frame1: Frame, frame2: Frame) -> Truth:
        if frame1.load is not None:
            return Depth(frame1, frame2)
        seen1, seen2 = (self._seen_by(entry["number"]) for entry in row["frames"])
        x, y, z = self._points[np.intersect1d(seen1, seen2)].T
        cameras = frame1.camera, frame2.camera
        matches = np.array([camera.pixels(*moved(camera.camera_from_world, x, y, z)) for camera in cameras]).transpose(
            2, 0, 1
        )
        truth = Matches(matches[np.isfinite(matches).all(axis=(1, 2))])
        truth.frames = frame1, frame2
        return truth
