"""How datasets read their images and maps. `Cache` replaces these methods with cached ones."""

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
        """Internal. Return the object that reads an image file's header and pixels."""
        return ImageFile(path, options)

    def map_plane(self, path: str, kind: str, read: Callable[[], Array]) -> Plane:
        """Internal. Return the (H, W, ...) array that `read` makes of a file. `kind` names that way of reading it."""
        return read()

    def is_deep_image(self, path: str, options: ImageOptions) -> bool:
        """Internal. Return whether an image has more than 8 bits a sample."""
        plane = self.map_plane(path, "is deep", lambda: np.array([[ImageFile(path, options).is_deep()]]))
        return bool(plane[:].all())

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        """Carry this process's listings of zip files and URLs to a spawned worker. A forked worker inherits them."""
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
    image: str  # The name of the image in error messages.
    size: Size  # The image's (width, height).
    samples: tuple[int, ...] = (1,)  # The allowed numbers of samples per pixel along each axis. () allows any size.
    remedy: str = ""  # The advice to give if the size is wrong.
    mask: "MapFile | None" = None  # For a flow: where it is known. Read together, they are cached as one array.

    @property
    def shape(self) -> tuple[int, ...]:
        return self._plane.shape

    def __getitem__(self, rows: slice) -> Array:
        return self._plane[rows]

    @lazy
    def _plane(self) -> Plane:
        kind = self.kind()
        if self.mask is not None and kind is not None:
            mask_kind = self.mask.kind()
            if mask_kind is None:
                kind = None
            else:
                with reading(self.mask.path):
                    kind += f" {mask_kind} {self.mask.path} {storage_of(self.mask.path).stamp(self.mask.path)}"
        # Bind `read` to a copy of self: a reference cycle would keep the file open until garbage collection.
        read = replace(self)._read  # noqa: SLF001
        return self._fitting(read() if kind is None else self.store.map_plane(self.path, kind, read))

    def kind(self) -> str | None:
        """Return the cache's name for this way of reading the file, or None if the reader cannot be named."""
        name = reader_name(self.reader)
        return None if name is None else f"{self.role} {name}"

    def _fitting(self, plane: _P) -> _P:
        """Return the plane, after checking its size against the image's."""
        found = plane.shape[1], plane.shape[0]
        width, height = self.size
        if not self.samples:
            check_not_turned(self.path, found, self.size, "Try the other `exif`, or turn the maps.")
        elif found not in [(count * width, count * height) for count in self.samples]:
            message = f"{self.path}: its size is {found[0]} x {found[1]}, but {self.image} is {width} x {height}"
            if self.remedy:
                message += f". {self.remedy}"
            raise SizeError(message, found, self.size)
        return plane

    def _read(self) -> Array:
        """Read the file, and convert it to the form that is sampled: a bool mask, inverse depth, or flow with NaN."""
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
        if self.mask is None:
            return flow
        flow = self._fitting(flow)
        uncached_mask = replace(self.mask, store=Store())  # The mask is cached as part of the flow.
        return masked(flow, uncached_mask[:])


def masked(flow: Array, valid: Array) -> Array:
    """Return a flow with NaN where its pixel is not valid. The flow may have several samples for each pixel."""
    if valid.all():
        return flow
    samples = len(flow) // len(valid)
    if samples > 1:
        valid = valid.repeat(samples, 0).repeat(samples, 1)
    flow = flow.copy()
    flow[~valid] = np.nan
    return flow


def as_array(value: Any) -> Array:
    """Convert a user's value to an array. A NumPy masked array gets NaN where it is masked."""
    return np.ma.filled(value.astype(np.float64), np.nan) if np.ma.isMaskedArray(value) else np.asarray(value)
