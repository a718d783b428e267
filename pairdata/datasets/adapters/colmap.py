"""COLMAP reconstructions."""

import os
import re
from bisect import bisect_right
from collections.abc import Iterator
from typing import Any

import numpy as np

from ...extend import DataError, Folder, IntensityRange, PosedFrame, PosedPairs, Scene, StrPath, absolute, whole_number
from .colmap_model import read_model
from .names import first_of, parts
from .other_files import note_other_files
from .posed_layouts import ANY_DEPTH, StoredSizes, scaled

# Where a workspace keeps its models. A dense one comes first: only its cameras fit its depth maps.
_MODEL_FOLDERS = "dense/sparse/", "dense/[0-9]*/sparse/", "sparse/", "sparse/[0-9]*/", "colmap/sparse/[0-9]*/", ""
_MODEL_AT_END = re.compile(r"(^|(?<=/))(dense/(\d+/)?|colmap/)?sparse/(\d+/)?$")


class Colmap(PosedPairs):
    """Pairs of a COLMAP model's images that share at least `min_shared` points. Needs pycolmap.

    `root` is a workspace, or a folder of them. Truth is dense where the workspace has depth maps, and otherwise the
    projections of the shared points. A model with no observed points is paired by its cameras, as in `PosedFrames`.
    `model` and `images` name those folders, if they are not sparse/ (or the largest of sparse/0/, sparse/1/ and so on)
    and images/. With `images`, the cameras are scaled to reduced copies such as those in images_2/.
    """

    layout = "images/, and sparse/ or sparse/0/ with cameras, images and points3D as .bin or .txt, that share points"
    harmless_folders = (
        *("images*", "input", "distorted", "sparse", "[0-9]", "dense", "stereo"),
        *("normal_maps", "consistency_graphs", "depth_maps"),
    )
    skips_missing = True
    _missing_remedies = {"image": "If the images are in another folder, name it by images=."}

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

    def _models_by_scene(self, folder: Folder) -> list[list[str]]:
        if self._model is not None:
            return [[self._model]]
        patterns = [f"{model}cameras.[bt][ix][nt]" for model in _MODEL_FOLDERS]  # .bin or .txt
        by_scene: dict[str, list[str]] = {}
        for model in sorted({parts(name, 1)[0] for name in folder.find_all(*patterns, depth=ANY_DEPTH)}):
            scene = _MODEL_AT_END.sub("", model)
            if re.fullmatch(r"\d+/", scene):  # The root is a folder sparse/ itself, unless each has its own images.
                scene = scene if folder.kind(f"{scene}images") or model != scene else ""
            by_scene.setdefault(scene, []).append(model)
        return list(by_scene.values())

    def _largest(self, folder: Folder, names: list[str]) -> tuple[str, Any, dict[int, str]]:
        models = ((name, *read_model(folder, name)) for name in names)
        largest = max(models, key=lambda entry: entry[1].num_reg_images())
        for other in names:
            if other != largest[0]:
                reason = f"are smaller than {largest[0]} (pass model= to choose)"
                folder.notes.leave_out("model", other, reason)
        folder.watched(os.path.join(largest[0], "cameras"))
        return largest

    def _workspace(self, folder: Folder, model: str) -> str:
        """Return the folder that holds a model's images/ and stereo/, with a closing slash or empty."""
        top = re.sub(r"(^|(?<=/))sparse(/\d+)?/?$", "", model)
        if self._model is not None and not folder.kind(f"{top}stereo"):
            return ""
        if re.search("(^|/)colmap/$", top) and not folder.kind(f"{top}{self._images or 'images'}"):
            return top.removesuffix("colmap/")
        return top

    def list_scenes(self, folder: Folder) -> Iterator[Scene]:
        self._tracks: list[_Tracks | None] = []
        self._first_frames = [0]
        scenes = self._models_by_scene(folder)
        for models in scenes:
            name, model, names = self._largest(folder, models)
            top = self._workspace(folder, name)
            posed = [image for image in model.images.values() if image.has_pose]
            images = sorted(posed, key=lambda image: names[image.image_id])
            sizes, frames = StoredSizes(folder, self.exif), []
            for image in images:
                if image.camera.model.name == "EQUIRECTANGULAR":
                    cause = "is a panorama (EQUIRECTANGULAR), which no pinhole camera describes"
                    raise DataError(f"{folder.path(name)}: {image.name} {cause}")
                frames.append(self._frame(folder, top, image, names[image.image_id], sizes, len(scenes) > 1))
            note_other_files(folder, top, frames, harmless=["*.photometric.bin"])
            tracks = _Tracks(model, images, folder.path(name))
            self._first_frames.append(self._first_frames[-1] + len(frames))
            self._tracks.append(tracks if len(tracks.points) else None)
            if len(tracks.points):
                yield Scene(frames, *tracks.pairs(self._min_shared), is_ordered=True)
            else:
                yield Scene(frames, is_ordered=True)

    def _frame(
        self, folder: Folder, top: str, image: Any, name: str, sizes: StoredSizes, is_one_of_many: bool
    ) -> PosedFrame:
        camera = image.camera
        made_for = camera.width, camera.height
        folder.notes.convention("lens", camera.model.name, "read from the files")
        if self._images is None:
            file, size = f"{top}images/{name}", made_for
        else:
            file = f"{top if is_one_of_many else ''}{self._images}/{name}"
            size = sizes.size(file, made_for)
        depth = first_of(
            folder, *(f"{top}stereo/depth_maps/{name}.{kind}.bin" for kind in ("geometric", "photometric"))
        )
        coefficients = [camera.params[k] for k in camera.extra_params_idxs()]
        return PosedFrame(
            file,
            depth if folder.kind(depth) else None,
            scaled(camera.calibration_matrix(), made_for, size),
            image.cam_from_world().matrix(),
            absolute(folder.path(top) if is_one_of_many else self.root),
            corner_origin=True,
            lens=None if camera.model.name.endswith("PINHOLE") else (camera.model.name, coefficients),
            size=size,
        )

    def shared_points(self, first: int, second: int) -> np.ndarray | None:
        scene = bisect_right(self._first_frames, first) - 1
        tracks, start = self._tracks[scene], self._first_frames[scene]
        return None if tracks is None else tracks.shared(first - start, second - start)


