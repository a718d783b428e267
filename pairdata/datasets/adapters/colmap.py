"""COLMAP reconstructions."""

import glob
import os
import re
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from ...extend import DataError, Folder, IntensityRange, PosedFrame, PosedPairs, Scene, StrPath, absolute, whole_number
from .colmap_model import read_model
from .names import parts
from .posed_layouts import StoredSizes, scaled


class Colmap(PosedPairs):
    """Pairs of a COLMAP model's images that share at least `min_shared` points. Needs pycolmap.

    Truth is dense where the workspace has depth maps, and otherwise the projections of the shared points.
    `model` and `images` name those folders, if they are not sparse/ (or the largest of sparse/0/, sparse/1/ and so on)
    and images/. With `images`, the cameras are scaled to reduced copies such as those in images_2/.
    """

    layout = "images/, and sparse/ or sparse/0/ with cameras, images and points3D as .bin or .txt, that share points"

    def __init__(
        self,
        root: StrPath,
        min_shared: int = 15,
        *,
        model: StrPath | None = None,
        images: StrPath | None = None,
        exif: bool = False,
        levels: IntensityRange = None,
    ) -> None:
        self._min_shared = whole_number("min_shared", min_shared, 1)
        self._model, self._images = (None if path is None else os.fspath(path) for path in (model, images))
        super().__init__(root, exif=exif, levels=levels)

    def _models(self, folder: Folder) -> list[str]:
        """The workspace's models. A dense workspace comes first: only its cameras fit its depth maps."""
        if self._model is not None:
            return [self._model]
        for model in ("dense/sparse/", "dense/[0-9]*/sparse/", "sparse/", "sparse/[0-9]*/", ""):
            if found := folder.find(f"{model}cameras.bin", f"{model}cameras.txt"):
                top = parts(found[0], model.count("/") + 1)[0]
                # Binary and text models may lie side by side.
                found = folder.find(f"{glob.escape(top)}{model}cameras.*", depth=1)
                return sorted({parts(path, 1)[0] for path in found if path.endswith((".bin", ".txt"))})
        return []

    def _largest(self, folder: Folder, names: list[str]) -> tuple[str, Any]:
        models = ((name, read_model(folder, name)) for name in names)
        name, model = max(models, key=lambda entry: entry[1].num_reg_images())
        if others := [other for other in names if other != name]:
            warnings.warn(
                f"{self!r} has several models. The largest, {name}, is read, and not {', '.join(others)}; "
                "pass model= to choose.",
                stacklevel=2,
            )
        return name, model

    def _workspace(self, folder: Folder, model: str) -> str:
        """The folder that holds a model's images/ and stereo/, with a closing slash or empty."""
        top = re.sub(r"(^|(?<=/))sparse(/\d+)?/?$", "", model)
        return top if self._model is None or folder.kind(f"{top}stereo") else ""

    def list_scenes(self, folder: Folder) -> Iterator[Scene]:
        if not (names := self._models(folder)):
            return
        name, model = self._largest(folder, names)
        top = self._workspace(folder, name)
        images = sorted((image for image in model.images.values() if image.has_pose), key=lambda image: image.name)
        seen = [
            np.unique([point.point3D_id for point in image.get_observation_points2D()]).astype(np.int64)
            for image in images
        ]
        ids, self._seen = np.unique(np.concatenate([np.zeros(0, np.int64), *seen]), return_inverse=True)
        self._starts = np.cumsum([0, *map(len, seen)])
        if unknown := set(ids.tolist()) - set(model.point3D_ids()):
            raise DataError(f"{folder.path(name)}: points3D lacks point {min(unknown)}; is it truncated?")
        self._points = np.array([model.point3D(point).xyz for point in ids.tolist()]).reshape(-1, 3)

        frames, stored = [], StoredSizes(folder, self.exif)
        for image in images:
            camera, maps = image.camera, f"{top}stereo/depth_maps/{image.name}"
            if camera.model.name == "EQUIRECTANGULAR":
                cause = "is a panorama (EQUIRECTANGULAR), which no pinhole camera describes"
                raise DataError(f"{folder.path(name)}: {image.name} {cause}")
            coefficients = [camera.params[k] for k in camera.extra_params_idxs()]
            file, made_for = f"{self._images or top + 'images'}/{image.name}", (camera.width, camera.height)
            size = made_for if self._images is None else stored.size(file, made_for)
            frame = PosedFrame(
                file,
                next(filter(folder.kind, (f"{maps}.geometric.bin", f"{maps}.photometric.bin")), None),
                scaled(camera.calibration_matrix(), made_for, size),
                image.cam_from_world().matrix(),
                absolute(self.root),
                corner_origin=True,
                lens=None if camera.model.name.endswith("PINHOLE") else (camera.model.name, coefficients),
                size=size,
            )
            frames.append(frame)
        rows = np.concatenate([np.zeros((0, 3), int), *self._sharing()])
        yield Scene(frames, rows[:, :2], rows[:, 2] / np.diff(self._starts)[rows[:, 0]], is_ordered=True)

    def _seen_by(self, image: int) -> np.ndarray:
        return self._seen[self._starts[image] : self._starts[image + 1]]

    def _sharing(self) -> Iterator[np.ndarray]:
        """Yield each image's pairs with later ones, as rows of both numbers and the count of shared points."""
        count = len(self._starts) - 1
        # Sorted by point, the observations' images form one run for each point: its track, which stops at `ends`.
        tracks = np.repeat(np.arange(count), np.diff(self._starts))[np.argsort(self._seen, kind="stable")]
        lengths = np.bincount(self._seen)
        ends = np.cumsum(lengths)
        for image in range(count):
            own = self._seen_by(image)
            # The positions of all those runs, one after another: a count from 0, shifted to each run's own place.
            visited = np.repeat(ends[own] - np.cumsum(lengths[own]), lengths[own]) + np.arange(lengths[own].sum())
            shared = np.bincount(tracks[visited])
            others = np.flatnonzero(shared >= self._min_shared)
            others = others[others > image]
            yield np.stack([np.full_like(others, image), others, shared[others]], axis=1)

    def shared_points(self, first: int, second: int) -> np.ndarray:
        return self._points[np.intersect1d(self._seen_by(first), self._seen_by(second))]
