"""Checked scenes as an entry of the cache, so that a second start need not look at their frames."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ...io.cache.reader_names import reader_name
from ...io.storage.names import Names
from ...io.store import Reader
from ...transforms.core.arrays import Array
from .frame_table import RECORD, SETTINGS, FrameTable
from .scene import Scene

VERSION = 2  # Raise it when this form changes, or what an adapter makes of the same files.


class ReadScenes(NamedTuple):
    """The result of reading one scene description, such as a transforms.json."""

    scenes: list[Scene]  # Their frames are a `FrameTable`.
    notes: list[Any]  # As `Notes.rows` gives them.
    used_folders: list[str]


def as_bytes(listed: ReadScenes) -> Array:
    """Return a line of JSON, followed by the bytes of the scenes' arrays, as one row."""
    described, pieces = [], []
    for scene in listed.scenes:
        table: Any = scene.frames
        overlaps = b"" if scene.overlaps is None else scene.overlaps.tobytes()
        own = [table.records.tobytes(), table.settings.tobytes(), scene.edges.tobytes(), overlaps]
        for names in (table.images, table.depths, table.masks, table.scenes):
            own += names.buffers()
        readers = list(map(reader_name, table.readers))
        described.append({"lengths": list(map(len, own)), "readers": readers, "is_ordered": bool(scene.is_ordered)})
        pieces += own
    header = json.dumps({"scenes": described, "notes": listed.notes, "used_folders": listed.used_folders})
    return np.frombuffer(b"".join([header.encode(), b"\n", *pieces]), np.uint8)[None]


def from_bytes(row: Array, readers: Mapping[str, Reader]) -> ReadScenes | None:
    """Undo `as_bytes`. Return None if a scene needs a reader that is not among the given ones, by its name."""
    text, _, data = row.tobytes().partition(b"\n")
    header, scenes, start = json.loads(text), [], 0
    for described in header["scenes"]:
        if not readers.keys() >= set(described["readers"]):
            return None
        pieces = []
        for length in described["lengths"]:
            pieces.append(data[start : start + length])
            start += length
        records, settings, edges, overlaps, *buffers = pieces
        images, depths, masks, names = map(Names.from_buffers, buffers[::2], buffers[1::2])
        own_readers = [readers[name] for name in described["readers"]]
        frames = FrameTable(
            np.frombuffer(records, RECORD), np.frombuffer(settings, SETTINGS), images, depths, masks, names, own_readers
        )
        pairs = np.frombuffer(edges, np.int32).reshape(-1, 2).copy()
        scenes.append(
            Scene(frames, pairs, np.frombuffer(overlaps, np.float32) if overlaps else None, described["is_ordered"])
        )
    return ReadScenes(scenes, header["notes"], header["used_folders"])
