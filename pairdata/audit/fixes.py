"""Building a pair as it would be with a finding's fix."""

from typing import Any

import numpy as np

from ..datasets.pairs import provenance
from ..datasets.posed.misread import REREADINGS
from ..loading.loader import PairLoader
from ..planning.plan import Plan
from ..transforms.core.arrays import Array
from ..transforms.geometry.matrices import Points
from ..transforms.rendering.view import View
from ..truth.base import Truth
from ..truth.depth import Depth
from ..truth.frame import Frame
from ..truth.matches import ListedMatches
from ..truth.occluders import scene_of
from ..truth.pair import Pair
from .alignment import is_posed
from .cameras import corrected_frames
from .finding import Finding
from .masks import stored_values
from .mistakes import blank_in_orientation, corrected_matches


def fixed_pair(dataset: Any, finding: Finding, seed: int) -> Pair | None:
    """Return the whole pair, without jitter, with the finding's cause undone. Return None if there is no fix.

    `dataset` and `seed` must be the ones that were checked. If the ground truth belongs to the other view, the fix is
    to exchange the images.
    """
    if finding.correction is None:
        return None
    return corrected_pair(PairLoader(dataset, seed=seed), finding.index, finding.correction)


def planned(loader: PairLoader, index: int, unmasked: bool = False) -> Plan:
    """Return the plan of the pair that the audit examines. Every call gives the same plan."""
    attempt = loader.first_attempt(0, index).asking(unmasked=unmasked)
    return attempt.plan()


def corrected_pair(loader: PairLoader, index: int, correction: tuple[Any, ...]) -> Pair | None:
    """Return the whole pair after a correction, or None if the correction needs frames that do not exist."""
    pair = planned(loader, index).pair
    name, *values = correction
    view1, view2 = (view.original(max(view.original_size)) for view in pair.views)
    truth = scene_of(pair.truth)

    if pair.frames is not None and name in (*REREADINGS, "exchange", "frames"):
        frames = corrected_frames(pair.frames, correction, provenance(loader.dataset, index), pair.is_swapped)
        if frames is None:
            return None
        return Pair(view1, view2, Depth(*frames), frames, pair.is_swapped)
    if name == "other view":
        (sign,) = values
        return Pair(view2, view1, _moved(truth, ("stretch", sign, sign)), None, not pair.is_swapped)
    if name == "turn":
        orientation1, orientation2 = values
        return Pair(_turned(view1, orientation1), _turned(view2, orientation2), truth, pair.frames, pair.is_swapped)

    if name == "mask":
        unmasked = planned(loader, index, unmasked=True).pair
        truth = _complement(scene_of(unmasked.truth), truth)
    elif name == "holes":
        depth_frame = pair.frames[0] if pair.frames and is_posed(pair) else None
        truth = _WithHoles(truth, depth_frame, complex(*values))
    elif name == "occlusion":
        truth = _OcclusionInverted(truth)
    else:
        truth = _moved(truth, correction)
    return Pair(view1, view2, truth, None, pair.is_swapped)


def _turned(view: View, orientation: int) -> View:
    """Return the view in an EXIF orientation, such that the ground truth refers to the turned image."""
    turn = blank_in_orientation(view.size, orientation)
    return view.warped(turn.view_from_source, turn.size).as_original()


def _moved(truth: Truth, correction: tuple[Any, ...]) -> Truth:
    """Return the ground truth with its positions in image 2 corrected."""
    if truth.matches is None or not truth.is_listed:
        return _Moved(truth, correction)
    x, y, x2, y2 = truth.matches.reshape(-1, 4).T
    xy2 = np.stack(corrected_matches(truth, correction, x, y, x2, y2), axis=1)
    return ListedMatches(np.stack([truth.matches[:, 0], xy2], axis=1))


def _complement(unmasked: Truth, masked: Truth) -> Truth:
    """Return the part of the ground truth that the mask leaves out."""
    if unmasked.matches is None or masked.matches is None or not unmasked.is_listed:
        return _Complement(unmasked, masked)
    # Each point of image 1 becomes one complex number, so that `isin` compares whole points.
    all_points = unmasked.matches[:, 0] @ (1, 1j)
    kept_points = masked.matches[:, 0] @ (1, 1j)
    return ListedMatches(unmasked.matches[~np.isin(all_points, kept_points)])


class _Changed(Truth):
    """A wrapper around ground truth. Each subclass changes one thing about it."""

    def __init__(self, truth: Truth) -> None:
        self._truth = truth

    def map(self, x: Array, y: Array) -> Points:
        return self._truth.map(x, y)

    def occluded(self, x: Array, y: Array, x2: Array, y2: Array) -> Array | None:
        return self._truth.occluded(x, y, x2, y2)

    def _map_except(self, is_unknown: Array, x: Array, y: Array) -> Points:
        x2, y2 = self._truth.map(x, y)
        return np.where(is_unknown, np.nan, x2), np.where(is_unknown, np.nan, y2)


class _Moved(_Changed):
    """Ground truth whose positions in image 2 are corrected."""

    def __init__(self, truth: Truth, correction: tuple[Any, ...]) -> None:
        super().__init__(truth)
        self._correction = correction

    def map(self, x: Array, y: Array) -> Points:
        x2, y2 = self._truth.map(x, y)
        return corrected_matches(self._truth, self._correction, *np.broadcast_arrays(x, y, x2, y2))


class _Complement(_Changed):
    """Ground truth that is known only where its masked counterpart is unknown."""

    def __init__(self, unmasked: Truth, masked: Truth) -> None:
        super().__init__(unmasked)
        self._masked = masked

    def map(self, x: Array, y: Array) -> Points:
        masked_x2, _ = self._masked.probe(x, y)
        return self._map_except(np.isfinite(masked_x2), x, y)


class _WithHoles(_Changed):
    """Ground truth that is unknown wherever its flow, or the depth of `depth_frame`, holds the value `marker`."""

    def __init__(self, truth: Truth, depth_frame: Frame | None, marker: complex) -> None:
        super().__init__(truth)
        self._depth_frame = depth_frame
        self._marker = marker

    def map(self, x: Array, y: Array) -> Points:
        is_hole = stored_values(self._truth, self._depth_frame, x, y) == self._marker
        return self._map_except(is_hole, x, y)


class _OcclusionInverted(_Changed):
    """Ground truth whose occluded and visible pixels are exchanged."""

    def occluded(self, x: Array, y: Array, x2: Array, y2: Array) -> Array | None:
        return np.logical_not(np.asarray(self._truth.occluded(x, y, x2, y2)))
