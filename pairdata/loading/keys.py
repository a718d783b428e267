"""The key of a sample."""

from typing import Any, Self


class Key(tuple[int, int]):
    """Says which sample a loader is to build. It is a tuple of the epoch and the index."""

    def __new__(cls, epoch: int, index: int) -> Self:
        return super().__new__(cls, (epoch, index))

    def __getnewargs__(self) -> tuple[Any, ...]:
        return self.epoch, self.number

    @property
    def epoch(self) -> int:
        return self[0]

    @property
    def number(self) -> int:
        """The index of the sample. A tuple already has a method named `index`."""
        return self[1]
