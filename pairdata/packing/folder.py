"""The folder of a pack while it is written. Each file appears whole or not at all, so a run can stop at any time."""

import errno
import hashlib
import io
import json
import os
import shutil
import socket
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from filelock import FileLock

from ..datasets.packed.index import DESCRIPTION, INDEX, Record, read_description
from ..errors import DataError
from ..io.storage.access import open_file
from ..transforms.core.arrays import Array
from .encoding import Blob

_NO_ROOM = errno.ENOSPC, errno.EDQUOT, errno.EFBIG
_RECORDS = "records.jsonl"
_WORK = ".packing"  # This subfolder has the locks, and the files that are being written.


def shard_name(number: int) -> str:
    return f"data-{number:05}.zip"


class PackFolder:
    """The folder that one or more processes write a pack to."""

    def __init__(self, path: str) -> None:
        self.path = Path(path)
        if self.path.exists() and not self.path.is_dir():
            raise DataError(f"{path}: a pack is a folder, but this is a file")
        names = os.listdir(path) if self.path.exists() else []
        others = sorted(set(names) - {_WORK})
        # Another process may have begun since, so the description is looked for only after the listing.
        if others and not self.has(DESCRIPTION):
            raise DataError(f"{path}: holds other files, such as {others[0]}. Name a new or empty folder.")

    def has(self, name: str) -> bool:
        return (self.path / name).exists()

    def description(self) -> Record | None:
        return read_description(str(self.path)) if self.has(DESCRIPTION) else None

    def save_description(self, description: Record) -> None:
        with self._writing(DESCRIPTION) as file:
            file.write(json.dumps(description, indent=1).encode())

    @contextmanager
    def locked(self, name: str) -> Iterator[None]:
        """Wait until no other process is working on a file, and keep them from it."""
        (self.path / _WORK).mkdir(parents=True, exist_ok=True)
        with FileLock(self.path / _WORK / f"{name}.lock"):
            yield

    @contextmanager
    def _writing(self, name: str) -> Iterator[BinaryIO]:
        """Open a file that gets its name when it is complete. The caller must hold a lock for it."""
        # On some shared file systems a lock holds within one machine only, so each machine has a name of its own.
        machine = hashlib.sha256(socket.gethostname().encode()).hexdigest()[:8]
        unfinished = self.path / _WORK / f"{name}.{machine}.partial"
        try:
            with open(unfinished, "wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            if unfinished.exists() or not self.has(name):  # Another machine may have finished the pack meanwhile.
                os.replace(unfinished, self.path / name)
        except OSError as error:
            if error.errno not in _NO_ROOM:
                raise
            advice = "Make room, or move the folder, and run the same command to resume."
            raise OSError(error.errno, f"{self.path}: {error.strerror}. {advice}") from error
        finally:
            unfinished.unlink(missing_ok=True)

    def write_shard(self, number: int, records: Iterable[Record]) -> None:
        """Write the files of some items, and last their records."""
        name = shard_name(number)
        members: dict[bytes, str] = {}  # By the hash of their content, so that equal files are stored once.

        def as_json(value: Any) -> Any:
            if not isinstance(value, Blob):
                return value.tolist()
            digest = hashlib.blake2b(value.data, digest_size=16).digest()
            if digest not in members:
                members[digest] = f"{len(members):06}-{value.ending}"
                _add(archive, members[digest], value.data)
            return f"{name}/{members[digest]}"

        with self._writing(name) as file, zipfile.ZipFile(file, "w") as archive:
            lines = [json.dumps(record, default=as_json) + "\n" for record in records]
            _add(archive, _RECORDS, "".join(lines).encode())

    def records_of_shard(self, number: int) -> bytes:
        name = shard_name(number)
        try:
            with open_file(f"{self.path}/{name}/{_RECORDS}") as file:
                return file.read()
        except DataError as error:
            raise DataError(f"{self.path / name} is damaged. Remove it, and run again. ({error})") from error

    def write_index(self, members: Iterable[tuple[str, Array | bytes]]) -> None:
        with self._writing(INDEX) as file, zipfile.ZipFile(file, "w") as archive:
            for name, content in members:
                if isinstance(content, bytes):
                    _add(archive, f"{name}.jsonl", content)
                else:
                    buffer = io.BytesIO()
                    np.save(buffer, content, allow_pickle=False)
                    _add(archive, f"{name}.npy", buffer.getvalue())

    def sizes(self, names: Iterable[str]) -> Mapping[str, int]:
        return {name: (self.path / name).stat().st_size for name in names}

    def remove_leftovers(self, with_locks: bool) -> None:
        """Remove what killed runs were writing. The locks must stay if another process may be about to take one."""
        for path in (self.path / _WORK).glob("*.partial"):
            path.unlink(missing_ok=True)
        if with_locks:
            shutil.rmtree(self.path / _WORK, ignore_errors=True)


def _add(archive: zipfile.ZipFile, name: str, data: bytes) -> None:
    """Add a stored member with a fixed date, so that the same input gives the same bytes."""
    member = zipfile.ZipInfo(name)
    member.external_attr = 0o644 << 16
    archive.writestr(member, data)
