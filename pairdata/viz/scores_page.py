"""The page of `pairdata eval`: the scores, and the worst pairs' ground truth, prediction and error side by side."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..evaluation.meanings import judged_items, pair_error
from ..evaluation.measured import NO_TRUTH, account
from ..evaluation.result import Result
from ..evaluation.table import method_lines, score_lines
from ..io.text.lines import counted
from ..transforms.core.arrays import Array
from ..transforms.geometry.matrices import inside
from .command import LONGEST
from .compared import ComparedFlow, ComparedPoints, error_range
from .document import data_url, document, packed
from .scored import AnsweredPair

_SCRIPTS = (
    "scores_table.js",
    "scores_panel.js",
    "scores_errors.js",
    "scores_flow.js",
    "scores_points.js",
    "scores_main.js",
)
_MOST_POINTS = 5000  # The page holds at most this many of a pair's points.
_THRESHOLD = 3  # A pair's summary counts the errors of at most this many pixels.
_LINE_STEP = 1e-7  # The normal of an epipolar line is stored in such steps, since it is multiplied by coordinates.


def scores_page(result: Result, pairs: Sequence[AnsweredPair], model: str, spec: str) -> str:
    """Return the HTML of the page for a result and its worst pairs. `model` and `spec` are as the user gave them."""
    protocol = result.protocol
    scores = []
    for name, value, interval, meaning in score_lines(result):
        scores.append({"name": name, "value": value, "interval": interval, **meaning._asdict()})
    curve = {
        "points": [(error, fraction) for error, fraction in result.curve if math.isfinite(fraction)],
        "items": judged_items(protocol, result.coverage),
        "unit": pair_error(protocol, has_control_points=False).unit,
    }
    data = {
        "heading": f"eval of {model} on {spec}",
        "model": model,
        "scope": f"Scores on {counted(len(result.rows), 'pair')}",
        "protocol": f"protocol: {protocol.name}",
        "selection": _selection(len(pairs), len(result.rows)),
        "scores": scores,
        "method": method_lines(protocol, result.coverage),
        "notes": result.notes,
        "curve": curve,
        "pairs": [_pair_data(pair) for pair in pairs],
    }
    return document("scores", _SCRIPTS, data)


def _selection(shown: int, scored: int) -> str:
    """Say which of the scored pairs the page shows."""
    if scored == 1:
        return "The only pair scored"
    if shown == scored:
        return f"All {scored:,} pairs, worst first"
    return f"The {shown} worst of {scored:,} pairs"


def _pair_data(pair: AnsweredPair) -> dict[str, Any]:
    """Return a pair in the form that the page's script reads."""
    comparison = pair.comparison
    _, counts = account(comparison.errors.size, comparison.excluded)
    reasons = [
        {"text": reason, "count": counts.get(reason, 0), "isAlwaysListed": reason == NO_TRUTH}
        for reason in comparison.excluded
    ]
    low, high = error_range(comparison.errors)
    decimals = 3 if high < 1 else 2
    data = {
        "title": pair.title,
        "errorName": pair.error_name,
        "error": pair.error,
        "summary": _summary(pair),
        "cautions": pair.cautions,
        "labelledBy": pair.labelled_by,
        "command": pair.command,
        "viewerCommand": pair.viewer_command,
        "images": [data_url(image) for image in pair.images],
        "sizes": pair.sizes,
        "captions": comparison.captions._asdict(),
        "measure": _measure(comparison),
        "errorRange": (low, high),
        "decimals": decimals,
        "reasons": reasons,
    }
    if isinstance(comparison, ComparedFlow):
        return data | _flow_data(comparison, 10**-decimals)
    return data | _points_data(comparison, 10**-decimals)


def _measure(comparison: ComparedFlow | ComparedPoints) -> str:
    """Return what the errors of a pair's pixels or points are called."""
    if isinstance(comparison, ComparedPoints) and comparison.has_lines:
        return "epipolar distance"
    return "error"


