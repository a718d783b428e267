"""`pairdata label`."""

import os
import sys
from typing import Any

from ..labelling.pairs import Outcome
from ..labelling.run import label
from ..labelling.steps import FlowModel
from .scoring import named_model


def label_videos(args: Any) -> int:
    model = FlowModel(named_model(args.model), os.path.basename(args.model))
    output = label(args.input, args.folder, model, args.gap, args.n, args.workers)
    counts, problems = output.counts(), output.problems()
    for problem in problems:
        print(problem, file=sys.stderr)
    if output.kept:
        print(f"{output.table}: {output.kept} pair{'s' * (output.kept > 1)}, model-labelled by {model.name}")
    else:
        print(f"{args.input} gave no pairs")
    print(
        f"Left out: {counts[Outcome.CUT] + counts[Outcome.AFTER_CUT]} across a cut, "
        f"{counts[Outcome.STILL]} with no motion, {counts[Outcome.FEW]} with too few labels"
    )
    return 1 if problems or not output.kept else 0
