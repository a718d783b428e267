"""The `pairdata` command. Each subcommand imports what it needs, so that --help answers at once."""

import argparse
import contextlib
import importlib
import os
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NoReturn

_SPEC = "a loader or a dataset, as in \"PairLoader(auto_pairs(ImgFolder('photos')), crop=192)\", or a folder of images"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        from ..io.paths import without_credentials

        self.exit(2, f"{self.prog}: error: {without_credentials(message)} (see --help)\n")


def _at_least(low: int) -> Callable[[str], int]:
    def number(text: str) -> int:
        if int(text) < low:
            raise argparse.ArgumentTypeError(f"must be at least {low}, got {text}")
        return int(text)

    return number


def _picture_path(text: str) -> str:
    if not text.lower().endswith((".html", ".png")):
        raise argparse.ArgumentTypeError(f"{text!r} must end in .html or .png")
    return _new_path(text)


def _new_path(text: str) -> str:
    if not os.path.isdir(os.path.dirname(text) or "."):
        raise argparse.ArgumentTypeError(f"there is no folder {os.path.dirname(text)!r}")
    return text


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="pairdata", description="Look at, check, score, time, cache and label image pairs.")
    commands = parser.add_subparsers(dest="command", required=True)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1

    def command(run: Callable[[Any], int], name: str, summary: str, parallel: bool = True, **spec: Any) -> Any:
        sub = commands.add_parser(name, help=summary, description=summary)
        sub.set_defaults(run=run)
        sub.add_argument("spec", metavar="SPEC", help=_SPEC, **spec)
        sub.add_argument(
            "--import",
            dest="modules",
            action="append",
            default=[],
            metavar="MODULE",
            help="let SPEC use the classes and functions of a module or .py file",
        )
        if parallel:
            sub.add_argument("-j", "--workers", type=_at_least(0), default=min(cores, 8), help="default: %(default)s")
        return sub

    viz = command(_viz, "viz", "show what the network sees, as a page or a picture", parallel=False, nargs="?")
    viz.add_argument("-n", type=_at_least(1), help="pairs or draws to show (default: 16 pairs, or 1 with --index)")
    start = viz.add_mutually_exclusive_group()
    start.add_argument("--index", type=int, help="start at this pair (default: spread over the dataset)")
    start.add_argument("--pair", type=int, help="start at this pair as `check` counts them: whole, and not mixed")
    viz.add_argument("--cwd", metavar="FOLDER", help="run in this folder")
    viz.add_argument("--open", action="store_true", help="open the result also with --out")
    viz.add_argument("--seed", type=_at_least(0), help="default: the loader's, or 0")
    viz.add_argument("--epoch", type=_at_least(0), default=0)
    viz.add_argument("--out", type=_picture_path, help="a .html or .png file (default: pairdata-viz.html, and open it)")
    viz.add_argument("--transform", help="show draws of this transform instead; SPEC is then an image file")

    check = command(_check, "check", "find unreadable files and wrong ground truth; the status is 1 on a fault")
    check.add_argument("-n", type=_at_least(1), help="check a random sample of this many pairs (default: all)")
    check.add_argument("--seed", type=_at_least(0), default=0)
    check.add_argument("--json", nargs="?", const="-", metavar="FILE", help="report as JSON, by default on stdout")
    check.add_argument(
        "--out", type=_picture_path, help="where the worst pairs are shown (default: pairdata-check.html)"
    )

    score = command(_eval, "eval", "score a model on the pairs, as the benchmarks do", parallel=False)
    score.add_argument("--model", required=True, help="sift, dis, or module.function")
    score.add_argument("--protocol", metavar="NAME", help="default: the dataset's own, or a general one that fits")
    score.add_argument("--set", action="append", default=[], metavar="NAME=VALUE", help="vary the protocol")
    score.add_argument("-n", type=_at_least(1), help="score this many pairs, spread over the dataset (default: all)")
    score.add_argument("--seed", type=_at_least(0), default=0)
    score.add_argument("--device", help="where the model gets its images (default: with its parameters, or cpu)")
    score.add_argument("--json", nargs="?", const="-", type=_new_path, metavar="FILE", help="by default on stdout")
    score.add_argument(
        "--out", type=_picture_path, help="where the worst pairs are shown (default: pairdata-eval.html)"
    )

    bench = command(_bench, "bench", "measure pairs per second, and where the time goes")
    bench.add_argument("-n", type=_at_least(1), default=256, help="pairs to time (default: %(default)s)")
    bench.add_argument("--batch-size", type=_at_least(1), default=16, help="default: %(default)s")
    bench.add_argument("--device", help="finish batches there: cpu, cuda or mps (default: in the workers)")

    cache = command(_cache, "cache", "fill a cache of decoded files ahead of training; the status is 1 on a bad file")
    cache.add_argument("folder", metavar="FOLDER")
    cache.add_argument("--max-gb", type=float, help="default: no limit")

    summary = "turn videos into model-labelled pairs; the status is 1 on a bad file, or if there is no pair"
    label = commands.add_parser("label", help=summary, description=summary)
    label.set_defaults(run=_label)
    label.add_argument("input", metavar="INPUT", help="a video, a folder of frames, or a folder of those")
    label.add_argument("folder", metavar="FOLDER", help="a new folder, or that of a run to go on with")
    label.add_argument("--model", default="dis", help="dis (the default), or a module.function that returns flow")
    label.add_argument("--gap", type=_at_least(1), default=1, metavar="K", help="pair frames K apart (default: 1)")
    label.add_argument("-n", type=_at_least(1), help="stop once FOLDER has this many pairs (default: no limit)")
    label.add_argument("-j", "--workers", type=_at_least(1), default=cores, help="default: %(default)s")
    return parser


