"""Choosing a depth scale over several pairs, and saying when they cannot settle it."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from ..datasets.pairs import provenance
from ..datasets.posed.misread import Mistake, is_usual_unit, likeliest_depth_scale, scales_to_compare, usual_unit_among
from ..loading.loader import PairLoader
from ..loading.parallel import in_parallel
from .cameras import Cameras
from .examine import gather_evidence
from .finding import UNSETTLED
from .fixes import planned


def settled(loader: PairLoader, mistake: Mistake, indices: Sequence[int], workers: int) -> Mistake:
    """Return the mistake with the depth scale that the pairs together suggest. Any other mistake stays as it is."""
    if mistake.correction[0] != "depth scale":
        return mistake
    given = _given_scale(loader, indices[0])
    estimate = given * mistake.correction[1]
    return likeliest_depth_scale(given, estimate, _mean_fits(loader, given, estimate, indices, workers))


def doubt_about_scale(loader: PairLoader, indices: Sequence[int], workers: int) -> str:
    """Return a caution if pairs that passed were given an unusual depth scale, and a usual unit fits too; else ''."""
    if "depth" not in provenance(loader.dataset, indices[0]).options:  # Other datasets have their scale from files.
        return ""
    given = _given_scale(loader, indices[0])
    if is_usual_unit(given):
        return ""
    unit = usual_unit_among(_mean_fits(loader, given, given, indices, workers))
    if unit is None:
        return ""
    return (
        f"{UNSETTLED}: the usual depth_scale={unit:g} fits about as well as {given:g}. Look up the unit of the files."
    )


def _given_scale(loader: PairLoader, index: int) -> float:
    """Return the stored units per unit of length with which a pair's depth was read, or 1 if it has no depth."""
    frames = planned(loader, index).pair.frames
    if frames is None or frames[0].inverse_depth is None:
        return 1.0
    return frames[0].depth_scale


def _mean_fits(
    loader: PairLoader, given: float, estimate: float, indices: Sequence[int], workers: int
) -> dict[float, float]:
    """Return, for each depth scale near the estimate, how well the pairs fit it on average."""
    scales = scales_to_compare(estimate)
    factors = [scale / given for scale in scales]
    rows = list(in_parallel(partial(_fits, loader, factors), indices, workers, None))
    return dict(zip(scales, np.mean(rows, axis=0).tolist(), strict=True))


def _fits(loader: PairLoader, factors: Sequence[float], index: int) -> list[float]:
    pair, evidence = gather_evidence(loader, index)
    cameras = Cameras(pair, provenance(loader.dataset, index), evidence)
    return [cameras.fit(("depth scale", factor)) for factor in factors]
