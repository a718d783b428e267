"""Names and listings, held without one object per name."""

import errno
import os
import re
from array import array
from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate, islice
from typing import Any, Literal, NamedTuple, overload

import numpy as np

Kind = Literal["file", "folder"] | None


class Child(NamedTuple):
    name: str
    is_folder: bool
    is_broken: bool = False  # A link to nothing.


class Names(Sequence[str]):
    """Strings packed in one buffer. A list would be copied into each forked worker, as its reference counts change."""

    def __init__(self, names: Iterable[str]) -> None:
        self._bytes, self._ends = bytearray(), array("q", [0])
        encoded = (name.encode("utf-8", "surrogatepass") for name in names)
        while batch := list(islice(encoded, 4096)):
            self._ends.extend(accumulate(map(len, batch), initial=self._ends.pop()))
            self._bytes += b"".join(batch)

    @classmethod
    def joined(cls, lists: Iterable["Names"]) -> "Names":
        """Return the names of several lists, one list after another."""
        result = cls(())
        for names in lists:
            result._ends.frombytes((np.frombuffer(names._ends, np.int64)[1:] + len(result._bytes)).tobytes())  # noqa: SLF001
            result._bytes += names._bytes  # noqa: SLF001
        return result

    def buffers(self) -> tuple[bytes, bytes]:
        """Return the list in a form for a file, which `from_buffers` takes."""
        return bytes(self._bytes), self._ends.tobytes()

    @classmethod
    def from_buffers(cls, text: bytes, ends: bytes) -> "Names":
        names = cls(())
        names._bytes, names._ends = bytearray(text), array("q", ends)
        return names

    def __len__(self) -> int:
        return len(self._ends) - 1

    @overload
    def __getitem__(self, index: int) -> str: ...
    @overload
    def __getitem__(self, index: slice) -> list[str]: ...
    def __getitem__(self, index: int | slice) -> str | list[str]:
        if isinstance(index, slice):
            return [self[i] for i in range(len(self))[index]]
        i = range(len(self))[index]
        return self._bytes[self._ends[i] : self._ends[i + 1]].decode("utf-8", "surrogatepass")

    def __eq__(self, other: Any) -> bool:
        return isinstance(other, Names | list | tuple) and list(self) == list(other)

    def __repr__(self) -> str:
        return repr(self[:10]) + (f" and {len(self) - 10:,} more" if len(self) > 10 else "")


class Tree:
    """The files below a folder, each with a few numbers. Folders are implied by the names, or end in a slash."""

    def __init__(self, files: Mapping[str, Sequence[int]]) -> None:
        names = sorted(files)
        self._names, self._numbers = Names(names), np.array([files[name] for name in names], np.int64)

    def numbers(self, name: str) -> list[int] | None:
        """Return the numbers of a file, or None if there is no such file."""
        at = bisect_left(self._names, name)
        return self._numbers[at].tolist() if self._names[at : at + 1] == [name] else None

    def kind(self, name: str) -> Kind:
        if self.numbers(name) is not None:
            return "file"
        return "folder" if not name or self._first_from(f"{name}/").startswith(f"{name}/") else None

    def entries(self, folder: str) -> list[Child]:
        kind = self.kind(folder)
        if kind != "folder":
            code = errno.ENOTDIR if kind else errno.ENOENT
            raise OSError(code, os.strerror(code), folder)
        prefix = f"{folder}/" if folder else ""
        children = []
        start = f"{prefix}\0"
        while (name := self._first_from(start)) and name.startswith(prefix):
            child, slash, _ = name[len(prefix) :].partition("/")
            if child:
                children.append(Child(child, bool(slash)))
            start = f"{prefix}{child}0" if slash else f"{name}\0"  # "0" sorts right after "/": it skips a whole folder.
        return children

    def _first_from(self, start: str) -> str:
        at = bisect_left(self._names, start)
        return self._names[at] if at < len(self._names) else ""


def natural_order(name: str) -> tuple[list[Any], str]:
    """Return a sort key that compares the numbers in a name by their value, so that 2 comes before 10."""
    parts: list[Any] = re.split(r"([0-9]+)", name.lower())
    parts[1::2] = [int(digits) for digits in parts[1::2]]  # The split puts the numbers at the odd positions.
    return parts, name
