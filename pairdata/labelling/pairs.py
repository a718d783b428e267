"""Deriving a pair's labels from the steps between its frames, or the reason to leave the pair out."""

from collections.abc import Sequence
from enum import StrEnum

import numpy as np

from ..transforms.core.arrays import Array
from .flows import agreed, chained, length
from .steps import FlowStep

_LEAST_LABELLED = 0.2  # A pair is kept only if this fraction of all its pixels has a label.
_LEAST_MOTION = 0.5  # A pixel moves if its flow is longer than this, in pixels.
_LEAST_MOVING = 0.01  # A pair is still unless more than this fraction of its trackable pixels move.


class Outcome(StrEnum):
    """What became of the pair that ends at a frame. The letters are stored in `label.json`."""

    KEPT = "k"
    STILL = "s"  # Almost nothing moves.
    FEW = "f"  # Too few pixels have a label.
    CUT = "c"  # There is a cut just before this frame.
    AFTER_CUT = "a"  # There is a cut earlier within the pair.
    EARLY = "e"  # The pair would begin before the clip does.


def label_pair(steps: Sequence[FlowStep | None], gap: int) -> tuple[Outcome, Array | None]:
    """Return the outcome of the pair that ends at a frame, and the pair's flow if it is kept.

    `steps` are the last `gap` steps up to that frame, or fewer at the start of a clip. A cut is None.
    """
    if steps[-1] is None:
        return Outcome.CUT, None
    if len(steps) < gap:
        return Outcome.EARLY, None
    uncut = [step for step in steps if step is not None]
    if len(uncut) < gap:
        return Outcome.AFTER_CUT, None

    flow = chained([step.forward for step in uncut])
    if gap > 1:  # Small disagreements add up, so the whole chain is checked too.
        backward = chained([step.backward for step in reversed(uncut)])
        flow = agreed(flow, backward)
    is_known = np.isfinite(flow[..., 0])
    if is_known.mean() < _LEAST_LABELLED:
        return Outcome.FEW, None
    is_tracked = is_known & uncut[0].is_tracked  # On other pixels, noise can pass for motion.
    moving_count = (length(flow[is_tracked]) > _LEAST_MOTION).sum()
    if moving_count <= _LEAST_MOVING * is_tracked.sum():
        return Outcome.STILL, None
    return Outcome.KEPT, flow
