"""What the `pairdata` command takes."""

import argparse
import os
from collections.abc import Callable
from typing import Any, NoReturn

from ..cores import cores

_SPEC = "a loader or a dataset, as in \"PairLoader(auto_pairs(ImgFolder('photos')), crop=192)\", or a folder of images"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        from ..io.storage.paths import without_credentials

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


def make_parser() -> argparse.ArgumentParser:
    description = "Look at, check, score, predict, time, cache, pack and label image pairs."
    parser = _Parser(prog="pairdata", description=description)
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, summary: str, parallel: bool = True, **spec: Any) -> Any:
        sub = commands.add_parser(name, help=summary, description=summary)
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
            sub.add_argument("-j", "--workers", type=_at_least(0), default=min(cores(), 8), help="default: %(default)s")
        return sub

    viz = command("viz", "show what the network sees, as a page or a picture", parallel=False, nargs="?")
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

    info = command("info", "say what a dataset holds, how it is read, and what is left out", parallel=False)
    info.add_argument("--json", nargs="?", const="-", type=_new_path, metavar="FILE", help="by default on stdout")

    check = command("check", "find unreadable files and wrong ground truth; the status is 1 on a fault")
    check.add_argument("-n", type=_at_least(1), help="check a random sample of this many pairs (default: all)")
    check.add_argument("--seed", type=_at_least(0), default=0)
    check.add_argument(
        "--json", nargs="?", const="-", type=_new_path, metavar="FILE", help="report as JSON, by default on stdout"
    )
    check.add_argument(
        "--out", type=_picture_path, help="where the worst pairs are shown (default: pairdata-check.html)"
    )

    score = command("eval", "score a model on the pairs, as the benchmarks do", parallel=False)
    score.add_argument("--model", required=True, help="sift, dis, module.function, or a folder that `predict` wrote")
    score.add_argument("--protocol", metavar="NAME", help="default: the dataset's own, or a general one that fits")
    score.add_argument("--set", action="append", default=[], metavar="NAME=VALUE", help="vary the protocol")
    which = score.add_mutually_exclusive_group()
    which.add_argument("-n", type=_at_least(1), help="score this many pairs, spread over the dataset (default: all)")
    which.add_argument("--index", type=int, help="score only this pair")
    score.add_argument("--cwd", metavar="FOLDER", help="run in this folder")
    score.add_argument("--open", action="store_true", help="open the page of the worst pairs")
    score.add_argument("--seed", type=_at_least(0), default=0)
    score.add_argument("--by", choices=("source", "scene"), help="also print the scores of each")
    score.add_argument("--device", help="where the model gets its images (default: with its parameters, or cpu)")
    score.add_argument("--json", nargs="?", const="-", type=_new_path, metavar="FILE", help="by default on stdout")
    score.add_argument(
        "--out", type=_picture_path, help="where the worst pairs are shown (default: pairdata-eval.html)"
    )

    summary = "write a model's flow, disparity or matches; the status is 1 if a test set gives no whole submission"
    predict = command("predict", summary, parallel=False)
    predict.add_argument("--model", required=True, help="sift, dis, or module.function")
    predict.add_argument("--out", required=True, metavar="FOLDER", help="a new folder, or that of a run to go on with")
    predict.add_argument("--protocol", metavar="NAME", help="how the model gets its images (default: as for eval)")
    predict.add_argument("--set", action="append", default=[], metavar="NAME=VALUE", help="vary the protocol")
    predict.add_argument("--seed", type=_at_least(0), default=0)
    predict.add_argument("--device", help="where the model gets its images (default: with its parameters, or cpu)")

    bench = command("bench", "measure pairs per second, and where the time goes")
    bench.add_argument("-n", type=_at_least(1), default=256, help="pairs to time (default: %(default)s)")
    bench.add_argument("--batch-size", type=_at_least(1), default=16, help="default: %(default)s")
    bench.add_argument("--device", help="finish batches there: cpu, cuda or mps (default: in the workers)")

    cache = command("cache", "fill a cache of decoded files ahead of training; the status is 1 on a bad file")
    cache.add_argument("folder", metavar="FOLDER")
    cache.add_argument("--max-gb", type=float, help="default: no limit")

    pack = command("pack", "write a dataset as a few large files that load quickly", parallel=False)
    pack.add_argument("folder", metavar="FOLDER", help="a new folder, or that of a run to go on with")
    pack.add_argument("--max-side", type=_at_least(16), metavar="N", help="shrink larger images (default: lossless)")
    pack.add_argument("--skip", metavar="REPORT.json", help="leave out the faulty pairs of `pairdata check --json`")
    pack.add_argument(
        "--on-error", choices=("raise", "skip"), default="raise", help="for an unreadable pair (default: raise)"
    )
    pack.add_argument("--seed", type=_at_least(0), default=0, help="for a dataset that generates its pairs")
    pack.add_argument("-j", "--workers", type=_at_least(0), help="default: one for each core")

    summary = "turn videos into model-labelled pairs; the status is 1 on a bad file, or if there is no pair"
    label = commands.add_parser("label", help=summary, description=summary)
    label.add_argument(
        "input", metavar="INPUT", help="a video, a folder of frames, or a folder, zip file or URL of those"
    )
    label.add_argument("folder", metavar="FOLDER", help="a new folder, or that of a run to go on with")
    label.add_argument("--model", default="dis", help="dis (the default), or a module.function that returns flow")
    label.add_argument("--gap", type=_at_least(1), default=1, metavar="K", help="pair frames K apart (default: 1)")
    label.add_argument("-n", type=_at_least(1), help="stop once FOLDER has this many pairs (default: no limit)")
    label.add_argument("-j", "--workers", type=_at_least(1), help="default: one for each core, as far as memory allows")
    return parser