def _built(args: Any) -> Any:
    from .specs import build

    return build(args.spec, _imported(args.modules))


def _imported(modules: Sequence[str]) -> dict[str, Any]:
    """The public names that the user's modules define."""
    names = {}
    for name in modules:
        folder, module = os.path.split(name.removesuffix(".py")) if name.endswith(".py") else ("", name)
        sys.path.insert(0, os.path.abspath(folder))
        for key, value in vars(importlib.import_module(module)).items():
            # What the module merely imported, such as os.system, stays out of reach of a spec.
            own = getattr(value, "__module__", None) or ""
            if not key.startswith("_") and own.split(".")[0] in (module.split(".")[0], "pairdata"):
                names[key] = value
    return names


def _naming_words(args: Any) -> list[str]:
    return [args.spec, *(word for module in args.modules for word in ("--import", module))]


def _viz(args: Any) -> int:
    from ..loading.mix import pairs_of
    from ..viz import command
    from .specs import build_transform

    if args.transform is not None:
        if args.out and not args.out.lower().endswith(".png"):
            raise ValueError(f"--transform draws a picture: --out must end in .png, got {args.out!r}")
        transform = build_transform(args.transform, _imported(args.modules))
        grid = command.draws(transform, args.spec, args.n or 11, args.seed or 0)
        path = command.write(args.out or "pairdata-transform.png", grid, "")
    else:
        args.spec = args.spec or "DemoImages()"
        built = _built(args)
        built, index, flag = (
            (built, args.index, "--index") if args.pair is None else (pairs_of(built), args.pair, "--pair")
        )
        keys = command.choose_keys(built, args.n, index, args.epoch)
        pairs = command.collect(built, keys, args.seed, _naming_words(args), flag)
        path = command.write(args.out or "pairdata-viz.html", pairs, args.spec)
    print(path)
    if args.out is None or args.open:
        command.open_if_there_is_a_display(path)
    return 0


def _check(args: Any) -> int:
    from ..audit.report import check
    from ..io.writing import replacing
    from ..loading.mix import pairs_of
    from ..viz import audited, command

    dataset = pairs_of(_built(args))
    report = check(dataset, args.n, seed=args.seed, workers=args.workers)
    say = partial(print, file=sys.stderr if args.json == "-" else sys.stdout)
    say(report)
    if args.json == "-":
        print(report.to_json())
    elif args.json:
        with replacing(args.json) as file:
            file.write(report.to_json().encode())
    pairs = audited.worst_pairs(dataset, report, 8, args.seed, _naming_words(args))
    path = command.write(args.out or "pairdata-check.html", pairs, f"check {args.spec}", str(report))
    say(f"The worst pairs: {path}")
    return 0 if report.ok else 1


def _eval(args: Any) -> int:
    from .scoring import score

    score(_built(args), args, _naming_words(args))
    return 0


def _bench(args: Any) -> int:
    from ..training.recipes import as_loader
    from .bench import report

    print(report(as_loader(_built(args), crop=192), args.n, args.workers, args.batch_size, args.device))
    return 0


def _cache(args: Any) -> int:
    from ..io.cache.store import Cache
    from ..loading.fill import fill
    from ..loading.mix import pairs_of

    dataset, cache = pairs_of(_built(args)), Cache(args.folder, args.max_gb)
    failures = fill(dataset, cache, args.workers)
    for failure in failures:
        print(failure, file=sys.stderr)
    read = dataset.npairs - len(failures)
    print(f"{read} of {dataset.npairs} pairs read; {cache.folder} holds {cache.size() / 1e9:.3g} GB")
    return 1 if failures else 0


def _label(args: Any) -> int:
    from .labelling import label_videos

    return label_videos(args)


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line. The status is 0 on success, 1 if the data has a fault, and 2 on an error."""
    args = _parser().parse_args(argv)
    try:
        with contextlib.chdir(args.cwd) if getattr(args, "cwd", None) else contextlib.nullcontext():
            return args.run(args)
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        if os.environ.get("PAIRDATA_DEBUG"):
            raise
        from ..errors import OutageError
        from ..io.paths import without_credentials

        lines = without_credentials(str(error)).strip().splitlines() or [""]
        # An error from a worker process carries its traceback, and ends with the message.
        message = lines[-1] if lines[0].startswith("Caught ") else " ".join([*lines, *getattr(error, "__notes__", ())])
        explained = ValueError | OSError | TypeError | RuntimeError | ImportError | IndexError | OutageError
        if not isinstance(error, explained):
            message = f"{type(error).__name__}: {message} (set PAIRDATA_DEBUG=1 for the traceback)"
        print(f"pairdata {args.command}: error: {message}", file=sys.stderr)
        return 2
