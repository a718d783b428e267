"""`Mix`: several datasets, or several loaders, in chosen proportions."""

import copy
import functools
import zlib
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Generic, Self, overload

from ..datasets.balanced import Balanced
from ..datasets.base import summary_of
from ..datasets.pairs import CatPairDataset, Named, PairDataset, Repeated, Routed, checked_pairs
from ..datasets.specified import Specified
from ..datasets.summary import Summary
from ..datasets.synthetic.pairs import SyntheticPairDataset, TransformedPairs
from ..errors import Notices, warn
from ..io.storage.paths import without_credentials
from ..planning.plan import Plan
from ..planning.several_views import ViewsSpec
from ..seeding import draw_seed
from ..transforms.core.arguments import is_sequence
from ..types import PairSource
from .base import BatchT, Loader, SampleKey, SampleT, effects_of, is_loader, rendered, stage, with_all_members
from .dataset_loader import as_crop_option
from .keys import Shape
from .recovery import Attempt
from .sampler import EpochSampler
from .schedule import Schedule


class _MixType(type):
    """Makes `Mix(...)`, or a user's subclass, a pair dataset if its members are datasets, and otherwise a loader."""

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        members = args[0] if args else kwargs.get("members")
        of_loaders = is_sequence(members) and any(map(is_loader, members or ()))
        kind: Any = _kind_of_mix(cls, of_loaders)
        return type.__call__(kind, *args, **kwargs)

    def __getattr__(cls, name: str) -> Any:
        """Let `Mix.split` and `Mix.sampler` name the methods of either kind. Instances have only their own kind's."""
        if not name.startswith("_") and not issubclass(cls, Routed | Loader):
            for kind in (_OfDatasets, _OfLoaders):
                if callable(getattr(kind, name, None)):
                    return getattr(kind, name)
        raise AttributeError(f"type object {cls.__name__!r} has no attribute {name!r}")


