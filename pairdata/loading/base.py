"""The base class of every loader: a key gives a plan, and a plan gives a sample."""

import copy
import functools
import inspect
import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, Generic, Self, SupportsIndex, TypeGuard, TypeVar, cast

import cv2
import torch

from ..datasets.base import checked_index, summary_of
from ..datasets.pairs import Routed
from ..datasets.specified import Specified, made_by
from ..datasets.summary import Summary
from ..errors import READ_ERRORS, DataError, Notices, warn
from ..planning.plan import Plan, SampleSpec
from ..planning.several_views import ViewsSpec
from ..samples.compact import finish_batch, render_compact
from ..samples.deferred import Effects
from ..samples.sample import SampleDict, render_sample
from ..samples.views.compact import finish_views, render_compact_views
from ..samples.views.sample import render_views
from ..seeding import draw_seed
from ..transforms.core.arguments import whole_number
from ..transforms.core.torch_modes import on_cpu
from ..transforms.core.user_code import users_bugs
from ..transforms.photometric.effect import built_in_effects, effects_in
from .allocator import keep_freed_memory
from .epochs import building_sample, current_moment
from .frameworks import is_read_by_dataloader
from .keys import BatchStep, Shape, Shapes, step_of
from .recovery import Attempt, SkippedPairs, with_retries
from .sampler import EpochSampler

SampleT = TypeVar("SampleT")
BatchT = TypeVar("BatchT")
SampleKey = SupportsIndex | tuple[int, int]  # An index, or (epoch, index).

_prepared_worker_pid = 0


