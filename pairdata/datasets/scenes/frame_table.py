"""Frames held in arrays, with no Python object for each, so that forked workers can share millions of them."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from ...io.storage.names import Names
from ...io.store import Reader, Readers
from ...transforms.core.arrays import Array
from .frame import PosedFrame, file_of

_NO_FILE, _USUAL_READER = -2, -1  # A number from 0 up is an index into `FrameTable.readers`.
_MOST_COEFFICIENTS = 12
_NO_MATRIX = np.full((4, 4), np.nan)

# What frames of one camera have in common. NaN, 0 and empty text stand for None.
SETTINGS = np.dtype(
    [
        ("intrinsics", "f8", (3, 3)),
        ("intrinsics_size", "f8", 2),
        ("size", "i4", 2),
        ("lens", "S32"),
        ("coefficients", "f8", _MOST_COEFFICIENTS),
        ("depth_intrinsics", "f8", (3, 3)),
        ("depth_scale", "f8"),
        ("max_depth", "f8"),
        ("is_depth_resized", "?"),
        ("is_distance", "?"),
        ("depth_reader", "i4"),
        ("mask_reader", "i4"),
    ]
)
# What is specific to each frame. `settings` and `scene` are indices into the table's `settings` and `scenes`.
RECORD = np.dtype([("pose", "f8", (3, 4)), ("settings", "i4"), ("scene", "i4")])


@dataclass(frozen=True, eq=False, repr=False)
class FrameTable(Sequence[PosedFrame]):
    """A list of frames that `standardised` has checked."""

    records: Array
    settings: Array
    images: Names
    depths: Names
    masks: Names
    scenes: Names
    readers: Sequence[Reader]

    @classmethod
    def of(cls, frames: Sequence[PosedFrame]) -> "FrameTable":
        readers, scenes, places = Readers(), dict[str, int](), dict[bytes, int]()
        records = np.empty(len(frames), RECORD)
        for number, frame in enumerate(frames):
            scene = "" if frame.scene is None else str(frame.scene)
            records[number] = (
                _or_nan(frame.pose)[:3],
                places.setdefault(_settings_of(frame, readers), len(places)),
                scenes.setdefault(scene, len(scenes)),
            )
        return cls(
            records,
            np.frombuffer(b"".join(places), SETTINGS),
            Names(os.fspath(frame.image) for frame in frames),
            Names("" if frame.depth is None else file_of(frame.depth) for frame in frames),
            Names("" if frame.mask is None else file_of(frame.mask) for frame in frames),
            Names(scenes),
            readers.listed,
        )

    @classmethod
    def joined(cls, tables: Sequence["FrameTable"]) -> "FrameTable":
        """Return the frames of several tables, one table after another."""
        readers, scenes, settings_count = Readers(), dict[str, int](), 0
        records = np.concatenate([np.zeros(0, RECORD), *(table.records for table in tables)])
        settings = np.concatenate([np.zeros(0, SETTINGS), *(table.settings for table in tables)])
        frame_count = 0
        for table in tables:
            own_records = records[frame_count : frame_count + len(table)]
            own_settings = settings[settings_count : settings_count + len(table.settings)]
            own_records["settings"] += settings_count
            new_scenes = np.array([scenes.setdefault(scene, len(scenes)) for scene in table.scenes], np.int32)
            own_records["scene"] = new_scenes[own_records["scene"]]
            # The two negative numbers index from the end, and so stay as they are.
            new_readers = np.array([*map(readers.number_of, table.readers), _NO_FILE, _USUAL_READER])
            for field in ("depth_reader", "mask_reader"):
                own_settings[field] = new_readers[own_settings[field]]
            frame_count += len(table)
            settings_count += len(table.settings)
        return cls(
            records,
            settings,
            Names.joined(table.images for table in tables),
            Names.joined(table.depths for table in tables),
            Names.joined(table.masks for table in tables),
            Names(scenes),
            readers.listed,
        )

    def __len__(self) -> int:
        return len(self.records)

    def __getitem__(self, number: int) -> PosedFrame:  # type: ignore[override]
        pose, place, scene = self.records[number].item()
        if np.isnan(pose[0, 0]):
            return PosedFrame(self.images[number], None, None, None, self.scenes[scene])
        own = dict(zip(SETTINGS.names or (), self.settings[place].item(), strict=True))
        lens = None
        if own["lens"]:
            lens = own["lens"].decode(), own["coefficients"][~np.isnan(own["coefficients"])].tolist()
        return PosedFrame(
            self.images[number],
            self._cell(self.depths, number, own["depth_reader"]),
            own["intrinsics"],
            np.array([*pose.tolist(), (0, 0, 0, 1)]),
            self.scenes[scene],
            depth_scale=own["depth_scale"],
            depth_intrinsics=None if np.isnan(own["depth_intrinsics"][0, 0]) else own["depth_intrinsics"],
            lens=lens,
            size=_size(own["size"].tolist()),
            is_depth_resized=own["is_depth_resized"],
            intrinsics_size=_size(own["intrinsics_size"].tolist()),
            mask=self._cell(self.masks, number, own["mask_reader"]),
            is_distance=own["is_distance"],
            max_depth=own["max_depth"] or None,
        )

    @property
    def scene_numbers(self) -> Array:
        """For each frame, the place of its scene's name in `scenes`."""
        return self.records["scene"]

    def have_depth(self) -> Array:
        return (self.settings["depth_reader"] != _NO_FILE)[self.records["settings"]]

    def has_unnamed_scene(self) -> bool:
        """Whether a frame that has a pose names no scene."""
        if "" not in self.scenes:
            return False
        is_unnamed = self.records["scene"] == self.scenes.index("")
        return bool(np.isfinite(self.records["pose"][is_unnamed, 0, 0]).any())

    def scene_of(self, number: int) -> str:
        return self.scenes[self.records["scene"][number]]

    def _cell(self, names: Names, number: int, reader: int) -> Any:
        if reader == _NO_FILE:
            return None
        return names[number] if reader == _USUAL_READER else (names[number], self.readers[reader])


def _settings_of(frame: PosedFrame, readers: Readers) -> bytes:
    model, coefficients = frame.lens or ("", ())
    padded = list(chain(coefficients, [np.nan] * (_MOST_COEFFICIENTS - len(coefficients))))
    values = (
        _or_nan(frame.intrinsics)[:3, :3],
        0 if frame.intrinsics_size is None else frame.intrinsics_size,
        0 if frame.size is None else frame.size,
        model,
        padded,
        _or_nan(frame.depth_intrinsics)[:3, :3],
        frame.depth_scale,
        frame.max_depth or 0,
        frame.is_depth_resized,
        frame.is_distance,
        _reader_number(frame.depth, readers),
        _reader_number(frame.mask, readers),
    )
    return np.array(values, SETTINGS).tobytes()


def _reader_number(cell: Any, readers: Readers) -> int:
    if cell is None:
        return _NO_FILE
    return readers.number_of(cell[1]) if isinstance(cell, tuple) else _USUAL_READER


def _or_nan(matrix: Array | None) -> Array:
    return _NO_MATRIX if matrix is None else matrix


def _size(sides: Iterable[float]) -> Any:
    width, height = (int(side) if side == int(side) else side for side in sides)
    return (width, height) if width else None