class Mix(Specified, Generic[SampleT, BatchT], metaclass=_MixType):
    """Combine several pair datasets, or several loaders, in chosen proportions.

    A mix of pair datasets is a `PairDataset`, with `get_pair` and `split`, and goes into a loader. A mix of loaders is
    a loader, with `sampler` and `compact`, and goes into `threaded_loader`. Mix loaders when each dataset needs its own
    augmentation. Mixed loaders must have the same `what`, `carry` and `crop`, and assigning an option to the mix
    assigns the option to every member.

    In each epoch, a member continues where it stopped in the previous epoch, so all of its pairs come in turn.
    Fractions of a sample are carried over to the next epoch, so even the member with the smallest weight is used.

    Args:
        members: A list of pair datasets, a list of `PairLoader`s, or a list of `MultiViewLoader`s.
        weights: Each member's relative part of an epoch, whatever the member's size. The weights need not add up to 1.
            By default they are the members' sizes.
        length: The number of samples in an epoch. The default is the sum of the members' sizes.

    Example:
        >>> from pairdata import DemoImages, Mix, PairList, PairLoader, auto_pairs
        >>> real = PairList("pairs.csv").named("real")
        >>> synthetic = auto_pairs(DemoImages(2)).named("synthetic")
        >>> loader = PairLoader(Mix([real, synthetic], weights=[3, 1], length=4), crop=32, what="source")
        >>> [sample["source"] for sample in loader]
        ['real', 'real', 'real', 'synthetic']
    """

    @overload
    def __init__(
        self,
        members: Sequence["Loader[SampleT, BatchT] | Mix[SampleT, BatchT]"],
        weights: Sequence[float] | None = None,
        length: int | None = None,
    ) -> None: ...
    @overload
    def __init__(
        self: "Mix[Any, Any]",
        members: Sequence[PairSource],
        weights: Sequence[float] | None = None,
        length: int | None = None,
    ) -> None: ...
    @overload
    def __init__(  # For a list of both loaders and mixes, a type checker cannot infer the type of the samples.
        self: "Mix[Any, Any]",
        members: Sequence["Loader[Any, Any] | Mix[Any, Any]"],
        weights: Sequence[float] | None = None,
        length: int | None = None,
    ) -> None: ...
    def __init__(
        self, members: Sequence[Any], weights: Sequence[float] | None = None, length: int | None = None
    ) -> None:
        if not is_sequence(members) or not members:
            raise TypeError(f"Mix takes a list of pair datasets or of loaders, got {members!r}")
        self.members, self.is_loader = list(members), is_loader(members[0])
        if any(is_loader(member) != self.is_loader for member in members):
            raise TypeError(
                "Mix takes either pair datasets or loaders, not some of each. Put each dataset in a loader."
            )
        if self.is_loader != isinstance(self, Loader):
            raise TypeError(f"a {type(self).__name__} of loaders must take the list of them as its first argument")
        sizes = [len(member) if self.is_loader else int(checked_pairs(member).npairs) for member in members]
        self.schedule = Schedule(members, sizes, weights, length)
        self.npairs = sum(self.schedule.counts)
        if isinstance(self, _OfLoaders):
            self.join_loaders()

    def __len__(self) -> int:
        return self.npairs

    @property
    def differs_by_epoch(self) -> bool:
        """Internal. Whether one epoch can have other pairs than the next epoch."""
        return self.schedule.differs_by_epoch

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("weights", "length") and type(self).__module__.startswith("pairdata."):
            raise AttributeError(f"The {name} of a Mix cannot be assigned. Make a new Mix of the same members.")
        super().__setattr__(name, value)

    def _summary(self) -> str:
        weights = self.schedule.weights
        counts = ", ".join(f"{weight * len(self) / sum(weights):.10g}" for weight in weights)
        return f"Mix([{', '.join(map(str, self.members))}], weights=[{counts}], length={len(self)})"

    def __reduce__(self) -> tuple[Any, ...]:
        # Pickle cannot find a class from `_kind_of_mix` by its name, but it can find that class's first base.
        return _blank_mix, (type(self).__bases__[0], self.is_loader), vars(self)

    if TYPE_CHECKING:  # A type checker cannot see the base class that `_MixType` adds, so its methods are declared.

        def __getitem__(self, key: SampleKey) -> SampleT: ...
        def __iter__(self) -> Iterator[SampleT]: ...
        def plan(self, key: SampleKey) -> Plan: ...
        def render(self, plan: Plan) -> SampleT: ...
        def compact(self) -> Self: ...
        def finish(self, batch: Mapping[str, Any]) -> BatchT: ...
        def sampler(
            self, shuffle: bool = True, *, rank: int | None = None, world_size: int | None = None
        ) -> EpochSampler: ...
        def summary(self) -> Summary: ...
        def __getattr__(self, name: str) -> Any: ...


class _OfDatasets(Routed):
    """What a mix of pair datasets adds to `Mix`."""

    members: list[Any]
    schedule: Schedule
    has_fixed_pairs = False

    def with_members(self, members: list[Any]) -> Any:
        """Internal. Return a mix of other members, with the same weights and length."""
        return Mix(members, self.schedule.weights, len(self))

    def _route(self, i: int, epoch: int) -> tuple[Any, int, int]:
        member, lap, index = self.schedule.place(epoch, i)
        return self.members[member], index, lap

    def subset(self, indices: Iterable[int]) -> PairDataset:
        """Select pairs of the first epoch by index.

        Args:
            indices: The pairs' positions in the first epoch.

        Returns:
            A pair dataset that has these pairs in every epoch.
        """
        for member, weight, count in zip(self.members, self.schedule.weights, self.schedule.counts, strict=True):
            if weight and not count:
                warn(
                    f"a subset or split of a Mix keeps the first epoch's pairs, and the weight of {member} is too "
                    "small for it to be among them. Split the members before mixing them."
                )
        return super().subset(indices)