class Loader(Specified, torch.utils.data.Dataset[SampleT], Generic[SampleT, BatchT]):
    """A map-style dataset that plans each sample and then renders it."""

    spec_methods: tuple[str, ...] = ("compact",)
    dataset: Any
    seed: int | None = None
    output_spec: SampleSpec
    effects: Effects
    shapes: Shapes
    revision = 0  # It rises whenever an option is assigned, so that workers can be restarted.
    is_loader = True
    is_compact = False
    follows_epoch = False  # If true, the epoch determines the jitter, so a bare index repeats the same samples.
    _has_warned_of_epochs = False

    def __len__(self) -> int:
        raise NotImplementedError

    def first_attempt(
        self, epoch: int | None, index: int, shape: Shape | None = None, seed: int | None = None
    ) -> Attempt:
        """Internal. Return the attempt at a sample's own pair, with the generator for its seed, epoch and index.

        Without a `shape`, a shape is drawn for this sample alone. A `seed` replaces the loader's seed.
        """
        raise NotImplementedError

    def with_seed(self, seed: int) -> Self:
        """Internal. Return a copy of the loader that has another seed."""
        raise NotImplementedError

    def all_notices(self) -> list[Notices]:
        """Internal. Return the records of warnings that workers leave for the main process to emit."""
        raise NotImplementedError

    def __getitem__(self, key: SampleKey) -> SampleT:
        """Return the sample at `index`, or at `(epoch, index)`. It is `render(plan(key))`."""
        first = self._first_attempt_for(key)
        with on_cpu(), building_sample(first.epoch):
            return with_retries(first, self._build)

    def __getitems__(self, keys: Sequence[SampleKey]) -> list[SampleT]:
        """Return the samples of one batch, all of one shape. A plain DataLoader calls this."""
        epoch, step = current_moment()
        if step is None and len(keys) and self.shapes.vary:
            step = step_of(keys[0]) or self._step_without_sampler(keys[0])
        with building_sample(epoch, step):
            return [self[key] for key in keys]

    def _step_without_sampler(self, key: Any) -> BatchStep:
        if self.seed is None:
            return BatchStep(draw_seed(), 0, 0)
        epoch, index = key if isinstance(key, tuple) else (0, key)
        return BatchStep(self.seed, whole_number("epoch", epoch), checked_index(index, len(self)))

    def shape_at(self, step: BatchStep) -> Shape:
        """Internal. Return the shape of a step's batch. With `idx_as_rng_seed`, it is the same in every epoch."""
        is_fixed = self.seed is not None and not self.follows_epoch
        return self.shapes.at(step._replace(epoch=0) if is_fixed else step)

    def prepare_pass(self) -> None:
        """Internal. Update the attributes that depend on the options, before a pass over the batches begins."""
        self.effects = effects_of(self)

    def _build(self, attempt: Attempt) -> SampleT:
        plan = stage(self, "plan")(self, attempt)
        return rendered(self, plan)

    def plan(self, key: SampleKey) -> Plan:
        """Choose a sample's files, jitter and windows, without rendering the sample.

        `loader[key]` is `loader.render(loader.plan(key))`, and a subclass may override either method. Planning reads
        the ground truth that the window search needs, such as flow and depth maps. It also decodes the images that a
        cache does not hold yet.

        Args:
            key: The sample's index, or (epoch, index).

        Returns:
            The plan, which can be printed, compared, pickled and passed to `render`.
        """
        if isinstance(key, Attempt):  # An attempt comes from `loader[key]`, which does the retries itself.
            return key.plan()
        first = self._first_attempt_for(key)
        with on_cpu(), building_sample(first.epoch):
            return with_retries(first, Attempt.plan)

    def render(self, plan: Plan) -> SampleT:
        """Make the sample that a plan describes.

        A file that cannot be decoded is always an error here, whatever the loader's `on_error` says.

        Args:
            plan: A result of `plan`.

        Returns:
            The sample, with the keys and the `norm` of the loader that made the plan.
        """
        if not isinstance(plan, Plan):
            raise TypeError(f"render takes what loader.plan(key) returns, but got {plan!r:.80}.")
        with on_cpu():
            return cast(SampleT, self._render_dict(plan))

    def _render_dict(self, plan: Plan) -> SampleDict:
        if isinstance(plan.output, ViewsSpec):
            return render_compact_views(plan, self.effects) if self.is_compact else render_views(plan)
        if self.is_compact:
            return render_compact(plan, self.effects)
        return render_sample(plan)

    def _first_attempt_for(self, key: Any) -> Attempt:
        moment = current_moment()
        if isinstance(key, tuple):
            epoch, index = key
            epoch = whole_number("epoch", epoch)
        else:
            epoch = moment.epoch
            index = key
        index = checked_index(index, len(self))
        prepare_worker()
        keep_freed_memory()
        if epoch is None and self.follows_epoch:
            self._warn_if_read_in_epochs()
        step = moment.step or step_of(key)
        return self.first_attempt(epoch, index, None if step is None else self.shape_at(step))

    def _warn_if_read_in_epochs(self) -> None:
        """Warn once if a DataLoader reads this loader by bare index. Of several workers, only the first warns."""
        worker = torch.utils.data.get_worker_info()
        if worker is None:
            is_first_reader = is_read_by_dataloader()
        else:
            is_first_reader = worker.id == 0
        if is_first_reader and not self._has_warned_of_epochs:
            self._has_warned_of_epochs = True
            warn(
                "a seeded loader is being read by bare index, so every epoch repeats the same jitter. "
                "Pass sampler=loader.sampler() to the DataLoader, or use threaded_loader. If the same samples are "
                "wanted, as for validation, give the loader idx_as_rng_seed=True.",
                stacklevel=4,
            )

    def summary(self) -> Summary:
        """Describe the loader's dataset.

        Returns:
            A summary that can be printed. It says what the dataset holds, how it is read, and what was left out.
        """
        return summary_of(self.dataset)

    def option_names(self) -> Collection[str]:
        """Internal. Return the names of the options that can be assigned."""
        return vars(self).get("_options", ())

    def member_datasets(self) -> list[Any]:
        """Internal. Return the datasets or loaders that this loader reads."""
        return [self.dataset]

    def __iter__(self) -> Iterator[SampleT]:
        # Python's fallback would mistake an IndexError inside a user's dataset for the end of the data.
        return (self[i] for i in range(len(self)))

    def sampler(self, shuffle: bool = True, *, rank: int | None = None, world_size: int | None = None) -> EpochSampler:
        """Make a sampler for a plain torch `DataLoader`, so that a seeded loader draws new jitter in each epoch.

        `threaded_loader` does this for you. In a distributed run, the sampler yields only this rank's samples.

        Args:
            shuffle: Whether each epoch has a new random order.
            rank: This process's rank, from 0. By default it is taken from the distributed run. Pass `rank` and
                `world_size` together.
            world_size: The number of ranks. By default it is taken from the distributed run.

        Returns:
            A `DistributedSampler` that yields (epoch, index) keys. Each pass is the next epoch, unless you choose
            another epoch with `set_epoch`.
        """
        if rank is None and world_size is None:
            return EpochSampler(len(self), shuffle, self.seed)
        world_size = whole_number("world_size", world_size, 1)
        rank = whole_number("rank", rank, 0, world_size - 1)
        return EpochSampler(len(self), shuffle, self.seed, (rank, world_size))

    def compact(self) -> Self:
        """Make a copy of the loader that leaves the floating-point work to the device.

        `threaded_loader(device=...)` does this for you. With a DataLoader of your own, collate the compact samples with
        `pairdata.collate`, move the batch to the device, and pass the batch to `finish`.

        Returns:
            A loader whose samples hold uint8 crops and a few numbers, under private keys.
        """
        compact = copy.copy(self)
        compact.is_compact = True
        return made_by(f"{self!r}.compact()", compact)

    def finish(self, batch: Mapping[str, Any]) -> BatchT:
        """Turn a batch of compact samples into an ordinary batch, by applying colour effects and making the labels.

        Args:
            batch: Collated samples of `loader.compact()`, on any device.

        Returns:
            The batch with the images and the keys of `what`, on the same device.
        """
        with on_cpu():  # Helper tensors are made on the CPU and then uploaded, whatever the default device.
            if isinstance(self.output_spec, ViewsSpec):
                return cast(BatchT, finish_views(batch, self.output_spec, self.effects))
            return cast(BatchT, finish_batch(batch, self.output_spec, self.effects))

    @property
    def skipped(self) -> list[str]:
        """One line for each pair that has been replaced so far, with its file and the cause."""
        lines = []
        for notices in self.all_notices():
            if isinstance(notices, SkippedPairs):
                lines += [cause for _, cause in sorted(notices.causes.items())]
        return lines


