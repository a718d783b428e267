"""`PairLoader`: describe a pair, jitter it, search for windows, and only then touch pixels."""

import copy
import inspect
from collections.abc import Iterable, Mapping
from multiprocessing.context import get_spawning_popen
from typing import Any, Self

import numpy as np

from ..datasets.base import Request
from ..datasets.pairs import checked_pairs, describe, identify
from ..errors import FILE_NOTICES, Notices, StrPath
from ..io.cache.disk import Cache
from ..io.store import Store
from ..planning.plan import Plan
from ..planning.planner import Recipe, blank_pair, plan_windows
from ..planning.windows import BestWindow, Search, checked_search
from ..samples.norm_check import UsersNorm
from ..samples.normalize import norm_RGB
from ..samples.sample import checked_output
from ..seeding import fresh_rng, rank_and_world, seeded_rng
from ..transforms.chain import instanciate_transformation
from ..transforms.core import arguments as check
from ..transforms.core.arrays import Size
from ..transforms.core.compiled import compile_all, compile_before_forks
from ..transforms.core.printing import call_text
from ..transforms.core.randomness import FrozenRng
from ..transforms.core.torch_modes import on_cpu
from ..transforms.core.user_code import users_bugs
from ..transforms.geometric.resizing import RandomCrop
from ..truth.pair import Pair
from .base import Loader
from .recovery import Attempt, NoWindowError, SkippedPairs
from .wrapped import effects_of

_BEST_WINDOW = BestWindow()


