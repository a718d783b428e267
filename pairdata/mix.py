"""`Mix`: several datasets, or several loaders, in chosen proportions."""

import copy
import math
import operator
import warnings
import zlib
from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from functools import lru_cache
from typing import Any, Self

import numpy as np

from .datasets.base import locate
from .datasets.pairs import CatPairDataset, PairDataset, Routed, checked_pairs
from .datasets.synthetic import SyntheticPairDataset, TransformedPairs
from .recovery import Notices
from .sample import Output, Plan
from .seeding import draw_seed
from .source import SampleSource, T
from .transforms.arguments import number, whole_number


class Mix:
    """Mix pair datasets into one pair dataset, or `PairLoader`s, each with its own recipe, into one loader.

    Each epoch has `length` items (by default, as many as the members together), shared out by `weights` (by default,
    the members' sizes). A member goes on where it left off in the epoch before, so all its pairs come in turn.
    What is left over of a share is carried to the next epoch, so even the smallest weight has its turns.
    """

    def __new__(cls, members: Sequence[Any] = (), *args: Any, **kwargs: Any) -> Any:
        if cls is not Mix:
            return object.__new__(cls)
        if not isinstance(members, list | tuple) or not members:
            raise TypeError(f"Mix takes a list of pair datasets or of loaders, got {members!r}")
        are_loaders = {isinstance(member, SampleSource) for member in members}
        if len(are_loaders) > 1:
            raise TypeError("Mix takes either pair datasets or loaders, not some of each")
        return object.__new__(_LoaderMix if are_loaders.pop() else _DatasetMix)

    def __init__(
        self, members: Sequence[Any], weights: Sequence[float] | None = None, length: int | None = None
    ) -> None:
        self.members = list(members)
        self._sizes = [len(m) if isinstance(m, SampleSource) else int(checked_pairs(m).npairs) for m in members]
        shares = np.array(self._sizes if weights is None else [number("weights", w) for w in weights], np.float64)
        if len(shares) != len(members) or not shares.sum():
            raise ValueError(f"weights must be {len(members)} numbers that are not all zero, got {shares.tolist()}")
        for member, size, share in zip(members, self._sizes, shares, strict=True):
            if share and not size:
                raise ValueError(f"{member!r} has a weight but no pairs")
        length = sum(self._sizes) if length is None else whole_number("length", length, 1)
        # The first epoch's items of each member. Saved states are recognised by these.
        self._counts = np.diff(np.rint(np.cumsum([0, *shares]) * (length / shares.sum()))).astype(int).tolist()
        exact = [Fraction(share) for share in shares.tolist()]
        unit = math.lcm(*(share.denominator for share in exact))
        self._weights = tuple(int(share * unit) for share in exact)  # Whole numbers, to stay exact in late epochs.

    def __len__(self) -> int:
        return sum(self._counts)

    def __repr__(self) -> str:
        shares = ", ".join(f"{weight * len(self) / sum(self._weights):.10g}" for weight in self._weights)
        return f"Mix({self.members!r}, weights=[{shares}], length={len(self)})"

    def _place(self, epoch: int, index: int) -> tuple[Any, int, int]:
        """The member, how often it has been gone through, and its pair."""
        before, after = (_taken(self._weights, tuple(self._counts), epochs) for epochs in (epoch, epoch + 1))
        member, slot = locate(index, map(operator.sub, after, before))
        size, count = self._sizes[member], self._counts[member]
        lap, step = divmod(before[member] + slot, size)
        # Part of a lap should be spread over the member, not be one stretch of it: stride by the golden ratio.
        stride = 1 if count and count % size == 0 else round(0.618 * size)
        while math.gcd(stride, size) != 1:
            stride += 1
        return self.members[member], lap, step * stride % size


