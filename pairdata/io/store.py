"""How datasets reach their images and maps, so that a cache can stand in between."""

import inspect
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from types import CodeType
from typing import Any, Literal

import numpy as np

from ..errors import SizeError, reading
from ..transforms.basics.lazy import lazy
from ..transforms.basics.plain import Plain
from ..transforms.basics.types import Array, Size
from ..transforms.rendering.pixels import Plane
from .fit import check_not_turned
from .flow import read_flow, with_unknowns
from .image_file import ImageFile, ImageOptions
from .maps import nearness, read_disparity
from .masks import is_set

Reader = Callable[[str], Any]


class Store(Plain):
    """Reads straight from the files."""

    def image_source(self, path: str, options: ImageOptions) -> ImageFile:
        return ImageFile(path, options)

    def map_plane(self, path: str, kind: str, read: Callable[[], Array]) -> Plane:
        """The (H, W, ...) array that `read` makes of a file. `kind` tells apart the ways of reading one file."""
        return read()


@dataclass(frozen=True, repr=False)
class MapFile(Plain):
    """A flow, mask or depth map on disk: a `Plane` that is read when first needed, and checked against its image."""

    path: str
    role: Literal["flow", "mask", "depth"]
    reader: Reader
    store: Store
    image: str  # What errors call the image.
    size: Size  # The image's.
    samples: tuple[int, ...] = (1,)  # How many it may have per pixel along each axis; if none is listed, any number.
    remedy: str = ""

    @property
    def shape(self) -> tuple[int, ...]:
        return self._plane.shape

    def __getitem__(self, rows: slice) -> Array:
        return self._plane[rows]

    @lazy
    def _plane(self) -> Plane:
        plane = self.store.map_plane(self.path, f"{self.role} {reader_name(self.reader)}", self._read)
        found, (width, height) = (plane.shape[1], plane.shape[0]), self.size
        if not self.samples:
            check_not_turned(self.path, found, self.size, "Try the other `exif`, or turn the maps.")
        elif found not in [(count * width, count * height) for count in self.samples]:
            sizes = f"{found[0]} x {found[1]}, but {self.image} is {width} x {height}"
            raise SizeError(
                f"{self.path}: its size is {sizes}{f'. {self.remedy}' * bool(self.remedy)}", found, self.size
            )
        return plane

    def _read(self) -> Array:
        """What the reader gives, in the one form that truth is sampled from."""
        with reading(self.path):
            values = as_array(self.reader(self.path))
            values = values[..., 0] if values.shape[2:] == (1,) else values
            if not values.size or (values.ndim != 2 and (self.role != "flow" or values.shape[2:] != (2,))):
                expected = "(H, W, 2), or (H, W) if it is horizontal" if self.role == "flow" else "(H, W)"
                raise ValueError(f"a {self.role} must have shape {expected}, got {values.shape}")
        if self.role == "mask":
            return np.ascontiguousarray(values if values.dtype == bool else is_set(values))
        if self.role == "depth":
            return nearness(values)
        return (
            values
            if getattr(self.reader, "func", self.reader) in (read_flow, read_disparity)
            else with_unknowns(values)
        )


def as_array(value: Any) -> Array:
    """A user's array, with NaN where it is masked."""
    return np.ma.filled(value.astype(np.float64), np.nan) if np.ma.isMaskedArray(value) else np.asarray(value)


def reader_name(reader: Reader) -> str:
    """Text that is the same for readers that do the same, and changes with their arguments and their code."""
    if isinstance(reader, partial):
        return f"{reader_name(reader.func)} {reader.args} {reader.keywords}"
    if not inspect.isfunction(reader):
        raise TypeError(f"a reader must be a function, or a functools.partial of one, got {reader!r}")
    captured = [cell.cell_contents for cell in reader.__closure__ or ()]
    return f"{reader.__module__}.{reader.__qualname__} {_code_name(reader.__code__)} {reader.__defaults__} {captured}"


@lru_cache(maxsize=256)
def _code_name(code: CodeType) -> int:
    # Sets of strings come in another order in each process.
    constants = [
        _code_name(each) if isinstance(each, CodeType) else sorted(map(repr, each)) if type(each) is frozenset else each
        for each in code.co_consts
    ]
    return zlib.crc32(code.co_code + ascii((constants, code.co_names)).encode())
