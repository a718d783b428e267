"""transforms.json, as nerfstudio, instant-ngp and NeRF-synthetic write it."""

import posixpath
from collections.abc import Iterator
from functools import partial
from typing import Any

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
    one_of,
    read_json,
    read_mask,
)
from .json_cameras import JsonObject, camera_in, file_name, frames_in, intrinsics_of, lens_of, pose_of, size_of
from .names import first_of, parts
from .posed_layouts import StoredSizes, describing, scaled

_read_static = partial(read_mask, invert=True)


class NerfStudio(PosedPairs):
    """Scenes described by a transforms.json. Without depth maps, the cameras are all the truth that there is.

    Args:
        file: the description's name; by default transforms.json, or else transforms_train.json.
        images: a folder of reduced copies, such as 'images_2', in place of the one that the file names.
        depth: 'z' along the optical axis, 'distance' along each ray, or None to leave the depth maps out.
        depth_scale: their units per unit of the poses; by default 1000, or what instant-ngp's file says.
        prefer: 'frame' or 'top', for a file that gives a frame's camera twice, and differently.
        overlap, pairs_per_frame, cache: for finding pairs, as in `PosedFrames`.
    """

    layout = (
        "<scene>/transforms.json and its images, with views that overlap. If it names depth maps, check depth_scale: "
        "they are taken for millimetres, and the poses for metres"
    )
    skips_missing = True

    def __init__(
        self,
        root: StrPath,
        file: str | None = None,
        *,
        images: str | None = None,
        depth: str | None = "z",
        depth_scale: float | None = None,
        prefer: str | None = None,
        overlap: tuple[float, float] = (0.3, 1.0),
        pairs_per_frame: int = 10,
        cache: Cache | StrPath | None = None,
        exif: bool = False,
        levels: IntensityRange = None,
    ) -> None:
        self._file, self._images, self._depth_scale = file, images, depth_scale
        self._depth = None if depth is None else one_of("depth", depth, ("z", "distance"))
        self._prefer = None if prefer is None else one_of("prefer", prefer, ("frame", "top"))
        super().__init__(root, exif=exif, levels=levels, overlap=overlap, pairs_per_frame=pairs_per_frame, cache=cache)

    def list_scenes(self, folder: Folder) -> Iterator[Scene]:
        found = folder.find(self._file or "transforms*.json")
        if self._file is None:
            whole = {name for name in found if parts(name, 1)[1] == "transforms.json"}
            splits = (name for name in found if parts(name, 1)[1] == "transforms_train.json")
            found = sorted(whole | {name for name in splits if parts(name, 1)[0] + "transforms.json" not in whole})
        for name in found:
            yield Scene(sorted(self._frames_in(folder, name), key=lambda frame: frame.image), is_ordered=True)

    def _frames_in(self, folder: Folder, name: str) -> Iterator[PosedFrame]:
        path, top, stored = folder.path(name), parts(name, 1)[0], StoredSizes(folder, self.exif)
        with describing(path):
            entries = frames_in(content := read_json(path))
        first_size = None  # For cameras that give none.
        for number, entry in enumerate(entries):
            with describing(f"{path}, frame {number}"):
                image, camera = self._image(folder, top, entry["file_path"]), camera_in(content, entry, self._prefer)
                if "w" in camera or "h" in camera:
                    made_for = size_of(camera)
                    size = stored.size(image, made_for)
                else:
                    if self._images is not None and camera.keys() & {"fl_x", "fl_y", "cx", "cy"}:
                        raise ValueError("it has no 'w' and 'h', so its camera cannot be scaled to other `images`")
                    if first_size is None and folder.kind(image):
                        first_size = image_size(folder.path(image), self.exif)
                    made_for = size = first_size or (1, 1)  # The image is missing, so the frame will be left out.
                depth, depth_scale = self._depth_of(content, entry, top)
                yield PosedFrame(
                    image,
                    depth,
                    scaled(intrinsics_of(camera, made_for), made_for, size),
                    pose_of(entry),
                    absolute(folder.path(top)),
                    to_world=True,
                    axes="opengl",
                    corner_origin=True,
                    lens=lens_of(camera),
                    size=None if "cx" in camera and "w" not in camera else size,  # With None, the K is checked.
                    depth_scale=depth_scale,
                    is_distance=self._depth == "distance",
                    mask=_mask_of(folder, entry, top, image),
                )

    def _image(self, folder: Folder, top: str, listed: str) -> str:
        if self._images is not None:
            listed = f"{self._images}/{file_name('', listed).split('/', 1)[-1]}"
        name = file_name(top, listed)
        if name.lower().endswith(IMAGE_ENDINGS):
            return name
        return first_of(folder, name, f"{name}.jpg", f"{name}.png")

    def _depth_of(self, content: JsonObject, entry: JsonObject, top: str) -> tuple[str | None, float]:
        listed, scale = entry.get("depth_file_path") or entry.get("depth_path"), self._depth_scale
        if self._depth is None or not listed:
            return None, 1
        if scale is None and entry.get("depth_file_path"):
            scale = 1000
        elif scale is None:
            if not (unit := float(content.get("integer_depth_scale", 0))) > 0:
                raise ValueError("its 'depth_path' has no 'integer_depth_scale'. Pass depth_scale, or depth=None.")
            scale = 1 / unit
        return file_name(top, listed), scale


def _mask_of(folder: Folder, entry: JsonObject, top: str, image: str) -> Any:
    if entry.get("mask_path"):
        return file_name(top, entry["mask_path"])
    # Reduced copies of the images may come without their masks. Those beside the listed images serve as well.
    places = (parts(each, 1) for each in (image, file_name(top, entry["file_path"])))
    names = (f"{beside}dynamic_mask_{posixpath.splitext(name)[0]}.png" for beside, name in places)
    return next(((name, _read_static) for name in names if folder.kind(name)), None)
