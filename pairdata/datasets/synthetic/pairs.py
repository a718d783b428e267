"""Pairs whose truth follows from how they are made: warped copies, aligned images, and jittered pairs."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from typing import Any

from PIL import Image

from ...errors import StrPath, warn_once
from ...io.images.file import ImageFile
from ...io.maps.sizes import NOT_ALIGNED, check_not_turned, is_turned
from ...transforms.chain import apply_to_all, instanciate_transformation
from ...transforms.core.arguments import number
from ...transforms.core.arrays import Array
from ...transforms.core.plain import lazy
from ...transforms.core.user_code import user_code, users_bugs
from ...transforms.geometry.matrices import IDENTITY, resizing, scaling
from ...transforms.geometry.warp import Warp
from ...transforms.rendering.render import render
from ...transforms.rendering.rgb import as_rgb
from ...transforms.rendering.view import View, repainted
from ...truth.homography import Homography
from ...truth.pair import Pair
from ..base import Request, checked_images, image_count, image_id, image_name, overrides, view_of
from ..pairs import Identity, PairDataset, Routed, checked_pairs


class _OverImages(PairDataset):
    """Pairs made from the images of `dataset`, or, without one, from a subclass's own."""

    dataset: Any = None

    @lazy
    def nimg(self) -> int:  # type: ignore[override]
        return super().nimg if self.dataset is None else image_count(self.dataset)

    def get_key(self, i: int) -> str:
        return super().get_key(i) if self.dataset is None else image_name(self.dataset, i)

    def get_filename(self, i: int, root: StrPath | None = None) -> str:
        return super().get_filename(i, root) if self.dataset is None else self.dataset.get_filename(i, root)

    def describe_image(self, i: int, request: Request) -> View:
        return super().describe_image(i, request) if self.dataset is None else view_of(self.dataset, i, request)

    def name_image(self, i: int) -> str:
        named = self.dataset is not None or overrides(self, _OverImages, "get_key")
        return str(self.get_key(i)) if named else str(i)

    def identify_image(self, i: int) -> Hashable:
        if self.dataset is not None:
            return image_id(self.dataset, i)
        return super().identify_image(i) if overrides(self, _OverImages, "get_key") else (id(self), i)

    def member_datasets(self) -> list[Any]:
        return [] if self.dataset is None else [self.dataset]

    def _origin(self) -> str:
        return type(self if self.dataset is None else self.dataset).__name__


class SyntheticPairDataset(_OverImages):
    """One pair per image of `dataset`: image 1 is the image after `scale`, and image 2 is that after `distort`."""

    def __init__(self, dataset: Any, scale: Any = "", distort: Any = "") -> None:
        self.dataset = checked_images(dataset)
        self.scale, self.distort = instanciate_transformation(scale), instanciate_transformation(distort)

    @lazy
    def npairs(self) -> int:  # type: ignore[override]
        return self.nimg

    @staticmethod
    def make_pair(img: Image.Image) -> tuple[Any, Any]:
        """Return two aligned images made from the scaled one. Overriding this has the whole image rendered."""
        return img, img

    def describe_pair(self, i: int, request: Request) -> Pair:
        view1 = view2 = view = self.scale.apply(view_of(self, i, request), request.rng)
        if self.make_pair is not SyntheticPairDataset.make_pair:
            scaled = Image.fromarray(render(view))  # This reads files, so a failure here is not the user's bug.
            with users_bugs(), user_code(request.rng):
                view1, view2 = (
                    repainted(view, pixels, Warp(resizing(view.size, pixels.shape[1::-1])))
                    for pixels in (as_rgb(image, name="the result of make_pair") for image in self.make_pair(scaled))
                )
        return Pair(view1, view2, Homography(IDENTITY)).jittered(self.distort, request.rng)

    def identify_pair(self, i: int, epoch: int) -> Identity:
        return Identity(self._origin(), (self.name_image(i),), self.name_image(i))

    def images_in_item(self, i: int) -> Iterable[Hashable]:
        return [self.identify_image(i)]


def auto_pairs(images: Any) -> SyntheticPairDataset:
    """Make pairs of a set of images by a random scale (256 to 1024 pixels), a tilt and noise."""
    return SyntheticPairDataset(images, "RandomScale(256,1024,can_upscale=True)", "RandomTilting(0.5), PixelNoise(25)")


