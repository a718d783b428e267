"""`Mix`: several datasets, or several loaders, in chosen proportions."""

import copy
import functools
import zlib
from collections.abc import Iterable, Sequence
from typing import Any, Self

from ..datasets.pairs import CatPairDataset, PairDataset, Repeated, Routed, checked_pairs
from ..datasets.specified import Specified
from ..datasets.synthetic.pairs import SyntheticPairDataset, TransformedPairs
from ..errors import Notices, warn
from ..planning.plan import Plan
from ..samples.sample import Sample
from ..seeding import draw_seed
from ..transforms.core.arguments import is_sequence
from .base import Loader, is_loader, stage
from .recovery import Attempt
from .schedule import Schedule
from .wrapped import effects_of, with_all_members


class _MixType(type):
    """Makes `Mix(...)`, and a user's subclass of it, a pair dataset or a loader, as its members are."""

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        members = args[0] if args else kwargs.get("members")
        kind: Any = _kind_of_mix(cls, is_sequence(members) and any(map(is_loader, members or ())))
        return type.__call__(kind, *args, **kwargs)

    def __getattr__(cls, name: str) -> Any:
        """Let `Mix.split` and `Mix.sampler` name the methods of either kind. Instances have only their own kind's."""
        if not name.startswith("_") and not issubclass(cls, Routed | Loader):
            for kind in (_OfDatasets, _OfLoaders):
                if callable(getattr(kind, name, None)):
                    return getattr(kind, name)
        raise AttributeError(f"type object {cls.__name__!r} has no attribute {name!r}")


class Mix(Specified, metaclass=_MixType):
    """Mix pair datasets into one pair dataset, or `PairLoader`s, each with its own recipe, into one loader.

    Each epoch has `length` items (by default, as many as the members together), shared out by `weights` (by default,
    the members' sizes). A member goes on where it left off in the epoch before, so all its pairs come in turn.
    What is left over of a share is carried to the next epoch, so even the smallest weight has its turns.

    A mix of datasets is a `PairDataset`, with `get_pair` and `split`. A mix of loaders is not: it has the methods of
    a loader, such as `sampler` and `compact`.
    """

    def __init__(
        self, members: Sequence[Any], weights: Sequence[float] | None = None, length: int | None = None
    ) -> None:
        if not is_sequence(members) or not members:
            raise TypeError(f"Mix takes a list of pair datasets or of loaders, got {members!r}")
        self.members, self.is_loader = list(members), is_loader(members[0])
        if any(is_loader(member) != self.is_loader for member in members):
            raise TypeError("Mix takes either pair datasets or loaders, not some of each")
        if self.is_loader != isinstance(self, Loader):
            raise TypeError(f"a {type(self).__name__} of loaders must take the list of them as its first argument")
        sizes = [len(member) if self.is_loader else int(checked_pairs(member).npairs) for member in members]
        self.schedule = Schedule(members, sizes, weights, length)
        self.npairs = sum(self.schedule.counts)
        if isinstance(self, _OfLoaders):
            self.join_loaders()

    def __len__(self) -> int:
        return self.npairs

    def _summary(self) -> str:
        weights = self.schedule.weights
        shares = ", ".join(f"{weight * len(self) / sum(weights):.10g}" for weight in weights)
        return f"Mix([{', '.join(map(str, self.members))}], weights=[{shares}], length={len(self)})"

    def __reduce__(self) -> tuple[Any, ...]:
        # Pickle cannot find a class from `_kind_of_mix` by its name, but it can find that class's first base.
        return _blank_mix, (type(self).__bases__[0], self.is_loader), vars(self)


