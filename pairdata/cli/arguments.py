"""The arguments of the `pairdata` command, and their help texts."""

import argparse
import os
from collections.abc import Callable
from typing import Any, NoReturn

from ..cores import cores

_SPEC = (
    "a dataset or a loader, written as a Python call in quotes, such as \"Sintel('MPI-Sintel')\" or "
    "\"PairLoader(auto_pairs(ImgFolder('photos')), crop=192)\"; or the path of a pack or of a folder of images"
)
_OUTPUT_FOLDER = "a new or empty folder, or the folder of an interrupted run, which is then resumed"
_MODEL_FUNCTION = "a function or torch module that is called on two (3, H, W) RGB tensors with values from 0 to 1"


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
    """Return the parser of the `pairdata` command and all its subcommands."""
    parser = _Parser(
        prog="pairdata",
        description="View, check, score and prepare datasets of image pairs with ground-truth correspondences.",
        epilog="Run `pairdata COMMAND --help` for a command's options. After an error, the exit status is 2. "
        "Set PAIRDATA_DEBUG=1 to see the traceback.",
    )
    commands = parser.add_subparsers(dest="command", required=True)
    _add_viz(commands)
    _add_info(commands)
    _add_check(commands)
    _add_eval(commands)
    _add_predict(commands)
    _add_bench(commands)
    _add_cache(commands)
    _add_pack(commands)
    _add_label(commands)
    return parser


def _add_command(commands: Any, name: str, summary: str, details: str) -> argparse.ArgumentParser:
    """Add a subcommand. The list of commands shows its `summary`, and its own help adds the `details`."""
    description = f"{summary[0].upper()}{summary[1:]}. {details}"
    return commands.add_parser(name, help=summary, description=description)


def _add_spec(command: argparse.ArgumentParser, nargs: str | None = None) -> None:
    command.add_argument("spec", metavar="SPEC", help=_SPEC, nargs=nargs)
    command.add_argument(
        "--import",
        dest="modules",
        action="append",
        default=[],
        metavar="MODULE",
        help="let SPEC use the classes and functions that this module or .py file defines; may be repeated",
    )


def _add_workers(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "-j",
        "--workers",
        type=_at_least(0),
        default=min(cores(), 8),
        help="the number of worker processes, or 0 for none (default: one per core, up to 8)",
    )


def _add_seed(command: argparse.ArgumentParser, purpose: str) -> None:
    command.add_argument("--seed", type=_at_least(0), default=0, help=f"the seed for {purpose} (default: 0)")


def _add_json(command: argparse.ArgumentParser, content: str) -> None:
    command.add_argument(
        "--json",
        nargs="?",
        const="-",
        type=_new_path,
        metavar="FILE",
        help=f"also write {content} as JSON to FILE; without FILE, the JSON goes to stdout and the text to stderr",
    )


def _add_cwd(command: argparse.ArgumentParser) -> None:
    command.add_argument("--cwd", metavar="FOLDER", help="change to this folder first, so relative paths start there")


def _add_worst_pairs_file(command: argparse.ArgumentParser, default: str) -> None:
    command.add_argument(
        "--out", type=_picture_path, help=f"the .html or .png file that shows the worst pairs (default: {default})"
    )


def _add_protocol(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--protocol",
        metavar="NAME",
        help="how the model's images are resized and padded, and what is scored: flow, stereo, matches, pose, or a "
        "benchmark's protocol such as sintel or megadepth-1500 (default: the dataset's own, or else one that fits)",
    )
    command.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="override a field of the protocol, as in pad=32; may be repeated; help(pairdata.Protocol) lists them",
    )


def _add_model_device(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--device",
        help="the device on which the model gets its images, such as cuda (default: that of its parameters, or cpu)",
    )