class PairLoader(Loader):
    """A map-style torch dataset of cropped image pairs with exact labels.

    `loader[i]`, or `loader[epoch, i]`, is a dict of `img1` and `img2`, float32 (3, H, W) tensors, and of the keys named
    in `what`. By default those are `aflow`, float32 (2, H, W), the (x, y) in `img2` of each pixel of `img1` or NaN,
    and `mask`, bool (H, W). docs/loader.md lists them all.

    Args:
        dataset: any object with `npairs` and `get_pair`.
        crop: the output size, as 'RandomCrop(192)', 192 or (h, w). Without one, the whole views come back.
        scale, distort: transforms of image 2, in that order.
        norm: a callable on an (H, W, 3) uint8 array that moves no pixel. None gives uint8 (3, H, W) tensors.
        what: the keys to deliver besides the images.
        idx_as_rng_seed: make each sample a function of its index alone, for validation.
        seed: make each sample a function of (seed, epoch, index). With None, every access draws new jitter.
        search: how windows are chosen: `BestWindow()`, `SameWindow()` or `WholeView()`, or the spec of one.
        valid: 'visible' narrows `mask` and the finite part of `aflow` to pixels that can be seen in `img2`.
        on_empty: for a pair with no usable window: 'resample', 'blank' or 'raise'.
        on_error: for a pair that cannot be read: 'raise' or 'resample'.
        cache: a folder on local disk, or a `Cache`, that keeps files decoded.
        carry: further maps to cut along with image 1 or 2, as {'seg1': 'nearest', 'weight2': 'linear'}.
        n_samples: how many windows the search tries.
    """

    def __init__(
        self,
        dataset: Any,
        crop: Any = "",
        scale: Any = "",
        distort: Any = "",
        norm: Any = norm_RGB,
        what: str | Iterable[str] = "aflow mask",
        idx_as_rng_seed: bool = False,
        *,
        seed: int | None = None,
        search: Search | str = _BEST_WINDOW,
        valid: str = "known",
        on_empty: str = "resample",
        on_error: str = "raise",
        cache: Cache | StrPath | None = None,
        carry: Mapping[str, str] | None = None,
        n_samples: int = 5,
    ) -> None:
        self.dataset = checked_pairs(dataset)
        self.scale, self.distort = instanciate_transformation(scale), instanciate_transformation(distort)
        self.search, self.n_samples = checked_search(search), check.whole_number("n_samples", n_samples, 1)
        self.idx_as_rng_seed = bool(idx_as_rng_seed)
        self.seed = (0 if idx_as_rng_seed else None) if seed is None else check.whole_number("seed", seed)
        self.on_empty = check.one_of("on_empty", on_empty, ("resample", "blank", "raise"))
        self.on_error = check.one_of("on_error", on_error, ("raise", "resample"))
        self._crop = _crop_size(crop)
        with on_cpu():  # A user's norm is tried here.
            self.output_spec = checked_output(what, valid, norm, self._crop, carry)
        self._store = Store() if cache is None else cache if isinstance(cache, Cache) else Cache(cache)
        self.skipped_pairs = SkippedPairs()
        self.follows_epoch = seed is not None and not idx_as_rng_seed
        self._parent_rank = 0
        self.effects = effects_of(self)
        compile_before_forks()

    @property
    def what(self) -> tuple[str, ...]:
        """The keys delivered besides the images."""
        return self.output_spec.what

    @property
    def norm(self) -> Any:
        """What turns a uint8 crop into `img1` or `img2`."""
        norm = self.output_spec.norm
        return norm.function if isinstance(norm, UsersNorm) else norm

    def __len__(self) -> int:
        return int(self.dataset.npairs)

    def __repr__(self) -> str:
        output, usual = self.output_spec, inspect.signature(PairLoader.__init__).parameters
        options = {
            "crop": self._crop[::-1] if self._crop else "",
            "scale": repr(self.scale),
            "distort": repr(self.distort),
            "norm": self.norm,
            "what": " ".join(output.what),
            "valid": output.valid,
            "cache": self._store if isinstance(self._store, Cache) else None,
            "carry": {each.key: each.method for each in output.carry} or None,
        }
        for name in ("idx_as_rng_seed", "seed", "search", "on_empty", "on_error", "n_samples"):
            options[name] = getattr(self, name)
        changed = {name: value for name, value in options.items() if value != usual[name].default}
        text = call_text(type(self).__name__, self.dataset, **changed)
        return f"{text}.compact()" if self.is_compact else text

    def _summary(self) -> str:
        return f"{type(self).__name__}({self.dataset}, crop={self._crop and self._crop[::-1]})"

    def __getstate__(self) -> dict[str, Any]:
        if get_spawning_popen() is not None:  # Spawned workers then find the loops on disk.
            compile_all()
        # A spawned worker is in no process group, and could not tell its rank.
        return {**self.__dict__, "_parent_rank": rank_and_world()[0] or self._parent_rank}

    def with_seed(self, seed: int) -> Self:
        seeded = copy.copy(self)
        seeded.seed = seed
        return seeded

    def all_notices(self) -> list[Notices]:
        return [self.skipped_pairs, FILE_NOTICES, *([self._store.notices] if isinstance(self._store, Cache) else [])]

    def first_attempt(self, epoch: int | None, index: int) -> Attempt:
        if self.seed is not None:
            epoch = 0 if self.idx_as_rng_seed else epoch or 0
            rng = seeded_rng(self.seed, epoch, index)
        else:
            rng = fresh_rng(index, rank_and_world()[0] or self._parent_rank)
            epoch = int(rng.integers(1 << 31)) if epoch is None else epoch
        wanted, maps = frozenset(self.output_spec.what), frozenset(each.key for each in self.output_spec.carry)
        return Attempt(self, index, Request(rng, self._store, epoch, wanted, maps))

    def plan_attempt(self, attempt: Attempt) -> Plan:
        index, request = attempt.number, attempt.request
        pair, overlap = self._windows(index, request)
        identity = identify(self.dataset, index, request.epoch)
        if pair.is_swapped:
            identity = identity._replace(names=identity.names[::-1])
        norm_rngs: tuple[FrozenRng, ...] = ()
        if isinstance(self.output_spec.norm, UsersNorm):
            norm_rngs = FrozenRng(request.rng), FrozenRng(request.rng)
        name, origin, scene, labelled_by = identity.name, identity.origin, identity.scene, identity.labelled_by
        return Plan(index, name, origin, overlap, pair, self.output_spec, norm_rngs, scene, labelled_by)

    def _windows(self, index: int, request: Request) -> tuple[Pair, float | None]:
        """Return the pair with both views cut to the crop, and their overlap."""
        with users_bugs():
            n_samples = check.whole_number("n_samples", self.n_samples, 1)
        recipe = Recipe(self.scale, self.distort, self._crop, self.search, n_samples)
        if (chosen := plan_windows(self.dataset, index, request, recipe)) is not None:
            return chosen
        if self.on_empty == "blank" and self._crop is not None:
            return blank_pair(self._crop, describe(self.dataset, index, request) if request.maps else None), 0.0
        limit = getattr(self.search, "max_scale", None)
        scales = "" if limit is None else f", at scales within 1:{limit:g} (BestWindow's max_scale)"
        raise NoWindowError(f"no window in which the images overlap{scales}")


def _crop_size(crop: Any) -> Size | None:
    if crop is None or (isinstance(crop, str) and not crop.strip()):
        return None
    if isinstance(crop, int | np.integer) or (
        check.is_sequence(crop) and all(np.isreal(side) and np.isscalar(side) for side in crop)
    ):
        size = check.sides("crop", crop)[::-1]
        check.check_pixels("crop", size, check.MAX_SIDE)
        return size
    if not isinstance(crop, float) and isinstance(cut := instanciate_transformation(crop), RandomCrop):
        return cut.output_size
    raise ValueError(f"crop gives only the output size, as 'RandomCrop(192)', 192 or (h, w); got {crop!r}")
