"""Frames that each have their camera in a .npz file, as the preprocessing of many 3D models leaves them."""

import posixpath
from collections.abc import Iterator
from typing import Any

import numpy as np

from ...extend import (
    IMAGE_ENDINGS,
    Cache,
    Folder,
    IntensityRange,
    PosedFrame,
    PosedPairs,
    Scene,
    StrPath,
    absolute,
    read_index,
)
from .names import by_stem, first_of, parts
from .npz_lists import LISTS, listed_scenes
from .posed_layouts import describing, read_float_depth

_INTRINSICS, _POSES = ("intrinsics", "camera_intrinsics", "intrinsic"), ("cam2world", "camera_pose", "pose")
_KEYS = (*_INTRINSICS, *_POSES, "R_cam2world", "t_cam2world", "maximum_depth", "distortion")
_CAMERA_FOLDERS = "cam", "metadata", "images"
_IMAGE_FOLDERS, _DEPTH_FOLDERS = ("rgb", "color", "images", "vga_wide"), ("depth", "depths", "lowres_depth")


class NpzFrames(PosedPairs):
    """Static scenes with a camera's .npz, an image and a depth map for each frame, in one folder or in three.

    Pairs are those of all_metadata.npz, megadepth_pairs.npz or waymo_pairs.npz, if `root` has one.

    Args:
        depth_scale: the depth maps' units per unit of the poses. By default floats are in those units, and PNGs in a
            depth folder in thousandths. <frame>_depth.png needs it: Virtual KITTI 2 has 100.
        corner_origin: whether the first pixel's centre is at (0.5, 0.5); by default only in BlendedMVS and ScanNet++.
        overlap, pairs_per_frame, cache: for finding pairs where none are listed, as in `PosedFrames`.
    """

    layout = (
        "<scene>/<frame>.npz or <frame>_cam.npz beside its image and depth, or cam/<frame>.npz with rgb/ and depth/, "
        "with views that overlap; if there are such, check depth_scale"
    )
    skips_missing = True

    def __init__(
        self,
        root: StrPath,
        *,
        depth_scale: float | None = None,
        corner_origin: bool | None = None,
        overlap: tuple[float, float] = (0.3, 1.0),
        pairs_per_frame: int = 10,
        cache: Cache | StrPath | None = None,
        exif: bool = False,
        levels: IntensityRange = None,
    ) -> None:
        self._depth_scale, self._corner_origin = depth_scale, corner_origin
        super().__init__(root, exif=exif, levels=levels, overlap=overlap, pairs_per_frame=pairs_per_frame, cache=cache)

    def list_scenes(self, folder: Folder) -> Iterator[Scene]:
        found = folder.find(*LISTS, *(f"{name}/*.npz" for name in _CAMERA_FOLDERS), "*.npz", depth=6)
        by_folder: dict[str, list[str]] = {}
        for top, name in (parts(name, 1) for name in found):
            if name in LISTS:
                yield from self._listed(folder, top, name)
            else:
                by_folder.setdefault(top, []).append(name.removesuffix(".npz"))
        for top, stems in by_folder.items():
            above, last, _ = parts(top or "/", 2)
            is_apart = last in _CAMERA_FOLDERS and (last != "images" or folder.kind(f"{above}depths"))
            files = _Files(folder, above, False) if is_apart else _Files(folder, top, True)
            yield Scene([self._read(files, stem, f"{top}{stem}.npz") for stem in stems], is_ordered=True)

    def _listed(self, folder: Folder, top: str, name: str) -> Iterator[Scene]:
        with describing(folder.path(top + name)):
            for scene in listed_scenes(folder.path(top + name)):
                files = _Files(folder, f"{top}{scene.folder}/", scene.cameras is None)
                if scene.cameras is None:
                    frames = [self._read(files, stem, f"{files.top}{stem}.npz") for stem in scene.frames]
                else:
                    is_scannetpp = files.image_folder.endswith("images/")
                    listed = zip(scene.frames, scene.cameras, strict=True)
                    frames = [self._described(files, stem, camera, is_scannetpp) for stem, camera in listed]
                yield Scene(frames, scene.pairs)

    def _read(self, files: "_Files", stem: str, name: str) -> PosedFrame:
        if not files.folder.kind(name):
            return PosedFrame(name, None, None, None)
        with describing(path := files.folder.path(name)):
            camera = read_index(path, _KEYS)
            return self._described(files, stem.removesuffix("_cam"), camera, "R_cam2world" in camera)

    def _described(self, files: "_Files", stem: str, camera: dict[str, Any], corner_origin: bool) -> PosedFrame:
        if (intrinsics := next((camera[key] for key in _INTRINSICS if key in camera), None)) is None:
            raise ValueError(f"it has none of {', '.join(_INTRINSICS)}")
        pose = next((camera[key] for key in _POSES if key in camera), None)
        if "R_cam2world" in camera:
            pose = np.column_stack([camera["R_cam2world"], np.ravel(camera["t_cam2world"])])
        if len(bend := np.ravel(camera.get("distortion", np.zeros(5))).tolist()) != 5:
            raise ValueError(f"its 'distortion' must be k1 k2 p1 p2 k3, got {bend}")
        depth, scale = self._depth(files.depth(stem), camera)
        return PosedFrame(
            files.image(stem),
            depth,
            intrinsics,
            pose,
            absolute(files.folder.path(files.top)),
            to_world=True,
            corner_origin=corner_origin if self._corner_origin is None else self._corner_origin,
            depth_scale=scale,
            lens=("FULL_OPENCV", [*bend, 0, 0, 0]) if any(bend) else None,
            is_depth_resized=False,
        )

    def _depth(self, name: str | None, camera: dict[str, Any]) -> tuple[Any, float]:
        if name is not None and name.endswith(".geometric.png"):
            if self._depth_scale is not None:
                raise ValueError(f"{name} has a unit of its own, its frame's maximum_depth. Pass no depth_scale.")
            farthest = float(np.asarray(camera["maximum_depth"]).item())
            return (name, 65535 / farthest) if 0 < farthest < np.inf else (None, 1)
        if name is None or self._depth_scale is not None:
            return name, 1 if self._depth_scale is None else self._depth_scale
        if name.endswith("_depth.png"):
            raise ValueError(f"the unit of {name} is not known. Pass depth_scale: 100 for Virtual KITTI 2.")
        return (name, 1000) if name.endswith(".png") else ((name, read_float_depth), 1)


