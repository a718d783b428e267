"""What `pairdata eval` shows: the error curve, and the worst pairs with the model's answers."""

import math
from dataclasses import replace

import numpy as np

from ..evaluation.flow_scores import flow_errors
from ..evaluation.match_scores import true_matches
from ..evaluation.protocols import FIELD_TASKS, Protocol
from ..evaluation.result import Result
from ..evaluation.run import Run
from ..evaluation.trial import PredictedFlow
from ..samples.labels import displacements
from .command import LONGEST
from .page import Curve
from .prediction import flow_tiles, match_tiles
from .shown import Shown, from_plan

# The error curve of each task gives the fraction of these things.
_COUNTED = {"flow": "pixels", "disparity": "pixels", "matches": "matches", "homography": "pairs", "pose": "pairs"}


def curve_of(result: Result) -> Curve:
    """Return a result's cumulative error curve, with the titles of its axes."""
    points = [(error, fraction) for error, fraction in result.curve if math.isfinite(fraction)]
    return Curve(points, f"error in {_unit(result)}", f"share of {_COUNTED[result.protocol.task]} within it")


def _unit(result: Result) -> str:
    return "degrees" if result.protocol.task == "pose" else "px"


def worst_pairs(run: Run, result: Result, count: int) -> list[Shown]:
    """Return the `count` pairs with the largest errors, each with pictures of the model's answer.

    The model is run on these pairs once more, so that its answers need not be kept for all pairs.
    """
    # A pair that was not judged has the error NaN, and comes last.
    worst_first = sorted(result.rows, key=lambda row: -np.nan_to_num(row["error"], nan=-1))
    pairs = []
    for row in worst_first[:count]:
        shown = _with_answer(run, row["index"], result.protocol)
        shown.note = _describe_error(row["error"], _unit(result))
        pairs.append(shown)
    return pairs


def _with_answer(run: Run, index: int, protocol: Protocol) -> Shown:
    """Run the model on a pair, and return the pair as it was scored, with pictures of the answer."""
    plan, trial = run.trial(index, protocol)
    with run.running():
        answer = run.answer(index, trial)
    scored = trial.scored
    shown = from_plan(replace(plan, views=scored), LONGEST)
    if protocol.task in FIELD_TASKS and isinstance(answer, PredictedFlow):
        flow = trial.flow(answer)
        true_aflow, _ = scored.dense(False)
        errors = flow_errors(scored, flow, protocol).as_map(scored.view1.size)
        height, width = shown.images[0].shape[:2]
        shown.extras = flow_tiles(flow, displacements(true_aflow), errors, (width, height))
    else:
        xy1, xy2 = trial.matches(answer)
        sizes = [view.size for view in scored.views]
        shown.extras = match_tiles(shown.images, sizes, xy1, xy2, true_matches(scored, xy1))
    return shown


def _describe_error(error: float, unit: str) -> str:
    if math.isnan(error):
        return "unjudged"
    if math.isinf(error):
        return "failed"
    return f"error {error:.2f} {unit}"
