"""`pairdata eval`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..datasets.base import checked_index
from ..evaluation.result import Result
from ..evaluation.run import Run, evaluate, score_pairs
from ..evaluation.table import score_text
from ..io.storage.paths import without_credentials
from ..io.text.lines import counted, printable
from ..seeding import rank_and_world
from ..viz import command
from ..viz.scored import worst_pairs
from ..viz.scores_page import scores_page
from ..viz.scores_sheet import scores_sheet
from .models import model_or_folder, protocol_changes
from .shared import published

_WORST = 8


def score(built: Any, args: Any, words: Sequence[str]) -> None:
    """Score the model, print the result, and write the page. `words` name the dataset on the command line."""
    model = model_or_folder(args.model)
    run = Run(built, model, args.device, args.seed)
    changes = protocol_changes(args.set)
    if args.index is None:
        options = {"n": args.n, "device": args.device, "seed": args.seed}
        result = evaluate(built, model, args.protocol, progress=True, **options, **changes)
    else:
        indices = [checked_index(args.index, len(run.loader))]
        result = score_pairs(run, indices, args.protocol, changes, distributed=False, progress=False)
    rank, _ = rank_and_world()
    if rank > 0:
        return

    output = published(result, args.json)
    if args.by:
        for name, part in result.by(args.by).items():
            scores = "  ".join(f"{score} {score_text(value)}" for score, value in part.items())
            print(printable(f"{name} ({counted(len(part.rows), 'pair')}): {scores}"), file=output)
    path = _write_worst_pairs(run, result, args, words)
    print(f"The worst pairs: {path}", file=output)
    if args.open:
        command.open_if_there_is_a_display(path)


def _write_worst_pairs(run: Run, result: Result, args: Any, words: Sequence[str]) -> Path:
    """Write the page or the picture of the worst pairs, and return its path."""
    pairs = worst_pairs(run, result, _WORST)
    path = args.out or "pairdata-eval.html"
    if command.is_picture(path):
        return command.save(path, scores_sheet(pairs))

    # The protocol is named, since one pair on its own might get another protocol by default.
    options = ["--model", args.model, "--protocol", result.protocol.name, "--seed", str(args.seed)]
    for setting in args.set:
        options += ["--set", setting]
    if args.device:
        options += ["--device", args.device]
    for pair in pairs:
        one_pair = [*words, "--index", str(pair.index)]
        pair.command = command.shell_command(["eval", *one_pair, *options])
        pair.viewer_command = command.viz_command(one_pair, 0, run.loader.seed or 0)
    page = scores_page(result, pairs, without_credentials(args.model), without_credentials(args.spec))
    return command.save(path, page)
