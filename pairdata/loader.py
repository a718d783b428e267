"""`PairLoader`: describe a pair, jitter it, search for windows, and only then touch pixels."""

import copy
from collections.abc import Callable, Iterable
from typing import Any, Self

import numpy as np

from .cache.store import Cache
from .datasets.base import Request
from .datasets.pairs import checked_pairs, describe, identify
from .errors import READ_ERRORS, DataError, ExpectedDataError, StrPath
from .files.notices import FILE_NOTICES
from .files.store import Store
from .normalize import norm_RGB
from .pair import Pair
from .recovery import Ledger, Notices, candidates
from .sample import Output, Plan
from .search.windows import BestWindow, Search
from .seeding import fresh_rng, rank_and_world, seeded_rng
from .source import SampleSource, T
from .transforms import arguments as check
from .transforms.bugs import is_users_bug
from .transforms.chain import instanciate_transformation
from .transforms.geometric import RandomCrop
from .transforms.matrices import Size
from .transforms.pixels import Source
from .transforms.randomness import Rng
from .transforms.view import View
from .truth.base import Truth

_REDRAWS = 4
_BEST_WINDOW = BestWindow()


class PairLoader(SampleSource):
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
        search: how windows are chosen: `BestWindow()`, `SameWindow()` or `WholeView()`.
        valid: 'visible' narrows `mask` and the finite part of `aflow` to pixels that can be seen in `img2`.
        on_empty: for a pair with no usable window: 'resample', 'blank' or 'raise'.
        on_error: for a pair that cannot be read: 'raise' or 'resample'.
        cache: a folder on local disk, or a `Cache`, that keeps files decoded.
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
        search: Search = _BEST_WINDOW,
        valid: str = "known",
        on_empty: str = "resample",
        on_error: str = "raise",
        cache: Cache | StrPath | None = None,
    ) -> None:
        self.dataset = checked_pairs(dataset)
        self.scale, self.distort = instanciate_transformation(scale), instanciate_transformation(distort)
        if not isinstance(search, Search):
            raise TypeError(f"search must be BestWindow(), SameWindow() or WholeView(), got {search!r}")
        self.search, self.n_samples = search, 5
        self.idx_as_rng_seed = bool(idx_as_rng_seed)
        self.seed = (0 if idx_as_rng_seed else None) if seed is None else check.whole_number("seed", seed)
        self.on_empty = check.one_of("on_empty", on_empty, ("resample", "blank", "raise"))
        self.on_error = check.one_of("on_error", on_error, ("raise", "resample"))
        self._crop = _crop_size(crop)
        self._output = Output(what, valid, norm, self._crop)
        self._store = Store() if cache is None else cache if isinstance(cache, Cache) else Cache(cache)
        self._ledger = Ledger()
        self._follows_epoch = seed is not None and not idx_as_rng_seed
        self._parent_rank = 0

    @property
    def what(self) -> tuple[str, ...]:
        """The keys delivered besides the images."""
        return self._output.what

    @property
    def norm(self) -> Any:
        """What turns a uint8 crop into `img1` or `img2`."""
        return self._output.norm

    def __len__(self) -> int:
        return int(self.dataset.npairs)

    def __repr__(self) -> str:
        crop = self._crop and self._crop[::-1]
        return f"PairLoader({self.dataset!r}, crop={crop}, scale={str(self.scale)!r}, distort={str(self.distort)!r})"

    def __getstate__(self) -> dict[str, Any]:
        # A spawned worker is in no process group, and could not tell its rank.
        return {**self.__dict__, "_parent_rank": rank_and_world()[0] or self._parent_rank}

    def _with_seed(self, seed: int) -> Self:
        twin = copy.copy(self)
        twin.seed = seed
        return twin

    def _notices(self) -> list[Notices]:
        return [self._ledger, FILE_NOTICES, *([self._store.notices] if isinstance(self._store, Cache) else [])]

    def _deliver(self, epoch: int | None, index: int, build: Callable[[Output, Plan], T]) -> T:
        request, failures = self._request(epoch, index), []
        for candidate in candidates(index, len(self), request.rng):
            try:
                if (plan := self._plan(candidate, request)) is not None:
                    sample = build(self._output, plan)
                    break
                failure = (
                    f"{self._title(candidate, request)}: no window in which the images overlap, at scales within 1:5"
                )
            except READ_ERRORS as error:
                if is_users_bug(error):
                    raise
                failure = f"{self._title(candidate, request)}: {error}"
                if self.on_error == "raise" and not isinstance(error, ExpectedDataError):
                    raise (type(error) if isinstance(error, DataError) else DataError)(failure) from error
            else:
                if self.on_empty == "raise":
                    raise DataError(f"{failure}. Check its ground truth, or set on_empty='resample' or 'blank'.")
            failures.append((candidate, failure))
        else:
            raise DataError(f"no usable pair among the {len(failures)} tried. The first was {failures[0][1]}")
        for failed in failures:
            self._ledger.record(*failed)
        self._ledger.count(failures[0][1] if failures else None)
        return sample

    def _request(self, epoch: int | None, index: int) -> Request:
        if self.seed is not None:
            epoch = 0 if self.idx_as_rng_seed else epoch or 0
            rng = seeded_rng(self.seed, epoch, index)
        else:
            rng = fresh_rng(index, rank_and_world()[0] or self._parent_rank)
            epoch = int(rng.integers(1 << 31)) if epoch is None else epoch
        return Request(rng, self._store, epoch, self._output.is_posed)

    def _plan(self, index: int, request: Request) -> Plan | None:
        """Settle a sample's geometry; None if the pair has no window and is not to be blank."""
        for _ in range(_REDRAWS):
            if chosen := self._windows(describe(self.dataset, index, request), request.rng):
                return Plan(*chosen, self.dataset, index, request)
        if self.on_empty != "blank" or self._crop is None:
            return None
        blank = View.of(Source(self._crop)).but(usable=np.zeros((1, 1), bool))
        return Plan(Pair(blank, blank, Truth()), 0.0, self.dataset, index, request)

    def _windows(self, pair: Pair, rng: Rng) -> tuple[Pair, float | None] | None:
        pair = pair.jittered(self.scale, rng).jittered(self.distort, rng)
        if self._crop is None:
            for view in (pair.view1, pair.view2):
                check.check_pixels("the uncropped image", view.size, check.MAX_SIDE)
            return pair, None
        return self.search._choose(pair, self._crop, check.whole_number("n_samples", self.n_samples, 1), rng)

    def _title(self, index: int, request: Request) -> str:
        identity = identify(self.dataset, index, request.epoch)
        return f"pair {index} ({identity.source} {identity.name})"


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