@lru_cache
def _taken(weights: tuple[int, ...], firsts: tuple[int, ...], epochs: int) -> tuple[int, ...]:
    """How many items each member gives in the first `epochs` epochs together, given `firsts` in the very first.

    Each in turn takes its rounded share of what the earlier ones left. Rounding every share on its own could make
    a total fall from one epoch to the next.
    """
    if not epochs:
        return (0,) * len(firsts)
    taken, items, weight_left, kept = [], epochs * sum(firsts), sum(weights), sum(firsts)
    for weight, first in zip(weights, firsts, strict=True):
        share = (2 * items * weight + weight_left) // (2 * weight_left) if weight else 0
        kept -= first  # No member gives back what it had in the first epoch: not this one, nor those after it.
        taken.append(min(max(share, first), items - kept))
        items, weight_left = items - taken[-1], weight_left - weight
    return tuple(taken)


class _DatasetMix(Mix, Routed):
    @property
    def npairs(self) -> int:  # type: ignore[override]
        return len(self)

    def _route(self, i: int, epoch: int) -> tuple[Any, int, int]:
        member, lap, index = self._place(epoch, i)
        return member, index, lap

    def subset(self, indices: Iterable[int]) -> PairDataset:
        """Return the pairs that are at `indices` in the first epoch."""
        for member, weight, count in zip(self.members, self._weights, self._counts, strict=True):
            if weight and not count:
                warnings.warn(
                    f"a subset or split of a Mix keeps the first epoch's pairs, and the weight of {member!r} is too "
                    "small for it to be among them. Split the members before mixing them.",
                    stacklevel=2,
                )
        return super().subset(indices)


class _LoaderMix(Mix, SampleSource):
    def __init__(
        self, members: Sequence[Any], weights: Sequence[float] | None = None, length: int | None = None
    ) -> None:
        super().__init__(members, weights, length)
        self._output, self.dataset = members[0]._output, CatPairDataset(*(member.dataset for member in members))
        for member in members:
            if set(member._output.what) != set(self._output.what):
                raise ValueError(
                    f"mixed loaders must have the same `what`, got {self._output.what} and {member._output.what}"
                )
        seeds = [member.seed for member in members]
        for k, seed in enumerate(seeds):  # With equal seeds, the members would draw equal jitter.
            if seed is not None and seed in seeds[:k]:
                self.members[k] = members[k]._with_seed(zlib.crc32(f"{seed} {k}".encode()))
        self.seed = None if None in seeds else zlib.crc32(repr(seeds).encode())
        self._follows_epoch = any(member._follows_epoch for member in members)
        self._is_compact = all(member._is_compact for member in members)

    def compact(self) -> Self:
        if any((m._output.norm, m._output.valid) != (self._output.norm, self._output.valid) for m in self.members):
            raise ValueError("a batch is finished as a whole, so mixed loaders must have the same `norm` and `valid`")
        return super().compact()

    def _deliver(self, epoch: int | None, index: int, build: Callable[[Output, Plan], T]) -> T:
        if epoch is None:
            epoch = draw_seed() >> 32 if self.seed is None else 0
        member, lap, pair = self._place(epoch, index)
        return member._deliver(lap, pair, build)

    def _with_seed(self, seed: int) -> Self:
        twin = copy.copy(self)
        twin.seed, twin.members = seed, [member._with_seed(seed + k) for k, member in enumerate(self.members)]
        return twin

    def _notices(self) -> list[Notices]:
        return [notices for member in self.members for notices in member._notices()]


def pairs_of(given: Any) -> Any:
    """Every pair that a loader or dataset can deliver in any epoch. Single images are paired with themselves."""
    given = given.dataset if isinstance(given, SampleSource) else given
    if type(given) in (_DatasetMix, CatPairDataset):
        return CatPairDataset(*map(pairs_of, given.members if isinstance(given, Mix) else given.datasets))
    if type(given) is TransformedPairs:  # It may hold a mix.
        return TransformedPairs(pairs_of(given.dataset), given.trf, first=given.first, both=given.both)
    is_images = hasattr(given, "get_image") and not hasattr(given, "get_pair")
    return SyntheticPairDataset(given) if is_images else checked_pairs(given)