def _add_viz(commands: Any) -> None:
    viz = _add_command(
        commands,
        "viz",
        "show samples and their ground truth as the network gets them",
        "The result is an interactive web page or a picture. Without SPEC, generated demo images are shown.",
    )
    _add_spec(viz, nargs="?")
    viz.add_argument(
        "-n",
        type=_at_least(1),
        help="the number of pairs to show (default: up to 16; 1 with --index or --pair; 11 draws with --transform)",
    )
    start = viz.add_mutually_exclusive_group()
    start.add_argument(
        "--index", type=int, help="start at the sample with this index (default: spread the samples over the dataset)"
    )
    start.add_argument(
        "--pair",
        type=int,
        help="start at the pair with this index in the report of `pairdata check`, and show the pairs uncropped",
    )
    _add_cwd(viz)
    viz.add_argument("--open", action="store_true", help="open the result in a browser even if --out is given")
    viz.add_argument(
        "--seed", type=_at_least(0), help="the seed for crops and transforms (default: the loader's seed, or 0)"
    )
    viz.add_argument("--epoch", type=_at_least(0), default=0, help="the epoch whose samples are shown (default: 0)")
    viz.add_argument(
        "--out", type=_picture_path, help="the .html or .png file to write (default: write and open pairdata-viz.html)"
    )
    viz.add_argument(
        "--transform",
        help="show random draws of this transform, such as 'RandomTilting(0.5)', instead of pairs; SPEC is then an "
        "image file, and the default output is pairdata-transform.png",
    )


def _add_info(commands: Any) -> None:
    info = _add_command(
        commands,
        "info",
        "summarise a dataset",
        "The summary says what the dataset holds, how its files are read, and what was left out.",
    )
    _add_spec(info)
    _add_json(info, "the summary")


def _add_check(commands: Any) -> None:
    check = _add_command(
        commands,
        "check",
        "find unreadable files and wrong ground truth",
        "Where the ground truth does not align the images, the likely mistake is named, such as negated flow or "
        "inverted poses. The exit status is 1 if any pair has a fault.",
    )
    _add_spec(check)
    _add_workers(check)
    check.add_argument("-n", type=_at_least(1), help="check only this many pairs, chosen at random (default: all)")
    _add_seed(check, "that choice, and for generated pairs")
    _add_json(check, "the report")
    _add_worst_pairs_file(check, "pairdata-check.html")


def _add_eval(commands: Any) -> None:
    score = _add_command(
        commands,
        "eval",
        "score a flow, stereo or matching model as the benchmarks do",
        "The scores are printed with their meanings, and the worst pairs are shown on a web page.",
    )
    _add_spec(score)
    score.add_argument(
        "--model",
        required=True,
        help="the baseline sift or dis; a folder that `pairdata predict` wrote; or MODULE.NAME, "
        f"{_MODEL_FUNCTION} and returns a (2, H, W) flow or two (N, 2) arrays of matches",
    )
    _add_protocol(score)
    which = score.add_mutually_exclusive_group()
    which.add_argument(
        "-n", type=_at_least(1), help="score only this many pairs, spread evenly over the dataset (default: all)"
    )
    which.add_argument("--index", type=int, help="score only the pair with this index")
    _add_cwd(score)
    score.add_argument("--open", action="store_true", help="open the page of the worst pairs in a browser")
    _add_seed(score, "random transforms and for the model")
    score.add_argument(
        "--by", choices=("source", "scene"), help="also print the scores of each source dataset, or of each scene"
    )
    _add_model_device(score)
    _add_json(score, "the result")
    _add_worst_pairs_file(score, "pairdata-eval.html")


def _add_predict(commands: Any) -> None:
    predict = _add_command(
        commands,
        "predict",
        "write a model's flow, disparity or matches to files, such as for a submission",
        "For Sintel, KITTI and Spring, the files have the names and formats that the benchmark expects. The exit "
        "status is 1 if the pairs come from such a test set but do not make a complete submission.",
    )
    _add_spec(predict)
    predict.add_argument(
        "--model",
        required=True,
        help=f"the baseline sift or dis; or MODULE.NAME, {_MODEL_FUNCTION} and returns a (2, H, W) flow or two (N, 2) "
        "arrays of matches",
    )
    predict.add_argument("--out", required=True, metavar="FOLDER", help=_OUTPUT_FOLDER)
    _add_protocol(predict)
    _add_seed(predict, "random transforms and for the model")
    _add_model_device(predict)


