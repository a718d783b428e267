"""MVSNet's layout, and those of BlendedMVS and of DTU's training set."""

from collections.abc import Collection, Iterator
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
    image_size,
    read_array,
    whole_number,
)
from .mvsnet_text import read_camera, read_partners
from .names import by_stem, first_of, parts
from .other_files import note_other_files
from .posed_layouts import ANY_DEPTH, is_complete

# DTU's training cameras are for depth maps of 160 x 128. Its images are the raw frame, halved and then cropped.
_DEPTH_SIZE = 160, 128
_IMAGE_FROM_DEPTH = np.diag([4.0, 4, 1])
_RAW_FROM_IMAGE = np.array([[2.0, 0, 2 * 80], [0, 2, 2 * 44], [0, 0, 1]])


def _read_masked_depth(path: str) -> np.ndarray:
    top, name = parts(path, 1)
    visual = read_array(top + name.replace("depth_map", "depth_visual").replace(".pfm", ".png"))
    return np.where(np.atleast_3d(visual)[..., :1] > 10, read_array(path), 0)


class MVSNet(PosedPairs):
    """Static scenes in MVSNet's layout, including BlendedMVS and the training set of DTU.

    The ground truth follows from depth and poses. A scene with no depth maps gives only `K1`, `K2` and `T_1to2`, and no
    dense labels. Depth that a network has estimated is not read. No pip extra is needed. These layouts are read:

    ```text
    MVSNet        <scene>/images/00000000.jpg
                  <scene>/cams/00000000_cam.txt
                  <scene>/pair.txt                                    (optional)
                  <scene>/depth_gt/00000000.pfm                       (optional)

    BlendedMVS    <scene>/blended_images/00000000.jpg
                  <scene>/cams/00000000_cam.txt
                  <scene>/cams/pair.txt
                  <scene>/rendered_depth_maps/00000000.pfm

    DTU           Rectified/scan1_train/rect_001_<light>_r5000.png
                  Cameras/train/00000000_cam.txt
                  Cameras/pair.txt
                  Depths/scan1_train/depth_map_0000.pfm               Depths_raw/scan1/ is used if it is there
                  Depths/scan1_train/depth_visual_0000.png            (optional) the mask of the depth map
    ```

    Each view is paired with the best partners that `pair.txt` lists for it. The cameras are taken to have the first
    pixel's centre at (0.5, 0.5), as in MVSNet's own code. Views that lack a file are left out, with a warning.

    Args:
        root: One scene, or a folder of scenes at any depth. It may be a zip file or a URL.
        light: DTU's lighting condition, from 0 to 6. It has no effect on the other layouts.
        overlap: As in `PosedPairs`.
            It applies only to scenes that have no `pair.txt`.
        pairs_per_frame: The largest number of partners that a view gets. They are the best partners in `pair.txt`. With
            no such file, they are spread over the range of overlap.
        cache: As in `PosedPairs`.
        exif: As in `ListedPairs`.
        levels: As in `ListedPairs`.

    Example:
        >>> from pairdata import MVSNet, PairLoader
        >>> pairs = MVSNet("BlendedMVS", pairs_per_frame=5)
        >>> sample = PairLoader(pairs, crop=(384, 512), what="aflow K1 K2 T_1to2")[0]
        >>> sample["aflow"].shape, sample["T_1to2"].shape
        ((2, 384, 512), (4, 4))
    """

    layout = (
        "<scene>/cams/<id>_cam.txt and images/ or blended_images/, with views that overlap; or DTU's "
        "Rectified/scan<n>_train/ and Cameras/train/"
    )
    skips_missing = True
    readers = (_read_masked_depth,)
    # Depth that a network has estimated is not ground truth.
    harmless_folders = ("images*", "*_est", "confidence", "Depths", "Points", "SampleSet", "sparse", "stereo")

    def __init__(
        self,
        root: StrPath,
        *,
        light: int = 3,
        overlap: tuple[float, float] = (0.3, 1.0),
        pairs_per_frame: int = 10,
        cache: Cache | StrPath | None = None,
        exif: bool = False,
        levels: IntensityRange = None,
    ) -> None:
        self._light, self._most = whole_number("light", light, 0, 6), pairs_per_frame
        super().__init__(root, exif=exif, levels=levels, overlap=overlap, pairs_per_frame=pairs_per_frame, cache=cache)

    def find_scenes(self, folder: Folder) -> list[str]:
        return folder.find_all("cams", "Rectified/scan*_train", depth=ANY_DEPTH)

    def read_scene(self, folder: Folder, name: str) -> Iterator[Scene]:
        if name.endswith("cams"):
            top = parts(name, 1)[0]
            views, listing = _views(folder, top), first_of(folder, f"{top}cams/pair.txt", f"{top}pair.txt")
        else:
            top, _, scan = parts(name, 2)
            views, listing = self._dtu_views(folder, top, scan), f"{top}Cameras/pair.txt"
        partners = read_partners(folder.watched(listing)) if folder.kind(listing) else None
        if name.endswith("cams"):
            _note_other_files(folder, top, views, partners or {})
        yield self._partnered(folder, views, partners, name)

    def _partnered(
        self, folder: Folder, views: dict[int, PosedFrame], partners: dict[int, list[int]] | None, name: str
    ) -> Scene:
        """Return a scene in which each usable view is paired with its best usable partners from pair.txt."""
        frames = list(views.values())
        if partners is None:
            return Scene(frames)
        # A listed view with no camera file has no pose, and is reported as such.
        frames += [PosedFrame(f"{name}/{view:08d}", None, None, None) for view in partners if view not in views]
        places = {view: place for place, (view, frame) in enumerate(views.items()) if is_complete(folder, frame)}
        pairs = []
        for view, place in places.items():
            others = [places[other] for other in partners.get(view, ()) if other in places]
            pairs += [(place, other) for other in others[: self._most]]
        return Scene(frames, pairs)

    def _dtu_views(self, folder: Folder, top: str, scan: str) -> dict[int, PosedFrame]:
        raw = f"{top}Depths_raw/{scan.removesuffix('_train')}"
        maps = first_of(folder, raw, f"{top}Depths/{scan}")
        files = set(folder.files(maps)) if folder.kind(maps) else None
        cameras = _camera_files(folder, first_of(folder, f"{top}Cameras/train/", f"{top}Cameras/"))
        images = {view: f"{top}Rectified/{scan}/rect_{view + 1:03d}_{self._light}_r5000.png" for view in cameras}
        first = next(filter(folder.kind, images.values()), None)
        # One copy of DTU has images of the size of its depth maps.
        is_small = first is not None and image_size(folder.path(first)) == _DEPTH_SIZE
        views = {}
        for view, name in cameras.items():
            small_intrinsics, pose = read_camera(folder.path(name))
            depth: Any = None if files is None else f"{maps}/depth_map_{view:04d}.pfm"
            if f"depth_visual_{view:04d}.png" in (files or ()):
                depth = depth, _read_masked_depth
            views[view] = PosedFrame(
                images[view],
                depth,
                small_intrinsics if is_small else _IMAGE_FROM_DEPTH @ small_intrinsics,
                pose,
                scan,
                corner_origin=True,
                depth_intrinsics=_RAW_FROM_IMAGE @ _IMAGE_FROM_DEPTH @ small_intrinsics if maps == raw else None,
            )
        return views


