"""A pair as it would be with a finding's fix."""

from typing import Any

import numpy as np

from ..datasets.pairs import provenance
from ..datasets.posed.misread import REREADINGS
from ..loading.loader import PairLoader
from ..planning.plan import Plan
from ..transforms.core.arrays import Array
from ..transforms.geometry.matrices import Points
from ..truth.base import Truth
from ..truth.depth import Depth
from ..truth.matches import ListedMatches
from ..truth.occluders import scene_of
from ..truth.pair import Pair
from .alignment import is_posed
from .cameras import corrected_frames
from .finding import Finding
from .masks import stored_values
from .mistakes import moved, turned


def fixed_pair(dataset: Any, finding: Finding, seed: int) -> Pair | None:
    """The whole pair with the finding's cause undone, without jitter; None if it has no fix.

    `dataset` and `seed` are those of the check. For truth of the other view, the fix is to exchange the images.
    """
    if finding.correction is None:
        return None
    return corrected_pair(PairLoader(dataset, seed=seed), finding.index, finding.correction)


def planned(loader: PairLoader, index: int, unmasked: bool = False) -> Plan:
    """The plan of the pair that the audit examines, the same each time."""
    return loader.first_attempt(0, index).asking(unmasked=unmasked).plan()


def corrected_pair(loader: PairLoader, index: int, correction: tuple[Any, ...]) -> Pair | None:
    pair, (name, *values) = planned(loader, index).pair, correction
    views, truth = [view.original(max(view.original_size)) for view in pair.views], scene_of(pair.truth)
    if pair.frames is not None and name in (*REREADINGS, "exchange", "frames"):
        frames = corrected_frames(pair.frames, correction, provenance(loader.dataset, index), pair.is_swapped)
        return frames and Pair(views[0], views[1], Depth(*frames), frames, pair.is_swapped)
    if name == "other view":
        return Pair(views[1], views[0], _moved(truth, ("stretch", *values * 2)), None, not pair.is_swapped)
    if name == "turn":
        turns = [turned(view.size, orientation) for view, orientation in zip(views, values, strict=True)]
        views = [v.warped(turn.view_from_source, turn.size).as_original() for v, turn in zip(views, turns, strict=True)]
        return Pair(views[0], views[1], truth, pair.frames, pair.is_swapped)
    if name == "mask":
        truth = _complement(scene_of(planned(loader, index, unmasked=True).pair.truth), truth)
    elif name == "holes":
        truth = _WithHoles(truth, (pair.frames[0] if pair.frames and is_posed(pair) else None, complex(*values)))
    elif name == "occlusion":
        truth = _OcclusionInverted(truth)
    else:
        truth = _moved(truth, correction)
    return Pair(views[0], views[1], truth, None, pair.is_swapped)


def _moved(truth: Truth, correction: tuple[Any, ...]) -> Truth:
    if truth.matches is None or not truth.is_listed:
        return _Moved(truth, correction)
    landed = moved(truth, correction, *truth.matches.reshape(-1, 4).T)
    return ListedMatches(np.stack([truth.matches[:, 0], np.stack(landed, axis=1)], axis=1))


def _complement(whole: Truth, kept: Truth) -> Truth:
    if whole.matches is None or kept.matches is None or not whole.is_listed:
        return _Complement(whole, kept)
    return ListedMatches(whole.matches[~np.isin(whole.matches[:, 0] @ (1, 1j), kept.matches[:, 0] @ (1, 1j))])


class _Changed(Truth):
    """Another truth, of which a subclass changes one thing."""

    def __init__(self, truth: Truth, change: Any = None) -> None:
        self._truth, self._change = truth, change

    def map(self, x: Array, y: Array) -> Points:
        return self._truth.map(x, y)

    def occluded(self, x: Array, y: Array, x2: Array, y2: Array) -> Array | None:
        return self._truth.occluded(x, y, x2, y2)

    def _without(self, unknown: Array, x: Array, y: Array) -> Points:
        x2, y2 = self._truth.map(x, y)
        return np.where(unknown, np.nan, x2), np.where(unknown, np.nan, y2)


class _Moved(_Changed):
    def map(self, x: Array, y: Array) -> Points:
        x2, y2 = self._truth.map(x, y)
        return moved(self._truth, self._change, *np.broadcast_arrays(x, y, x2, y2))


class _Complement(_Changed):
    def map(self, x: Array, y: Array) -> Points:
        return self._without(np.isfinite(self._change.probe(x, y)[0]), x, y)


class _WithHoles(_Changed):
    def map(self, x: Array, y: Array) -> Points:
        with_depth, marker = self._change
        return self._without(stored_values(self._truth, with_depth, x, y) == marker, x, y)


class _OcclusionInverted(_Changed):
    def occluded(self, x: Array, y: Array, x2: Array, y2: Array) -> Array | None:
        return np.logical_not(np.asarray(self._truth.occluded(x, y, x2, y2)))
