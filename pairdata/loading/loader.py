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

    `loader[i]`, or `loader[epoch, i]`, is a dict. It holds `img1` and `img2`, float32 (3, H, W) tensors, and the keys
    that `what` names. By default those are `aflow` and `mask`. `aflow`, float32 (2, H, W), is the position (x, y) in
    `img2` of each pixel of `img1`, or NaN where that is unknown. `mask`, bool (H, W), is true where `aflow` is finite.
    docs/loader.md lists all keys.

    Args:
        dataset: any object with `npairs` and `get_pair`.
        crop: the output size, as 'RandomCrop(192)', 192 or (h, w). Without a crop, the whole views come back.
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
        self.scale = instanciate_transformation(scale)
        self.distort = instanciate_transformation(distort)
        self.search = checked_search(search)
        self.n_samples = check.whole_number("n_samples", n_samples, 1)
        self.idx_as_rng_seed = bool(idx_as_rng_seed)
        self.seed = _checked_seed(seed, idx_as_rng_seed)
        self.on_empty = check.one_of("on_empty", on_empty, ("resample", "blank", "raise"))
        self.on_error = check.one_of("on_error", on_error, ("raise", "resample"))
        self._crop = _crop_size(crop)
        with on_cpu():  # A user's norm is tried here.
            self.output_spec = checked_output(what, valid, norm, self._crop, carry)
        self._store = _store_for(cache)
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
        """The callable that turns a uint8 crop into `img1` or `img2`, or None."""
        norm = self.output_spec.norm
        return norm.function if isinstance(norm, UsersNorm) else norm

    def __len__(self) -> int:
        return int(self.dataset.npairs)

    def __repr__(self) -> str:
        output = self.output_spec
        options = {
            "crop": self._crop[::-1] if self._crop else "",
            "scale": repr(self.scale),
            "distort": repr(self.distort),
            "norm": self.norm,
            "what": " ".join(output.what),
            "valid": output.valid,
            "cache": self._store if isinstance(self._store, Cache) else None,
            "carry": {carried.key: carried.method for carried in output.carry} or None,
        }
        for name in ("idx_as_rng_seed", "seed", "search", "on_empty", "on_error", "n_samples"):
            options[name] = getattr(self, name)
        parameters = inspect.signature(PairLoader.__init__).parameters
        changed = {name: value for name, value in options.items() if value != parameters[name].default}
        text = call_text(type(self).__name__, self.dataset, **changed)
        return f"{text}.compact()" if self.is_compact else text

    def _summary(self) -> str:
        crop = None if self._crop is None else self._crop[::-1]
        return f"{type(self).__name__}({self.dataset}, crop={crop})"

    def __getstate__(self) -> dict[str, Any]:
        if get_spawning_popen() is not None:  # Compile now, so that spawned workers find the kernels on disk.
            compile_all()
        # A spawned worker is in no process group, and could not tell its rank.
        return {**self.__dict__, "_parent_rank": self._process_rank()}

    def _process_rank(self) -> int:
        """Return the rank of this process or, in a spawned worker, the rank of its parent."""
        rank, _ = rank_and_world()
        return rank or self._parent_rank

    def with_seed(self, seed: int) -> Self:
        seeded = copy.copy(self)
        seeded.seed = seed
        return seeded

    def all_notices(self) -> list[Notices]:
        notices = [self.skipped_pairs, FILE_NOTICES]
        if isinstance(self._store, Cache):
            notices.append(self._store.notices)
        return notices

    def first_attempt(self, epoch: int | None, index: int) -> Attempt:
        if self.seed is not None:
            if epoch is None or self.idx_as_rng_seed:
                epoch = 0
            rng = seeded_rng(self.seed, epoch, index)
        else:
            rng = fresh_rng(index, self._process_rank())
            if epoch is None:
                epoch = int(rng.integers(1 << 31))
        wanted_keys = frozenset(self.output_spec.what)
        carried_keys = frozenset(carried.key for carried in self.output_spec.carry)
        return Attempt(self, index, Request(rng, self._store, epoch, wanted_keys, carried_keys))

    def plan_attempt(self, attempt: Attempt) -> Plan:
        """Return the plan of the attempt's pair. Raise an error if that pair cannot be used."""
        index = attempt.number
        request = attempt.request
        pair, overlap = self._windows(index, request)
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
        )

    def _windows(self, index: int, request: Request) -> tuple[Pair, float | None]:
        """Return the pair with both views cut to the crop, and their overlap."""
        with users_bugs():
            n_samples = check.whole_number("n_samples", self.n_samples, 1)
        recipe = Recipe(self.scale, self.distort, self._crop, self.search, n_samples)
        chosen = plan_windows(self.dataset, index, request, recipe)
        if chosen is not None:
            return chosen
        if self.on_empty == "blank" and self._crop is not None:
            # Blank carried maps must have the type and channels of the real ones.
            described = describe(self.dataset, index, request) if request.maps else None
            return blank_pair(self._crop, described), 0.0
        limit = getattr(self.search, "max_scale", None)
        scales = "" if limit is None else f", at scales within 1:{limit:g} (BestWindow's max_scale)"
        raise NoWindowError(f"no window in which the images overlap{scales}")


def _checked_seed(seed: int | None, idx_as_rng_seed: bool) -> int | None:
    if seed is not None:
        return check.whole_number("seed", seed)
    return 0 if idx_as_rng_seed else None


def _store_for(cache: Cache | StrPath | None) -> Store:
    if cache is None:
        return Store()
    if isinstance(cache, Cache):
        return cache
    return Cache(cache)


def _crop_size(crop: Any) -> Size | None:
    """Return the (width, height) that the `crop` argument asks for, or None if it asks for no crop."""
    if crop is None or (isinstance(crop, str) and not crop.strip()):
        return None
    if isinstance(crop, int | np.integer) or _is_sequence_of_numbers(crop):
        height, width = check.sides("crop", crop)
        check.check_pixels("crop", (width, height), check.MAX_SIDE)
        return width, height
    if not isinstance(crop, float):
        transform = instanciate_transformation(crop)
        if isinstance(transform, RandomCrop):
            return transform.output_size
    raise ValueError(f"crop gives only the output size, as 'RandomCrop(192)', 192 or (h, w); got {crop!r}")


def _is_sequence_of_numbers(value: Any) -> bool:
    return check.is_sequence(value) and all(np.isreal(item) and np.isscalar(item) for item in value)
