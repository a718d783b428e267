"""What all datasets share, and the base for sets of single images."""

import operator
import os
from bisect import bisect_right
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any

import numpy as np
from PIL import Image

from ..errors import DataError, ExpectedDataError, StrPath
from ..io.images.file import ImageFile, ImageOptions
from ..io.notes import Notes
from ..io.storage.paths import absolute, joined
from ..io.store import Store
from ..seeding import fresh_rng
from ..transforms.core.arguments import checked_intensity_range, number, whole_number
from ..transforms.core.arrays import Array
from ..transforms.core.printing import call_text, literal
from ..transforms.core.randomness import Rng
from ..transforms.core.user_code import ambient_rng, user_code
from ..transforms.geometry.matrices import pixel_grid
from ..transforms.rendering.view import View
from ..truth.labels import POSE_KEYS
from .image_options import checked_bands, levels_of_each
from .specified import Specified, made_by
from .splitting import SplitUnits, first_part
from .summary import Contents, Summary, new_summary


@dataclass(frozen=True)
class Request:
    """What a dataset is given, besides an index, to describe a pair."""

    rng: Rng = field(default_factory=lambda: ambient_rng() or fresh_rng())
    store: Store = field(default_factory=Store)
    epoch: int = 0
    wanted: frozenset[str] = frozenset()  # The sample's keys, for truth that is fetched only on demand.
    maps: frozenset[str] = frozenset()  # The names of the maps to carry.
    unmasked: bool = False  # Keep a flow's values where the dataset's mask says that they are not to be trusted.

    @property
    def pinhole(self) -> bool:
        """Take lens distortion out of the images, because the sample is to have a K."""
        return not self.wanted.isdisjoint(POSE_KEYS)


def checked_index(index: Any, length: int) -> int:
    i = operator.index(index)
    if not -length <= i < length:
        raise IndexError(f"index {i} is out of range for {length} items")
    return i % length


def checked_indices(indices: Iterable[int], length: int) -> Array:
    if isinstance(indices, range) and indices:
        checked_index(indices[0], length), checked_index(indices[-1], length)
        indices = np.arange(indices.start, indices.stop, indices.step)
    chosen = np.asarray(indices if isinstance(indices, np.ndarray) else list(indices))
    if chosen.ndim != 1 or (chosen.size and chosen.dtype.kind not in "iu"):
        raise TypeError(f"indices must be a list of whole numbers, got {chosen.dtype} of shape {chosen.shape}")
    for end in (chosen.min(), chosen.max()) if chosen.size else ():
        checked_index(end, length)
    chosen = chosen.astype(np.int32 if length < 2**31 else np.int64)
    chosen[chosen < 0] += length
    return chosen


def locate(index: int, lengths: Iterable[int]) -> tuple[int, int]:
    """Which of several datasets in a row holds `index`, and where."""
    starts = [0, *accumulate(lengths)]
    index = checked_index(index, starts[-1])
    member = bisect_right(starts, index) - 1
    return member, index - starts[member]


def overrides(dataset: Any, base: type, method: str) -> bool:
    """Whether a user's own method must be called, in place of the faster route behind the base's."""
    return getattr(getattr(dataset, method), "__func__", None) is not getattr(base, method)


