"""Frames that each have their camera in a .npz file, as the preprocessing of many 3D models leaves them."""

import posixpath
import zipfile
from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import numpy as np

from ...extend import (
    IMAGE_ENDINGS,
    Cache,
    DataError,
    Folder,
    IntensityRange,
    PosedFrame,
    PosedPairs,
    Scene,
    StrPath,
    absolute,
    open_file,
    read_array,
    read_index,
)
from .names import by_stem, first_of, parts
from .npz_lists import LISTS, listed_scenes
from .other_files import note_other_files
from .posed_layouts import ANY_DEPTH, BOOKKEEPING_KEYS, MOVING, describing, read_float_depth

_INTRINSICS, _POSES = ("intrinsics", "camera_intrinsics", "intrinsic"), ("cam2world", "camera_pose", "pose")
_KEYS = (*_INTRINSICS, *_POSES, "R_cam2world", "t_cam2world", "maximum_depth", "distortion")
_CAMERA_FOLDERS = "cam", "metadata", "images"
_IMAGE_FOLDERS, _DEPTH_FOLDERS = ("rgb", "color", "images", "vga_wide"), ("depth", "depths", "lowres_depth")
_IMAGE_SUFFIXES = "_rgb", "_clean", "_final"
_HARMLESS_KEYS = *BOOKKEEPING_KEYS, "*time*", "*name*", "*index*", "*size*", "width", "height"
_DEPTH_MASKS: tuple[str, ...] = "sky_mask", "outlier_mask"  # Folders beside the depth maps. 127 or more means no depth.


def _read_masked_depth(path: str, masks: tuple[str, ...], must_be_float: bool) -> np.ndarray:
    top, _, name = parts(path, 2)
    depth = np.array(read_float_depth(path) if must_be_float else read_array(path, "depth")).squeeze()
    for kind in masks:
        mask_path = f"{top}{kind}/{posixpath.splitext(name)[0]}.png"
        mask = np.atleast_3d(read_array(mask_path))[..., 0]
        if mask.shape != depth.shape:
            raise DataError(
                f"{mask_path}: the mask's shape is {mask.shape}, but that of its depth map is {depth.shape}. "
                "Resize the mask to the depth map."
            )
        depth[mask >= 127] = 0
    return depth


_MASKED_READERS = {
    (masks, must_be_float): partial(_read_masked_depth, masks=masks, must_be_float=must_be_float)
    for masks in (_DEPTH_MASKS[:1], _DEPTH_MASKS[1:], _DEPTH_MASKS)
    for must_be_float in (False, True)
}