class _Tracks:
    """Which of a model's points each of its images sees."""

    def __init__(self, model: Any, images: list[Any], path: str) -> None:
        seen = [
            np.unique([point.point3D_id for point in image.get_observation_points2D()]).astype(np.int64)
            for image in images
        ]
        ids, self._seen = np.unique(np.concatenate([np.zeros(0, np.int64), *seen]), return_inverse=True)
        self._starts = np.cumsum([0, *map(len, seen)])
        if unknown := set(ids.tolist()) - set(model.point3D_ids()):
            raise DataError(f"{path}: points3D lacks point {min(unknown)}; is it truncated?")
        self.points = np.array([model.point3D(point).xyz for point in ids.tolist()]).reshape(-1, 3)

    def _seen_by(self, image: int) -> np.ndarray:
        return self._seen[self._starts[image] : self._starts[image + 1]]

    def shared(self, first: int, second: int) -> np.ndarray:
        return self.points[np.intersect1d(self._seen_by(first), self._seen_by(second))]

    def pairs(self, least: int) -> tuple[np.ndarray, np.ndarray]:
        """Pair each image with the later ones that share enough points. Return pairs and overlaps."""
        count = len(self._starts) - 1
        # Sorted by point, the observations' images form one run for each point: its track, which stops at `ends`.
        tracks = np.repeat(np.arange(count), np.diff(self._starts))[np.argsort(self._seen, kind="stable")]
        lengths = np.bincount(self._seen)
        ends = np.cumsum(lengths)
        pairs, overlaps = [], []
        for image in range(count):  # Only the tracks of an image's own points are visited.
            own = self._seen_by(image)
            # The positions of all those runs, one after another: a count from 0, shifted to each run's own place.
            visited = np.repeat(ends[own] - np.cumsum(lengths[own]), lengths[own]) + np.arange(lengths[own].sum())
            shared = np.bincount(tracks[visited])
            others = np.flatnonzero(shared >= least)
            others = others[others > image]
            pairs.append(np.stack([np.full_like(others, image), others], axis=1))
            overlaps.append(shared[others] / max(len(own), 1))
        return np.concatenate(pairs), np.concatenate(overlaps)