class _Files:
    """A scene's images and depth maps. For a frame that lacks one, the name is that which it would have had."""

    def __init__(self, folder: Folder, top: str, is_flat: bool) -> None:
        self.folder, self.top, self.image_folder, self._depth_folder = folder, top, top, top
        if not is_flat:
            self.image_folder, self._depth_folder = (
                first_of(folder, *(f"{top}{name}/" for name in (*names, names[0])))
                for names in (_IMAGE_FOLDERS, _DEPTH_FOLDERS)
            )
        self._images = by_stem(folder, self.image_folder, IMAGE_ENDINGS)
        depths = by_stem(folder, self._depth_folder, (".exr", ".npy", ".png"))
        # Among the images, a PNG is a depth map only if its name says so.
        self._depths = {
            stem: name
            for stem, name in depths.items()
            if not (is_flat and name.endswith(".png")) or stem.endswith("_depth")
        }

    def image(self, stem: str) -> str:
        return _named(self._images, stem, ("", "_rgb", "_clean", "_final")) or f"{self.image_folder}{stem}.jpg"

    def depth(self, stem: str) -> str | None:
        if not self._depths:
            return None
        return _named(self._depths, stem, ("", "_depth", ".jpg.geometric")) or f"{self._depth_folder}{stem}.exr"


def _named(files: dict[str, str], stem: str, suffixes: tuple[str, ...]) -> str | None:
    stems = [stem + suffix for suffix in suffixes]
    if stem.lower().endswith(IMAGE_ENDINGS):  # A list may give a frame's name with an extension.
        stems.append(posixpath.splitext(stem)[0])
    return next((files[each] for each in stems if each in files), None)
