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
from .interfaces import ImageSource
from .specified import Specified, made_by
from .splitting import SplitUnits, first_part
from .summary import Contents, Summary, new_summary

UNREADABLE_IMAGE = "an image cannot be read"


@dataclass(frozen=True)
class Request:
    """What a dataset is given, besides an index, to describe a pair."""

    rng: Rng = field(default_factory=lambda: ambient_rng() or fresh_rng())
    store: Store = field(default_factory=Store)
    epoch: int = 0
    wanted: frozenset[str] = frozenset()  # The sample's keys. Some ground truth is read only if it is named here.
    maps: frozenset[str] = frozenset()  # The names of the maps to carry.
    unmasked: bool = False  # Keep the flow's values even where the dataset's mask marks them as invalid.

    @property
    def pinhole(self) -> bool:
        """Whether images must be undistorted, which is so if the sample includes cameras or depth."""
        return not self.wanted.isdisjoint(POSE_KEYS)


def checked_index(index: Any, length: int) -> int:
    i = operator.index(index)
    if not -length <= i < length:
        raise IndexError(f"index {i} is out of range for {length} items")
    return i % length


def checked_indices(indices: Iterable[int], length: int) -> Array:
    if isinstance(indices, range) and indices:
        checked_index(indices[0], length)
        checked_index(indices[-1], length)
        indices = np.arange(indices.start, indices.stop, indices.step)
    chosen = np.asarray(indices if isinstance(indices, np.ndarray) else list(indices))
    if chosen.ndim != 1 or (chosen.size and chosen.dtype.kind not in "iu"):
        raise TypeError(f"indices must be a list of whole numbers, got {chosen.dtype} of shape {chosen.shape}")
    if chosen.size:
        checked_index(chosen.min(), length)
        checked_index(chosen.max(), length)
    chosen = chosen.astype(np.int32 if length < 2**31 else np.int64)
    chosen[chosen < 0] += length
    return chosen


def locate(index: int, lengths: Iterable[int]) -> tuple[int, int]:
    """Return which of several concatenated datasets holds `index`, and the index within that dataset."""
    starts = [0, *accumulate(lengths)]
    index = checked_index(index, starts[-1])
    member = bisect_right(starts, index) - 1
    return member, index - starts[member]


def overrides(dataset: Any, base: type, method: str) -> bool:
    """Return whether the dataset has its own version of a method of `base`, which rules out the fast path."""
    return getattr(getattr(dataset, method), "__func__", None) is not getattr(base, method)