class _OfDatasets(Routed):
    """What a mix of pair datasets adds to `Mix`."""

    members: list[Any]
    schedule: Schedule

    def _route(self, i: int, epoch: int) -> tuple[Any, int, int]:
        member, lap, index = self.schedule.place(epoch, i)
        return self.members[member], index, lap

    def subset(self, indices: Iterable[int]) -> PairDataset:
        """Return the pairs that are at `indices` in the first epoch."""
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
        members = self.members
        self.output_spec, self.dataset = members[0].output_spec, CatPairDataset(*(member.dataset for member in members))
        for member in members:
            if set(member.output_spec.what) != set(self.output_spec.what):
                raise ValueError(
                    f"mixed loaders must have the same `what`, got {members[0].output_spec.what} and "
                    f"{member.output_spec.what}"
                )
            if set(member.output_spec.carry) != set(self.output_spec.carry):
                raise ValueError("mixed loaders must have the same `carry`")
        seeds = [member.seed for member in members]
        for k, seed in enumerate(seeds):  # With equal seeds, the members would draw equal jitter.
            if seed is not None and seed in seeds[:k]:
                members[k] = members[k].with_seed(zlib.crc32(f"{seed} {k}".encode()))
        self.seed = None if None in seeds else zlib.crc32(repr(seeds).encode())
        self.follows_epoch = any(member.follows_epoch for member in members)
        self.effects = effects_of(self)
        self.is_compact = all(member.is_compact for member in members)

    def compact(self) -> Self:
        """Return the same mix with samples of uint8 crops and a few numbers. `finish` completes their batches."""
        own = self.output_spec
        if any((m.output_spec.norm, m.output_spec.valid) != (own.norm, own.valid) for m in self.members):
            raise ValueError("a batch is finished as a whole, so mixed loaders must have the same `norm` and `valid`")
        return super().compact()

    def plan(self, key: Any) -> Plan:
        """Return the plan of the sample at `index` or `(epoch, index)`, as the member that has it makes it."""
        if isinstance(key, Attempt) and isinstance(key.loader, Loader):
            return stage(key.loader, "plan")(key.loader, key)
        return super().plan(key)

    def _build(self, attempt: Attempt) -> Sample:
        plan = stage(self, "plan")(self, attempt)
        member: Any = attempt.loader
        if stage(self, "render") is not Loader.render or stage(member, "render") is Loader.render:
            return stage(self, "render")(self, plan)
        # The member renders in its own way, but it is the mix that finishes the batch.
        member = copy.copy(member)
        member.is_compact, member.effects = self.is_compact, self.effects
        return member.render(plan)

    def first_attempt(self, epoch: int | None, index: int) -> Attempt:
        if epoch is None:
            epoch = draw_seed() >> 32 if self.seed is None else 0
        member, lap, pair = self.schedule.place(epoch, index)
        return self.members[member].first_attempt(lap, pair)

    def with_seed(self, seed: int) -> Self:
        seeded = copy.copy(self)
        seeded.seed, seeded.members = seed, [member.with_seed(seed + k) for k, member in enumerate(self.members)]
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


def has_epochs_that_differ(loader: Loader) -> bool:
    """Whether an epoch can have other pairs than the next."""
    return any(isinstance(part, Mix) and part.schedule.differs_by_epoch for part in with_all_members(loader))


def pairs_of(given: Any) -> Any:
    """Every pair that a loader or dataset can deliver in any epoch. Single images are paired with themselves."""
    given = given.dataset if is_loader(given) else given
    if isinstance(given, Mix) or type(given) is CatPairDataset:
        return CatPairDataset(*map(pairs_of, given.members if isinstance(given, Mix) else given.datasets))
    if isinstance(given, Repeated):
        return pairs_of(given.dataset)
    if type(given).__init__ is TransformedPairs.__init__:  # It may hold a mix.
        jitter: dict[str, Any] = {"first": given.first, "both": given.both, "mirror": given.mirror}
        return type(given)(pairs_of(given.dataset), given.trf, **jitter)
    is_images = hasattr(given, "get_image") and not hasattr(given, "get_pair")
    return SyntheticPairDataset(given) if is_images else checked_pairs(given)
