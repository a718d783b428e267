"""MapAnything's WAI layout."""

import glob
from collections.abc import Iterator
from functools import partial

import numpy as np

from ...extend import (
    Cache,
    DataError,
    Folder,
    IntensityRange,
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
from .json_cameras import JsonObject, camera_in, file_name, frames_in, intrinsics_of, lens_of, pose_of, size_of
from .names import parts
from .posed_layouts import describing, is_complete, read_float_depth

_read_not_sky = partial(read_mask, invert=True)


class WAI(PosedPairs):
    """Scenes in MapAnything's layout. Pairs come from a scene's covisibility, if it has that.

    Args:
        depth: the modality that holds depth, or None for the cameras alone. 'auto' takes `depth` or `rendered_depth`,
            and never an estimate such as 'pred_depth' or 'pred_depth/<method>'.
        corner_origin: the layout does not say where the first pixel's centre is. It is taken to be at (0, 0), as
            MapAnything takes it; pass True for a dataset that has it at (0.5, 0.5).
        overlap, pairs_per_frame, cache: for choosing pairs, as in `PosedFrames`.
    """

    layout = "<scene>/scene_meta.json and the files that it names, with views that overlap"
    skips_missing = True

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
        self._depth, self._corner_origin, self._overlap, self._most = depth, corner_origin, overlap, pairs_per_frame
        if isinstance(depth, str) and depth.startswith("pred_"):
            self.model_labelled_by = depth
        super().__init__(root, exif=exif, levels=levels, overlap=overlap, pairs_per_frame=pairs_per_frame, cache=cache)

    def list_scenes(self, folder: Folder) -> Iterator[Scene]:
        for name in folder.find("scene_meta.json", "scene_meta_distorted.json"):
            path, top, frames = folder.path(name), parts(name, 1)[0], []
            with describing(path):
                entries = frames_in(content := read_json(path))
                one_of("camera_convention", content["camera_convention"], ("opencv",))
                keys = self._frame_keys(content.get("frame_modalities", {}))
            for number, entry in enumerate(entries):
                with describing(f"{path}, frame {number}"):
                    files = {kind: file_name(top, entry[key]) for kind, key in keys.items() if entry.get(key)}
                    files["image"] = files.get("image") or file_name(top, entry["file_path"])
                    frames.append(self._described(content, entry, files, absolute(folder.path(top))))
            tables = folder.find(f"{glob.escape(top)}covisibility/v0/pairwise_covisibility*.npy", depth=1)
            if len(tables) > 1:
                raise DataError(f"{path}: the scene has several tables of covisibility: {', '.join(tables)}")
            yield self._covisible(folder, tables[0], frames) if tables else Scene(frames, is_ordered=True)

    def _frame_keys(self, modalities: JsonObject) -> dict[str, str]:
        """Under which key a frame names its image, its depth and its masks."""
        listed = {}
        for name, modality in modalities.items():
            if "frame_key" in modality:
                listed[name] = modality["frame_key"]
            else:  # Estimates nest by method, and the last is the default.
                for method, nested in modality.items():
                    listed[name] = listed[f"{name}/{method}"] = nested["frame_key"]
        keys: dict[str, str] = {name: listed[name] for name in ("image", "mask", "skymask") if name in listed}
        if self._depth == "auto":
            measured = listed.get("depth") or listed.get("rendered_depth")
            return keys | {"depth": measured} if measured else keys
        return keys if self._depth is None else keys | {"depth": listed[one_of("depth", self._depth, listed)]}

    def _described(self, content: JsonObject, entry: JsonObject, files: dict[str, str], scene: str) -> PosedFrame:
        camera = camera_in(content, entry, "frame")
        if (lens := lens_of(camera)) is not None and camera.get("camera_model") == "PINHOLE":
            raise ValueError("its camera is a PINHOLE, and yet has distortion: one of the two is out of date")
        return PosedFrame(
            files["image"],
            (files["depth"], read_float_depth) if "depth" in files else None,
            intrinsics_of(camera, size := size_of(camera)),
            pose_of(entry),
            scene,
            to_world=True,
            corner_origin=self._corner_origin,
            lens=lens,
            size=size,
            mask=files.get("mask") or ((files["skymask"], _read_not_sky) if "skymask" in files else None),
        )

    def _covisible(self, folder: Folder, name: str, frames: list[PosedFrame]) -> Scene:
        """Give each frame partners that are spread over the range of overlap."""
        table, (low, high) = read_array(folder.path(name)), self._overlap
        if table.shape != (len(frames),) * 2:
            raise DataError(f"{folder.path(name)}: its shape is {table.shape}, but the scene has {len(frames)} frames")
        is_there, pairs = np.array([is_complete(folder, frame) for frame in frames]), [np.zeros((0, 2), int)]
        overlaps = [np.zeros(0)]
        for first in np.flatnonzero(is_there & (table.diagonal() > 0)):
            shares = np.minimum(table[first] / table[first, first], 1)  # Of the pixels that have a depth.
            others = np.flatnonzero(is_there & (shares >= low) & (shares <= high) & (shares > 0))
            others = others[others != first]
            spread = np.linspace(0, len(others) - 1, min(self._most, len(others))).round().astype(int)
            chosen = np.sort(others[np.argsort(shares[others], kind="stable")][spread])
            pairs.append(np.stack([np.full_like(chosen, first), chosen], axis=1))
            overlaps.append(shares[chosen])
        return Scene(frames, np.concatenate(pairs), np.concatenate(overlaps), is_ordered=True)
