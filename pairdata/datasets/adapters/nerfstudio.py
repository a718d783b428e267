"""transforms.json, as nerfstudio, instant-ngp and NeRF-synthetic write it."""

import math
import posixpath
from collections.abc import Iterator
from functools import partial
from typing import Any, Literal, get_args

from ...extend import (
    IMAGE_ENDINGS,
    Cache,
    Folder,
    IntensityRange,
    Notes,
    PosedFrame,
    PosedPairs,
    Scene,
    StrPath,
    absolute,
    image_size,
    one_of,
    read_json,
    read_mask,
)
from .json_cameras import (
    CAMERA_KEYS,
    CameraLevel,
    JsonObject,
    camera_in,
    file_name,
    frames_in,
    intrinsics_of,
    is_absolute,
    keys_of_frames,
    lens_of,
    note_two_focal_lengths,
    pose_of,
    stated_size,
)
from .names import first_of, parts
from .other_files import note_other_files
from .posed_layouts import ANY_DEPTH, BOOKKEEPING_KEYS, MOVING, MovedFiles, StoredSizes, describing, scaled

DepthKind = Literal["z", "distance"]
CameraAxes = Literal["opengl", "opencv"]

_read_static = partial(read_mask, invert=True)

_UNIT_KEYS = "depth_unit_scale_factor", "integer_depth_scale"  # Both give the poses' units for each stored unit.
_MITSUBA_KEY = "normal_mts_args"  # With it, instant-ngp takes the cameras to have x left, y up and z forward.
_SCALE_KEY = "applied_scale"  # The poses have been multiplied by it, and the depth maps have not.
_TOP_KEYS = {*CAMERA_KEYS, *_UNIT_KEYS, _MITSUBA_KEY, "frames", "test_frames"}
_FRAME_KEYS = {*CAMERA_KEYS, "file_path", "transform_matrix", "depth_file_path", "depth_path", "mask_path", "time"}
_HARMLESS_KEYS = (
    *BOOKKEEPING_KEYS,
    # These place the world in a renderer's box.
    *("aabb*", "render_aabb", "scale", "offset", "up", "applied_transform", "orientation_override", "near", "far"),
    # These describe the images, or steer a tool's own training.
    *("sharp*", "blur_score", "is_bad", "light_dir", "rotation", "*_transparent", "fix_premult", "has_mask"),
    *("ply_file_path", "*_filenames", "n_extra_learnable_dims", "n_frames", "enable_depth_loading"),
)