def _add_bench(commands: Any) -> None:
    bench = _add_command(
        commands,
        "bench",
        "measure a loader's speed in pairs per second",
        "The time of each stage is printed, with advice on the slowest. A dataset without a loader is timed with "
        "crops of 192 x 192 pixels.",
    )
    _add_spec(bench)
    _add_workers(bench)
    bench.add_argument("-n", type=_at_least(1), default=256, help="time at least this many pairs (default: 256)")
    bench.add_argument("--batch-size", type=_at_least(1), default=16, help="the pairs in each batch (default: 16)")
    bench.add_argument(
        "--device",
        help="finish the batches on this device, as threaded_loader(device=...) does: cpu, cuda or mps (default: the "
        "workers do all the work)",
    )


def _add_cache(commands: Any) -> None:
    cache = _add_command(
        commands,
        "cache",
        "fill a cache of decoded files before training",
        "A loader uses the cache if you pass it cache=FOLDER. The exit status is 1 if any pair cannot be read.",
    )
    _add_spec(cache)
    _add_workers(cache)
    cache.add_argument("folder", metavar="FOLDER", help="the folder of the cache")
    cache.add_argument("--max-gb", type=float, help="the largest size of the cache, in gigabytes (default: no limit)")


def _add_pack(commands: Any) -> None:
    pack = _add_command(
        commands,
        "pack",
        "write a dataset as a few large files that load quickly",
        "Packed(FOLDER) reads the result.",
    )
    _add_spec(pack)
    pack.add_argument("folder", metavar="FOLDER", help=_OUTPUT_FOLDER)
    pack.add_argument(
        "--max-side",
        type=_at_least(16),
        metavar="N",
        help="shrink images whose longer side exceeds N pixels, and store them as JPEG (default: pack losslessly)",
    )
    pack.add_argument(
        "--skip", metavar="REPORT.json", help="leave out the faulty pairs in this report from `pairdata check --json`"
    )
    pack.add_argument(
        "--on-error",
        choices=("raise", "skip"),
        default="raise",
        help="whether an unreadable pair raises an error, or is skipped with a warning (default: raise)",
    )
    _add_seed(pack, "a dataset that generates its pairs")
    pack.add_argument(
        "-j",
        "--workers",
        type=_at_least(0),
        help="the number of worker processes, or 0 for none (default: one per core)",
    )


def _add_label(commands: Any) -> None:
    label = _add_command(
        commands,
        "label",
        "turn videos into pairs whose flow is estimated by a model",
        "The pairs are model-labelled: their flow is not ground truth. PairList('FOLDER/pairs.csv') reads them. The "
        "exit status is 1 if a video cannot be read, or if no pair is kept.",
    )
    label.add_argument(
        "input",
        metavar="INPUT",
        help="a video, a folder of frames, or a folder, zip file or URL that holds videos or folders of frames",
    )
    label.add_argument("folder", metavar="FOLDER", help=_OUTPUT_FOLDER)
    label.add_argument(
        "--model",
        default="dis",
        help=f"dis for OpenCV's DIS flow (the default); or MODULE.NAME, {_MODEL_FUNCTION} and returns a (2, H, W) flow",
    )
    label.add_argument(
        "--gap", type=_at_least(1), default=1, metavar="K", help="pair the frames that are K frames apart (default: 1)"
    )
    label.add_argument("-n", type=_at_least(1), help="stop once FOLDER has this many pairs (default: no limit)")
    label.add_argument(
        "-j",
        "--workers",
        type=_at_least(1),
        help="the number of threads (default: one per core, or fewer if memory is short)",
    )