class Dataset(Specified):
    """A set of images. A subclass sets `root`, `img_dir` and `nimg`, and defines `get_key` or `get_image`.

    `exif` says whether images are turned upright. `levels` is None, 'auto', or the values (lo, hi) of black and white.
    """

    spec_methods: tuple[str, ...] = ("subset", "split")
    root: str = ""
    img_dir: str = ""
    nimg: int = 0
    exif: bool = True
    levels: Any = None
    _bands: Any = None
    has_bad_files = False  # Some files are known to be unreadable, so a loader always replaces their pairs.

    def __len__(self) -> int:
        return self.nimg

    def get_key(self, i: int) -> str:
        """Return the path of image `i`, relative to `root/img_dir`."""
        raise NotImplementedError(f"{type(self).__name__} must define get_key(i) or get_image(i)")

    def get_filename(self, i: int, root: StrPath | None = None) -> str:
        """Return the path of image `i`, under another `root` if one is given."""
        return joined(os.path.join(root or self.root, self.img_dir), self.get_key(i))

    def get_image(self, i: int) -> Image.Image:
        """Return image `i` as 8-bit RGB."""
        # No generator is drawn from torch's for it: reading an image must not move the caller's stream.
        return Image.fromarray(_copied_pixels(self.describe_image(i, Request(np.random.default_rng(0)))))

    def subset(self, indices: Iterable[int]) -> "Dataset":
        """Return the items at `indices`, in that order."""
        return self._named_subset(_ImageSubset, indices)

    def _named_subset(self, kind: Any, indices: Iterable[int]) -> Any:
        chosen = checked_indices(indices, len(self))
        text = call_text(f"{literal(self)}.subset", indices if isinstance(indices, range) else chosen)
        return made_by(text, kind(self, chosen))

    def split(self, fraction: float, seed: int = 0) -> tuple[Any, Any]:
        """Return about `fraction` of the items, and the rest. Scenes stay whole, and no image is on both sides."""
        fraction, seed = number("fraction", fraction, 0, 1), whole_number("seed", seed)
        self._before_split()
        if (first := first_part(self.split_units(np.arange(len(self))), fraction, seed)) is None:
            raise ValueError(
                f"{self} is one scene, or its pairs are all linked by shared images, so split would keep it on one "
                "side. Use subset(indices)."
            )
        text, parts = call_text(f"{literal(self)}.split", fraction, seed), map(np.flatnonzero, (first, ~first))
        part, rest = (made_by(f"{text}[{k}]", self.subset(indices)) for k, indices in enumerate(parts))
        return part, rest

    def _before_split(self) -> None:
        """Warn if a split would lose something."""

    def summary(self) -> Summary:
        """Return what the dataset holds, the conventions by which it is read, and all that is left out or not used.

        It decodes no more than a few files. `pairdata info` prints it.

        Example:
            >>> DemoImages(3).summary().frames
            3
        """
        return summary_of(self)

    def own_summary(self) -> Contents:
        return Contents(Notes())

    def member_datasets(self) -> list[Any]:
        """Return the datasets that it is made from."""
        return []

    def _summary(self) -> str:
        return f"{type(self).__name__}({self.nimg} images{f' in {literal(self.root)}' if self.root else ''})"

    def describe_image(self, i: int, request: Request) -> View:
        """Image `i` with no pixel read yet."""
        return request.store.image_source(os.fspath(self.get_filename(i)), self._image_options()).view()

    def _image_options(self) -> ImageOptions:
        return ImageOptions(self.exif, self.levels, ExpectedDataError if self.has_bad_files else DataError, self._bands)

    def _note_image_options(self, notes: Notes, paths: Iterable[str], options: ImageOptions) -> None:
        """Note how images are read, and what the headers of a few of them say is not used."""
        for name, value in (("exif", self.exif), ("levels", options.intensity_range), ("bands", options.bands)):
            if value is not None:
                notes.convention(name, str(value), "passed" if name in self._passed_names else "assumed")
        for path in paths:
            try:
                unused = ImageFile(path, options).unused()
            except DataError as error:
                notes.caution("an image cannot be read", str(error))
            else:
                notes.unused("part", [f"{unused} of some TIFFs"] if unused else [])

    def split_units(self, indices: Array) -> SplitUnits:
        """What `split` must keep together, among the items at `indices`."""
        return SplitUnits(np.arange(len(indices)), [(self._scene(i), self.images_in_item(i)) for i in indices.tolist()])

    def _scene(self, i: int) -> str:
        return str(i)

    def images_in_item(self, i: int) -> Iterable[Hashable]:
        """What tells the images of item `i` from all others, also in other datasets."""
        return [self.identify_image(i)]

    def identify_image(self, i: int) -> Hashable:
        is_file = overrides(self, Dataset, "get_key") and not overrides(self, Dataset, "get_image")
        return absolute(self.get_filename(i)) if is_file else (id(self), i)

    def name_image(self, i: int) -> str:
        return str(self.get_key(i)) if overrides(self, Dataset, "get_key") else str(i)

    def _configure(self, exif: bool, levels: Any, bands: Any = None) -> None:
        self.exif, self.levels, self._bands = bool(exif), checked_intensity_range(levels), checked_bands(bands)


