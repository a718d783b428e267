"""`Mix`: several datasets, or several loaders, in chosen proportions."""

import copy
import math
import zlib
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np

from .datasets.base import locate
from .datasets.pairs import CatPairDataset, Routed, checked_pairs
from .datasets.synthetic import SyntheticPairDataset
from .recovery import Notices
from .sample import Output, Plan
from .seeding import draw_seed
from .source import SampleSource, T
from .transforms.arguments import number, whole_number


class Mix:
    """Mix pair datasets into one pair dataset, or `PairLoader`s, each with its own recipe, into one loader.

    Each epoch has `length` items (by default, as many as the members together), shared out by `weights` (by default,
    the members' sizes). A member goes on where it left off in the epoch before, so all its pairs come in turn.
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
        self._counts = np.diff(np.rint(np.cumsum([0, *shares]) * (length / shares.sum()))).astype(int).tolist()

    def __len__(self) -> int:
        return sum(self._counts)

    def __repr__(self) -> str:
        return f"Mix({self.members!r}, weights={self._counts}, length={len(self)})"

    def _place(self, epoch: int, index: int) -> tuple[Any, int, int]:
        """The member, how often it has been gone through, and its pair."""
        member, slot = locate(index, self._counts)
        size, count = self._sizes[member], self._counts[member]
        lap, step = divmod(epoch * count + slot, size)
        # Part of a lap should be spread over the member, not be one stretch of it: stride by the golden ratio.
        stride = 1 if count % size == 0 else round(0.618 * size)
        while math.gcd(stride, size) != 1:
            stride += 1
        return self.members[member], lap, step * stride % size


class _DatasetMix(Mix, Routed):
    @property
    def npairs(self) -> int:  # type: ignore[override]
        return len(self)

    def _route(self, i: int, epoch: int) -> tuple[Any, int, int]:
        member, lap, index = self._place(epoch, i)
        return member, index, lap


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
    is_images = hasattr(given, "get_image") and not hasattr(given, "get_pair")
    return SyntheticPairDataset(given) if is_images else checked_pairs(given)