class _OfLoaders(Loader):
    """What a mix of loaders adds to `Mix`."""

    members: list[Any]
    schedule: Schedule

    def join_loaders(self) -> None:
        """Internal. Derive the mix's seeds and output from its members."""
        seeds = [member.seed for member in self.members]
        # With equal seeds, the members would draw equal jitter. So a repeated seed is replaced by a new seed.
        self._seeds = [
            zlib.crc32(f"{seed} {k}".encode()) if seed is not None and seed in seeds[:k] else None
            for k, seed in enumerate(seeds)
        ]
        self.is_compact = all(member.is_compact for member in self.members)
        self._take_from_members()

    def _take_from_members(self) -> None:
        members, first = self.members, self.members[0]
        for member in members:
            if type(member.output_spec) is not type(first.output_spec):
                raise TypeError("A Mix takes either PairLoaders or MultiViewLoaders, not some of each.")
            if _links_and_tracks(member) != _links_and_tracks(first):
                raise ValueError("Mixed loaders must have the same `links` and `tracks`, since they share batches.")
            if set(member.output_spec.what) != set(first.output_spec.what):
                raise ValueError(
                    "mixed loaders must have the same `what`, "
                    f"got {first.output_spec.what} and {member.output_spec.what}"
                )
            if set(member.output_spec.carry) != set(first.output_spec.carry):
                raise ValueError("Mixed loaders must have the same `carry`, since they share batches.")
        if any(member.shapes.vary for member in members):
            check_one_crop(self)
        seeds = [member.seed for member in members]
        vars(self).update(
            output_spec=first.output_spec,
            shapes=first.shapes,
            dataset=CatPairDataset(*(member.dataset for member in members)),
            seed=None if None in seeds else zlib.crc32(repr(seeds).encode()),
            follows_epoch=any(member.follows_epoch for member in members),
            effects=effects_of(self),
            revision=sum(member.revision for member in members),
        )

    def prepare_pass(self) -> None:
        for member in self.members:
            member.prepare_pass()
        if self.revision != sum(member.revision for member in self.members):
            self._take_from_members()

    def __setattr__(self, name: str, value: Any) -> None:
        """Assign an option to all members. A user's subclass is exempt, since it may use the name for itself."""
        is_option = (
            "shapes" in vars(self) and name in self.option_names() and type(self).__module__.startswith("pairdata.")
        )
        if not is_option:
            super().__setattr__(name, value)
        elif name == "dataset":
            raise AttributeError("A Mix has no dataset of its own to assign. Make a new Mix of other members.")
        else:
            for member in self.members:
                setattr(member, name, value)
            self.join_loaders()

    def option_names(self) -> Collection[str]:
        return self.members[0].option_names()

    def member_datasets(self) -> list[Any]:
        return self.members

    def summary(self) -> Summary:
        """Describe the mix and its members.

        Returns:
            A summary that can be printed, with the counts of the first epoch and then the summary of each member.
        """
        counted = summary_of(_as_datasets(self))
        return replace(counted, name=without_credentials(str(self)), members=[each.summary() for each in self.members])

    def compact(self) -> Self:
        """Make a copy of the mix that leaves the floating-point work to the device, as `PairLoader.compact` does.

        The members must have the same `norm` and `valid`.

        Returns:
            A mix whose samples hold uint8 crops and a few numbers. Pass its batches to `finish`.
        """
        own = self.output_spec
        if any((m.output_spec.norm, m.output_spec.valid) != (own.norm, own.valid) for m in self.members):
            raise ValueError("a batch is finished as a whole, so mixed loaders must have the same `norm` and `valid`")
        return super().compact()

    def plan(self, key: SampleKey) -> Plan:
        """Let the member that supplies a sample choose its files, jitter and windows, as `PairLoader.plan` does.

        Args:
            key: The sample's index in the mix, or (epoch, index).

        Returns:
            The plan, which can be printed, compared, pickled and passed to `render`.
        """
        if isinstance(key, Attempt) and isinstance(key.loader, Loader):
            return stage(key.loader, "plan")(key.loader, key)
        return super().plan(key)

    def _build(self, attempt: Attempt) -> Any:
        plan = stage(self, "plan")(self, attempt)
        member: Any = attempt.loader
        if stage(self, "render") is not Loader.render or stage(member, "render") is Loader.render:
            return rendered(self, plan)
        # The member renders in its own way, but it is the mix that finishes the batch.
        member = copy.copy(member)
        member.is_compact, member.effects = self.is_compact, self.effects
        return rendered(member, plan)

    def first_attempt(
        self, epoch: int | None, index: int, shape: Shape | None = None, seed: int | None = None
    ) -> Attempt:
        if epoch is None:
            is_unseeded = self.seed is None and seed is None
            epoch = draw_seed() >> 32 if is_unseeded else 0
        member, lap, pair = self.schedule.place(epoch, index)
        own_seed = self._seeds[member] if seed is None else seed + member
        return self.members[member].first_attempt(lap, pair, shape if self.shapes.vary else None, own_seed)

    def with_seed(self, seed: int) -> Self:
        seeded = copy.copy(self)
        vars(seeded).update(seed=seed, _seeds=[seed + k for k in range(len(self.members))])
        return seeded

    def all_notices(self) -> list[Notices]:
        return [notices for member in self.members for notices in member.all_notices()]


