"""A folder of predictions: its manifest, a file for each pair, and a record of each file.

A pair's record is written before its file, and the pair is done once both exist. So a run can be killed at any moment,
and the ranks of a distributed run never write to the same file.
"""

import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import NamedTuple

import numpy as np
from filelock import FileLock, Timeout

from ..errors import DataError, MissingError, StrPath, reading
from ..io.storage.paths import absolute, is_url, replacing
from .formats import EXTENSIONS, Encoded
from .protocols import Protocol
from .trial import Trial

VERSION = 1
MANIFEST = "predictions.json"

_RECORDS = "records"
_LOCK_FILE = ".predict.lock"
_PARTIAL_FILES = ".*." + "[0-9a-f]" * 12 + ".partial"  # This pattern matches the temporary files of `replacing`.
_MALFORMED = AttributeError, KeyError, TypeError, RecursionError  # JSON with the wrong content raises these.
_SAMPLES_PER_SIDE = 12

# Images count as the same if their samples differ by no more than this on average, in levels from 0 to 255. A checksum
# would not do, since two versions of a JPEG decoder may round differently.
_MOST_DIFFERENCE = 0.5


class Manifest(NamedTuple):
    """What all predictions in a folder share. `pairs` has the name of each pair, in the dataset's order."""

    model: str
    seed: int
    protocol: Protocol
    pairs: list[str]


class Record(NamedTuple):
    """What is known of one pair's prediction.

    Attributes:
        file: The file's path within the folder.
        format: The file's format, as `formats.py` names it.
        checksum: The CRC-32 of the file.
        clipped: The number of pixels whose values the format could not hold.
        is_whole_answer: False if the file lacks the model's certainty, or the flow at the size that the model had.
        sizes: The width and height of each image.
        samples: Some pixels of the images that the model got, in hexadecimal.
    """

    file: str
    format: str
    checksum: int
    clipped: int
    is_whole_answer: bool
    sizes: list[list[int]]
    samples: str


class PredictionFolder:
    """The folder that `predict` writes and `evaluate` reads."""

    def __init__(self, path: StrPath) -> None:
        if is_url(path):
            raise DataError(f"{path}: predictions must be in a folder on disk")
        self.path = Path(absolute(path))

    def has_manifest(self) -> bool:
        return (self.path / MANIFEST).exists()

    def read_manifest(self) -> Manifest:
        path = self.path / MANIFEST
        if not path.exists():
            raise MissingError(f"{self.path}: not a folder that `pairdata predict` wrote, since it has no {MANIFEST}")
        with reading(path, also=_MALFORMED):
            content = json.loads(path.read_bytes())
            if content["version"] != VERSION:
                raise DataError(f"{path}: has version {content['version']!r:.20}, but this pairdata reads {VERSION}")
            protocol = Protocol(**content["protocol"])
            return Manifest(str(content["model"]), content["seed"], protocol, list(content["pairs"]))

    def write_manifest(self, manifest: Manifest) -> None:
        # Only the fields that differ from their defaults are written. The others may be infinite, which JSON lacks.
        protocol = {}
        for field in fields(Protocol):
            value = getattr(manifest.protocol, field.name)
            if value != field.default:
                protocol[field.name] = value
        content = {"version": VERSION, **manifest._asdict(), "protocol": protocol}
        _write(self.path / MANIFEST, json.dumps(content, indent=1, default=_as_plain_number).encode())

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Lock the folder for one run. The folder must be new, be empty, or have a manifest."""
        if self.path.exists() and not self.path.is_dir():
            raise DataError(f"{self.path}: is a file. Name a new or empty folder.")
        self.path.mkdir(parents=True, exist_ok=True)
        if not self.has_manifest():
            self._check_empty()
        try:
            lock = FileLock(self.path / _LOCK_FILE).acquire(blocking=False)
        except Timeout as error:
            raise DataError(
                f"{self.path}: another `pairdata predict` is writing to it. Wait, or name another folder."
            ) from error
        with lock:
            yield

    def _check_empty(self) -> None:
        for path in self.path.iterdir():
            if path.name != _LOCK_FILE and not path.match(f".{MANIFEST}.*.partial"):
                raise DataError(f"{self.path}: holds other files, such as {path.name}. Name a new or empty folder.")

    def remove_partial_files(self) -> None:
        """Remove the temporary files of a run that was killed, so that they end up in no submission."""
        for path in self.path.rglob(_PARTIAL_FILES):
            path.unlink()

    def record(self, index: int) -> Record | None:
        """Return the record of a pair, or None if the pair is not done."""
        path = self._record_path(index)
        if not path.exists():
            return None
        with reading(path, also=_MALFORMED):
            record = Record(**json.loads(path.read_bytes()))
            if record.format not in EXTENSIONS:
                raise ValueError(f"unknown format {record.format!r:.40}")
            is_done = (self.path / record.file).exists()
        return record if is_done else None

    def write(
        self, index: int, file: str, format_name: str, encoded: Encoded, is_whole_answer: bool, trial: Trial
    ) -> None:
        """Write the record and the file of a pair that is not done."""
        path = self.path / file
        if path.exists():
            raise DataError(f"{path}: already exists, but this run has no record of it. Remove it to resume.")
        checksum = zlib.crc32(encoded.content)
        record = Record(file, format_name, checksum, encoded.clipped, is_whole_answer, _sizes(trial), _samples(trial))
        _write(self._record_path(index), json.dumps(record._asdict()).encode())
        _write(path, encoded.content)

    def read(self, record: Record, trial: Trial) -> bytes:
        """Return the content of a record's file. It must be unchanged, and must have been made for the trial's pair."""
        path = self.path / record.file
        if not _shows_same_images(record, trial):
            raise DataError(
                f"{path}: was predicted for other images. The dataset, its transforms and the seed must be the same, "
                "and both protocols must agree on removing lens distortion, which the pose protocols do."
            )
        with reading(path):
            content = path.read_bytes()
        if zlib.crc32(content) != record.checksum:
            raise DataError(f"{path}: has changed since it was predicted. Remove it, and run `pairdata predict` again.")
        return content

    def _record_path(self, index: int) -> Path:
        return self.path / _RECORDS / f"{index:06}.json"


def _write(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as file:
        file.write(content)


def _as_plain_number(number: np.generic) -> object:
    """Convert one of NumPy's numbers, which a user may have put in a protocol, for JSON."""
    return number.item()


def _sizes(trial: Trial) -> list[list[int]]:
    return [[int(width), int(height)] for width, height in trial.sizes]


def _samples(trial: Trial) -> str:
    """Return a grid of pixels from both of the model's images, in hexadecimal."""
    positions = (np.arange(_SAMPLES_PER_SIDE) + 0.5) / _SAMPLES_PER_SIDE
    samples = b""
    for image in trial.images:
        rows, columns = ((positions * side).astype(int) for side in image.shape[:2])
        samples += image[np.ix_(rows, columns)].tobytes()
    return samples.hex()


def _shows_same_images(record: Record, trial: Trial) -> bool:
    samples = _samples(trial)
    if record.sizes != _sizes(trial) or len(record.samples) != len(samples):
        return False
    before, now = (np.frombuffer(bytes.fromhex(text), np.uint8).reshape(2, -1) for text in (record.samples, samples))
    differences = np.abs(before.astype(int) - now).mean(axis=1)
    return bool(differences.max() <= _MOST_DIFFERENCE)