class StillPairDataset(_OverImages):
    """Pairs of aligned images, perhaps of different sizes. `image_pairs` lists them as two indices each.

    The images are those of `dataset`; a subclass may define `get_key` or `get_image` instead.
    """

    image_pairs: Sequence[Sequence[int]] = ()

    def __init__(self, dataset: Any = None, image_pairs: Sequence[Sequence[int]] | None = None) -> None:
        if dataset is not None:
            self.dataset = checked_images(dataset)
        if image_pairs is not None:
            self.image_pairs = image_pairs

    @lazy
    def npairs(self) -> int:  # type: ignore[override]
        return len(self.image_pairs)

    def describe_pair(self, i: int, request: Request) -> Pair:
        first, second = self.image_pairs[i]
        view1, view2 = view_of(self, int(first), request), view_of(self, int(second), request)
        if isinstance(view2.source, ImageFile):  # Files are turned by their EXIF data, or by its loss.
            check_not_turned(view2.source.path, view2.size, view1.size, NOT_ALIGNED)
        elif is_turned(view1.size, view2.size):
            warn_once(f"{self._origin()}: some aligned pairs have one image upright and the other on its side")
        return Pair(view1, view2, Homography(resizing(view1.size, view2.size)))

    def images_in_item(self, i: int) -> Iterable[Hashable]:
        return [self.identify_image(int(image)) for image in self.image_pairs[i]]

    def identify_pair(self, i: int, epoch: int) -> Identity:
        first, second = (self.name_image(int(image)) for image in self.image_pairs[i])
        return Identity(self._origin(), (first, second), first)


class TransformedPairs(Routed):
    """The pairs of `dataset`, jittered: `both` on both images with one draw, then `first` on image 1 and `trf` on 2.

    Before that, with probability `swap`, the two images change places. With probability `mirror`, they are
    mirrored and change places, which keeps a stereo pair's left image first. Neither is done where there are
    no labels from image 2 to image 1, or where a carried map is there for one image only.
    """

    def __init__(
        self, dataset: Any, trf: Any = "", *, first: Any = "", both: Any = "", mirror: float = 0, swap: float = 0
    ) -> None:
        self.swap = number("swap", swap, 0, 1)
        self.dataset, self.mirror = checked_pairs(dataset), number("mirror", mirror, 0, 1)
        self.trf, self.first, self.both = map(instanciate_transformation, (trf, first, both))

    @lazy
    def npairs(self) -> int:  # type: ignore[override]
        return self.dataset.npairs

    def _route(self, i: int, epoch: int) -> tuple[Any, int, int]:
        return self.dataset, i, epoch

    def _route_all(self, indices: Array) -> list[tuple[Any, Any, Array]]:
        return [(self.dataset, slice(None), indices)]

    def describe_pair(self, i: int, request: Request) -> Pair:
        rng = request.rng
        mirrors = self.mirror and rng.random() < self.mirror
        swaps = self.swap and rng.random() < self.swap
        if mirrors or swaps:
            request = replace(request, wanted=request.wanted | {"aflow21"})
        pair = super().describe_pair(i, request)
        if mirrors and (swapped := _swapped(pair, "mirrored")) is not pair:
            pair = swapped.with_views(*(view.warped(scaling(-1, 1, view.size[0])) for view in swapped.views))
        if swaps:
            pair = pair.reversed() if pair.has_only_cameras and not request.maps else _swapped(pair, "swapped")
        pair = pair.with_views(*apply_to_all(self.both, pair.views, rng))
        return pair.with_views(self.first.apply(pair.view1, rng), pair.view2).jittered(self.trf, rng)


def _swapped(pair: Pair, change: str) -> Pair:
    """Return the pair with its images exchanged, or the pair itself if that would lose a label."""
    swapped = pair.reversed()
    if not swapped.truth.is_known:
        return pair
    maps1, maps2 = ({name for name, _ in view.maps} for view in pair.views)
    if maps1 != maps2:
        lone = min(maps1 ^ maps2)
        warn_once(f"pairs are not {change}, since that swaps the images and {lone!r} is carried for one only")
        return pair
    return swapped