class Dataset(Specified):
    """The base class for datasets of single images. It is not `torch.utils.data.Dataset`.

    For a folder of images, use `ImgFolder`. To write your own dataset, set `nimg` and define one of two methods:
    `get_key`, if the images are files under `root/img_dir`, or `get_image`, if you load or generate them yourself.
    `auto_pairs` and `SyntheticPairDataset` turn a dataset of images into a dataset of pairs.

    Attributes:
        root: The dataset's folder.
        img_dir: The subfolder of `root` that holds the images. It is empty if they are in `root` itself.
        nimg: The number of images.
        exif: Whether image files are turned upright by their EXIF orientation. The default is True.
        levels: The stored values `(black, white)` of 12-bit, thermal or float images, 'auto' for each image's 0.1 and
            99.9 percentiles, or None for the usual range of the image's type.
        has_bad_files: Set this if some files are known to be unreadable. A loader then replaces their pairs, whatever
            its policy for errors.

    Example:
        >>> from pairdata import Dataset
        >>> class Photos(Dataset):
        ...     root = "photos"
        ...     nimg = 6
        ...     def get_key(self, i):
        ...         return f"{i}.jpg"
        >>> Photos().get_image(0).size  # (width, height)
        (401, 303)
    """

    spec_methods: tuple[str, ...] = ("subset", "split")
    root: str = ""
    img_dir: str = ""
    nimg: int = 0
    exif: bool = True
    levels: Any = None
    _bands: Any = None
    has_bad_files = False

    def __len__(self) -> int:
        return self.nimg

    def get_key(self, i: int) -> str:
        """Return the name of an image.

        Args:
            i: The index of the image.

        Returns:
            The image's path, relative to `root/img_dir`.
        """
        raise NotImplementedError(f"{type(self).__name__} must define get_key(i) or get_image(i)")

    def get_filename(self, i: int, root: StrPath | None = None) -> str:
        """Return the path of an image's file.

        Args:
            i: The index of the image.
            root: A folder to use in place of the dataset's own `root`.

        Returns:
            The path `root/img_dir/key`, where the key comes from `get_key`.
        """
        return joined(os.path.join(root or self.root, self.img_dir), self.get_key(i))

    def get_image(self, i: int) -> Image.Image:
        """Load a whole image.

        Args:
            i: The index of the image.

        Returns:
            The image as 8-bit RGB.
        """
        # The default generator of a request is seeded from torch's, which would advance the caller's random stream.
        return Image.fromarray(_copied_pixels(self.describe_image(i, Request(np.random.default_rng(0)))))

    def subset(self, indices: Iterable[int]) -> "Dataset":
        """Select some of the images.

        Args:
            indices: The indices of the images to keep. They may repeat, and negative ones count from the end.

        Returns:
            A dataset of those images, in the order of `indices`.
        """
        return self._named_subset(_ImageSubset, indices)

    def _named_subset(self, kind: Any, indices: Iterable[int]) -> Any:
        chosen = checked_indices(indices, len(self))
        text = call_text(f"{literal(self)}.subset", indices if isinstance(indices, range) else chosen)
        return made_by(text, kind(self, chosen))

    def split(self, fraction: float, seed: int = 0) -> tuple[Any, Any]:
        """Split the dataset at random into two parts, such as for training and validation.

        Each scene stays whole, and no image is in both parts. A dataset of a single scene cannot be split.

        Args:
            fraction: The fraction of the images or pairs, from 0 to 1, that the first part should get. It is met as
                closely as whole scenes allow.
            seed: The seed that decides which scenes go into which part.

        Returns:
            Two datasets: the part with about `fraction` of the items, and the rest.

        Example:
            >>> from pairdata import DemoImages
            >>> training, validation = DemoImages(10).split(0.8)
            >>> len(training), len(validation)
            (8, 2)
        """
        fraction = number("fraction", fraction, 0, 1)
        seed = whole_number("seed", seed)
        self._before_split()
        is_first = first_part(self.split_units(np.arange(len(self))), fraction, seed)
        if is_first is None:
            raise ValueError(
                f"{self} is one scene, or its pairs are all linked by shared images, so split would keep it on one "
                "side. Use subset(indices)."
            )
        spec = call_text(f"{literal(self)}.split", fraction, seed)
        first = made_by(f"{spec}[0]", self.subset(np.flatnonzero(is_first)))
        rest = made_by(f"{spec}[1]", self.subset(np.flatnonzero(~is_first)))
        return first, rest

    def _before_split(self) -> None:
        """Warn if a split would lose something."""

    def summary(self) -> Summary:
        """Report what the dataset holds, the conventions by which it is read, and what is left out or not used.

        Only a few files are decoded. `pairdata info` prints the same report.

        Returns:
            A report to print. Its fields include `scenes`, `frames`, `pairs`, `ground_truth`, `conventions`,
            `cautions`, `left_out` and `unused`.

        Example:
            >>> from pairdata import DemoImages
            >>> DemoImages(3).summary().frames
            3
        """
        return summary_of(self)

    def own_summary(self) -> Contents:
        """Internal. Return this dataset's own notes and kinds of ground truth, without those of its members."""
        return Contents(Notes())

    def member_datasets(self) -> list[Any]:
        """Internal. Return the datasets that this dataset is made from."""
        return []

    def _summary(self) -> str:
        return f"{type(self).__name__}({self.nimg} images{self._in_root()})"

    def _in_root(self) -> str:
        return f" in {literal(self.root)}" if self.root else ""

    def describe_image(self, i: int, request: Request) -> View:
        """Internal. Return a view of image `i`, whose pixels are read only when it is rendered."""
        return request.store.image_source(os.fspath(self.get_filename(i)), self._image_options()).view()

    def _image_options(self) -> ImageOptions:
        return ImageOptions(self.exif, self.levels, ExpectedDataError if self.has_bad_files else DataError, self._bands)

    def _note_image_options(self, notes: Notes, paths: Iterable[str], options: ImageOptions) -> None:
        """Note the options by which images are read, and any bands or pages of the given files that are not used."""
        for name, value in (("exif", self.exif), ("levels", options.intensity_range), ("bands", options.bands)):
            if value is not None:
                notes.convention(name, str(value), "passed" if name in self._passed_names else "assumed")
        for path in paths:
            try:
                unused = ImageFile(path, options).unused()
            except DataError as error:
                notes.caution(UNREADABLE_IMAGE, str(error))
            else:
                if unused:
                    notes.unused("part", [f"{unused} of some TIFFs"])

    def split_units(self, indices: Array) -> SplitUnits:
        """Internal. Return the groups that `split` must keep together, among the items at `indices`."""
        return SplitUnits(np.arange(len(indices)), [(self._scene(i), self.images_in_item(i)) for i in indices.tolist()])

    def _scene(self, i: int) -> str:
        return str(i)

    def images_in_item(self, i: int) -> Iterable[Hashable]:
        """Internal. Return an identifier for each image of item `i`, which is unique across datasets."""
        return [self.identify_image(i)]

    def identify_image(self, i: int) -> Hashable:
        """Internal. Return an identifier for image `i`, which is unique across datasets."""
        is_file = overrides(self, Dataset, "get_key") and not overrides(self, Dataset, "get_image")
        return absolute(self.get_filename(i)) if is_file else (id(self), i)

    def name_image(self, i: int) -> str:
        """Internal. Return the name of image `i` for samples and messages."""
        return str(self.get_key(i)) if overrides(self, Dataset, "get_key") else str(i)

    def _configure(self, exif: bool, levels: Any, bands: Any = None) -> None:
        self.exif = bool(exif)
        self.levels = checked_intensity_range(levels)
        self._bands = checked_bands(bands)


