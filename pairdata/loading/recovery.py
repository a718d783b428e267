"""What happens to pairs that cannot be delivered: which ones stand in, what is logged, and when to give up."""

import logging
from dataclasses import replace
from types import TracebackType
from typing import Any, Protocol

from ..datasets.base import Request
from ..datasets.pairs import describe, identify
from ..errors import READ_ERRORS, DataError, ExpectedDataError, Notices, as_cause
from ..planning.plan import Plan
from ..transforms.core.user_code import is_users_bug
from ..truth.pair import Pair

logger = logging.getLogger("pairdata")

_STAND_INS = 30
_JUDGE_AFTER = 30  # Distinct bad pairs. Fewer may be bad luck in a small dataset.


class Attempts:
    """The tries at one sample: its own pair, and then others in its place. Every retry goes through this loop:

    while True:
        with attempts:  # A failure that the policy forgives moves on to the next pair.
            return render(attempts.plan())
    """

    def __init__(self, loader: "Planner", index: int, request: Request) -> None:
        self.request, self._loader, self._index = request, loader, index
        self._stand_ins: list[int] | None = None
        self._failures: list[tuple[int, str]] = []

    def plan(self, named: bool = True) -> Plan:
        """The plan of the pair whose turn it is. Unless `named`, it has names only if its sample needs them."""
        return self._loader.plan_pair(self._index, self.request, named)

    def describe(self) -> Pair:
        """That pair as its dataset gives it, with a draw of its own. This is the part of planning that reads files."""
        return describe(self._loader.dataset, self._index, replace(self.request, rng=Request().rng))

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> bool:
        loader = self._loader
        if error is None:
            for failed in self._failures:
                loader.ledger.record(*failed)
            loader.ledger.count(self._failures[0][1] if self._failures else None)
            return False
        if not isinstance(error, READ_ERRORS) or is_users_bug(error):
            return False
        identity = identify(loader.dataset, self._index, self.request.epoch)
        failure = f"pair {self._index} ({identity.origin} {identity.name}): {error}"
        if isinstance(error, NoWindowError):
            if loader.on_empty == "raise":
                raise DataError(f"{failure}. Check its ground truth, or set on_empty='resample' or 'blank'.") from None
        elif loader.on_error == "raise" and not isinstance(error, ExpectedDataError):
            raise (type(error) if isinstance(error, DataError) else DataError)(failure) from as_cause(error, str(error))
        self._failures.append((self._index, failure))
        self._move_on()
        return True

    def _move_on(self) -> None:
        if self._stand_ins is None:
            length = len(self._loader)
            offsets = self.request.rng.choice(length - 1, min(length - 1, _STAND_INS), replace=False)
            self._stand_ins = ((self._index + 1 + offsets) % length).tolist()
        if not self._stand_ins:
            raise DataError(
                f"no usable pair among the {len(self._failures)} tried. The first was {self._failures[0][1]}"
            )
        self._index = self._stand_ins.pop(0)


class NoWindowError(DataError):
    """A pair has no windows in which its images overlap."""


class Planner(Protocol):
    """What `Attempts` needs of a loader."""

    dataset: Any
    on_empty: str
    on_error: str
    ledger: "Ledger"

    def __len__(self) -> int: ...

    def plan_pair(self, index: int, request: Request, named: bool) -> Plan: ...


def _log(cause: str) -> None:
    logger.warning("replaced %s", cause)


class Ledger(Notices):
    """The pairs that a loader has replaced, by index."""

    def __init__(self) -> None:
        super().__init__(_log)
        self._asked = self._failed = 0

    def count(self, failure: str | None) -> None:
        """Count one sample, whose own pair failed as given. Raise once most have."""
        self._asked += 1
        self._failed += failure is not None
        if failure and min(self._failed, len(self.causes)) >= _JUDGE_AFTER and self._failed > 0.6 * self._asked:
            raise DataError(
                f"most of the dataset is unusable: {self._failed} of {self._asked} pairs so far, such as {failure}"
            )