class NerfStudio(PosedPairs):
    """Static scenes that are described by a `transforms.json`, as nerfstudio, instant-ngp and NeRF-synthetic write it.

    The ground truth follows from depth and poses. A scene with no depth maps gives only `K1`, `K2` and `T_1to2`, and no
    dense labels. Pairs are found by their overlap. No pip extra is needed, unless the depth maps are EXR files (`exr`)
    or HDF5 files (`hdf5`). The JSON file names all other files, so only its own name is fixed:

    ```text
    <scene>/transforms.json      or transforms_train.json
    <scene>/images/<name>        each frame's "file_path"
    <scene>/depths/<name>        (optional) its "depth_file_path" or "depth_path"
    <scene>/masks/<name>         (optional) its "mask_path", which is zero where the image is to be ignored
    ```

    OpenCV's perspective and fisheye lens models are read. Frames that lack a file are left out, with a warning. Poses
    from COLMAP have an arbitrary scale, which a sensor's depth may not match: run `pairdata check` to find out.

    Args:
        root: One scene, or a folder of scenes at any depth. It may be a zip file or a URL.
        file: The name of each scene's JSON file, such as "transforms_test.json". With None, it is `transforms.json`, or
            else `transforms_train.json`.
        images: The name of a folder within each scene, such as "images_2", to read in place of the image folder that
            the JSON file names. If it holds reduced copies, the cameras are scaled to them.
        depth: What the depth maps measure: "z" for depth along the optical axis, or "distance" for the distance along
            each ray. With None, the depth maps are not read. This argument is not a path.
        depth_scale: The depth maps' stored units for each unit of the poses, such as 1000 for depth in millimetres and
            poses in metres. With None, the unit is the file's `depth_unit_scale_factor` or `integer_depth_scale`, or
            else 1000. Depth is then also multiplied by the file's `applied_scale`, unless it has `integer_depth_scale`.
        prefer: Which camera to use if a frame's own camera differs from the camera at the top level of the file:
            "frame" as instant-ngp does, or "top" as nerfstudio does. With None, such a difference is an error.
        overlap: As in `PosedPairs`.
        pairs_per_frame: As in `PosedPairs`.
        cache: As in `PosedPairs`.
        exif: As in `ListedPairs`.
        levels: As in `ListedPairs`.
        axes: The cameras' axes: "opengl" for y up and z backward, or "opencv" for y down and z forward. With None, they
            are "opengl", except in instant-ngp's files from Mitsuba, which are told by the key `normal_mts_args`.

    Example:
        >>> from pairdata import NerfStudio, PairLoader
        >>> pairs = NerfStudio("nerf_scene", overlap=(0.5, 1.0))
        >>> sample = PairLoader(pairs, crop=(192, 256), what="aflow K1 K2 T_1to2")[0]
        >>> sample["aflow"].shape, sample["T_1to2"].shape
        ((2, 192, 256), (4, 4))
    """

    layout = (
        "<scene>/transforms.json and its images, with views that overlap. If it names depth maps, check depth_scale: "
        "by default, depth is read as millimetres and poses as metres"
    )
    skips_missing = True
    readers = (_read_static,)
    harmless_folders: tuple[str, ...] = (
        *("images*", "depths_[0-9]*", "masks_[0-9]*", "colmap", "sparse*"),
        *("original_*", "resized_*", "undistorted_*", "iphone", "scans"),  # ScanNet++.
    )
    _reads_lenses = True
    _missing_remedies = {
        "image": "If the images are in another folder, pass its name as images=.",
        "depth": "To use the cameras without their depth maps, pass depth=None.",
        "mask": "Restore the masks, or remove each 'mask_path' from the file.",
    }

    def __init__(
        self,
        root: StrPath,
        file: str | None = None,
        *,
        images: str | None = None,
        depth: DepthKind | None = "z",
        depth_scale: float | None = None,
        prefer: CameraLevel | None = None,
        overlap: tuple[float, float] = (0.3, 1.0),
        pairs_per_frame: int = 10,
        cache: Cache | StrPath | None = None,
        exif: bool = False,
        levels: IntensityRange = None,
        axes: CameraAxes | None = None,
    ) -> None:
        self._file, self._images, self._depth_scale = file, images, depth_scale
        self._depth = None if depth is None else one_of("depth", depth, get_args(DepthKind))
        if prefer is not None:
            one_of("prefer", prefer, get_args(CameraLevel))
        self._prefer = prefer
        self._axes = axes
        if axes is not None:
            one_of("axes", axes, get_args(CameraAxes))
        if depth is None:
            self.harmless_folders = (*self.harmless_folders, "depth*")
        super().__init__(root, exif=exif, levels=levels, overlap=overlap, pairs_per_frame=pairs_per_frame, cache=cache)

    def find_scenes(self, folder: Folder) -> list[str]:
        names = [self._file] if self._file else ["transforms.json", "transforms_train.json"]
        return folder.find_all(*names, depth=ANY_DEPTH)

    def read_scene(self, folder: Folder, name: str) -> Iterator[Scene]:
        path, top = folder.watched(name), parts(name, 1)[0]
        with describing(path):
            content = read_json(path)
            entries = frames_in(content)
            self._note_contents(folder, name, content, entries)
        usual_folders = {}
        if absolute(folder.path(top)).endswith("nerfstudio"):  # ScanNet++.
            version = "undistorted" if "undistorted" in name else "resized"
            usual_folders = {"image": f"{version}_images", "mask": f"{version}_anon_masks"}
        files, sizes, frames = MovedFiles(folder, top, usual_folders), _Sizes(folder, self.exif), []
        for number, entry in enumerate(entries):
            with describing(f"{path}, frame {number}"):
                frames.append(self._frame(folder, top, content, entry, files, sizes))
        # NeRF-synthetic has 8-bit previews of depth beside its test images.
        harmless = ["*depth*"] if self._depth is None else ["*_depth_[0-9][0-9][0-9][0-9].png"]
        note_other_files(folder, top, frames, also_used=[name, *_test_images(top, content)], harmless=harmless)
        yield Scene(sorted(frames, key=lambda frame: frame.image), is_ordered=True)

    def _note_contents(self, folder: Folder, name: str, content: JsonObject, entries: list[JsonObject]) -> None:
        notes, (top, own_name) = folder.notes, parts(name, 1)
        notes.unused("key", sorted(content.keys() - _TOP_KEYS - {_SCALE_KEY}), _HARMLESS_KEYS, name)
        notes.unused("key", [key for key in keys_of_frames(entries) if key not in _FRAME_KEYS], _HARMLESS_KEYS, name)
        others = [file for file in folder.files(top, (".json",)) if file.startswith("transforms") and file != own_name]
        notes.unused("file", others, ["*"], name)
        for split in ("train", "val", "test"):
            if f"transforms_{split}.json" in others and folder.kind(top + split) and not _lists_from(entries, split):
                notes.unused("folder", [split], ["*"], top + split)
                folder.watched(f"{top}{split}/")  # This marks the folder as accounted for.
        for entry in entries:
            if entry.get("is_bad"):
                notes.caution("frames that are marked 'is_bad' are used", f"{top}{entry.get('file_path')}")
        if len({str(entry.get("time")) for entry in entries}) > 1:
            notes.caution(f"each frame has a 'time', so perhaps {MOVING}", name)
        for entry in content.get("test_frames") or ():
            notes.leave_out("frame", str(entry.get("file_path")), "are test_frames", is_expected=True)
        if self._axes is None and _MITSUBA_KEY in content:
            notes.convention("camera axes", "mitsuba", "read from the files")
        self._note_depth_unit(notes, name, content, entries)

    def _note_depth_unit(self, notes: Notes, name: str, content: JsonObject, entries: list[JsonObject]) -> None:
        unit = _stated_unit(content)
        has_depth = any(entry.get("depth_file_path") or entry.get("depth_path") for entry in entries)
        if not has_depth or self._depth is None or self._depth_scale is not None:
            notes.unused("key", content.keys() & {_SCALE_KEY}, ["*"], name)
            return
        scale = _applied_scale(content)
        if unit is not None:
            notes.convention(
                "depth unit", f"{1 / (unit * scale):.6g} for each unit of the poses", "read from the files"
            )
        if scale != 1:
            notes.convention(_SCALE_KEY, f"{scale:.6g}, by which depth is multiplied", "read from the files")
        elif content.get(_SCALE_KEY) not in (None, 1):
            notes.unused("key", [_SCALE_KEY], example=name)

    def _frame(
        self, folder: Folder, top: str, content: JsonObject, entry: JsonObject, files: MovedFiles, sizes: "_Sizes"
    ) -> PosedFrame:
        image, camera = self._image(folder, top, entry["file_path"], files), camera_in(content, entry, self._prefer)
        has_size = "w" in camera or "h" in camera
        if not has_size and self._images is not None and camera.keys() & {"fl_x", "fl_y", "cx", "cy"}:
            raise ValueError(
                "it has no 'w' and 'h', so its camera cannot be scaled to other `images`. "
                "Add the original width and height to the file, or leave out `images`."
            )
        if has_size:
            made_for = stated_size(camera)
            size = sizes.size(image, made_for)
        else:
            made_for = size = sizes.first(image)
        if has_size or folder.kind(image):  # Otherwise the width is not known.
            note_two_focal_lengths(folder.notes, entry if "fl_x" in entry else content, made_for[0], image)
        intrinsics = intrinsics_of(camera, made_for)
        pose = pose_of(entry)
        axes: CameraAxes = self._axes or "opengl"
        if self._axes is None and _MITSUBA_KEY in content and pose is not None:
            pose, axes = pose * (-1, -1, 1, 1), "opencv"
        depth, depth_scale = self._depth_of(content, entry)
        return PosedFrame(
            image,
            None if depth is None else files.find("depth", file_name(top, depth)),
            scaled(intrinsics, made_for, size),
            pose,
            absolute(folder.path(top)),
            to_world=True,
            axes=axes,
            corner_origin=True,
            lens=lens_of(camera, intrinsics, made_for),
            size=None if "cx" in camera and not has_size else size,  # With None, K is checked against each image.
            depth_scale=depth_scale,
            is_distance=self._depth == "distance",
            mask=_mask_of(folder, entry, top, image, files),
        )

    def _image(self, folder: Folder, top: str, listed: str, files: MovedFiles) -> str:
        if self._images is not None:
            name = file_name("", listed)
            # `images` replaces the first folder of a relative path, and all folders of an absolute path.
            within = name.rpartition("/")[2] if is_absolute(name) else name.split("/", 1)[-1]
            listed = f"{self._images}/{within}"
        name = file_name(top, listed)
        options = [name] if name.lower().endswith(IMAGE_ENDINGS) else [name, f"{name}.jpg", f"{name}.png"]
        if self._images is None and not any(map(folder.kind, options)):
            options = [files.find("image", option) for option in options]
        return first_of(folder, *options)

    def _depth_of(self, content: JsonObject, entry: JsonObject) -> tuple[str | None, float]:
        """Return the listed path of a frame's depth map, and its units for each unit of the poses."""
        listed = entry.get("depth_file_path") or entry.get("depth_path")
        if self._depth is None or not listed:
            return None, 1
        if self._depth_scale is not None:
            return listed, self._depth_scale
        unit = _stated_unit(content)
        if unit is not None:
            return listed, 1 / (unit * _applied_scale(content))
        if not entry.get("depth_file_path"):
            raise ValueError(
                "its 'depth_path' has no 'integer_depth_scale', so the unit of the depth map is not known. "
                "Pass depth_scale, or depth=None to use only the cameras."
            )
        return listed, 1000 / _applied_scale(content)


