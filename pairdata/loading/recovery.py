"""What happens to pairs that cannot be delivered: which pairs replace them, what is logged, and when to give up."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, Protocol, Self, TypeVar

from ..datasets.base import Request
from ..datasets.pairs import identify
from ..errors import READ_ERRORS, DataError, ExpectedDataError, Notices, as_cause
from ..planning.plan import Plan
from ..transforms.core.user_code import is_users_bug
from .keys import Key, Shape

logger = logging.getLogger("pairdata")

_MAX_REPLACEMENTS = 30

# A dataset is given up when both limits are reached. Fewer distinct bad pairs may be bad luck in a small dataset.
_MIN_BAD_PAIRS = 30
_MAX_FAILED_FRACTION = 0.6

_Result = TypeVar("_Result")


class Planner(Protocol):
    """The part of a loader that an `Attempt` needs."""

    dataset: Any
    on_empty: str
    on_error: str
    skipped_pairs: "SkippedPairs"

    def __len__(self) -> int: ...

    def plan_attempt(self, attempt: "Attempt") -> Plan: ...


class Attempt(Key):
    """The key of one try at a sample: one pair of one loader, with the generator that draws its jitter."""

    loader: Planner
    request: Request
    shape: Shape

    def __new__(cls, loader: Planner, index: int, request: Request, shape: Shape) -> Self:
        attempt = super().__new__(cls, request.epoch, index)
        attempt.loader = loader
        attempt.request = request
        attempt.shape = shape
        return attempt

    def __getnewargs__(self) -> tuple[Any, ...]:
        return self.loader, self.number, self.request, self.shape

    def plan(self) -> Plan:
        """Return the plan of this pair, or raise an error if the pair cannot be used. No replacement is tried."""
        return self.loader.plan_attempt(self)

    def asking(self, **changes: Any) -> "Attempt":
        """Return a copy of the attempt, with the given fields of its request changed."""
        return Attempt(self.loader, self.number, replace(self.request, **changes), self.shape)


def with_retries(first: Attempt, build: Callable[[Attempt], _Result]) -> _Result:
    """Build a sample from its own pair or, if that fails and the loader's policy allows, from a replacement."""
    failures: dict[int, str] = {}
    for attempt in _attempts(first):
        try:
            result = build(attempt)
        except READ_ERRORS as error:
            if is_users_bug(error):
                raise
            failures[attempt.number] = _describe_or_raise(attempt, error)
        else:
            first.loader.skipped_pairs.count_sample(failures)
            return result
    raise DataError(
        f"There is no usable pair among the {len(failures)} that were tried. The first was {failures[first.number]}"
    )


def _attempts(first: Attempt) -> Iterator[Attempt]:
    """Yield the sample's own pair, and then its replacements, which are drawn only after that pair has failed."""
    yield first
    length = len(first.loader)
    other_pairs = length - 1
    offsets = first.request.rng.choice(other_pairs, min(other_pairs, _MAX_REPLACEMENTS), replace=False)
    for offset in offsets.tolist():
        index = (first.number + 1 + offset) % length
        yield Attempt(first.loader, index, first.request, first.shape)


def _describe_or_raise(attempt: Attempt, error: Exception) -> str:
    """Return the line that describes a failure, or raise it if the loader's policy is not to replace the pair."""
    loader = attempt.loader
    identity = identify(loader.dataset, attempt.number, attempt.epoch)
    failure = f"pair {attempt.number} ({identity.origin} {identity.name}): {error}"
    if isinstance(error, NoWindowError):
        if loader.on_empty == "raise":
            raise DataError(f"{failure}. Check its ground truth, or set on_empty='resample' or 'blank'.") from None
    elif loader.on_error == "raise" and not isinstance(error, ExpectedDataError):
        error_class = type(error) if isinstance(error, DataError) else DataError
        raise error_class(failure) from as_cause(error, str(error))
    return failure


class NoWindowError(DataError):
    """A pair has no windows in which its images overlap."""


def _log(cause: str) -> None:
    logger.warning("replaced %s", cause)


class SkippedPairs(Notices):
    """The pairs that a loader has replaced, by index."""

    def __init__(self) -> None:
        super().__init__(_log)
        self._asked = self._failed = 0

    def count_sample(self, failures: dict[int, str]) -> None:
        """Count one delivered sample, and the pairs that failed before it. Raise once most samples have failed."""
        self._asked += 1
        if not failures:
            return
        self._failed += 1
        for index, cause in failures.items():
            self.record(index, cause)
        bad_pairs = min(self._failed, len(self.causes))
        if bad_pairs >= _MIN_BAD_PAIRS and self._failed > _MAX_FAILED_FRACTION * self._asked:
            example = next(iter(failures.values()))
            raise DataError(
                f"Loading stops, since most of the dataset is unusable: {self._failed} of {self._asked} pairs have "
                f"failed so far. One of them is {example}"
            )
