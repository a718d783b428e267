"""The base for sets of pairs, and how any object with `get_pair` is read."""

import copy
import os
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from ..errors import READ_ERRORS, DataError, warn
from ..io.notes import Notes
from ..io.storage.paths import without_credentials
from ..transforms.core.arguments import interval, whole_number
from ..transforms.core.arrays import Array
from ..transforms.core.plain import lazy
from ..transforms.core.printing import call_text, literal
from ..transforms.core.torch_modes import on_cpu
from ..transforms.core.user_code import user_code
from ..transforms.rendering.render import render_all
from ..transforms.rendering.view import View
from ..truth.labels import BACKWARD_KEYS, CARRIED_KEY, POSE_KEYS
from ..truth.pair import Pair
from .base import Dataset, Request, checked_index, checked_indices, locate, overrides
from .image_options import for_deep_images, is_given_for_each, levels_of_each
from .interfaces import PairSource
from .meta import BACKWARD_FLOWS, META_KEYS, TRUTH_KEYS, meta_from_pair, pair_from_meta
from .specified import made_by
from .splitting import SplitUnits
from .summary import Contents

_SAMPLED_PAIRS = 5
_NEED_OCCLUSION = "visible", "no_match", "occlusion_known"  # A backward flow can tell what is occluded.


class Identity(NamedTuple):
    """What is known of a pair without opening a file."""

    origin: str  # The name of the dataset that the pair comes from.
    names: tuple[str, ...]  # The names of its images, or one name for the whole pair.
    scene: str  # Pairs of one scene must not be split between training and validation.
    labelled_by: str = ""  # The model that estimated its labels, if they are not ground truth.
    shrunk_to: int = 0  # The limit on the longer side in pixels, if the pair is from a pack with shrunk images.

    @property
    def name(self) -> str:
        return " -> ".join(self.names)


class StoredFile(NamedTuple):
    path: str
    reader: Any = None  # The function that reads it, if that is not the usual one.


class Provenance(NamedTuple):
    """Where a pair comes from."""

    dataset: Any  # The innermost dataset, within any subset, concatenation or mix.
    number: int  # The pair's index there.
    files: Mapping[str, StoredFile] = {}  # By what they hold, such as 'img1', 'flow' or 'depth1'.
    options: Mapping[str, Any] = {}  # The dataset's arguments that say how those files are read.
    table: str | None = None  # The file that lists the pair, if there is one.


def requested(output: str | Iterable[str]) -> list[str]:
    return output.replace(",", " ").split() if isinstance(output, str) else list(output)