def _camera_files(folder: Folder, cams: str) -> dict[int, str]:
    """Return the camera file of each view, in the order of the views' numbers."""
    files = []
    for stem, name in by_stem(folder, cams, (".txt",)).items():
        number = stem.removesuffix("_cam")
        if number.isdecimal() and name.endswith("_cam.txt"):
            files.append((int(number), name))
    return dict(sorted(files))


def _note_other_files(folder: Folder, top: str, views: dict[int, PosedFrame], listed: Collection[int]) -> None:
    """Note the files of a scene that are not used. A listed view with no camera file is reported elsewhere."""
    frames = list(views.values())
    if not frames:
        return
    image_folder = parts(frames[0].image, 1)[0]
    without_camera = [view for view in listed if view not in views]
    reported = [f"{image_folder}{view:08d}{ending}" for view in without_camera for ending in (".jpg", ".png")]
    note_other_files(folder, top, frames, needs_camera_files=True, also_used=reported, harmless=["*_masked.jpg"])


def _views(folder: Folder, top: str) -> dict[int, PosedFrame]:
    image_folder = first_of(folder, f"{top}blended_images/", f"{top}images/")
    maps = first_of(folder, f"{top}rendered_depth_maps/", f"{top}depth_gt/")
    images = by_stem(folder, image_folder, IMAGE_ENDINGS)
    has_depth = folder.kind(maps)
    views = {}
    for view, name in _camera_files(folder, f"{top}cams/").items():
        stem = parts(name, 1)[1].removesuffix("_cam.txt")
        views[view] = PosedFrame(
            images.get(stem) or images.get(f"{stem}_masked") or f"{image_folder}{stem}.jpg",
            f"{maps}{stem}.pfm" if has_depth else None,
            *read_camera(folder.path(name)),
            absolute(folder.path(top)),
            corner_origin=True,
            is_depth_resized=False,
        )
    return views
