"""`PairLoader`: describe a pair, jitter it, search for windows, and only then touch pixels."""

import copy
from collections.abc import Iterable
from multiprocessing.context import get_spawning_popen
from typing import Any, Self

import numpy as np

from ..datasets.base import Request
from ..datasets.pairs import checked_pairs, identify
from ..errors import StrPath
from ..io.cache.store import Cache
from ..io.store import Store
from ..notices import FILE_NOTICES, Notices
from ..planning.plan import Plan
from ..planning.planner import Recipe, blank_pair, plan_windows
from ..planning.windows import BestWindow, Search
from ..samples.norm_check import UsersNorm
from ..samples.normalize import norm_RGB
from ..samples.sample import checked_output, is_posed
from ..transforms.basics import arguments as check
from ..transforms.basics.bugs import users_bugs
from ..transforms.basics.compiled import compile_all, compile_before_forks
from ..transforms.basics.randomness import Fork
from ..transforms.basics.seeding import fresh_rng, rank_and_world, seeded_rng
from ..transforms.basics.types import Size
from ..transforms.chain import instanciate_transformation
from ..transforms.geometric.resizing import RandomCrop
from .base import Loader
from .recovery import Attempts, Ledger, NoWindowError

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
        self.output_spec = checked_output(what, valid, norm, self._crop)
        self._store = Store() if cache is None else cache if isinstance(cache, Cache) else Cache(cache)
        self.ledger = Ledger()
        self.follows_epoch = seed is not None and not idx_as_rng_seed
        self._parent_rank = 0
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
        crop = self._crop and self._crop[::-1]
        return f"PairLoader({self.dataset!r}, crop={crop}, scale={str(self.scale)!r}, distort={str(self.distort)!r})"

    def __getstate__(self) -> dict[str, Any]:
        if get_spawning_popen() is not None:  # Spawned workers then find the loops on disk.
            compile_all()
        # A spawned worker is in no process group, and could not tell its rank.
        return {**self.__dict__, "_parent_rank": rank_and_world()[0] or self._parent_rank}

    def with_seed(self, seed: int) -> Self:
        twin = copy.copy(self)
        twin.seed = seed
        return twin

    def all_notices(self) -> list[Notices]:
        return [self.ledger, FILE_NOTICES, *([self._store.notices] if isinstance(self._store, Cache) else [])]

    def attempts_at(self, epoch: int | None, index: int) -> Attempts:
        if self.seed is not None:
            epoch = 0 if self.idx_as_rng_seed else epoch or 0
            rng = seeded_rng(self.seed, epoch, index)
        else:
            rng = fresh_rng(index, rank_and_world()[0] or self._parent_rank)
            epoch = int(rng.integers(1 << 31)) if epoch is None else epoch
        return Attempts(self, index, Request(rng, self._store, epoch, is_posed(self.output_spec)))

    def plan_pair(self, index: int, request: Request) -> Plan:
        """The plan of that very pair, with no stand-in."""
        with users_bugs():
            n_samples = check.whole_number("n_samples", self.n_samples, 1)
        recipe = Recipe(self.scale, self.distort, self._crop, self.search, n_samples)
        if (chosen := plan_windows(self.dataset, index, request, recipe)) is None:
            if self.on_empty != "blank" or self._crop is None:
                raise NoWindowError("no window in which the images overlap, at scales within 1:5")
            chosen = blank_pair(self._crop), 0.0
        identity, (pair, overlap) = identify(self.dataset, index, request.epoch), chosen
        forks = (Fork(request.rng), Fork(request.rng)) if isinstance(self.output_spec.norm, UsersNorm) else ()
        return Plan(index, identity.name, identity.origin, overlap, pair, self.output_spec, forks)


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
