"""MapAnything's WAI layout."""

import glob
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from ...extend import (
    Cache,
    DataError,
    Folder,
    IntensityRange,
    Notes,
    PosedFrame,
    PosedPairs,
    Scene,
    StrPath,
    absolute,
    one_of,
    read_array,
    read_json,
    read_mask,
)
from .json_cameras import (
    CAMERA_KEYS,
    JsonObject,
    camera_in,
    file_name,
    frames_in,
    intrinsics_of,
    keys_of_frames,
    lens_of,
    note_two_focal_lengths,
    pose_of,
    size_of,
)
from .names import parts
from .other_files import note_other_files
from .posed_layouts import ANY_DEPTH, BOOKKEEPING_KEYS, MOVING, describing, is_complete, read_float_depth

_read_not_sky = partial(read_mask, invert=True)

_WITH_MOVING_THINGS = "spring", "dynamicreplica", "sailvos3d", "paralleldomain4d"
_TOP_KEYS = {*CAMERA_KEYS, "frames", "frame_modalities", "camera_convention", "dataset_name"}
_FRAME_KEYS = {*CAMERA_KEYS, "file_path", "transform_matrix"}
_MODALITY_KEYS = {"frame_key", "format"}
# Masks and confidences are not among these, since they say which depth is wrong.
_HARMLESS_KEYS = (
    *BOOKKEEPING_KEYS,
    *("scene_modalities", "version", "last_modified", "shared_intrinsics", "scale_type", "_applied_transform*"),
    *("*normal*", "image_distorted"),
)


def _check_axes(convention: object) -> None:
    if convention not in ("opencv", "opengl"):
        raise ValueError(
            f"its camera_convention is {convention!r:.40}, and only 'opencv' and 'opengl' are read. Convert the poses "
            "to one of these conventions. Changing only the name would give wrong labels."
        )


def _modalities_in(frame_modalities: JsonObject) -> dict[str, JsonObject]:
    """Return each modality's entry. Estimates nest by their method, and are named as in 'pred_depth/moge'."""
    modalities = {}
    for name, modality in frame_modalities.items():
        if "frame_key" in modality:
            modalities[name] = modality
        else:
            for method, nested in modality.items():
                modalities[f"{name}/{method}"] = nested
    return modalities