class NpzFrames(PosedPairs):
    """Static scenes in which each frame has an image, a depth map, and a `.npz` file with its camera.

    The preprocessing of many 3D reconstruction models leaves datasets in this form, among them MegaDepth, BlendedMVS,
    CO3D, WildRGB-D, ScanNet++ and ARKitScenes. The ground truth follows from depth and poses. A scene with no depth
    maps gives only `K1`, `K2` and `T_1to2`. Depth in `.exr` files needs OpenEXR, from pairdata's `exr` extra. These
    layouts are read:

    ```text
    one folder        <scene>/<frame>.npz             or <frame>_cam.npz
                      <scene>/<frame>.jpg             or <frame>_rgb.png
                      <scene>/<frame>.exr             or <frame>_depth.npy, or <frame>_depth.png

    three folders     <scene>/cam/<frame>.npz         or in metadata/
                      <scene>/rgb/<frame>.png         or in color/, images/ or vga_wide/
                      <scene>/depth/<frame>.npy       or .exr or .png; or in depths/ or lowres_depth/
                      <scene>/sky_mask/<frame>.png    (optional) or outlier_mask/; 127 or more means no depth

    CO3D              <scene>/images/<frame>.npz
                      <scene>/images/<frame>.jpg
                      <scene>/depths/<frame>.jpg.geometric.png

    lists of pairs    all_metadata.npz                (optional) or megadepth_pairs.npz, or waymo_pairs.npz
    ```

    If there is a list of pairs, it gives the pairs, and it may also hold the cameras. Otherwise pairs are found by
    their overlap. Frames that lack a file are left out, with a warning. A camera's `.npz` file has these keys:

    - K: `intrinsics`, `camera_intrinsics` or `intrinsic`.
    - The camera-to-world pose: `cam2world`, `camera_pose` or `pose`, or `R_cam2world` with `t_cam2world`.
    - The lens, if it has distortion: `distortion`, as k1 k2 p1 p2 k3.
    - The unit of CO3D's depth: `maximum_depth`.

    Args:
        root: One scene, or a folder of scenes at any depth. It may be a zip file or a URL.
        depth_scale: The depth maps' stored units for each unit of the poses. With None, it is 1 for floats, and 1000
            for PNGs in a depth folder. Files named `<frame>_depth.png` need a value: Virtual KITTI 2 has 100. CO3D has
            a unit for each frame, and needs None.
        corner_origin: Whether K has the first pixel's centre at (0.5, 0.5), and not at (0, 0). With None, it is true
            only for BlendedMVS and ScanNet++, which are told by their keys and folders.
        overlap: As in `PosedPairs`.
            It does not apply to a list of pairs.
        pairs_per_frame: As in `PosedPairs`.
            It does not apply to a list of pairs.
        cache: As in `PosedPairs`.
        exif: As in `ListedPairs`.
        levels: As in `ListedPairs`.

    Example:
        >>> from pairdata import NpzFrames, PairLoader
        >>> pairs = NpzFrames("wildrgbd_processed")
        >>> sample = PairLoader(pairs, crop=(224, 224), what="aflow K1 K2 T_1to2")[0]
        >>> sample["aflow"].shape, sample["T_1to2"].shape
        ((2, 224, 224), (4, 4))
    """

    layout = (
        "<scene>/<frame>.npz or <frame>_cam.npz beside its image and depth, or cam/<frame>.npz with rgb/ and depth/, "
        "with views that overlap. If the files are there, check depth_scale"
    )
    skips_missing = True
    readers = (read_float_depth, *_MASKED_READERS.values())
    harmless_folders = (*_IMAGE_FOLDERS, "*normal*", "sparse", "colmap")
    _reads_lenses = True
    _missing_remedies = {
        "pose": f"A pose is read from one of the keys {', '.join(_POSES)}, and must lead from the camera to the world."
    }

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

    def find_scenes(self, folder: Folder) -> list[str]:
        has_images = cache(lambda top: bool(folder.files(top, IMAGE_ENDINGS)))

        def may_be_a_camera(name: str) -> bool:
            """Return whether a .npz file is a list of pairs, lies beside images, or is in a folder for cameras."""
            top, file = parts(name, 1)
            return file in LISTS or parts(f"/{name}", 2)[1] in _CAMERA_FOLDERS or has_images(top)

        patterns = *LISTS, *(f"{name}/*.npz" for name in _CAMERA_FOLDERS), "*.npz"
        found = folder.find_all(*patterns, depth=ANY_DEPTH, accept=may_be_a_camera)
        # Each folder of cameras is a scene. It is named by its first file, since the folder's name is empty at the top.
        by_folder = {parts(name, 1)[0]: name for name in reversed(found) if parts(name, 1)[1] not in LISTS}
        return [*(name for name in found if parts(name, 1)[1] in LISTS), *sorted(by_folder.values())]

    def read_scene(self, folder: Folder, name: str) -> Iterator[Scene]:
        top, file = parts(name, 1)
        if file in LISTS:
            yield from self._listed(folder, top, file)
            return
        above, last, _ = parts(top or "/", 2)
        has_subfolders = last in _CAMERA_FOLDERS and (last != "images" or folder.kind(f"{above}depths"))
        files = _Files(folder, above if has_subfolders else top, is_flat=not has_subfolders)
        stems = [camera.removesuffix(".npz") for camera in folder.files(top, (".npz",))]
        frames = [self._read(files, stem, f"{top}{stem}.npz") for stem in stems]
        posed = [frame for frame in frames if frame is not None]
        if posed:  # Otherwise the folder is not a scene, and its .npz files have been reported.
            files.note_others(posed, stems, needs_camera_files=True)
            yield Scene(posed, is_ordered=True)

    def _listed(self, folder: Folder, top: str, name: str) -> Iterator[Scene]:
        if name == "waymo_pairs.npz":
            folder.notes.caution(f"it is Waymo, so {MOVING}")
        with describing(folder.watched(top + name)):
            for scene in listed_scenes(folder.path(top + name)):
                files = _Files(folder, f"{top}{scene.folder}/", is_flat=scene.cameras is None)
                if scene.cameras is None:
                    frames = []
                    for stem in scene.frames:
                        camera_file = f"{files.top}{stem}.npz"
                        frames.append(self._read(files, stem, camera_file) or PosedFrame(camera_file, None, None, None))
                else:
                    is_scannetpp = files.image_folder.endswith("images/")
                    listed = zip(scene.frames, scene.cameras, strict=True)
                    frames = [self._described(files, stem, camera, is_scannetpp) for stem, camera in listed]
                files.note_others(frames, scene.frames, needs_camera_files=False)
                yield Scene(frames, scene.pairs)

    def _read(self, files: "_Files", stem: str, name: str) -> PosedFrame | None:
        """Return the frame that a .npz file describes, or None if the file is something else."""
        folder, stem = files.folder, stem.removesuffix("_cam")
        if not folder.kind(name):
            return PosedFrame(name, None, None, None)
        path = folder.path(name)
        with describing(path):
            camera = read_index(path, _KEYS)
            if camera.keys().isdisjoint((*_INTRINSICS, *_POSES)) and not folder.kind(files.image(stem)):
                folder.notes.unused("file", [parts(name, 1)[1]], example=name)
                return None
            folder.notes.unused("key", _other_keys(path), _HARMLESS_KEYS, name)
            return self._described(files, stem, camera, "R_cam2world" in camera)

    def _described(self, files: "_Files", stem: str, camera: dict[str, Any], corner_origin: bool) -> PosedFrame:
        intrinsics = next((camera[key] for key in _INTRINSICS if key in camera), None)
        if intrinsics is None:
            raise ValueError(f"it has none of {', '.join(_INTRINSICS)}. Store K under one of these keys.")
        pose = next((camera[key] for key in _POSES if key in camera), None)
        if "R_cam2world" in camera:
            pose = np.column_stack([camera["R_cam2world"], np.ravel(camera["t_cam2world"])])
        distortion = np.ravel(camera.get("distortion", np.zeros(5))).tolist()
        if len(distortion) != 5:
            raise ValueError(f"its 'distortion' must be k1 k2 p1 p2 k3, got {distortion}")
        name = files.depth(stem)
        depth, scale = self._depth(name, camera)
        if name is not None and depth is not None:
            depth = files.masked(name, depth)
            if name.endswith("_depth.png") and files.image(stem).endswith("_rgb.jpg"):
                files.folder.notes.caution(f"it is laid out as Virtual KITTI 2, so perhaps {MOVING}")
            if name.endswith(".geometric.png"):
                files.folder.notes.convention("depth unit", "each frame's maximum_depth / 65535", "read from the files")
        return PosedFrame(
            files.image(stem),
            depth,
            intrinsics,
            pose,
            absolute(files.folder.path(files.top)),
            to_world=True,
            corner_origin=corner_origin if self._corner_origin is None else self._corner_origin,
            depth_scale=scale,
            lens=("FULL_OPENCV", [*distortion, 0, 0, 0]) if any(distortion) else None,
            is_depth_resized=False,
        )

    def _depth(self, name: str | None, camera: dict[str, Any]) -> tuple[Any, float]:
        """Return a frame's `depth`, as a name or `(name, reader)`, and its `depth_scale`."""
        if name is not None and name.endswith(".geometric.png"):
            if self._depth_scale is not None:
                raise ValueError(f"{name} takes its unit from its frame's maximum_depth. Pass no depth_scale.")
            farthest = float(np.asarray(camera["maximum_depth"]).item())
            return (name, 65535 / farthest) if 0 < farthest < np.inf else (None, 1)
        if self._depth_scale is not None:
            return name, self._depth_scale
        if name is None:
            return None, 1
        if name.endswith("_depth.png"):
            raise ValueError(f"the unit of {name} is not known. Pass depth_scale: 100 for Virtual KITTI 2.")
        if name.endswith(".png"):
            return name, 1000
        return (name, read_float_depth), 1