def _summary(pair: AnsweredPair) -> str:
    """Say how many of a pair's pixels or points are right."""
    comparison = pair.comparison
    errors = comparison.errors[~np.isnan(comparison.errors)]
    noun = comparison.noun if isinstance(comparison, ComparedPoints) else "pixels"
    if not comparison.errors.size:
        return f"There are no {noun}."
    if not len(errors):
        return f"None of the {noun} can be judged."
    if not pair.is_judged:
        return f"Too few of the {noun} have ground truth, so no score includes this pair."
    right = f"{(errors <= _THRESHOLD).sum():,} of {len(errors):,}"
    summary = f"Judged {noun} with an {_measure(comparison)} of at most {_THRESHOLD} px: {right}."
    if isinstance(comparison, ComparedPoints):
        outside = (~inside(comparison.starts[:, 0], comparison.starts[:, 1], pair.sizes[0])).sum()
        if outside:
            summary += f" Outside image 1, and not drawn: {outside:,}."
    return summary


def _reason_numbers(comparison: ComparedFlow | ComparedPoints) -> Array:
    """Return the position of each item's first reason for not being judged, or NaN for an item that is judged."""
    numbers = np.full(comparison.errors.shape, np.nan)
    for number, mask in enumerate(comparison.excluded.values()):
        numbers[mask & np.isnan(numbers)] = number
    return numbers


def _flow_data(flow: ComparedFlow, step: float) -> dict[str, Any]:
    """Return the maps of a flow. A large map is thinned and never averaged, so each value is that of a real pixel."""
    stride = math.ceil(max(flow.errors.shape) / LONGEST)
    rows, columns = _pixel_of_each_cell(~np.isnan(flow.errors), stride)
    maps = {
        "x": packed(columns),
        "y": packed(rows),
        "errors": packed(flow.errors[rows, columns], step),
        "reasons": packed(_reason_numbers(flow)[rows, columns]),
    }
    for name, (u, v) in (("true", flow.truth), ("predicted", flow.prediction)):
        maps[f"{name}U"] = packed(u[rows, columns], step)
        maps[f"{name}V"] = packed(v[rows, columns], step)
    height, width = rows.shape
    return {
        "kind": "disparity" if flow.is_disparity else "flow",
        "cells": {"width": width, "height": height, "stride": stride},
        "arrays": maps,
    }


def _pixel_of_each_cell(is_judged: Array, stride: int) -> tuple[Array, Array]:
    """Choose one pixel in each square cell, and return the rows and columns of the chosen pixels.

    That is the cell's first pixel, unless it is not judged and another one is. Sparse ground truth so stays visible.
    """
    height, width = is_judged.shape
    first_pixels = np.mgrid[0:height:stride, 0:width:stride]
    judged_pixels = first_pixels.copy()
    rows, columns = np.nonzero(is_judged)
    judged_pixels[:, rows // stride, columns // stride] = rows, columns
    rows, columns = np.where(is_judged[::stride, ::stride], first_pixels, judged_pixels)
    return rows, columns


def _points_data(points: ComparedPoints, step: float) -> dict[str, Any]:
    """Return the points, or an even sample of them if they are many."""
    count = len(points.starts)
    kept = np.linspace(0, count - 1, min(count, _MOST_POINTS)).astype(int)
    arrays = {
        "x": packed(points.starts[kept, 0], step),
        "y": packed(points.starts[kept, 1], step),
        "errors": packed(points.errors[kept], step),
        "reasons": packed(_reason_numbers(points)[kept]),
    }
    for name, places in (("true", points.truth[kept]), ("predicted", points.prediction[kept])):
        if places.shape[1] == 2:
            arrays[f"{name}X"] = packed(places[:, 0], step)
            arrays[f"{name}Y"] = packed(places[:, 1], step)
        else:
            arrays[f"{name}A"] = packed(places[:, 0], _LINE_STEP)
            arrays[f"{name}B"] = packed(places[:, 1], _LINE_STEP)
            arrays[f"{name}C"] = packed(places[:, 2], step)
    return {"kind": "points", "noun": points.noun, "count": count, "arrays": arrays}