class PairDataset(Dataset):
    """The base class for datasets of image pairs with ground truth. Pass one to `PairLoader` to get training samples.

    To write your own, set `npairs` and define `get_pair`. If your pairs are files, `PairList` needs no code at all.

    Datasets can be combined: `a + b` concatenates two, and `3 * a` repeats one. `subset`, `split`, `balanced` and
    `with_overlap` select pairs, and `Mix` draws from several datasets by weight.

    Attributes:
        npairs: The number of pairs.
        is_stereo: Set this if the pairs are rectified, so that `evaluate` scores them by disparity.
        model_labelled_by: Set this to a model's name if the labels are that model's estimates, and not ground truth.
            `evaluate` then says so in its result.

    Example:
        >>> import numpy as np
        >>> from pairdata import DemoImages, PairDataset, PairLoader
        >>> class Shifted(PairDataset):
        ...     npairs = 10
        ...     def get_pair(self, i, output=()):
        ...         image = np.asarray(DemoImages().get_image(i))
        ...         flow = np.full((200, 300, 2), (-8, 0), np.float32)
        ...         return image[:200, :300], image[:200, 8:308], {"flow": flow}
        >>> len(Shifted() + 2 * Shifted())
        30
        >>> PairLoader(Shifted(), crop=(64, 96), what="aflow")[0]["aflow"].shape
        (2, 64, 96)
    """

    spec_methods: tuple[str, ...] = (*Dataset.spec_methods, "balanced", "with_overlap", "named")
    npairs: int = 0
    is_stereo: bool = False
    model_labelled_by: str = ""
    exif: bool = False

    def __len__(self) -> int:
        return self.npairs

    def get_pair(self, i: int, output: str | Collection[str] = ()) -> tuple[Image.Image, Image.Image, dict[str, Array]]:
        """Load one whole pair with its ground truth.

        Coordinates are (x, y) in pixels, with the centre of the first pixel at (0, 0). These are the keys of `meta`:

        - `flow`: (H, W, 2), the displacement of each pixel of image 1, with NaN where it is unknown.
        - `aflow`: (H, W, 2), the absolute flow: the position in image 2 of each pixel of image 1, or NaN.
        - `flow21`, `aflow21`: The same from image 2 to image 1, with the size of image 2.
        - `mask`: (H, W) bool, set where the ground truth of image 1 is valid.
        - `occluded`: (H, W) bool, set where a pixel of image 1 is occluded in image 2.
        - `mask2`: Bool with the size of image 2, set where image 2 is usable.
        - `homography`: (3, 3), from image 1 to image 2.
        - `corres`: (N, 2, 2), sparse matches as [match, image, xy].
        - `K1`, `K2`: (3, 3), the intrinsics of each image.
        - `T_1to2`: (4, 4), the rigid motion from the coordinates of camera 1 to those of camera 2.
        - `depth1`, `depth2`: The depth of each image along its optical axis, with the size of that image.

        Your own `get_pair` may ignore `output`, and may return the images as (H, W, 3) uint8 arrays. Its `meta` needs
        one of `aflow`, `flow`, `homography` and `corres`, or else `K1`, `K2` and `T_1to2`, with `depth1` for dense
        labels.

        Args:
            i: The index of the pair.
            output: The keys to return, as a list or as one string such as `"flow mask"`. By default, `meta` is empty.

        Returns:
            `(img1, img2, meta)`: two 8-bit RGB images, and a dict of the arrays that `output` names and the pair has.
        """
        names = requested(output)
        maps = frozenset(filter(CARRIED_KEY.fullmatch, names)) - {*META_KEYS, *BACKWARD_FLOWS, *POSE_KEYS}
        with on_cpu():
            pair = self.describe_pair(checked_index(i, self.npairs), Request(wanted=frozenset(names), maps=maps))
            first, second = map(Image.fromarray, render_all(pair.views))
        return first, second, meta_from_pair(pair, names)

    def subset(self, indices: Iterable[int]) -> "PairDataset":
        """Select some of the pairs.

        Args:
            indices: The indices of the pairs to keep. They may repeat, and negative ones count from the end.

        Returns:
            A dataset of those pairs, in the order of `indices`.
        """
        return self._named_subset(_PairSubset, indices)

    def scenes(self) -> dict[str, int]:
        """List the dataset's scenes, which are the groups of pairs that `split` and `balanced` work with.

        Returns:
            A dict from the name of each scene to its number of pairs.

        Example:
            >>> from pairdata import MegaDepth
            >>> MegaDepth("megadepth").scenes()
            {'0001': 3, '0002': 3}
        """
        numbers, names = self.scene_numbers(np.arange(self.npairs))
        counts = np.bincount(numbers, minlength=len(names)).tolist()
        return {without_credentials(name): count for name, count in zip(names, counts, strict=True) if count}

    def balanced(self, per_scene: int | None = None, *, power: float | None = None, seed: int = 0) -> "PairDataset":
        """Resample the pairs so that large scenes do not outweigh small ones.

        The pairs are drawn anew in each epoch, and a scene goes through all its pairs before it repeats one. Pass
        `per_scene`, `power` or both.

        Args:
            per_scene: The number of pairs that each scene gives in an epoch. With `power`, it is the mean over the
                scenes. With None, the dataset keeps about its length.
            power: A number from 0 to 1. Each scene gives pairs in proportion to its size to this power, so 0 makes all
                scenes equal, and 1 keeps their proportions. None means 0.
            seed: The seed of the draws.

        Returns:
            The balanced dataset.

        Example:
            >>> from pairdata import DemoImages, auto_pairs
            >>> len(auto_pairs(DemoImages(3)).balanced(per_scene=200))
            600
        """
        from .balanced import Balanced  # That module is built on this one.

        options = {"per_scene": per_scene, "power": power, "seed": seed or None}
        given = {name: value for name, value in options.items() if value is not None}
        return made_by(call_text(f"{literal(self)}.balanced", **given), Balanced(self, per_scene, power, seed))

    def with_overlap(self, low: float, high: float = 1) -> "PairDataset":
        """Select the pairs by their overlap, which is the fraction of image 1 that image 2 sees.

        Use it for a curriculum from easy pairs to hard ones. The overlap is known for `MegaDepth`, `WAI`, `Colmap` (as
        a fraction of the 3D points), and wherever pairs were found by their overlap. Other datasets raise an error.

        Args:
            low: The smallest overlap to keep, from 0 to 1.
            high: The largest overlap to keep.

        Returns:
            A dataset of the pairs whose overlap is in that range, including both ends.

        Example:
            >>> from pairdata import MegaDepth
            >>> pairs = MegaDepth("megadepth")  # Here, each of the six pairs has an overlap of 0.5.
            >>> len(pairs.with_overlap(0.4, 0.6))
            6
        """
        low, high = interval("the overlap", (low, high), 0, 1)

        def is_in_range(dataset: Any, indices: Array) -> Array:
            overlaps = dataset.overlaps(indices) if isinstance(dataset, PairDataset) else None
            if overlaps is None or np.isnan(overlaps).any():
                raise ValueError(
                    f"with_overlap: {dataset} does not know how much its pairs overlap. Use subset(indices) instead."
                )
            return (overlaps >= np.float32(low)) & (overlaps <= np.float32(high))

        return made_by(call_text(f"{literal(self)}.with_overlap", low, high), narrowed(self, is_in_range))

    def named(self, name: str) -> "PairDataset":
        """Give the pairs a name, to tell them apart in a mix.

        Args:
            name: The text that a sample has under its key `source`.

        Returns:
            A dataset of the same pairs.

        Example:
            >>> from pairdata import DemoImages, PairLoader, auto_pairs
            >>> PairLoader(auto_pairs(DemoImages(1)).named("demo"), what="source")[0]["source"]
            'demo'
        """
        return made_by(call_text(f"{literal(self)}.named", name), Named(self, name))

    def scene_numbers(self, indices: Array) -> tuple[Array, list[str]]:
        """Internal. Return the scene number of each pair at `indices`, and the names of the scenes."""
        numbers: dict[str, int] = {}
        own = [numbers.setdefault(self._scene(i), len(numbers)) for i in indices.tolist()]
        return np.array(own, np.int32), list(numbers)

    def overlaps(self, indices: Array) -> Array | None:
        """Internal. Return the overlap of each pair at `indices`, or None if the dataset does not know it."""
        return None

    def __add__(self, other: PairSource) -> "PairDataset":
        """Concatenate two datasets of pairs."""
        return _joined(self, other)

    def __radd__(self, other: PairSource | int) -> "PairDataset":
        return self if type(other) is int and other == 0 else _joined(other, self)  # `sum` starts with 0.

    def __mul__(self, times: int) -> "PairDataset":
        """Repeat the pairs. In a loader, each repetition gets its own random augmentation."""
        times = whole_number("the number by which a dataset is multiplied (for fractions, use Mix)", times, 1)
        return made_by(f"({times} * {literal(self)})", Repeated(self, times))

    __rmul__ = __mul__

    def _summary(self) -> str:
        return f"{type(self).__name__}({self.npairs} pairs{self._in_root()})"

    def describe_pair(self, i: int, request: Request) -> Pair:
        """Internal. Return pair `i` as two views and their ground truth. No pixel is read until it is rendered."""
        raise NotImplementedError(f"{type(self).__name__} must define get_pair(i, output=())")

    def identify_pair(self, i: int, epoch: int) -> Identity:
        """Internal. Return the source, the image names and the scene of pair `i`, without opening a file."""
        return Identity(type(self).__name__, (str(i),), str(i))

    def provenance(self, i: int) -> Provenance:
        """Internal. Return the dataset, the files and the options that pair `i` is read from."""
        return Provenance(self, i)

    def own_summary(self) -> Contents:
        if not self.npairs or overrides(self, PairDataset, "get_pair"):
            return Contents(Notes())
        # A built-in dataset that lists no files makes all its pairs in one way.
        first = self.describe_pair(0, Request(np.random.default_rng(0)))
        return Contents(Notes(), {_kind_of_truth(first): self.npairs})

    def _scene(self, i: int) -> str:
        return self.identify_pair(i, 0).scene

    def images_in_item(self, i: int) -> Iterable[Hashable]:
        return [(id(self), "pair", i)]