class _Files:
    """Finds a scene's images and depth maps. For a missing file, it returns the name that the file should have."""

    def __init__(self, folder: Folder, top: str, is_flat: bool) -> None:
        self.folder, self.top = folder, top
        self.image_folder = top if is_flat else _subfolder(folder, top, _IMAGE_FOLDERS)
        self._depth_folder = top if is_flat else _subfolder(folder, top, _DEPTH_FOLDERS)
        self._images = by_stem(folder, self.image_folder, IMAGE_ENDINGS)
        depths = by_stem(folder, self._depth_folder, (".exr", ".npy", ".png"))
        # Among the images, a PNG is a depth map only if its name says so.
        self._depths = {
            stem: name
            for stem, name in depths.items()
            if not (is_flat and name.endswith(".png")) or stem.endswith("_depth")
        }
        masks = {kind: by_stem(folder, f"{top}{kind}/", (".png",)) for kind in _DEPTH_MASKS if not is_flat}
        self._masks = {kind: names for kind, names in masks.items() if names}
        if self._masks and self._depths:
            folder.notes.convention("no depth", f"where {' or '.join(self._masks)} is 127 or more")

    def note_others(self, frames: list[PosedFrame], cameras: list[str], needs_camera_files: bool) -> None:
        """Note the scene's files that are not used. `cameras` are the names of its cameras, without '.npz'."""
        stems = [camera.removesuffix("_cam") for camera in cameras]
        note_other_files(
            self.folder,
            self.top,
            frames,
            needs_camera_files=needs_camera_files,
            stems=stems,
            also_used=[f"{self.image_folder}{camera}.npz" for camera in cameras],
            also_within=[self._depth_folder],
            harmless=[f"*{suffix}.*" for suffix in _IMAGE_SUFFIXES],
        )

    def masked(self, name: str, cell: Any) -> Any:
        """Return a frame's `depth` with a reader that applies the scene's masks, if it has any."""
        stem = posixpath.splitext(parts(name, 1)[1])[0]
        for kind, names in self._masks.items():
            if stem not in names:  # The frame is then left out, for lack of that file.
                return f"{self.top}{kind}/{stem}.png"
        if not self._masks:
            return cell
        must_be_float = isinstance(cell, tuple)  # Only depth that must be float comes with a reader.
        return name, _MASKED_READERS[tuple(self._masks), must_be_float]

    def image(self, stem: str) -> str:
        return _named(self._images, stem, ("", *_IMAGE_SUFFIXES)) or f"{self.image_folder}{stem}.jpg"

    def depth(self, stem: str) -> str | None:
        if not self._depths:
            return None
        return _named(self._depths, stem, ("", "_depth", ".jpg.geometric")) or f"{self._depth_folder}{stem}.exr"


def _subfolder(folder: Folder, top: str, names: tuple[str, ...]) -> str:
    """Return the first of these subfolders that exists, or the first name if none exists."""
    paths = [f"{top}{name}/" for name in names]
    return first_of(folder, *paths, paths[0])


def _named(files: dict[str, str], stem: str, suffixes: tuple[str, ...]) -> str | None:
    stems = [stem + suffix for suffix in suffixes]
    if stem.lower().endswith(IMAGE_ENDINGS):  # A list may give a frame's name with an extension.
        stems.append(posixpath.splitext(stem)[0])
    return next((files[each] for each in stems if each in files), None)


def _other_keys(path: str) -> list[str]:
    with open_file(path) as file:
        names = zipfile.ZipFile(file).namelist() if zipfile.is_zipfile(file) else []
    return sorted({name.removesuffix(".npy") for name in names}.difference(_KEYS))
