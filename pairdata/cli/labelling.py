"""`pairdata label`."""

import os
import sys
from typing import Any

from ..io.storage.paths import without_credentials
from ..labelling.pairs import Outcome
from ..labelling.run import label
from ..labelling.steps import FlowModel
from .models import named_model


def label_videos(args: Any) -> int:
    """Label the videos, say how many pairs were kept and left out, and return the command's exit status."""
    model = FlowModel(named_model(args.model), os.path.basename(args.model))
    try:
        output = label(args.input, args.folder, model, args.gap, args.n, args.workers)
    except KeyboardInterrupt:
        print("Stopped. Run the same command to resume.", file=sys.stderr)
        raise
    counts, problems = output.counts(), output.problems()
    for problem in problems:
        print(problem, file=sys.stderr)
    if output.kept:
        noun = "pair" if output.kept == 1 else "pairs"
        print(f"{output.table}: {output.kept} {noun}, model-labelled by {model.name}")
    else:
        cause = "" if counts or problems else f": a clip needs at least {args.gap + 1} frames for --gap {args.gap}"
        print(f"{without_credentials(args.input)} gave no pairs{cause}")
    print(
        f"Left out: {counts[Outcome.CUT] + counts[Outcome.AFTER_CUT]} across a cut, "
        f"{counts[Outcome.STILL]} with no motion, {counts[Outcome.FEW]} with too few labels"
    )
    return 1 if problems or not output.kept else 0