def contents_of(dataset: Any) -> Contents:
    """Return the notes and kinds of ground truth of any dataset. A user's own `get_pair` is tried on a few pairs."""
    contents = dataset.own_summary() if isinstance(dataset, Dataset) else Contents(Notes())
    if not hasattr(dataset, "get_pair") or not overrides(dataset, PairDataset, "get_pair"):
        return contents
    npairs = int(dataset.npairs)
    indices = np.linspace(0, npairs - 1, min(npairs, _SAMPLED_PAIRS)).astype(int).tolist()
    remark = "" if len(indices) == npairs else f", among {len(indices)} pairs that were sampled"
    truths: Counter[str] = Counter()
    for i in indices:
        try:
            pair = describe(dataset, i, Request(np.random.default_rng(0)))
        except READ_ERRORS as error:
            contents.notes.caution("a pair cannot be read", f"pair {i}: {error}")
        else:
            truths[_kind_of_truth(pair) + remark] += 1
    return contents._replace(truths=truths)


def _kind_of_truth(pair: Pair) -> str:
    if pair.truth.is_listed:
        return "listed matches"
    if pair.frames is not None:
        return "depth and cameras" if pair.truth.is_known else "cameras only"
    return "flow" if pair.truth.homography is None else "homography"


def describe(dataset: Any, i: int, request: Request) -> Pair:
    """Return pair `i` of any pair dataset, calling the user's `get_pair` if there is one."""
    if not overrides(dataset, PairDataset, "get_pair"):
        return dataset.describe_pair(i, request)
    further = sorted(request.maps)
    if not request.wanted.isdisjoint((*BACKWARD_KEYS, *_NEED_OCCLUSION)):
        further += BACKWARD_FLOWS
    img1, img2, meta = _asked(dataset, i, [*further, *POSE_KEYS] if request.pinhole else further, request)
    if not request.pinhole and all(meta.get(key) is None for key in (*TRUTH_KEYS, *POSE_KEYS)):
        img1, img2, meta = _asked(dataset, i, [*further, *POSE_KEYS], request)  # It may have only depth and cameras.
    levels = getattr(dataset, "levels", None)
    levels1, levels2 = levels_of_each(levels)
    if levels is not None and not is_given_for_each(levels):
        levels1, levels2 = for_deep_images(levels1, [np.asarray(image).dtype.itemsize > 1 for image in (img1, img2)])
    view1, view2 = View.of_image(img1, levels1, "image 1"), View.of_image(img2, levels2, "image 2")
    return pair_from_meta(view1, view2, meta, request)