class WAI(PosedPairs):
    """Static scenes in the WAI layout, to which MapAnything converts its training datasets.

    The ground truth follows from depth and poses. A scene with no depth maps gives only `K1`, `K2` and `T_1to2`, and no
    dense labels. The depth maps need OpenEXR, from pairdata's `exr` extra. The usual layout is:

    ```text
    <scene>/scene_meta.json                                        the cameras, and the names of each frame's files
    <scene>/images/<frame>.png
    <scene>/depth/<frame>.exr
    <scene>/covisibility/v0/pairwise_covisibility--<N>x<N>.npy     (optional)
    ```

    Pairs are chosen by their overlap, which is read from the covisibility table if the scene has one. A frame's `mask`
    is applied, or else its `skymask`. `pred_mask` and `depth_confidence` are not applied. Frames that lack a file are
    left out, with a warning.

    Args:
        root: One scene, or a folder of scenes at any depth. It may be a zip file or a URL.
        depth: The name of the modality in `scene_meta.json` that holds the depth maps. This argument is not a path.
            "auto" takes `depth`, or else `rendered_depth`. Estimated depth is used only if you name it, as in
            "pred_depth" or `"pred_depth/<method>"`, and its labels count as model-labelled. With None, no depth
            is read.
        corner_origin: Whether K has the first pixel's centre at (0.5, 0.5). The layout does not record this, and K
            keeps the convention of the original dataset. By default the centre is at (0, 0), as MapAnything assumes.
        overlap: As in `PosedPairs`.
        pairs_per_frame: As in `PosedPairs`.
        cache: As in `PosedPairs`.
        exif: As in `ListedPairs`.
        levels: As in `ListedPairs`.

    Example:
        >>> from pairdata import WAI, PairLoader
        >>> pairs = WAI("wai_scenes", overlap=(0.25, 1.0))
        >>> sample = PairLoader(pairs, crop=(384, 512), what="aflow K1 K2 T_1to2")[0]
        >>> sample["aflow"].shape, sample["T_1to2"].shape
        ((2, 384, 512), (4, 4))
    """

    layout = "<scene>/scene_meta.json and the files that it names, with views that overlap"
    skips_missing = True
    readers = (read_float_depth, _read_not_sky)
    _reads_lenses = True
    _missing_remedies = {"depth": "To use the cameras without their depth maps, pass depth=None."}
    # A scene's description names the files of every modality, so it is the unused keys that are reported.
    harmless_folders = (
        "images*",
        "*depth*",
        "*mask*",
        "*normal*",
        "moge*",
        "mvsanywhere",
        "covisibility",
        "_*",
        "v[0-9]",
    )

    def __init__(
        self,
        root: StrPath,
        *,
        depth: str | None = "auto",
        corner_origin: bool = False,
        overlap: tuple[float, float] = (0.3, 1.0),
        pairs_per_frame: int = 10,
        cache: Cache | StrPath | None = None,
        exif: bool = False,
        levels: IntensityRange = None,
    ) -> None:
        self._depth, self._corner_origin = depth, corner_origin
        self._overlap, self._most = overlap, pairs_per_frame
        if isinstance(depth, str) and depth.startswith("pred_"):
            self.model_labelled_by = depth
        super().__init__(root, exif=exif, levels=levels, overlap=overlap, pairs_per_frame=pairs_per_frame, cache=cache)

    def find_scenes(self, folder: Folder) -> list[str]:
        return folder.find_all("scene_meta.json", "scene_meta_distorted.json", depth=ANY_DEPTH)

    def read_scene(self, folder: Folder, name: str) -> Iterator[Scene]:
        path, top = folder.watched(name), parts(name, 1)[0]
        frames = []
        with describing(path):
            content = read_json(path)
            entries = frames_in(content)
            _check_axes(content["camera_convention"])
            keys = self._frame_keys(content.get("frame_modalities", {}))
            self._note_contents(folder.notes, name, content, entries, keys)
        for number, entry in enumerate(entries):
            with describing(f"{path}, frame {number}"):
                files = {kind: file_name(top, entry[key]) for kind, key in keys.items() if entry.get(key)}
                files["image"] = files.get("image") or file_name(top, entry["file_path"])
                frame = self._described(content, entry, files, absolute(folder.path(top)))
                if frame.size is not None:
                    level = entry if "fl_x" in entry else content
                    note_two_focal_lengths(folder.notes, level, frame.size[0], frame.image)
                frames.append(frame)
        # The files that a frame names under an unused key are reported by that key.
        named = [file_name(top, value) for entry in entries for value in entry.values() if isinstance(value, str)]
        unnamed_depth = [] if self._depth is None else [f"{top}depth/"]
        note_other_files(folder, top, frames, also_used=[name, *named], also_within=unnamed_depth)
        tables = folder.find(f"{glob.escape(top)}covisibility/v0/pairwise_covisibility*.npy", depth=1)
        if len(tables) > 1:
            raise DataError(
                f"{path}: the scene has several tables of covisibility: {', '.join(tables)}. Keep only one of them."
            )
        if tables:
            yield self._covisible(folder, tables[0], frames)
        else:
            yield Scene(frames, is_ordered=True)

    def _note_contents(
        self, notes: Notes, name: str, content: JsonObject, entries: list[JsonObject], used: dict[str, str]
    ) -> None:
        notes.convention("camera axes", content["camera_convention"], "read from the files")
        if str(content.get("dataset_name", "")).lower() in _WITH_MOVING_THINGS:
            notes.caution(f"its dataset_name is {content['dataset_name']!r}, so {MOVING}", name)
        if str(self._depth).startswith("pred_"):
            notes.caution("estimated depth may be at another scale than the poses: run `pairdata check`")
        notes.unused("key", sorted(content.keys() - _TOP_KEYS), _HARMLESS_KEYS, name)
        unused = {key for key in keys_of_frames(entries) if key not in _FRAME_KEYS and key not in used.values()}
        if "mask" in used and "skymask" in used:  # A frame has only one mask.
            unused.add(used["skymask"])
        modalities = _modalities_in(content.get("frame_modalities", {}))
        if "depth" in used or self._depth is None:  # Unused versions of the depth then need no warning.
            other_depths = ["*depth"]
        else:
            other_depths = [own["frame_key"] for kind, own in modalities.items() if kind.startswith("pred_depth")]
        notes.unused("key", sorted(unused), [*_HARMLESS_KEYS, *other_depths], name)
        for kind, modality in modalities.items():
            for key in sorted(modality.keys() - _MODALITY_KEYS):
                matters = modality["frame_key"] in used.values() and key not in BOOKKEEPING_KEYS
                notes.unused("key", [f"frame_modalities/{kind}/{key}"], [] if matters else ["*"], name)

    def _frame_keys(self, modalities: JsonObject) -> dict[str, str]:
        """Return the keys under which a frame names its image, its depth map and its masks."""
        listed = {}
        for name, modality in _modalities_in(modalities).items():
            # Of several methods, the last is the default.
            listed[name.partition("/")[0]] = listed[name] = modality["frame_key"]
        keys: dict[str, str] = {name: listed[name] for name in ("image", "mask", "skymask") if name in listed}
        if self._depth == "auto":
            measured = listed.get("depth") or listed.get("rendered_depth")
            if measured:
                keys["depth"] = measured
        elif self._depth is not None:
            keys["depth"] = listed[one_of("depth", self._depth, listed)]
        return keys

    def _described(self, content: JsonObject, entry: JsonObject, files: dict[str, str], scene: str) -> PosedFrame:
        camera = camera_in(content, entry, "frame")
        size = size_of(camera)
        intrinsics = intrinsics_of(camera, size)
        lens = lens_of(camera, intrinsics, size)
        if lens is not None and camera.get("camera_model") == "PINHOLE":
            raise ValueError(
                "its camera is a PINHOLE, but has distortion coefficients. "
                "Remove them if the images are undistorted, and otherwise correct 'camera_model'."
            )
        mask: Any = files.get("mask")
        if not mask and "skymask" in files:
            mask = files["skymask"], _read_not_sky
        return PosedFrame(
            files["image"],
            (files["depth"], read_float_depth) if "depth" in files else None,
            intrinsics,
            pose_of(entry),
            scene,
            to_world=True,
            axes=content["camera_convention"],
            corner_origin=self._corner_origin,
            lens=lens,
            size=size,
            mask=mask,
        )

    def _covisible(self, folder: Folder, name: str, frames: list[PosedFrame]) -> Scene:
        """Give each frame partners that are spread over the range of overlap."""
        table = read_array(folder.watched(name))
        low, high = self._overlap
        if table.shape != (len(frames),) * 2:
            raise DataError(
                f"{folder.path(name)}: its shape is {table.shape}, but the scene has {len(frames)} frames. "
                "Remove the table to have the overlap measured from the frames."
            )
        is_usable = np.array([is_complete(folder, frame) for frame in frames])
        pairs = [np.zeros((0, 2), int)]
        overlaps = [np.zeros(0)]
        for first in np.flatnonzero(is_usable & (table.diagonal() > 0)):
            # The diagonal is the fraction of pixels with depth, so this is the overlap among those pixels.
            overlap = np.minimum(table[first] / table[first, first], 1)
            others = np.flatnonzero(is_usable & (overlap >= low) & (overlap <= high) & (overlap > 0))
            others = others[others != first]
            spread = np.linspace(0, len(others) - 1, min(self._most, len(others))).round().astype(int)
            by_overlap = others[np.argsort(overlap[others], kind="stable")]
            chosen = np.sort(by_overlap[spread])
            pairs.append(np.stack([np.full_like(chosen, first), chosen], axis=1))
            overlaps.append(overlap[chosen])
        return Scene(frames, np.concatenate(pairs), np.concatenate(overlaps), is_ordered=True)
