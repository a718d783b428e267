"""Pairs whose ground truth follows from how they are made: warped copies, aligned images, and augmented pairs."""

from collections.abc import Callable, Hashable, Iterable, Sequence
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
from ..interfaces import ImageLike, ImageSource, PairSource
from ..pairs import Identity, PairDataset, Routed, checked_pairs

Transforms = str | Callable[..., Any] | Sequence[Any] | None  # A spec string, a transform, or a list of either.


class _OverImages(PairDataset):
    """Pairs made from the images of `dataset`. If that is None, a subclass provides the images itself."""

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
    """Pairs of a photograph and a randomly warped copy, with exact ground truth. There is one pair for each image.

    Image 1 is the photograph after `scale`. Image 2 is image 1 after `distort`. A loader draws the transforms anew for
    each sample. `auto_pairs` makes such a dataset with the usual settings.

    Args:
        dataset: The images, such as an `ImgFolder`.
        scale: The transforms that both images share, as a spec string, a transform or a list. By default there are
            none.
        distort: The transforms of image 2 alone, in the same forms. By default there are none, so the two images are
            equal.

    Example:
        >>> from pairdata import DemoImages, SyntheticPairDataset
        >>> pairs = SyntheticPairDataset(DemoImages(4), scale="Scale(128)", distort="RandomRotation(20)")
        >>> img1, img2, meta = pairs.get_pair(0, "homography")
        >>> min(img1.size), meta["homography"].shape
        (128, (3, 3))
    """

    def __init__(self, dataset: ImageSource, scale: Transforms = "", distort: Transforms = "") -> None:
        self.dataset = checked_images(dataset)
        self.scale, self.distort = instanciate_transformation(scale), instanciate_transformation(distort)

    @lazy
    def npairs(self) -> int:  # type: ignore[override]
        return self.nimg

    @staticmethod
    def make_pair(img: Image.Image) -> tuple[ImageLike, ImageLike]:
        """Make two aligned images from one. Override this to change the look of an image, as by style transfer.

        Overriding it is slower, since the whole image is then rendered, and not only the crop.

        Args:
            img: The photograph after `scale`, as 8-bit RGB.

        Returns:
            Image 1, and image 2 before `distort`, as PIL images or (H, W, 3) uint8 arrays. Both must show the same
            field of view as `img`. By default, both are `img` itself.
        """
        return img, img

    def describe_pair(self, i: int, request: Request) -> Pair:
        view1 = view2 = view = self.scale.apply(view_of(self, i, request), request.rng)
        if self.make_pair is not SyntheticPairDataset.make_pair:
            scaled = Image.fromarray(render(view))  # This reads files, so a failure here is not the user's bug.
            with users_bugs(), user_code(request.rng):
                made = (as_rgb(image, name="the result of make_pair") for image in self.make_pair(scaled))
                view1, view2 = (
                    repainted(view, pixels, Warp(resizing(view.size, pixels.shape[1::-1]))) for pixels in made
                )
        return Pair(view1, view2, Homography(IDENTITY)).jittered(self.distort, request.rng)

    def identify_pair(self, i: int, epoch: int) -> Identity:
        return Identity(self._origin(), (self.name_image(i),), self.name_image(i))

    def images_in_item(self, i: int) -> Iterable[Hashable]:
        return [self.identify_image(i)]


def auto_pairs(images: ImageSource) -> SyntheticPairDataset:
    """Make training pairs from single photographs, with the usual random homographies.

    Each photograph is scaled so that its shorter side is from 256 to 1024 pixels. Image 2 is a copy with a random
    perspective tilt and pixel noise. For other transforms, use `SyntheticPairDataset`.

    Args:
        images: The photographs, such as an `ImgFolder`.

    Returns:
        A dataset with one pair for each photograph.

    Example:
        >>> from pairdata import ImgFolder, PairLoader, auto_pairs
        >>> pairs = auto_pairs(ImgFolder("photos"))
        >>> PairLoader(pairs, crop=(96, 128), what="aflow")[0]["aflow"].shape
        (2, 96, 128)
    """
    return SyntheticPairDataset(images, "RandomScale(256,1024,can_upscale=True)", "RandomTilting(0.5), PixelNoise(25)")


