"""The description of a pack, `pack.json`, and the tables in its `index.zip`."""

import io
import json
from contextlib import closing
from typing import Any

import numpy as np

from ...errors import DataError, MissingError, reading
from ...io.storage.access import kind_of, open_file, open_zip
from ...transforms.core.arrays import Array

FORMAT, VERSION = "pairdata pack", 1
DESCRIPTION, INDEX = "pack.json", "index.zip"
MALFORMED = AttributeError, IndexError, KeyError, TypeError  # What a damaged description or record raises.

Record = dict[str, Any]


def read_description(folder: str) -> Record:
    """Return the description of a finished or unfinished pack. Refuse any other file, and a newer version."""
    path = f"{folder}/{DESCRIPTION}"
    if kind_of(path) != "file":
        raise MissingError(f"{folder}: this is no pack, since it has no {DESCRIPTION}. `pairdata pack` writes one.")
    with reading(f"{folder}: the pack is damaged: {DESCRIPTION}", also=MALFORMED):
        with open_file(path) as file:
            text = file.read()
        description = json.loads(text)
        if description["format"] != FORMAT:
            raise DataError(f"{folder}: this is no pack, since its {DESCRIPTION} is some other program's")
        if description["version"] != VERSION:
            raise DataError(
                f"{folder}: the pack has version {description['version']!r}, which is newer than the version {VERSION} "
                "that this pairdata reads. Upgrade pairdata."
            )
    return dict(description)


def check_whole(folder: str, description: Record) -> None:
    """Refuse a pack that is unfinished, or that has a file which is missing or of the wrong size."""
    if not description["is_finished"]:
        raise DataError(f"{folder}: the pack is unfinished. Run the same `pairdata pack` again to resume it.")
    for name, expected in description["files"].items():
        found = size_of_zip(f"{folder}/{name}")
        if found != expected:
            fault = "is missing" if found is None else f"has {found:,} bytes in place of {expected:,}"
            raise DataError(
                f"{folder}: the pack is damaged: {name} {fault}. Copy that file again. Or remove it, and run the same "
                "`pairdata pack` again."
            )


def size_of_zip(path: str) -> int | None:
    source = open_zip(path)
    if source is None:
        return None
    with closing(source):
        return source.stamp[0]


class Records:
    """The lines of a JSON Lines file. Each is parsed when needed, so that millions open quickly and stay shared."""

    def __init__(self, text: bytes) -> None:
        self._text = text
        self._starts = np.concatenate([[0], np.flatnonzero(np.frombuffer(text, np.uint8) == ord("\n")) + 1])

    def __len__(self) -> int:
        return len(self._starts) - 1

    def __getitem__(self, number: int) -> Record:
        number = range(len(self))[number]
        return json.loads(self._text[self._starts[number] : self._starts[number + 1]])


class PackIndex:
    """The tables of one part of a pack. With `part=None`, the tables that describe the whole pack."""

    def __init__(self, folder: str, part: int | None = None) -> None:
        self._folder = folder
        self._prefix = "" if part is None else f"{part}/"

    def text(self, name: str) -> bytes:
        return self._bytes(f"{name}.jsonl")

    def array(self, name: str) -> Array:
        return np.load(io.BytesIO(self._bytes(f"{name}.npy")), allow_pickle=False)

    def _bytes(self, name: str) -> bytes:
        try:
            with open_file(f"{self._folder}/{INDEX}/{self._prefix}{name}") as file:
                return file.read()
        except DataError as error:
            raise DataError(f"{self._folder}: the pack is damaged: {error}") from error
