"""`pairdata eval`."""

import ast
import os
from collections.abc import Sequence
from typing import Any

from ..evaluation.models import BUILT_IN
from ..evaluation.run import Run, evaluate
from ..io.text.lines import counted, printable
from ..seeding import rank_and_world
from ..viz import command, scored
from .shared import published, users_module

_WORST = 8


def model_or_folder(name: str) -> Any:
    """Return the name if it is that of a folder, which `evaluate` then reads, and otherwise the model that it names."""
    if name in BUILT_IN:
        return BUILT_IN[name]
    if os.path.isdir(name):
        return name
    if "." not in name and ":" not in name:
        raise ValueError(
            f"--model must be {', '.join(BUILT_IN)}, module.function or a folder, but {name!r} is no folder"
        )
    return named_model(name)


def named_model(name: str) -> Any:
    """'sift', 'dis', or module.function; the module may be in the current folder."""
    if name in BUILT_IN:
        return BUILT_IN[name]
    module, _, function = name.replace(":", ".").rpartition(".")
    if not module:
        raise ValueError(f"--model must be {', '.join(BUILT_IN)} or module.function, got {name!r}")
    if not callable(model := getattr(users_module(module), function, None)):
        raise ValueError(f"--model: the module {module} has no function {function!r}")
    return model


def _changes(settings: Sequence[str]) -> dict[str, Any]:
    changes = {}
    for setting in settings:
        name, equals, text = setting.partition("=")
        if not equals:
            raise ValueError(f"--set takes NAME=VALUE, such as estimator=poselib; got {setting!r}")
        try:
            changes[name] = ast.literal_eval(text)
        except (ValueError, SyntaxError):  # A word, or a size such as 640x480.
            changes[name] = text
    return changes


def score(built: Any, args: Any, words: Sequence[str]) -> None:
    """`words` name the dataset to `pairdata viz`."""
    model, options = model_or_folder(args.model), {"n": args.n, "device": args.device, "seed": args.seed}
    result = evaluate(built, model, args.protocol, progress=True, **options, **_changes(args.set))
    if rank_and_world()[0]:
        return
    said, run = published(result, args.json), Run(built, model, args.device, args.seed)
    if args.by:
        for name, part in result.by(args.by).items():
            scores = "  ".join(f"{score} {value:.4g}" for score, value in part.items())
            print(printable(f"{name} ({counted(len(part.rows), 'pair')}): {scores}"), file=said)
    pairs = scored.worst_pairs(run, result, _WORST)
    for pair in pairs:
        pair.command = command.viz_command([*words, "--index", str(pair.index)], 0, run.loader.seed or 0)
    path = command.write(
        args.out or "pairdata-eval.html", pairs, f"eval {args.spec}", str(result), scored.curve_of(result)
    )
    print(f"The worst pairs: {path}", file=said)
