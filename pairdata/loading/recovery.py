"""What happens to pairs that cannot be delivered: which ones replace them, what is logged, and when to give up."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, Protocol, Self, TypeVar

from ..datasets.base import Request
from ..datasets.pairs import identify
from ..errors import READ_ERRORS, DataError, ExpectedDataError, Notices, as_cause
from ..planning.plan import Plan
from ..transforms.core.user_code import is_users_bug
from .keys import Key

logger = logging.getLogger("pairdata")

_REPLACEMENTS = 30
_JUDGE_AFTER = 30  # Distinct bad pairs. Fewer may be bad luck in a small dataset.

_Result = TypeVar("_Result")


class Planner(Protocol):
    """What an `Attempt` needs of the loader whose pair it is."""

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

    def __new__(cls, loader: Planner, index: int, request: Request) -> Self:
        attempt = super().__new__(cls, request.epoch, index)
        attempt.loader, attempt.request = loader, request
        return attempt

    def __getnewargs__(self) -> tuple[Any, ...]:
        return self.loader, self.number, self.request

    def plan(self) -> Plan:
        """Return the plan of this very pair, or raise if it cannot be used."""
        return self.loader.plan_attempt(self)

    def asking(self, **changes: Any) -> "Attempt":
        """Return the same attempt with other fields in its request."""
        return Attempt(self.loader, self.number, replace(self.request, **changes))


def with_retries(first: Attempt, build: Callable[[Attempt], _Result]) -> _Result:
    """Build a sample from its own pair or, where the loader's policy allows, from another in its place."""
    failures: dict[int, str] = {}
    for attempt in _attempts(first):
        try:
            result = build(attempt)
        except READ_ERRORS as error:
            if is_users_bug(error):
                raise
            failures[attempt.number] = _forgiven(attempt, error)
        else:
            first.loader.skipped_pairs.count_sample(failures)
            return result
    raise DataError(f"no usable pair among the {len(failures)} tried. The first was {failures[first.number]}")


def _attempts(first: Attempt) -> Iterator[Attempt]:
    """Yield the sample's own pair, and then its replacements. They are drawn only when the first has failed."""
    yield first
    length = len(first.loader)
    for offset in first.request.rng.choice(length - 1, min(length - 1, _REPLACEMENTS), replace=False).tolist():
        yield Attempt(first.loader, (first.number + 1 + offset) % length, first.request)


def _forgiven(attempt: Attempt, error: Exception) -> str:
    """Return the line that describes a failure, or raise it if the loader's policy is not to replace the pair."""
    loader = attempt.loader
    identity = identify(loader.dataset, attempt.number, attempt.epoch)
    failure = f"pair {attempt.number} ({identity.origin} {identity.name}): {error}"
    if isinstance(error, NoWindowError):
        if loader.on_empty == "raise":
            raise DataError(f"{failure}. Check its ground truth, or set on_empty='resample' or 'blank'.") from None
    elif loader.on_error == "raise" and not isinstance(error, ExpectedDataError):
        kind = type(error) if isinstance(error, DataError) else DataError
        raise kind(failure) from as_cause(error, str(error))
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
        if min(self._failed, len(self.causes)) >= _JUDGE_AFTER and self._failed > 0.6 * self._asked:
            example = next(iter(failures.values()))
            raise DataError(
                f"most of the dataset is unusable: {self._failed} of {self._asked} pairs so far, such as {example}"
            )
