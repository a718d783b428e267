"""How datasets reach their images and maps, so that a cache can stand in between."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from multiprocessing.context import get_spawning_popen
from typing import Any, Literal, SupportsIndex, TypeVar

import numpy as np

from ..errors import SizeError, reading
from ..transforms.core.arrays import Array, Size
from ..transforms.core.plain import Plain, lazy
from ..transforms.rendering.pixels import Plane
from .cache.reader_names import reader_name
from .images.file import ImageFile, ImageOptions
from .maps.carried import checked_map
from .maps.depth import read_disparity, read_disparity_of_column, to_inverse_depth
from .maps.flow import read_flow, with_unknowns
from .maps.masks import is_set
from .maps.sizes import check_not_turned
from .storage.access import Listings, adopt_listings, known_listings, storage_of

Reader = Callable[[str], Any]
_P = TypeVar("_P", bound=Plane)


class Readers:
    """The distinct readers of a dataset's files, so that each of millions of files need only hold a number."""

    def __init__(self) -> None:
        self.listed: list[Reader] = []
        self._numbers: dict[str | int, int] = {}

    def number_of(self, reader: Reader) -> int:
        for number, known in enumerate(self.listed[:16]):  # Naming a reader is slow, and most datasets have few.
            if known is reader:
                return number
        number = self._numbers.setdefault(reader_name(reader) or id(reader), len(self.listed))
        if number == len(self.listed):
            self.listed.append(reader)
        return number


class Store(Plain):
    """Reads straight from the files."""

    def image_source(self, path: str, options: ImageOptions) -> ImageFile:
        return ImageFile(path, options)

    def map_plane(self, path: str, kind: str, read: Callable[[], Array]) -> Plane:
        """The (H, W, ...) array that `read` makes of a file. `kind` tells apart the ways of reading one file."""
        return read()

    def is_deep_image(self, path: str, options: ImageOptions) -> bool:
        """Whether an image has more than 8 bits a sample."""
        return bool(self.map_plane(path, "is deep", lambda: np.array([[ImageFile(path, options).is_deep()]]))[:].all())

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        """Every loader has a store, so that is what takes listings to a spawned worker. A forked one inherits them."""
        if get_spawning_popen() is None:
            return super().__reduce_ex__(protocol)
        return _in_worker, (type(self), known_listings()), self.__getstate__()


def _in_worker(kind: type[Store], listings: Listings) -> Store:
    adopt_listings(listings)
    return kind.__new__(kind)


@dataclass(frozen=True, repr=False)
class MapFile(Plain):
    """A flow, mask or depth map on disk: a `Plane` that is read when first needed, and checked against its image."""

    path: str
    role: Literal["flow", "mask", "depth", "map"]
    reader: Reader
    store: Store
    image: str  # What errors call the image.
    size: Size  # The image's.
    samples: tuple[int, ...] = (1,)  # How many it may have per pixel along each axis; if none is listed, any number.
    remedy: str = ""
    mask: "MapFile | None" = None  # For a flow: where it is known. Read together, they are cached as one array.

    @property
    def shape(self) -> tuple[int, ...]:
        return self._plane.shape

    def __getitem__(self, rows: slice) -> Array:
        return self._plane[rows]

    @lazy
    def _plane(self) -> Plane:
        kind = self.kind()
        if self.mask is not None and kind is not None and (mask_kind := self.mask.kind()) is not None:
            with reading(self.mask.path):
                kind += f" {mask_kind} {self.mask.path} {storage_of(self.mask.path).stamp(self.mask.path)}"
        elif self.mask is not None:
            kind = None
        # Bind `read` to a copy of self: a reference cycle would keep the file open until garbage collection.
        read = replace(self)._read  # noqa: SLF001
        return self._fitting(read() if kind is None else self.store.map_plane(self.path, kind, read))

    def kind(self) -> str | None:
        """What tells this way of reading the file from all others, if that can be said."""
        return None if (name := reader_name(self.reader)) is None else f"{self.role} {name}"

    def _fitting(self, plane: _P) -> _P:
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
            if self.role == "map":
                return checked_map(self.path, values, self.size)
            values = values[..., 0] if values.shape[2:] == (1,) else values
            if not values.size or (values.ndim != 2 and (self.role != "flow" or values.shape[2:] != (2,))):
                expected = "(H, W, 2), or (H, W) if it is horizontal" if self.role == "flow" else "(H, W)"
                raise ValueError(f"a {self.role} must have shape {expected}, got {values.shape}")
        if self.role == "mask":
            return np.ascontiguousarray(values if values.dtype == bool else is_set(values))
        if self.role == "depth":
            return to_inverse_depth(values)
        is_ours = getattr(self.reader, "func", self.reader) in (read_flow, read_disparity, read_disparity_of_column)
        flow = values if is_ours else with_unknowns(values)
        return flow if self.mask is None else masked(self._fitting(flow), replace(self.mask, store=Store())[:])


def masked(flow: Array, valid: Array) -> Array:
    """A flow, which may have several samples per pixel, with NaN where the pixel is not valid."""
    if valid.all():
        return flow
    samples, flow = len(flow) // len(valid), flow.copy()
    flow[~valid.repeat(samples, 0).repeat(samples, 1) if samples > 1 else ~valid] = np.nan
    return flow


def as_array(value: Any) -> Array:
    """A user's array, with NaN where it is masked."""
    return np.ma.filled(value.astype(np.float64), np.nan) if np.ma.isMaskedArray(value) else np.asarray(value)
