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
    """A map-style torch dataset of cropped image pairs with exact labels.

    `loader[i]`, or `loader[epoch, i]`, is a dict. It holds `img1` and `img2`, float32 (3, H, W) tensors, and the keys
    that `what` names. By default those are `aflow` and `mask`. `aflow`, float32 (2, H, W), is the position (x, y) in
    `img2` of each pixel of `img1`, or NaN where that is unknown. `mask`, bool (H, W), is true where `aflow` is finite.
    docs/loader.md lists all keys.

    Args:
        dataset: any object with `npairs` and `get_pair`.
        crop: the output size, as 'RandomCrop(192)', 192 or (h, w). With a list of (h, w), each batch has one of them.
            Without a crop, the whole views come back.
        scale: the first transform of image 2.
        distort: the transform of image 2 that follows `scale`.
        norm: a callable on an (H, W, 3) uint8 array that moves no pixel. None gives uint8 (3, H, W) tensors.
        what: the keys to deliver besides the images.
        idx_as_rng_seed: make each sample a function of its index alone, for validation.
        seed: make each sample a function of (seed, epoch, index). With None, every access draws new jitter.
        search: how windows are chosen: `BestWindow()`, `SameWindow()` or `WholeView()`, as an object or as text.
        valid: 'visible' narrows `mask` and the finite part of `aflow` to pixels that can be seen in `img2`.
        on_empty: what to do with a pair that has no usable window: 'resample', 'blank' or 'raise'.
        on_error: what to do with a pair that cannot be read: 'raise' or 'resample'.
        cache: a folder on local disk, or a `Cache`, that keeps files decoded.
        carry: further maps to crop along with image 1 or 2, as {'seg1': 'nearest', 'weight2': 'linear'}.
        n_samples: how many windows the search tries.

    Each argument is also an attribute. Assigning to it takes effect, at the latest from the next pass over the batches.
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
        return frozenset([*output.what, "visible"] if output.valid == "visible" else output.what)

    def plan_attempt(self, attempt: Attempt) -> Plan:
        """Return the plan of the attempt's pair. Raise an error if that pair cannot be used."""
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
        scales = "" if limit is None else f", at scales within 1:{limit:g} (BestWindow's max_scale)"
        raise NoWindowError(f"no window in which the images overlap{scales}")
