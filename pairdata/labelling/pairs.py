"""A pair's labels from the steps between its frames, or the reason to leave it out."""

from collections.abc import Sequence
from enum import StrEnum

import numpy as np

from ..transforms.core.arrays import Array
from .flows import agreed, chained, length
from .steps import FlowStep

_LEAST_LABELLED = 0.2  # The share of all pixels.
_MOTION, _LEAST_MOVING = 0.5, 0.01  # So many pixels of motion, on that share of the pixels that can be followed.


class Outcome(StrEnum):
    """What became of the pair that ends at a frame. The letters are stored."""

    KEPT = "k"
    STILL = "s"
    FEW = "f"
    CUT = "c"  # Just before this frame.
    AFTER_CUT = "a"
    EARLY = "e"  # The pair would begin before the clip does.


def label_pair(steps: Sequence[FlowStep | None], gap: int) -> tuple[Outcome, Array | None]:
    """`steps` are the last `gap` up to a frame, or all that there are."""
    whole = [step for step in steps if step is not None]
    if steps[-1] is None:
        return Outcome.CUT, None
    if len(whole) < gap:
        return Outcome.EARLY if len(steps) < gap else Outcome.AFTER_CUT, None
    flow = chained([step.forward for step in whole])
    if gap > 1:  # Small disagreements add up.
        flow = agreed(flow, chained([step.backward for step in reversed(whole)]))
    is_known = np.isfinite(flow[..., 0])
    if is_known.mean() < _LEAST_LABELLED:
        return Outcome.FEW, None
    followed = is_known & whole[0].followed  # Elsewhere, noise can pass for motion.
    if (length(flow[followed]) > _MOTION).sum() <= _LEAST_MOVING * followed.sum():
        return Outcome.STILL, None
    return Outcome.KEPT, flow
