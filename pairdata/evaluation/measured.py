"""What one pair adds to the scores, and the account of what was judged in it."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ..transforms.basics.types import Array
from .protocols import Protocol

JUDGED = "judged"
NO_TRUTH = "without ground truth"

_CURVE_STEPS = 20

Parts = dict[str, tuple[float, float]]  # For each score, a total and a weight.
Coverage = dict[str, dict[str, int]]  # For each unit, such as "pixels": how many were judged, or else why not.


class Measured(NamedTuple):
    """One pair's results. A score is the sum of its totals over the sum of its weights, across all pairs."""

    parts: Parts
    error: float  # One number for the pair, by which the worst are found. Infinite for a failure, NaN if unjudged.
    judged: int  # How many pixels, points or matches.
    coverage: Coverage
    cautions: tuple[str, ...] = ()  # Why the pair may not give a fair score, as words that follow "3 pairs".


class UnfitProtocolError(ValueError):
    """The protocol cannot score this model or these pairs, but the protocol named `instead` can."""

    def __init__(self, message: str, instead: str) -> None:
        super().__init__(message)
        self.instead = instead


def curve_thresholds(protocol: Protocol) -> dict[str, float]:
    """Return the errors at which the curve is sampled, by the names of their parts."""
    largest = max(protocol.thresholds)
    return {f"curve {step}": largest * (step + 1) / _CURVE_STEPS for step in range(_CURVE_STEPS)}


def account(count: int, excluded: Mapping[str, Array]) -> tuple[Array, dict[str, int]]:
    """Return which of `count` items are judged, and how many each reason excludes. An item has one reason."""
    is_judged, left_out = np.ones(count, bool), {}
    for reason, holds in excluded.items():
        holds = np.ravel(holds) & is_judged
        if holds.any():
            left_out[reason] = int(holds.sum())
        is_judged &= ~holds
    return is_judged, {JUDGED: int(is_judged.sum()), **left_out}