def _asked(dataset: Any, i: int, further: list[str], request: Request) -> tuple[Any, Any, Mapping[str, Any]]:
    with user_code(request.rng):
        result = dataset.get_pair(i, tuple(dict.fromkeys((*META_KEYS, *further))))
    if not isinstance(result, tuple | list) or len(result) != 3:
        raise DataError(f"{type(dataset).__name__}.get_pair must return (image 1, image 2, meta)")
    if not isinstance(result[2], Mapping):
        raise DataError(f"get_pair must return (image 1, image 2, dict), but the third is a {type(result[2]).__name__}")
    return result[0], result[1], result[2]


def identify(dataset: Any, i: int, epoch: int = 0) -> Identity:
    """Return the identity of pair `i` of any pair dataset, without credentials: it goes into samples and reports."""
    if isinstance(dataset, PairDataset):
        identity = dataset.identify_pair(i, epoch)
    else:
        identity = Identity(type(dataset).__name__, (str(i),), str(i))
    *names, scene = (without_credentials(str(text)) for text in (*identity.names, identity.scene))
    labelled_by = identity.labelled_by or getattr(dataset, "model_labelled_by", "")
    return Identity(identity.origin, tuple(names), scene, labelled_by, identity.shrunk_to)


def provenance(dataset: Any, i: int) -> Provenance:
    """Return where pair `i` of any pair dataset comes from. The files behind a user's own `get_pair` are unknown."""
    if isinstance(dataset, Routed) or not overrides(dataset, PairDataset, "get_pair"):
        return dataset.provenance(i)
    return Provenance(dataset, i)


