"""The random generators of a sample. Their class says how to treat users' code, which may use global generators."""

import numpy as np

from .plain import Plain

Rng = np.random.Generator


class SeededRng(np.random.Generator):
    """The generator of a sample that must be reproducible, including any draws that users' code makes."""


class SharedRng(SeededRng):
    """One of two equal generators for images of different sizes. To keep them equal, no draw may depend on a size."""


class FrozenRng(Plain):
    """A seed that is drawn from a generator. Each call returns a new generator, which yields the same numbers."""

    def __init__(self, rng: Rng) -> None:
        self.kind = type(rng)
        self.seed = int(rng.integers(1 << 63))

    def __call__(self) -> Rng:
        return self.kind(np.random.PCG64(self.seed))


def log_uniform(rng: Rng, low: float, high: float) -> float:
    """Draw a number from `low` to `high` whose logarithm is uniformly distributed."""
    return low * (high / low) ** rng.random()
