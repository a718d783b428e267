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

# Where a workspace keeps its models. The dense model comes first, since only its cameras fit the depth maps.
_MODEL_FOLDERS = "dense/sparse/", "dense/[0-9]*/sparse/", "sparse/", "sparse/[0-9]*/", "colmap/sparse/[0-9]*/", ""
_MODEL_AT_END = re.compile(r"(^|(?<=/))(dense/(\d+/)?|colmap/)?sparse/(\d+/)?$")


class Colmap(PosedPairs):
    """Pairs of images from a COLMAP reconstruction, with their cameras.

    Two images are a pair if they observe enough of the same 3D points. If the workspace has depth maps, the ground
    truth is dense, and follows from depth and poses. Otherwise it is sparse: the projections of the points that both
    images observe. It needs pycolmap, from pairdata's `colmap` extra. A workspace has this layout:

    ```text
    images/<name>
    sparse/0/cameras.bin                        the model may also be in sparse/ or colmap/sparse/0/, and be .txt files
    sparse/0/images.bin
    sparse/0/points3D.bin
    stereo/depth_maps/<name>.geometric.bin      (optional) or <name>.photometric.bin
    ```

    A dense workspace in `dense/` or `dense/0/` is preferred, since only its cameras fit its depth maps. A model with no
    observed points is paired by overlap, as in `PosedFrames`. Images whose files are missing are left out, with a
    warning.

    Args:
        root: A workspace, or a folder of workspaces. It may be a zip file or a URL.
        min_shared: The smallest number of 3D points that both images of a pair must observe.
        model: The folder of the model, relative to `root`, such as "sparse/1". With None, the model is searched for.
            If a workspace has several models, the model with the most images is used.
        images: The name of the folder that holds the images, such as "images_2". It is relative to `root`, or to each
            workspace if there are several. If the images are reduced copies, the cameras are scaled to them. With None,
            the folder is the workspace's `images`.
        exif: As in `ListedPairs`.
        levels: As in `ListedPairs`.

    Example:
        >>> from pairdata import Colmap, PairLoader
        >>> pairs = Colmap("colmap_scene", min_shared=30)
        >>> sample = PairLoader(pairs, crop=(192, 256), what="aflow K1 K2 T_1to2")[0]
        >>> sample["aflow"].shape, sample["T_1to2"].shape
        ((2, 192, 256), (4, 4))
    """

    layout = "images/, and sparse/ or sparse/0/ with cameras, images and points3D as .bin or .txt, that share points"
    harmless_folders = (
        *("images*", "input", "distorted", "sparse", "[0-9]", "dense", "stereo"),
        *("normal_maps", "consistency_graphs", "depth_maps"),
    )
    skips_missing = True
    _missing_remedies = {"image": "If the images are in another folder, pass its name as images=."}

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
        self._model = None if model is None else os.fspath(model)
        self._images = None if images is None else os.fspath(images)
        super().__init__(root, exif=exif, levels=levels)

    def _models_by_scene(self, folder: Folder) -> list[list[str]]:
        """Return the folders of each workspace's models."""
        if self._model is not None:
            return [[self._model]]
        patterns = [f"{model}cameras.[bt][ix][nt]" for model in _MODEL_FOLDERS]  # .bin or .txt
        by_scene: dict[str, list[str]] = {}
        for model in sorted({parts(name, 1)[0] for name in folder.find_all(*patterns, depth=ANY_DEPTH)}):
            scene = _MODEL_AT_END.sub("", model)
            # If `root` is itself a folder sparse/, then 0/ and 1/ are models of one scene, and have no images.
            if re.fullmatch(r"\d+/", scene) and not folder.kind(f"{scene}images") and model == scene:
                scene = ""
            by_scene.setdefault(scene, []).append(model)
        return list(by_scene.values())

    def _largest(self, folder: Folder, names: list[str]) -> tuple[str, Any, dict[int, str]]:
        """Return the folder, the reconstruction and the image names of the model with the most images."""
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
                    raise DataError(
                        f"{folder.path(name)}: {image.name} is a panorama (EQUIRECTANGULAR), which no pinhole camera "
                        "describes. Reconstruct the scene from perspective views of the panoramas."
                    )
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
            base = top if is_one_of_many else ""
            file = f"{base}{self._images}/{name}"
            size = sizes.size(file, made_for)
        depth_stem = f"{top}stereo/depth_maps/{name}"
        depth = first_of(folder, f"{depth_stem}.geometric.bin", f"{depth_stem}.photometric.bin")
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
    """The 3D points of a model, and which of them each image observes."""

    def __init__(self, model: Any, images: list[Any], path: str) -> None:
        seen = [
            np.unique([point.point3D_id for point in image.get_observation_points2D()]).astype(np.int64)
            for image in images
        ]
        ids, self._seen = np.unique(np.concatenate([np.zeros(0, np.int64), *seen]), return_inverse=True)
        self._starts = np.cumsum([0, *map(len, seen)])
        unknown = set(ids.tolist()) - set(model.point3D_ids())
        if unknown:
            raise DataError(
                f"{path}: points3D lacks point {min(unknown)}, which an image observes. "
                "The file may be truncated. Copy or export the model again."
            )
        self.points = np.array([model.point3D(point).xyz for point in ids.tolist()]).reshape(-1, 3)

    def _seen_by(self, image: int) -> np.ndarray:
        return self._seen[self._starts[image] : self._starts[image + 1]]

    def shared(self, first: int, second: int) -> np.ndarray:
        return self.points[np.intersect1d(self._seen_by(first), self._seen_by(second))]

    def pairs(self, least: int) -> tuple[np.ndarray, np.ndarray]:
        """Pair each image with the later images that have `least` points in common. Return pairs and overlaps."""
        count = len(self._starts) - 1
        # Sort the observations by point. The images that observe point p, its track, then end at `ends[p]`.
        tracks = np.repeat(np.arange(count), np.diff(self._starts))[np.argsort(self._seen, kind="stable")]
        lengths = np.bincount(self._seen)
        ends = np.cumsum(lengths)
        pairs, overlaps = [], []
        for image in range(count):  # Only the tracks of an image's own points are visited.
            own = self._seen_by(image)
            # Concatenate the index ranges of those tracks without a loop: add each track's offset to a running count.
            visited = np.repeat(ends[own] - np.cumsum(lengths[own]), lengths[own]) + np.arange(lengths[own].sum())
            shared = np.bincount(tracks[visited])
            others = np.flatnonzero(shared >= least)
            others = others[others > image]
            pairs.append(np.stack([np.full_like(others, image), others], axis=1))
            overlaps.append(shared[others] / max(len(own), 1))
        return np.concatenate(pairs), np.concatenate(overlaps)