class RoutedImages(Dataset):
    """A dataset that forwards each index to an image of another dataset."""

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
    """Return the pixels of a view that at most flips or turns its source. Unlike a warp, this has no size limit."""
    pixels = view.source.read(0, (0, 0, *view.source.size))
    if np.array_equal(view.view_from_source.matrix, np.eye(3)):  # type: ignore[arg-type]
        return pixels
    x, y = view.view_from_source.inverse()(*pixel_grid(view.size))
    return pixels[np.rint(y).astype(int), np.rint(x).astype(int)]


def summary_of(dataset: Any) -> Summary:
    """Return the summary of any dataset, including a user's class that does not inherit from `Dataset`."""
    from .pairs import contents_of  # That module is built on this one.

    has_pairs = hasattr(dataset, "get_pair")
    length = int(dataset.npairs) if has_pairs else image_count(dataset)
    pairs = length if has_pairs else None
    contents = contents_of(dataset)
    if not isinstance(dataset, Dataset):
        frames = None if has_pairs else length
        return new_summary(type(dataset).__name__, (length, frames, pairs), contents, [])
    unit_of, units = dataset.split_units(np.arange(length))
    used = [units[unit] for unit in np.unique(unit_of).tolist()]
    images = {image for _, own in used for image in own}
    # A dataset that does not know its images identifies each pair instead, as (id, "pair", index).
    names_no_images = any(isinstance(image, tuple) and image[1:2] == ("pair",) for image in images)
    scenes = len({scene for scene, _ in used})
    frames = None if names_no_images else len(images)
    members = {id(member): member for member in dataset.member_datasets()}
    name = dataset._summary()  # noqa: SLF001
    return new_summary(name, (scenes, frames, pairs), contents, list(map(summary_of, members.values())))


def image_count(dataset: Any) -> int:
    return getattr(dataset, "nimg", 0) or len(dataset)


def image_name(dataset: Any, i: int) -> str:
    return dataset.name_image(i) if isinstance(dataset, Dataset) else str(i)


def image_id(dataset: Any, i: int) -> Hashable:
    return dataset.identify_image(i) if isinstance(dataset, Dataset) else (id(dataset), i)


def view_of(dataset: Any, i: int, request: Request) -> View:
    """Return a view of image `i` of any object that has `get_image`."""
    if not overrides(dataset, Dataset, "get_image"):
        return dataset.describe_image(i, request)
    with user_code(request.rng):
        image = dataset.get_image(i)
    return View.of_image(
        image,
        levels_of_each(getattr(dataset, "levels", None))[i % 2],
        f"the result of {type(dataset).__name__}.get_image",
    )


def checked_images(dataset: ImageSource) -> Any:
    if not hasattr(dataset, "get_image"):
        hint = " For a folder, use ImgFolder(path)." if isinstance(dataset, str | os.PathLike) else ""
        raise TypeError(f"expected a dataset of images, with get_image(i), got {dataset!r}.{hint}")
    return dataset