def checked_pairs(dataset: Any) -> Any:
    if getattr(dataset, "is_loader", False) is True:
        raise TypeError(f"expected a pair dataset, with npairs and get_pair, but this is a loader: {dataset}")
    # The class is asked first, so that a dataset that lists its files at first use does not do so now.
    if not hasattr(dataset, "get_pair") or not (hasattr(type(dataset), "npairs") or hasattr(dataset, "npairs")):
        hint = ""
        if hasattr(dataset, "get_image"):
            hint = " Make pairs of its images with auto_pairs(dataset)."
        elif isinstance(dataset, str | os.PathLike):
            hint = " Use auto_pairs(ImgFolder(path)), or from_spec(text)."
        raise TypeError(f"expected a pair dataset, with npairs and get_pair, got {dataset!r:.200}.{hint}")
    return dataset


class Routed(PairDataset):
    """A dataset that forwards each index to a pair of another dataset."""

    has_fixed_pairs = True  # False if an index may mean another pair in each epoch.

    @property
    def differs_by_epoch(self) -> bool:
        """Internal. Whether the next epoch can have pairs that this epoch lacks."""
        return False

    def _before_split(self) -> None:
        if _redraws_scenes(self):
            warn(f"a split of {self} keeps only the pairs of the first epoch. Split first, and then balance and mix.")

    def with_members(self, members: list[Any]) -> Any:
        """Internal. Return a dataset that is made in the same way from other members."""
        other = copy.copy(self)
        attributes = vars(other)
        attributes.pop("npairs", None)
        if "datasets" in attributes:
            attributes["datasets"] = members
        else:
            attributes["dataset"] = members[0]
        return other

    def scene_numbers(self, indices: Array) -> tuple[Array, list[str]]:
        routes = self._route_all(indices)
        if not routes or not all(isinstance(dataset, PairDataset) for dataset, _, _ in routes):
            return super().scene_numbers(indices)
        scene_of, numbers = np.empty(len(indices), np.int32), dict[str, int]()
        for dataset, places, own in routes:
            own_scenes, names = dataset.scene_numbers(own)
            renumbered = np.array([numbers.setdefault(name, len(numbers)) for name in names], np.int32)
            scene_of[places] = renumbered[own_scenes]
        return scene_of, list(numbers)

    def _route(self, i: int, epoch: int) -> tuple[Any, int, int]:
        """Return the member that holds pair `i`, the pair's index there, and the epoch to pass to the member."""
        raise NotImplementedError

    def describe_pair(self, i: int, request: Request) -> Pair:
        dataset, index, epoch = self._route(i, request.epoch)
        return describe(dataset, index, request if epoch == request.epoch else replace(request, epoch=epoch))

    def identify_pair(self, i: int, epoch: int) -> Identity:
        return identify(*self._route(i, epoch))

    def provenance(self, i: int) -> Provenance:
        dataset, index, _ = self._route(i, 0)
        return provenance(dataset, index)

    def member_datasets(self) -> list[Any]:
        held = vars(self)
        return held.get("members") or held.get("datasets") or [held["dataset"]]

    def own_summary(self) -> Contents:
        return Contents(Notes())

    def _route_all(self, indices: Array) -> list[tuple[Any, Any, Array]]:
        """Route many indices at once. Return [] if this is no quicker than calling `_route` for each.

        Each entry has a member, the positions in `indices` that it holds, and its own indices for those pairs.
        """
        return []

    def split_units(self, indices: Array) -> SplitUnits:
        routes = self._route_all(indices)
        if not routes or not all(isinstance(dataset, PairDataset) for dataset, _, _ in routes):
            return super().split_units(indices)
        unit_of, units = np.empty(len(indices), np.int32), list[Any]()
        for dataset, places, own in routes:
            part = dataset.split_units(own)
            unit_of[places] = part.unit_of + len(units)
            units += part.units
        return SplitUnits(unit_of, units)

    def images_in_item(self, i: int) -> Iterable[Hashable]:
        dataset, index, _ = self._route(i, 0)
        return dataset.images_in_item(index) if isinstance(dataset, PairDataset) else [(id(dataset), "pair", index)]


