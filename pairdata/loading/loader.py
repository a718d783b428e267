"""`PairLoader`: describe a pair, jitter it, search for windows, and only then touch pixels."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, TypedDict, get_args

from ..datasets.base import Request
from ..datasets.pairs import describe, identify
from ..errors import StrPath
from ..io.cache.disk import Cache
from ..planning.plan import Plan
from ..planning.planner import Recipe, blank_pair, plan_windows
from ..planning.windows import BestWindow, Search, checked_search
from ..samples.carried import CarryMethod
from ..samples.norm_check import UsersNorm
from ..samples.normalize import norm_RGB
from ..samples.sample import ValidPixels, checked_output
from ..transforms.chain import instanciate_transformation
from ..transforms.core import arguments as check
from ..transforms.core.arrays import Size
from ..transforms.core.randomness import FrozenRng
from ..truth.pair import Pair
from ..types import Batch, PairSource, Sample
from .dataset_loader import CropOption, DatasetLoader, NormOption, OnError, TransformOption, as_crop_option, crop_sizes
from .keys import Shapes
from .recovery import Attempt, NoWindowError

OnEmpty = Literal["resample", "blank", "raise"]

_BEST_WINDOW = BestWindow()


class PairLoaderOptions(TypedDict, total=False):
    """The optional arguments of `PairLoader`, for functions that pass them on."""

    crop: CropOption
    scale: TransformOption
    distort: TransformOption
    norm: NormOption
    what: str | Iterable[str]
    idx_as_rng_seed: bool
    seed: int | None
    search: Search | str
    valid: ValidPixels
    on_empty: OnEmpty
    on_error: OnError
    cache: Cache | StrPath | None
    carry: Mapping[str, CarryMethod] | None
    n_samples: int


class PairLoader(DatasetLoader[Sample, Batch]):
    """A map-style torch dataset of cropped image pairs with exact dense correspondences.

    For each sample, the loader jitters image 2 with `scale` and `distort`, chooses a window in each image, and renders
    both windows at the size of `crop`. `loader[i]`, or `loader[epoch, i]`, is a dict with the images and the keys that
    `what` names. Pass the loader to `threaded_loader` for batches.

    Positions are (x, y) in pixels, and the centre of the top-left pixel is (0, 0). The images are tensors, and the
    other arrays are NumPy's. These are the keys, which `pairdata.types.Sample` describes in full:

    - `img1`, `img2`: float32 (3, H, W). The images in RGB, after `norm`. They are always present.
    - `aflow`: float32 (2, H, W). The position in `img2` of each pixel of `img1`, or NaN where it is unknown.
    - `flow`: float32 (2, H, W). Optical flow: `aflow` minus the pixel's own position.
    - `mask`: bool (H, W). True where `aflow` is finite.
    - `visible`: bool (H, W). Covisibility: true where the pixel lands in `img2`, and is not known to be occluded.
    - `no_match`: bool (H, W). True where the pixel is known to be occluded or out of view.
    - `occlusion_known`: bool (H, W). True where the ground truth settles whether the pixel is visible.
    - `aflow21`, `mask21`, `visible21`, `no_match21`, `occlusion_known21`: The same maps from `img2` to `img1`.
    - `real1`, `real2`: bool (H, W). True where a pixel is neither black fill nor marked to be ignored.
    - `homography`: float32 (3, 3). Maps `img1` to `img2`, or is NaN if the pair has no homography.
    - `corres`: float32 (N, 2, 2). The sparse matches inside both crops, indexed as `[match, image, xy]`.
    - `K1`, `K2`: float32 (3, 3). The crops' intrinsics, or NaN without cameras.
    - `T_1to2`: float32 (4, 4). The pose that maps camera 1's coordinates to camera 2's, or NaN without cameras.
    - `depth1`, `depth2`: float32 (H, W). The depth along the optical axis, or 0 where it is unknown.
    - `overlap`: float. The overlap of the crops, from 0 to 1, or NaN without pixel-wise ground truth.
    - `index`, `name`, `source`, `scene`: The delivered pair's index, its images' names, its dataset and its scene.
    - `source_from_img1`, `source_from_img2`: float32 (3, 3). The homography from a crop to its image file.
    - `size1`, `size2`: int64 (2,). The (width, height) of the image files.

    `K1`, `K2`, `T_1to2`, `depth1` and `depth2` are called the pose keys. Asking for any pose key also removes lens
    distortion from the images.

    Each argument is also an attribute that you can assign, as in `loader.crop = 256` for a curriculum. The new value
    takes effect at the latest from the next pass over the batches of `threaded_loader`.

    Args:
        dataset: A pair dataset: any object with `npairs` and `get_pair`. For single images, use `auto_pairs(images)`.
        crop: The size of both images in pixels: (height, width), one number for a square, or text such as
            "RandomCrop(192)". With a list of (height, width), each batch draws one of the sizes. By default nothing is
            cropped, and the whole images come back.
        scale: The first transform of image 2, as an object or as text such as "RandomScale(256, 1024)". The default is
            no transform. To jitter image 1 too, wrap the dataset in `TransformedPairs`.
        distort: The transform of image 2 that follows `scale`, such as "RandomRotation(20), ColorJitter(0.2)". The
            default is no transform.
        norm: Turns each (H, W, 3) uint8 crop into the network's input: a `Normalize`, or any callable that moves no
            pixel. The default uses ImageNet's mean and standard deviation. None gives uint8 (3, H, W) tensors.
        what: The keys to deliver besides the images, as a list or as one string with spaces between the keys.
        idx_as_rng_seed: If true, each sample depends only on its index and `seed`, and so is the same in every epoch.
            Use this for validation.
        seed: Makes each sample a function of (seed, epoch, index). Read a seeded loader with `threaded_loader` or with
            `sampler=loader.sampler()`, since `loader[i]` is always epoch 0. With the default, None, every access draws
            new jitter from torch's global generator.
        search: How the windows are chosen: `BestWindow()`, `SameWindow()` or `WholeView()`, as an object or as text.
            The default finds windows that overlap well and show the scene at the same scale.
        valid: Which pixels keep their `aflow` and `mask`. "known" keeps every pixel that has ground truth, even if it
            is occluded or out of view. "visible" keeps only the pixels that can be seen in the other image.
        on_empty: What happens if a pair has no windows that overlap. "resample" delivers another pair, "blank"
            delivers black images with no ground truth, and "raise" raises a `DataError`.
        on_error: What happens if a file cannot be read. "raise" raises a `DataError`. "resample" delivers another
            sample, and lists the failure in `skipped`.
        cache: A folder on local disk, or a `Cache`, that keeps decoded files for later epochs. By default each file is
            decoded every time.
        carry: Further maps to crop along with the images, each with its interpolation, as in
            `{"seg1": "nearest", "weight2": "linear"}`. A name's last digit says which image the map belongs to. The
            dataset must provide a map of that name, and the sample holds it as (H, W) or (C, H, W).
        n_samples: How many pairs of windows the search tries for each sample.

    Example:
        >>> from pairdata import PairList, PairLoader
        >>> pairs = PairList("pairs.csv")  # In this pair, everything moves 8 px to the left.
        >>> loader = PairLoader(pairs, crop=(96, 128), search="SameWindow()", what="flow mask", seed=0)
        >>> sample = loader[0]
        >>> sample["img1"].shape
        torch.Size([3, 96, 128])
        >>> sample["flow"][:, 40, 60].tolist()
        [-8.0, 0.0]
    """

    # An option may be assigned as text, and is read back as the object that the text describes.
    scale: Any
    distort: Any
    search: Any
    what: Any
    valid: ValidPixels
    carry: Mapping[str, CarryMethod] | None
    n_samples: int

    def __init__(
        self,
        dataset: PairSource,
        crop: CropOption = "",
        scale: TransformOption = "",
        distort: TransformOption = "",
        norm: NormOption = norm_RGB,
        what: str | Iterable[str] = "aflow mask",
        idx_as_rng_seed: bool = False,
        *,
        seed: int | None = None,
        search: Search | str = _BEST_WINDOW,
        valid: ValidPixels = "known",
        on_empty: OnEmpty = "resample",
        on_error: OnError = "raise",
        cache: Cache | StrPath | None = None,
        carry: Mapping[str, CarryMethod] | None = None,
        n_samples: int = 5,
    ) -> None:
        self._start(
            dataset=dataset,
            crop=crop,
            scale=scale,
            distort=distort,
            norm=norm,
            what=what,
            idx_as_rng_seed=idx_as_rng_seed,
            seed=seed,
            search=search,
            valid=valid,
            on_empty=on_empty,
            on_error=on_error,
            cache=cache,
            carry=carry,
            n_samples=n_samples,
        )

    def _checked(self, options: dict[str, Any]) -> dict[str, Any]:
        shared = super()._checked(options)
        crops = crop_sizes(options["crop"])
        output = checked_output(options["what"], options["valid"], options["norm"], crops[0], options["carry"])
        return shared | {
            "scale": instanciate_transformation(options["scale"]),
            "distort": instanciate_transformation(options["distort"]),
            "search": checked_search(options["search"]),
            "n_samples": check.whole_number("n_samples", options["n_samples"], 1),
            "on_empty": check.one_of("on_empty", options["on_empty"], get_args(OnEmpty)),
            "crop": as_crop_option(crops),
            "what": output.what,
            "valid": output.valid,
            "norm": output.norm.function if isinstance(output.norm, UsersNorm) else output.norm,
            "carry": {carried.key: carried.method for carried in output.carry} or None,
            "shapes": Shapes(crops),
            "output_spec": output,
        }

    def __repr__(self) -> str:
        return self._spec_of(PairLoader, scale=repr(self.scale), distort=repr(self.distort), what=" ".join(self.what))

    def _wanted(self) -> frozenset[str]:
        output = self.output_spec
        if output.valid == "visible":
            return frozenset([*output.what, "visible"])
        return frozenset(output.what)

    def plan_attempt(self, attempt: Attempt) -> Plan:
        """Internal. Return the plan of the attempt's pair, or raise an error if that pair cannot be used."""
        index = attempt.number
        request = attempt.request
        pair, overlap = self._windows(index, request, attempt.shape.crop)
        identity = identify(self.dataset, index, request.epoch)
        if pair.is_swapped:
            identity = identity._replace(names=identity.names[::-1])
        norm_rngs: tuple[FrozenRng, ...] = ()
        if isinstance(self.output_spec.norm, UsersNorm):
            norm_rngs = FrozenRng(request.rng), FrozenRng(request.rng)
        return Plan(
            index=index,
            name=identity.name,
            source=identity.origin,
            overlap=overlap,
            views=pair,
            output=self.output_spec,
            norm_rngs=norm_rngs,
            scene=identity.scene,
            labelled_by=identity.labelled_by,
            shrunk_to=identity.shrunk_to,
        )

    def _windows(self, index: int, request: Request, crop: Size | None) -> tuple[Pair, float | None]:
        """Return the pair with both views cut to the crop, and their overlap."""
        recipe = Recipe(self.scale, self.distort, crop, self.search, self.n_samples)
        chosen = plan_windows(self.dataset, index, request, recipe)
        if chosen is not None:
            return chosen
        if self.on_empty == "blank" and crop is not None:
            # Blank carried maps must have the type and channels of the real ones.
            described = describe(self.dataset, index, request) if request.maps else None
            return blank_pair(crop, described), 0.0
        limit = getattr(self.search, "max_scale", None)
        message = "there is no window in which the images overlap"
        if limit is not None:
            message += f" at relative scales within 1:{limit:g} (BestWindow's max_scale)"
        raise NoWindowError(message)
