"""What `PairLoader` and `MultiViewLoader` share: a dataset, seeds, the cache, and options that can be assigned."""

import copy
import difflib
import inspect
from collections.abc import Callable, Sequence
from multiprocessing.context import get_spawning_popen
from typing import Any, Literal, Self, get_args

import numpy as np

from ..datasets.base import Request
from ..datasets.pairs import checked_pairs
from ..errors import FILE_NOTICES, Notices, StrPath, warn
from ..io.cache.disk import Cache
from ..io.store import Store
from ..planning.plan import Plan
from ..seeding import fresh_rng, rank_and_world, seeded_rng
from ..transforms.base import Transform
from ..transforms.chain import instanciate_transformation
from ..transforms.core import arguments as check
from ..transforms.core.arrays import Size
from ..transforms.core.compiled import compile_all, compile_before_forks
from ..transforms.core.printing import call_text
from ..transforms.core.torch_modes import on_cpu
from ..transforms.geometric.resizing import RandomCrop
from .base import BatchT, Loader, SampleT, effects_of
from .keys import BatchStep, Shape
from .recovery import Attempt, SkippedPairs

OnError = Literal["raise", "resample"]
CropOption = int | Sequence[int] | Sequence[Sequence[int]] | str | Transform | None
TransformOption = str | Transform | Callable[..., Any] | Sequence[Any] | None  # The callable is torchvision's Compose.
NormOption = Callable[[Any], Any] | None

# These became attributes after 0.2.0, so a subclass may use their names for something else.
_NEWER_ATTRIBUTES = "crop", "valid", "cache", "carry"


class DatasetLoader(Loader[SampleT, BatchT]):
    """A loader of one dataset. Each argument of its constructor is also an attribute, and can be assigned."""

    crop: CropOption
    norm: NormOption
    cache: Cache | StrPath | None
    idx_as_rng_seed: bool
    on_error: str
    on_empty = "resample"
    _options: dict[str, Any]  # The constructor's arguments, with text replaced by the objects that it describes.
    _store: Store

    def _start(self, **options: Any) -> None:
        own = {name: value for name, value in vars(self).items() if name in _NEWER_ATTRIBUTES}
        self.skipped_pairs = SkippedPairs()
        self._parent_rank = 0
        self._apply(options)
        vars(self).update(own)
        self.effects = effects_of(self)
        compile_before_forks()

    def _checked(self, options: dict[str, Any]) -> dict[str, Any]:
        """Check the options, and return the attributes that they determine. A subclass adds its own attributes."""
        seed, is_fixed = options["seed"], bool(options["idx_as_rng_seed"])
        store = _store_for(options["cache"])
        return {
            "dataset": checked_pairs(options["dataset"]),
            "idx_as_rng_seed": is_fixed,
            "seed": _checked_seed(seed, is_fixed),
            "follows_epoch": seed is not None and not is_fixed,
            "on_error": check.one_of("on_error", options["on_error"], get_args(OnError)),
            "cache": store if isinstance(store, Cache) else None,
            "_store": store,
        }

    def _apply(self, options: dict[str, Any]) -> None:
        with on_cpu():  # This calls a user's norm on a test image.
            attributes = self._checked(options)
        # Keep the objects that were built from text, so that assigning one option does not rebuild the others.
        built = {name: attributes[name] for name in options if name in attributes and name not in ("seed", "dataset")}
        vars(self).update(attributes, _options=options | built, revision=self.revision + 1)

    def __setattr__(self, name: str, value: Any) -> None:
        options = vars(self).get("_options", {})
        if name not in options:
            if type(self).__module__.startswith("pairdata.") and not hasattr(self, name):
                for meant in difflib.get_close_matches(name, options, n=1, cutoff=0.8):
                    warn(f"{name!r} is not an option of the loader, and has no effect. Did you mean {meant!r}?")
            super().__setattr__(name, value)
            return
        shadowed = {key: vars(self)[key] for key in _NEWER_ATTRIBUTES if key in options and key != name}
        try:
            self._apply({**options, name: value})
        except (TypeError, ValueError):
            if name not in _NEWER_ATTRIBUTES or type(self).__module__.startswith("pairdata."):
                raise
            vars(self)[name] = value
        vars(self).update(shadowed)

    def __len__(self) -> int:
        return int(self.dataset.npairs)

    def _spec_of(self, kind: type, **shown: Any) -> str:
        """Return the call that makes this loader, as text. `shown` gives the printed form of some options."""
        parameters = inspect.signature(kind.__init__).parameters  # type: ignore[misc]
        options = {**self._options, "seed": self.seed, **shown}
        changed = {}
        for name in list(parameters)[2:]:
            if options[name] != parameters[name].default:
                changed[name] = options[name]
        text = call_text(type(self).__name__, self._options["dataset"], **changed)
        return f"{text}.compact()" if self.is_compact else text

    def _summary(self) -> str:
        return f"{type(self).__name__}({self.dataset}, crop={as_crop_option(self.shapes.crops) or None})"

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
        vars(seeded)["seed"] = seed
        return seeded

    def all_notices(self) -> list[Notices]:
        notices = [self.skipped_pairs, FILE_NOTICES]
        if isinstance(self._store, Cache):
            notices.append(self._store.notices)
        return notices

    def first_attempt(
        self, epoch: int | None, index: int, shape: Shape | None = None, seed: int | None = None
    ) -> Attempt:
        seed = self.seed if seed is None else seed
        if seed is not None:
            if epoch is None or self.idx_as_rng_seed:
                epoch = 0
            rng = seeded_rng(seed, epoch, index)
        else:
            rng = fresh_rng(index, self._process_rank())
            if epoch is None:
                epoch = int(rng.integers(1 << 31))
        if shape is None and self.shapes.vary:
            shape_seed = int(rng.integers(1 << 31)) if seed is None else seed
            shape = self.shapes.at(BatchStep(shape_seed, epoch, index))
        maps = frozenset(carried.key for carried in self.output_spec.carry)
        return Attempt(self, index, Request(rng, self._store, epoch, self._wanted(), maps), shape or self.shapes.first)

    def _wanted(self) -> frozenset[str]:
        """Return the keys of a pair whose ground truth the dataset is to provide."""
        raise NotImplementedError

    def plan_attempt(self, attempt: Attempt) -> Plan:
        """Internal. Return the plan of an attempt, or raise an error if its pair cannot be used."""
        raise NotImplementedError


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