class _PairSubset(Routed):
    def __init__(self, dataset: PairDataset, indices: Array) -> None:
        self.dataset, self.indices, self.npairs = checked_pairs(dataset), indices, len(indices)

    def _summary(self) -> str:
        return f"{self.npairs} pairs of {self.dataset}"

    def _route(self, i: int, epoch: int) -> tuple[Any, int, int]:
        return self.dataset, int(self.indices[i]), 0  # A subset keeps its pairs, even of a mix that changes by epoch.

    def _route_all(self, indices: Array) -> list[tuple[Any, Any, Array]]:
        return [(self.dataset, slice(None), self.indices[indices])]


class Named(Routed):
    """The result of `dataset.named(name)`."""

    def __init__(self, dataset: PairDataset, name: str) -> None:
        if not isinstance(name, str) or not name:
            raise TypeError(f"named takes a name for the pairs' source, got {name!r:.80}")
        self.dataset = dataset
        self.name = name

    @lazy
    def npairs(self) -> int:  # type: ignore[override]
        return self.dataset.npairs

    def _summary(self) -> str:
        return f"{self.dataset}, named {self.name!r}"

    def _route(self, i: int, epoch: int) -> tuple[Any, int, int]:
        return self.dataset, i, epoch

    def _route_all(self, indices: Array) -> list[tuple[Any, Any, Array]]:
        return [(self.dataset, slice(None), indices)]

    def identify_pair(self, i: int, epoch: int) -> Identity:
        identity = super().identify_pair(i, epoch)
        _, mark, model = identity.origin.partition(" (model-labelled by ")
        return identity._replace(origin=self.name + mark + model)


def has_fixed_pairs(dataset: Any) -> bool:
    """Whether each index of a dataset means the same pair in every epoch."""
    if not isinstance(dataset, Routed) or isinstance(dataset, _PairSubset):
        return True
    return dataset.has_fixed_pairs and all(map(has_fixed_pairs, dataset.member_datasets()))


def _redraws_scenes(dataset: Any) -> bool:
    """Return whether a dataset is or contains a balanced dataset that draws other pairs in each epoch."""
    if has_fixed_pairs(dataset):
        return False
    members = dataset.member_datasets()
    if len(members) == 1 and dataset.differs_by_epoch:
        return True
    return any(map(_redraws_scenes, members))