def rendered(loader: Loader[SampleT, Any], plan: Plan) -> SampleT:
    """Call the loader's `render`. In a user's override, a `DataError` means a bad pair, and other errors are bugs."""
    render = stage(loader, "render")
    try:
        return render(loader, plan)
    except READ_ERRORS as error:
        if render is Loader.render or isinstance(error, DataError):
            raise
        with users_bugs():
            raise


def stage(loader: Loader, name: str) -> Callable[[Loader, Any], Any]:
    """Return the loader's `plan` or `render`, as a function of the loader and one argument."""
    return _stage_of_class(type(loader), name)  # type: ignore[arg-type]


@functools.lru_cache(maxsize=256)
def _stage_of_class(loader_class: type, name: str) -> Callable[[Loader, Any], Any]:
    method = getattr(loader_class, name)
    if _is_override(method, name):
        return method
    if callable(method) and len(inspect.signature(method).parameters) == 2:
        argument = "key" if name == "plan" else "plan"
        warn(
            f"{loader_class.__name__}.{name} is not called by loader[key], since the method may have another purpose. "
            f"If it is meant to override the loader's {name}, name its argument `{argument}`."
        )
    return getattr(Loader, name)


def _is_override(method: Any, name: str) -> bool:
    """Return whether a class's attribute `plan` or `render` really is that stage of the loader.

    Release 0.1.0 had neither method, so a subclass written for it may use the name for something else. A true override
    takes an argument that is named `key` or `plan`, or takes `*args`, or calls the base class's method.
    """
    if not callable(method):
        return False
    parameters = list(inspect.signature(method).parameters.values())
    if len(parameters) < 2:
        return False
    argument = parameters[1]  # The first parameter is `self`.
    code = getattr(inspect.unwrap(method), "__code__", None)
    calls_base = code is not None and name in code.co_names
    return calls_base or argument.name in ("key", "plan") or argument.kind is argument.VAR_POSITIONAL


def members_of(dataset: Any) -> list[Any]:
    """Return the datasets or loaders that a dataset takes its pairs from. A dataset with its own pairs has none."""
    return dataset.member_datasets() if isinstance(dataset, Routed | Loader) else []


def with_all_members(dataset: Any) -> list[Any]:
    """Return the dataset, its members, their members, and so on."""
    return [dataset, *(part for member in members_of(dataset) for part in with_all_members(member))]


def effects_of(loader: Loader) -> Effects:
    """Return the built-in effect classes, followed by the user's effect classes in the loader and its datasets."""
    held = [effect for part in with_all_members(loader) for effect in effects_in(part)]
    return tuple(dict.fromkeys([*built_in_effects(), *held]))


def is_loader(given: Any) -> TypeGuard[Loader]:
    """Return whether an object delivers samples, as opposed to whole pairs or images."""
    return isinstance(given, Loader)


def prepare_worker() -> None:
    """Switch off OpenCV's thread pool if this process is a DataLoader's worker."""
    global _prepared_worker_pid
    if torch.utils.data.get_worker_info() is not None and _prepared_worker_pid != os.getpid():
        _prepared_worker_pid = os.getpid()
        cv2.setNumThreads(0)  # A count of 1 deadlocks in a forked child once the parent has used OpenCV's pool.
