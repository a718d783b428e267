"""What all datasets share, and the base for sets of single images."""

import operator
import os
from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any

import numpy as np
from PIL import Image

from ..errors import DataError, StrPath
from ..files.images import ImageOptions
from ..files.store import Store
from ..seeding import fresh_rng
from ..transforms.matrices import Array, pixel_grid
from ..transforms.pixels import Levels, as_rgb, checked_levels
from ..transforms.randomness import Rng, ambient_rng, user_code
from ..transforms.view import View


@dataclass(frozen=True)
class Request:
    """What a dataset is given, besides an index, to describe a pair."""

    rng: Rng = field(default_factory=lambda: ambient_rng() or fresh_rng())
    store: Store = field(default_factory=Store)
    epoch: int = 0


def checked_index(index: Any, length: int) -> int:
    i = operator.index(index)
    if not -length <= i < length:
        raise IndexError(f"index {i} is out of range for {length} items")
    return i % length


def locate(index: int, lengths: Iterable[int]) -> tuple[int, int]:
    """Which of several datasets in a row holds `index`, and where."""
    starts = [0, *accumulate(lengths)]
    index = checked_index(index, starts[-1])
    member = bisect_right(starts, index) - 1
    return member, index - starts[member]


def overrides(dataset: Any, base: type, method: str) -> bool:
    """Whether a user's own method must be called, in place of the faster route behind the base's."""
    return getattr(getattr(dataset, method), "__func__", None) is not getattr(base, method)


class Dataset:
    """A set of images. A subclass sets `root`, `img_dir` and `nimg`, and defines `get_key` or `get_image`.

    `exif` says whether images are turned upright. `levels` is None, 'auto', or the values (lo, hi) of black and white.
    """

    root: str = ""
    img_dir: str = ""
    nimg: int = 0
    exif: bool = True
    levels: Levels = None
    _bad_file: type[DataError] = DataError

    def __len__(self) -> int:
        return self.nimg

    def get_key(self, i: int) -> str:
        """Return the path of image `i`, relative to `root/img_dir`."""
        raise NotImplementedError(f"{type(self).__name__} must define get_key(i) or get_image(i)")

    def get_filename(self, i: int, root: StrPath | None = None) -> str:
        """Return the path of image `i`, under another `root` if one is given."""
        return os.path.join(root or self.root, self.img_dir, self.get_key(i))

    def get_image(self, i: int) -> Image.Image:
        """Return image `i` as 8-bit RGB."""
        # No generator is drawn from torch's for it: reading an image must not move the caller's stream.
        return Image.fromarray(_copied_pixels(self._view(i, Request(np.random.default_rng(0)))))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.nimg} images{f' in {str(self.root)!r}' if self.root else ''})"

    def _view(self, i: int, request: Request) -> View:
        """Image `i` with no pixel read yet."""
        options = ImageOptions(self.exif, self.levels, self._bad_file)
        return request.store.image(os.fspath(self.get_filename(i)), options)

    def _key(self, i: int) -> str:
        return str(self.get_key(i)) if overrides(self, Dataset, "get_key") else str(i)

    def _configure(self, exif: bool, levels: Levels) -> None:
        self.exif, self.levels = bool(exif), checked_levels(levels)


def _copied_pixels(view: View) -> Array:
    """The pixels of a view that is its source, at most flipped or turned. Unlike a warp, this has no size limit."""
    pixels = view.source.read(0, (0, 0, *view.source.size))
    if np.array_equal(view.view_from_source.matrix, np.eye(3)):  # type: ignore[arg-type]
        return pixels
    x, y = view.view_from_source.inverse()(*pixel_grid(view.size))
    return pixels[np.rint(y).astype(int), np.rint(x).astype(int)]


def image_count(dataset: Any) -> int:
    return getattr(dataset, "nimg", 0) or len(dataset)


def image_key(dataset: Any, i: int) -> str:
    return dataset._key(i) if isinstance(dataset, Dataset) else str(i)


def view_of(dataset: Any, i: int, request: Request) -> View:
    """Image `i` of any object that has `get_image`."""
    if not overrides(dataset, Dataset, "get_image"):
        return dataset._view(i, request)
    with user_code(request.rng):
        image = dataset.get_image(i)
    return View.of(as_rgb(image, getattr(dataset, "levels", None), f"the result of {type(dataset).__name__}.get_image"))


def checked_images(dataset: Any) -> Any:
    if not hasattr(dataset, "get_image"):
        hint = " For a folder, use ImgFolder(path)." if isinstance(dataset, str | os.PathLike) else ""
        raise TypeError(f"expected a dataset of images, with get_image(i), got {dataset!r}.{hint}")
    return dataset
