"""Trying an argument on other rows of a table, since it applies to all of them."""

import os
import warnings
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from ..datasets.own.table import PairList
from ..datasets.pairs import Provenance
from ..errors import READ_ERRORS
from ..loading.loader import PairLoader
from ..loading.parallel import in_parallel
from .alignment import Evidence
from .finding import ALIGNED
from .fixes import planned
from .masks import is_far_better

_MOST_ROWS = 16  # This many rows are tried from each of: the rows that passed, the kinds of row, and all other rows.
_SURVEYED_ROWS = 2000  # Kinds of row are sought among this many.
_LEAST_LOST = 0.02  # An argument spoils a row if it takes away more than this fraction of the labels, and they align.


def spoilt_row(
    origin: Provenance, arguments: Mapping[str, Any], mended: Collection[int], passed: Sequence[int], workers: int
) -> int | None:
    """Read a table with further arguments, and look for a row that they make worse.

    Args:
        origin: Where any of the table's pairs comes from.
        arguments: The arguments of `PairList` that take the place of those that were passed.
        mended: The rows that the arguments are meant for.
        passed: The rows that the audit found to be right. Rows that it never saw are tried too.
        workers: The number of processes.

    Returns:
        The first such row, or None if none is found.
    """
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*See `pairdata info`")  # The user's own dataset has given this warning.
        changed = PairList(str(origin.table), **{**origin.options, **arguments})
    rows = _rows_to_try(origin.dataset, mended, passed)
    job = partial(_is_spoilt, PairLoader(origin.dataset, seed=0), PairLoader(changed, seed=0))
    verdicts = list(in_parallel(job, rows, workers, None))
    return next((row for row, is_spoilt in zip(rows, verdicts, strict=True) if is_spoilt), None)


def _rows_to_try(table: Any, mended: Collection[int], passed: Sequence[int]) -> list[int]:
    """Return some rows that passed, a row of each kind, and rows from all over the table."""
    others = np.setdiff1d(np.arange(table.npairs), list(mended))
    first_of_kind: dict[tuple[Any, ...], int] = {}
    for row in _evenly(others, _SURVEYED_ROWS):
        files = table.provenance(row).files
        kind = tuple((key, os.path.dirname(file.path), os.path.splitext(file.path)[1]) for key, file in files.items())
        first_of_kind.setdefault(kind, row)
    groups = passed, list(first_of_kind.values()), others
    return sorted({row for group in groups for row in _evenly(group, _MOST_ROWS)})


def _evenly(rows: Any, most: int) -> list[int]:
    """Return up to `most` of the rows, from the first to the last."""
    places = np.linspace(0, len(rows) - 1, min(most, len(rows)))
    return [int(rows[round(place)]) for place in places]


def _is_spoilt(given: PairLoader, changed: PairLoader, row: int) -> bool:
    """Return whether a row becomes unreadable, aligns clearly worse, or loses labels that were right."""
    before = _evidence(given, row)
    if before is None:
        return False
    after = _evidence(changed, row)
    if after is None:
        return True
    if _alignment(before) < 2 * ALIGNED:  # The images may come from two kinds of sensor.
        by_edges = before.using_edges()
        if _alignment(by_edges) > _alignment(before):
            before, after = by_edges, after.using_edges()

    score_before, score_after = _alignment(before), _alignment(after)
    if score_before > 0.75 * ALIGNED and score_after < 0.8 * score_before:
        return True
    has_same_image1 = given.dataset.get_key(2 * row) == changed.dataset.get_key(2 * row)
    if not has_same_image1 or not len(before.x):
        return False
    x2, _ = after.truth.probe(before.x, before.y)
    is_lost = np.isnan(x2)
    if before.truth.is_listed or is_lost.mean() <= _LEAST_LOST:
        return False
    lost_score = before.score(before.x2, before.y2, part=is_lost)
    return lost_score > ALIGNED and not is_far_better(score_after, lost_score)


def _evidence(loader: PairLoader, row: int) -> Evidence | None:
    """Return the means to score a row, or None if the row cannot be read."""
    try:
        return Evidence(planned(loader, row).pair, np.random.default_rng(row))
    except READ_ERRORS:
        return None


def _alignment(evidence: Evidence) -> float:
    return evidence.score(evidence.x2, evidence.y2)