def crop_sizes(crop: Any) -> tuple[Size | None, ...]:
    """Return each (width, height) that the `crop` argument lists, or `(None,)` if it asks for no crop."""
    if check.is_sequence(crop) and len(crop) and all(map(_is_sequence_of_numbers, crop)):
        return tuple(map(_crop_size, crop))
    if check.is_sequence(crop) and any(map(check.is_sequence, crop)):
        raise ValueError(f"a list of crop sizes must hold only (height, width) pairs, got {crop!r:.200}")
    return (_crop_size(crop),)


def as_crop_option(crops: tuple[Size | None, ...]) -> Any:
    """Turn the result of `crop_sizes` back into a `crop` argument, whose sizes are (height, width)."""
    sizes = [crop[::-1] for crop in crops if crop is not None]
    if len(sizes) > 1:
        return sizes
    return sizes[0] if sizes else ""


def _crop_size(crop: Any) -> Size | None:
    if crop is None or (isinstance(crop, str) and not crop.strip()):
        return None
    if isinstance(crop, int | np.integer) or _is_sequence_of_numbers(crop):
        height, width = check.sides("crop", crop)
        check.check_pixels("crop", (width, height), check.MAX_SIDE)
        return width, height
    if not isinstance(crop, float):
        transform: Transform = instanciate_transformation(crop)
        if isinstance(transform, RandomCrop):
            return transform.output_size
    raise ValueError(
        f"crop gives only the output size, but got {crop!r}. Pass (height, width), a list of such sizes, one number "
        "or 'RandomCrop(192)', and put other transforms in `scale` or `distort`."
    )


def _is_sequence_of_numbers(value: Any) -> bool:
    return check.is_sequence(value) and all(np.isscalar(item) and np.isreal(item) for item in value)