class StillPairDataset(_OverImages):
    """Pairs of aligned images, chosen by their indices in a dataset of images.

    A pixel matches the pixel at the same place in the other image. If the two images differ in size, they are taken to
    show the same field of view. For two folders with matching file names, use `PairFolders`.

    Args:
        dataset: The images. With None, a subclass must define `get_key` or `get_image`.
        image_pairs: For each pair, the indices of its two images. With None, a subclass must set the attribute of the
            same name.

    Example:
        >>> from pairdata import ImgFolder, StillPairDataset
        >>> pairs = StillPairDataset(ImgFolder("photos"), image_pairs=[(0, 1), (2, 3)])
        >>> img1, img2, meta = pairs.get_pair(0, "homography")
        >>> img1.size, img2.size, round(float(meta["homography"][0, 0]), 3)  # The scale in x is 415 / 401.
        ((401, 303), (415, 313), 1.035)
    """

    image_pairs: Sequence[Sequence[int]] = ()

    def __init__(self, dataset: ImageSource | None = None, image_pairs: Sequence[Sequence[int]] | None = None) -> None:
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
        if isinstance(view2.source, ImageFile):  # A turned file probably has a wrong or lost EXIF orientation.
            check_not_turned(view2.source.path, view2.size, view1.size, NOT_ALIGNED)
        elif is_turned(view1.size, view2.size):
            warn_once(
                f"{self._origin()}: some aligned pairs have one image upright and the other on its side, so their "
                "labels are probably wrong. Check the images' orientation."
            )
        return Pair(view1, view2, Homography(resizing(view1.size, view2.size)))

    def images_in_item(self, i: int) -> Iterable[Hashable]:
        return [self.identify_image(int(image)) for image in self.image_pairs[i]]

    def identify_pair(self, i: int, epoch: int) -> Identity:
        first, second = (self.name_image(int(image)) for image in self.image_pairs[i])
        return Identity(self._origin(), (first, second), first)


class TransformedPairs(Routed):
    """Data augmentation for any dataset of pairs. The ground truth is transformed with the images.

    The steps run in this order: `mirror`, `swap`, `both`, `first`, `trf`. `mirror` and `swap` exchange the two images,
    so they are skipped for a pair that has no ground truth from image 2 to image 1, or that has a carried map for only
    one of its images.

    Args:
        dataset: The pairs.
        trf: The transforms of image 2, as a spec string, a transform or a list. By default there are none.
        first: The transforms of image 1, in the same forms.
        both: The transforms of both images, in the same forms. Their random parameters are drawn once for the pair.
        mirror: The probability that both images are mirrored left to right and exchanged. The exchange keeps the left
            image of a stereo pair first.
        swap: The probability that the two images are exchanged.

    Example:
        >>> from pairdata import PairList, TransformedPairs
        >>> pairs = TransformedPairs(PairList("pairs.csv"), both="Scale(150)")  # From 300 x 300, with a flow of -8.
        >>> img1, img2, meta = pairs.get_pair(0, "flow")
        >>> img1.size, round(float(meta["flow"][50, 50, 0]))
        ((150, 150), -4)
    """

    def __init__(
        self,
        dataset: PairSource,
        trf: Transforms = "",
        *,
        first: Transforms = "",
        both: Transforms = "",
        mirror: float = 0,
        swap: float = 0,
    ) -> None:
        self.swap = number("swap", swap, 0, 1)
        self.dataset = checked_pairs(dataset)
        self.mirror = number("mirror", mirror, 0, 1)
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
        if mirrors:
            swapped = _swapped(pair, "mirrored")
            if swapped is not pair:
                pair = swapped.with_views(*(view.warped(scaling(-1, 1, view.size[0])) for view in swapped.views))
        if swaps:
            pair = pair.reversed() if pair.has_only_cameras and not request.maps else _swapped(pair, "swapped")
        pair = pair.with_views(*apply_to_all(self.both, pair.views, rng))
        view1 = self.first.apply(pair.view1, rng)
        return pair.with_views(view1, pair.view2).jittered(self.trf, rng)


def _swapped(pair: Pair, change: str) -> Pair:
    """Return the pair with its images exchanged, or the pair itself if that would lose a label."""
    swapped = pair.reversed()
    if not swapped.truth.is_known:
        return pair
    maps1, maps2 = ({name for name, _ in view.maps} for view in pair.views)
    if maps1 != maps2:
        lone = min(maps1 ^ maps2)
        warn_once(
            f"pairs are not {change}, since that swaps the images and {lone!r} is carried for one only. Carry the map "
            "for both images."
        )
        return pair
    return swapped
