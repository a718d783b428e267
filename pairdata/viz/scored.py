"""What `pairdata eval` shows: the error curve, and the worst pairs with the model's answers."""

import math
from dataclasses import replace

import numpy as np

from ..evaluation.flow_scores import flow_errors
from ..evaluation.match_scores import true_matches
from ..evaluation.protocols import FIELD_TASKS
from ..evaluation.result import Result
from ..evaluation.run import Run
from ..evaluation.trial import PredictedFlow
from ..samples.labels import displacements
from .command import LONGEST
from .page import Curve
from .prediction import flow_tiles, match_tiles
from .shown import Shown, from_plan

_SUBJECTS = {"flow": "pixels", "disparity": "pixels", "matches": "matches", "homography": "pairs", "pose": "pairs"}


def curve_of(result: Result) -> Curve:
    points = [(error, share) for error, share in result.curve if math.isfinite(share)]
    return Curve(points, f"error in {_unit(result)}", f"share of {_SUBJECTS[result.protocol.task]} within it")


def _unit(result: Result) -> str:
    return "degrees" if result.protocol.task == "pose" else "px"


def worst_pairs(run: Run, result: Result, count: int) -> list[Shown]:
    """The model is run on them once more, which spares keeping its answers for all pairs."""
    protocol, pairs = result.protocol, []
    for row in sorted(result.rows, key=lambda row: -np.nan_to_num(row["error"], nan=-1))[:count]:
        plan, trial = run.trial(row["index"], protocol)
        with run.running():
            answer, scored = run.answer(row["index"], trial), trial.scored
        shown = from_plan(replace(plan, views=scored), LONGEST)
        if protocol.task in FIELD_TASKS and isinstance(answer, PredictedFlow):
            flow, truth = trial.flow(answer), displacements(scored.dense(False)[0])
            errors = flow_errors(scored, flow, protocol).as_map(scored.view1.size)
            shown.extras = flow_tiles(flow, truth, errors, shown.images[0].shape[1::-1])
        else:
            (xy1, xy2), sizes = trial.matches(answer), [view.size for view in scored.views]
            shown.extras = match_tiles(shown.images, sizes, xy1, xy2, true_matches(scored, xy1))
        error = row["error"]
        shown.note = (
            f"error {error:.2f} {_unit(result)}" if math.isfinite(error) else "failed" if error > 0 else "unjudged"
        )
        pairs.append(shown)
    return pairs