def own_pairs(dataset: Any, indices: Array, stop_at: tuple[type, ...] = ()) -> Iterator[tuple[Any, Array, Array]]:
    """Yield each dataset that those pairs come from, their places among `indices`, and their indices there.

    A dataset of a class in `stop_at` is not looked into.
    """
    if not isinstance(dataset, Routed) or isinstance(dataset, stop_at):
        yield dataset, np.arange(len(indices)), indices
        return
    routes = dataset._route_all(indices)  # noqa: SLF001
    if not routes:  # Route each pair separately, as in the first epoch.
        by_member: dict[int, tuple[Any, list[int], list[int]]] = {}
        for place, i in enumerate(indices.tolist()):
            member, index, _ = dataset._route(i, 0)  # noqa: SLF001
            _, member_places, member_indices = by_member.setdefault(id(member), (member, [], []))
            member_places.append(place)
            member_indices.append(index)
        routes = [(member, places, np.array(own)) for member, places, own in by_member.values()]
    for member, places, own in routes:
        if not len(own):
            continue
        places = np.arange(len(indices))[places]
        for origin, inner_places, inner_indices in own_pairs(member, own, stop_at):
            yield origin, places[inner_places], inner_indices


def narrowed(dataset: Any, keeps: Callable[[Any, Array], Array]) -> Any:
    """Return the pairs that `keeps(innermost dataset, indices there)` selects. A mix keeps its weights."""
    if not has_fixed_pairs(dataset):
        return dataset.with_members([narrowed(member, keeps) for member in dataset.member_datasets()])
    is_kept = np.zeros(dataset.npairs, bool)
    for origin, places, indices in own_pairs(dataset, np.arange(dataset.npairs)):
        is_kept[places] = keeps(origin, indices)
    return _PairSubset(dataset, checked_indices(np.flatnonzero(is_kept), dataset.npairs))


class CatPairDataset(Routed):
    """The concatenation of several datasets of pairs. `a + b` gives the same result.

    Args:
        *datasets: The datasets, in order. Each needs `npairs` and `get_pair`.

    Example:
        >>> from pairdata import CatPairDataset, DemoImages, PairList, auto_pairs
        >>> len(CatPairDataset(auto_pairs(DemoImages(4)), PairList("pairs.csv")))
        5
    """

    def __init__(self, *datasets: PairSource) -> None:
        if not datasets:
            raise ValueError("CatPairDataset needs at least one dataset")
        self.datasets = [checked_pairs(dataset) for dataset in datasets]

    @lazy
    def npairs(self) -> int:  # type: ignore[override]
        return sum(dataset.npairs for dataset in self.datasets)

    def _route(self, i: int, epoch: int) -> tuple[Any, int, int]:
        member, j = locate(i, (dataset.npairs for dataset in self.datasets))
        return self.datasets[member], j, epoch

    def _route_all(self, indices: Array) -> list[tuple[Any, Any, Array]]:
        routes, start = [], 0
        for dataset in self.datasets:
            places = (indices >= start) & (indices < start + dataset.npairs)
            routes.append((dataset, places, indices[places] - start))
            start += dataset.npairs
        return routes


class Repeated(Routed):
    """The result of `times * dataset`."""

    def __init__(self, dataset: PairDataset, times: int) -> None:
        self.dataset, self.times = checked_pairs(dataset), times

    @lazy
    def npairs(self) -> int:  # type: ignore[override]
        return self.dataset.npairs * self.times

    def _route(self, i: int, epoch: int) -> tuple[Any, int, int]:
        lap, index = divmod(checked_index(i, self.npairs), self.dataset.npairs)
        return self.dataset, index, epoch * self.times + lap

    def _route_all(self, indices: Array) -> list[tuple[Any, Any, Array]]:
        return [(self.dataset, slice(None), indices % max(self.dataset.npairs, 1))]


def _joined(*datasets: Any) -> CatPairDataset:
    """Concatenate datasets. A concatenation among them is flattened, so that a long sum does not nest."""
    members = []
    for dataset in datasets:
        members += dataset.datasets if type(dataset) is CatPairDataset else [dataset]
    return CatPairDataset(*members)
