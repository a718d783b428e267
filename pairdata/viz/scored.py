"""What `pairdata eval` shows: the worst pairs, each with the model's answer."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..evaluation.meanings import pair_error
from ..evaluation.protocols import Protocol
from ..evaluation.result import Result
from ..evaluation.run import Run
from ..transforms.core.arrays import Array, Size
from ..transforms.rendering.render import render_all
from .command import LONGEST
from .compared import ComparedFlow, ComparedPoints, compared
from .shown import fitted


@dataclass
class AnsweredPair:
    """Everything that is shown of one scored pair.

    Attributes:
        index: The pair's index.
        title: The pair's heading.
        error_name: What the number is by which the pair was ranked.
        error: That number with its unit, or a word if there is none.
        is_judged: Whether any score includes the pair.
        cautions: The reasons why the pair may not give a fair score.
        labelled_by: The model that made the labels, if they are no ground truth.
        images: The two images, (H, W, 3) uint8, which may be shrunk.
        sizes: The sizes at which the images were scored.
        comparison: The ground truth, the prediction and the errors.
        command: A shell command that scores this pair again, with the same model.
        viewer_command: A shell command that shows the pair's ground truth in the viewer.
    """

    index: int
    title: str
    error_name: str
    error: str
    is_judged: bool
    cautions: list[str]
    labelled_by: str
    images: list[Array]
    sizes: list[Size]
    comparison: ComparedFlow | ComparedPoints
    command: str = ""
    viewer_command: str = ""


def worst_pairs(run: Run, result: Result, count: int) -> list[AnsweredPair]:
    """Return the `count` pairs with the largest errors, the worst first.

    The model is run on these pairs once more, so that its answers need not be kept for all pairs.
    """
    # A pair that was not judged has the error NaN, and comes last.
    worst_first = sorted(result.rows, key=lambda row: -np.nan_to_num(row["error"], nan=-1))
    return [_answered(run, row, result.protocol) for row in worst_first[:count]]


def _answered(run: Run, row: dict[str, Any], protocol: Protocol) -> AnsweredPair:
    """Run the model on the pair of one of a result's rows."""
    index = row["index"]
    plan, trial = run.trial(index, protocol)
    with run.running():
        answer = run.answer(index, trial)
    views = trial.scored.views
    error_name, unit = pair_error(protocol, trial.scored.truth.is_listed)
    return AnsweredPair(
        index=index,
        title=f"pair {index}: {plan.source} {plan.name}",
        error_name=error_name,
        error=_error_text(row["error"], unit, protocol),
        is_judged=not math.isnan(row["error"]),
        cautions=row["cautions"],
        labelled_by="" if protocol.task == "pose" else plan.labelled_by,  # A pose is judged by the cameras alone.
        images=render_all([fitted(view, LONGEST) for view in views]),
        sizes=[view.size for view in views],
        comparison=compared(trial, answer, protocol),
    )


def _error_text(error: float, unit: str, protocol: Protocol) -> str:
    if math.isnan(error):
        return "not judged"
    if error in (math.inf, protocol.failure):
        return "failed"
    return f"{error:.2f} {unit}"
