"""What happens to pairs that cannot be delivered: which ones stand in, what is logged, and when to give up."""

import logging
from collections.abc import Callable, Iterator

from .errors import DataError
from .transforms.randomness import Rng

logger = logging.getLogger("pairdata")

_STAND_INS = 30
_JUDGE_AFTER = 30  # Distinct bad pairs. Fewer may be bad luck in a small dataset.


def candidates(index: int, length: int, rng: Rng) -> Iterator[int]:
    """`index`, and then distinct other pairs to try in its place."""
    yield index
    for offset in rng.choice(length - 1, min(length - 1, _STAND_INS), replace=False).tolist():
        yield (index + 1 + offset) % length


class Notices:
    """Messages that are each given once, however many workers come upon them."""

    def __init__(self, emit: Callable[[str], None]) -> None:
        self.causes: dict[int, str] = {}
        self.unsent: dict[int, str] | None = None  # In a worker that leaves the telling to its parent.
        self._emit = emit

    def record(self, key: int, cause: str) -> None:
        if key in self.causes:
            return
        self.causes[key] = cause
        if self.unsent is None:
            self._emit(cause)
        else:
            self.unsent[key] = cause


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