class _Sizes(StoredSizes):
    _first: tuple[int, int] | None = None

    def first(self, image: str) -> tuple[int, int]:
        """Return the size of the scene's first image, for cameras that have no 'w' and 'h'."""
        if self._first is None and self._folder.kind(image):
            self._first = image_size(self._folder.path(image), self._exif)
        return self._first or (1, 1)  # The image is missing, so the frame will be left out.


def _stated_unit(content: JsonObject) -> float | None:
    units = {float(content[key]) for key in _UNIT_KEYS if content.get(key)}
    if len(units) > 1 or not all(unit > 0 for unit in units):
        raise ValueError(f"{' and '.join(_UNIT_KEYS)} must be one positive number, got {sorted(units)}")
    return units.pop() if units else None


def _applied_scale(content: JsonObject) -> float:
    """Return the factor from the depth maps' metres to the poses' units, as nerfstudio applies it.

    instant-ngp's `integer_depth_scale` leads straight to the poses' units, so no factor is applied beside it.
    """
    if content.get(_SCALE_KEY) is None or content.get("integer_depth_scale"):
        return 1
    scale = float(content[_SCALE_KEY])
    if not 0 < scale < math.inf:
        raise ValueError(f"{_SCALE_KEY} must be a positive number, got {scale:g}")
    return scale


def _test_images(top: str, content: JsonObject) -> list[str]:
    return [file_name(top, str(entry.get("file_path"))) for entry in content.get("test_frames") or ()]


def _lists_from(entries: list[JsonObject], subfolder: str) -> bool:
    """Return whether some frame's image lies in that subfolder of the scene."""
    return any(file_name("", str(entry.get("file_path"))).startswith(f"{subfolder}/") for entry in entries)


def _mask_of(folder: Folder, entry: JsonObject, top: str, image: str, files: MovedFiles) -> Any:
    """Return a frame's `mask_path`, or else instant-ngp's dynamic mask with a reader that inverts it, or None."""
    if entry.get("mask_path"):
        return files.find("mask", file_name(top, entry["mask_path"]))
    # Reduced copies of the images may come without their masks. The masks of the originals are then used.
    for each in (image, file_name(top, entry["file_path"])):
        beside, name = parts(each, 1)
        mask = f"{beside}dynamic_mask_{posixpath.splitext(name)[0]}.png"
        if folder.kind(mask):
            return mask, _read_static
    return None
