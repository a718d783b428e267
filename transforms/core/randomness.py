"""How a sample's randomness reaches users' code, which may draw from the global generators."""

import numpy as np

from .plain import Plain

Rng = np.random.Generator


class SeededRng(np.random.Generator):
    """The generator of a sample that must be reproducible, users' code included."""


class SharedRng(SeededRng):
    """One of two equal generators for images of different sizes. To keep them equal, no draw may depend on a size."""


class FrozenRng(Plain):
    """One draw from a generator. Calling it gives a new generator, which always has the same numbers."""

    def __init__(self, rng: Rng) -> None:
        self.kind, self.seed = type(rng), int(rng.integers(1 << 63))

    def __call__(self) -> Rng:
        return self.kind(np.random.PCG64(self.seed))


def log_uniform(rng: Rng, low: float, high: float) -> float:
    return low * (high / low) ** rng.random()