class RoutedImages(Dataset):
    """Images that are other datasets' images."""

    def _route(self, i: int) -> tuple[Any, int]:
        raise NotImplementedError

    def get_key(self, i: int) -> str:
        return image_name(*self._route(i))

    def get_filename(self, i: int, root: StrPath | None = None) -> str:
        dataset, j = self._route(i)
        return dataset.get_filename(j) if root is None else dataset.get_filename(j, root)

    def describe_image(self, i: int, request: Request) -> View:
        return view_of(*self._route(i), request)

    def identify_image(self, i: int) -> Hashable:
        return image_id(*self._route(i))


class _ImageSubset(RoutedImages):
    def __init__(self, dataset: Dataset, indices: Array) -> None:
        self.dataset, self.indices, self.nimg = dataset, indices, len(indices)

    def _route(self, i: int) -> tuple[Any, int]:
        return self.dataset, int(self.indices[i])

    def member_datasets(self) -> list[Any]:
        return [self.dataset]


def _copied_pixels(view: View) -> Array:
    """The pixels of a view that is its source, at most flipped or turned. Unlike a warp, this has no size limit."""
    pixels = view.source.read(0, (0, 0, *view.source.size))
    if np.array_equal(view.view_from_source.matrix, np.eye(3)):  # type: ignore[arg-type]
        return pixels
    x, y = view.view_from_source.inverse()(*pixel_grid(view.size))
    return pixels[np.rint(y).astype(int), np.rint(x).astype(int)]


def summary_of(dataset: Any) -> Summary:
    """Return the summary of any dataset, also of a user's that inherits nothing."""
    from .pairs import contents_of  # That module is built on this one.

    has_pairs = hasattr(dataset, "get_pair")
    length = int(dataset.npairs) if has_pairs else image_count(dataset)
    pairs = length if has_pairs else None
    contents = contents_of(dataset)
    if not isinstance(dataset, Dataset):
        counts = length, None if has_pairs else length, pairs
        return new_summary(type(dataset).__name__, counts, contents, [])
    unit_of, units = dataset.split_units(np.arange(length))
    used = [units[unit] for unit in np.unique(unit_of).tolist()]
    images = {image for _, own in used for image in own}
    names_no_images = any(isinstance(image, tuple) and image[1:2] == ("pair",) for image in images)
    counts = len({scene for scene, _ in used}), None if names_no_images else len(images), pairs
    members = {id(member): member for member in dataset.member_datasets()}
    name = dataset._summary()  # noqa: SLF001
    return new_summary(name, counts, contents, list(map(summary_of, members.values())))


def image_count(dataset: Any) -> int:
    return getattr(dataset, "nimg", 0) or len(dataset)


def image_name(dataset: Any, i: int) -> str:
    return dataset.name_image(i) if isinstance(dataset, Dataset) else str(i)


def image_id(dataset: Any, i: int) -> Hashable:
    return dataset.identify_image(i) if isinstance(dataset, Dataset) else (id(dataset), i)


def view_of(dataset: Any, i: int, request: Request) -> View:
    """Image `i` of any object that has `get_image`."""
    if not overrides(dataset, Dataset, "get_image"):
        return dataset.describe_image(i, request)
    with user_code(request.rng):
        image = dataset.get_image(i)
    return View.of_image(
        image,
        levels_of_each(getattr(dataset, "levels", None))[i % 2],
        f"the result of {type(dataset).__name__}.get_image",
    )


def checked_images(dataset: Any) -> Any:
    if not hasattr(dataset, "get_image"):
        hint = " For a folder, use ImgFolder(path)." if isinstance(dataset, str | os.PathLike) else ""
        raise TypeError(f"expected a dataset of images, with get_image(i), got {dataset!r}.{hint}")
    return dataset
