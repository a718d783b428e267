"""The base for sets of pairs, and how any object with `get_pair` is read."""

import os
from collections.abc import Collection, Hashable, Iterable
from dataclasses import replace
from typing import Any, NamedTuple

from PIL import Image

from ..errors import DataError
from ..transforms.basics.lazy import lazy
from ..transforms.basics.randomness import user_code
from ..transforms.basics.types import Array
from ..transforms.rendering.render import render_all
from ..transforms.rendering.view import View
from ..truth.pair import Pair
from .base import Dataset, Request, checked_index, checked_indices, locate, overrides
from .meta import META_KEYS, meta_from_pair, pair_from_meta


class Identity(NamedTuple):
    """What is known of a pair without opening a file."""

    origin: str  # The dataset that it comes from.
    name: str
    scene: str  # Pairs of one scene must not be split between training and validation.


def requested(output: str | Iterable[str]) -> list[str]:
    return output.replace(",", " ").split() if isinstance(output, str) else list(output)


class PairDataset(Dataset):
    """A set of image pairs with ground truth. A subclass sets `npairs` and defines `get_pair`."""

    npairs: int = 0
    exif: bool = False

    def __len__(self) -> int:
        return self.npairs

    def get_pair(self, i: int, output: str | Collection[str] = ()) -> tuple[Image.Image, Image.Image, dict[str, Array]]:
        """Return both whole images, and a dict of what `output` names and the pair has.

        `aflow` and `flow` are (H, W, 2) in pixels, NaN where unknown; `mask` and `occluded` are (H, W) on image 1 and
        `mask2` on image 2; `homography` is (3, 3), image 2 from image 1; `corres` is (N, 2, 2) as [n, image, xy].
        """
        pair = self.describe_pair(checked_index(i, self.npairs), Request())
        first, second = map(Image.fromarray, render_all(pair.views))
        return first, second, meta_from_pair(pair, requested(output))

    def subset(self, indices: Iterable[int]) -> "PairDataset":
        """Return the pairs at `indices`, in that order."""
        return _PairSubset(self, checked_indices(indices, self.npairs))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.npairs} pairs{f' in {str(self.root)!r}' if self.root else ''})"

    def describe_pair(self, i: int, request: Request) -> Pair:
        """Pair `i` with no pixel read yet."""
        raise NotImplementedError(f"{type(self).__name__} must define get_pair(i, output=())")

    def identify_pair(self, i: int, epoch: int) -> Identity:
        return Identity(type(self).__name__, str(i), str(i))

    def _scene(self, i: int) -> str:
        return self.identify_pair(i, 0).scene

    def images_in_item(self, i: int) -> Iterable[Hashable]:
        return [(id(self), "pair", i)]


def describe(dataset: Any, i: int, request: Request) -> Pair:
    """Pair `i` of any pair dataset."""
    if not overrides(dataset, PairDataset, "get_pair"):
        return dataset.describe_pair(i, request)
    with user_code(request.rng):
        result = dataset.get_pair(i, META_KEYS)
    if not isinstance(result, tuple | list) or len(result) != 3:
        raise DataError(f"{type(dataset).__name__}.get_pair must return (image 1, image 2, meta)")
    view1, view2 = (View.of_image(result[k], getattr(dataset, "levels", None), f"image {k + 1}") for k in (0, 1))
    return pair_from_meta(view1, view2, result[2])


def identify(dataset: Any, i: int, epoch: int = 0) -> Identity:
    if isinstance(dataset, PairDataset):
        return dataset.identify_pair(i, epoch)
    return Identity(type(dataset).__name__, str(i), str(i))


def checked_pairs(dataset: Any) -> Any:
    if getattr(dataset, "is_loader", False) is True:
        raise TypeError(f"expected a pair dataset, with npairs and get_pair, but this is a loader: {dataset!r}")
    # The class is asked first, so that a dataset that lists its files at first use does not do so now.
    if not hasattr(dataset, "get_pair") or not (hasattr(type(dataset), "npairs") or hasattr(dataset, "npairs")):
        is_path = isinstance(dataset, str | os.PathLike)
        hint = " Use auto_pairs(ImgFolder(path))." if is_path else ""
        hint = " Make pairs of its images with auto_pairs(dataset)." if hasattr(dataset, "get_image") else hint
        raise TypeError(f"expected a pair dataset, with npairs and get_pair, got {dataset!r}.{hint}")
    return dataset


class Routed(PairDataset):
    """Pairs that are other datasets' pairs."""

    def _route(self, i: int, epoch: int) -> tuple[Any, int, int]:
        """The dataset, its index, and the epoch that it is to see."""
        raise NotImplementedError

    def describe_pair(self, i: int, request: Request) -> Pair:
        dataset, index, epoch = self._route(i, request.epoch)
        return describe(dataset, index, request if epoch == request.epoch else replace(request, epoch=epoch))

    def identify_pair(self, i: int, epoch: int) -> Identity:
        return identify(*self._route(i, epoch))

    def images_in_item(self, i: int) -> Iterable[Hashable]:
        dataset, index, _ = self._route(i, 0)
        return dataset.images_in_item(index) if isinstance(dataset, PairDataset) else [(id(dataset), "pair", index)]


class _PairSubset(Routed):
    def __init__(self, dataset: PairDataset, indices: Array) -> None:
        self.dataset, self.indices, self.npairs = dataset, indices, len(indices)

    def _route(self, i: int, epoch: int) -> tuple[Any, int, int]:
        return self.dataset, int(self.indices[i]), 0  # A subset keeps its pairs, even of a mix that changes by epoch.


class CatPairDataset(Routed):
    """Several sets of pairs, one after another."""

    def __init__(self, *datasets: Any) -> None:
        if not datasets:
            raise ValueError("CatPairDataset needs at least one dataset")
        self.datasets = [checked_pairs(dataset) for dataset in datasets]

    @lazy
    def npairs(self) -> int:  # type: ignore[override]
        return sum(dataset.npairs for dataset in self.datasets)

    def _route(self, i: int, epoch: int) -> tuple[Any, int, int]:
        member, j = locate(i, (dataset.npairs for dataset in self.datasets))
        return self.datasets[member], j, epoch