@functools.cache
def _kind_of_mix(cls: type, of_loaders: bool) -> type:
    """Return the class that is both `cls`, which is `Mix` or a user's subclass, and a dataset or a loader."""
    if issubclass(cls, _OfDatasets | _OfLoaders):  # As in type(mix)(members).
        cls = cls.__bases__[0]
    bases = cls, _OfLoaders if of_loaders else _OfDatasets
    return type(cls)(cls.__name__, bases, {"__module__": cls.__module__, "__doc__": cls.__doc__})


def _blank_mix(cls: type, of_loaders: bool) -> Any:
    return object.__new__(_kind_of_mix(cls, of_loaders))


def _as_datasets(loader: Any) -> Any:
    """Return a loader's dataset. For a mix of loaders, return the same mix of their datasets."""
    if not isinstance(loader, _OfLoaders):
        return loader.dataset
    return Mix([_as_datasets(member) for member in loader.members], loader.schedule.weights, len(loader))


def _links_and_tracks(loader: Loader) -> tuple[str, int] | None:
    spec = loader.output_spec
    return (spec.links, spec.tracks) if isinstance(spec, ViewsSpec) else None


def check_one_crop(loader: Loader) -> None:
    """Refuse a mix whose members would put crops of different sizes into one batch."""
    plain_loaders = [part for part in with_all_members(loader) if is_loader(part) and not isinstance(part, Mix)]
    shapes = list(dict.fromkeys(part.shapes for part in plain_loaders))
    if len(shapes) > 1:
        first, second = (as_crop_option(each.crops) or None for each in shapes[:2])
        if first == second:
            raise ValueError("mixed loaders must have the same `views`, since a batch has one number of views")
        raise ValueError(
            f"mixed loaders must have the same `crop`, since a batch has one size; got {first} and {second}. "
            "For several sizes, give them all the same list, as in crop=[(h, w), (w, h)]."
        )


def has_epochs_that_differ(loader: Loader) -> bool:
    """Return whether one epoch can have other pairs than the next epoch."""
    return any(isinstance(part, Routed | Mix) and part.differs_by_epoch for part in with_all_members(loader))


def pairs_of(given: Any) -> Any:
    """Return every pair that a loader or dataset can deliver in any epoch. A single image is paired with itself."""
    given = given.dataset if is_loader(given) else given
    if isinstance(given, Mix) or type(given) is CatPairDataset:
        members = given.members if isinstance(given, Mix) else given.datasets
        return CatPairDataset(*map(pairs_of, members))
    if isinstance(given, Repeated | Balanced):
        return pairs_of(given.dataset)
    if isinstance(given, Named):
        return Named(pairs_of(given.dataset), given.name)
    if type(given).__init__ is TransformedPairs.__init__:  # It may hold a mix.
        jitter: dict[str, Any] = {"first": given.first, "both": given.both, "mirror": given.mirror}
        if given.swap:
            jitter["swap"] = given.swap
        return type(given)(pairs_of(given.dataset), given.trf, **jitter)
    is_images = hasattr(given, "get_image") and not hasattr(given, "get_pair")
    return SyntheticPairDataset(given) if is_images else checked_pairs(given)
