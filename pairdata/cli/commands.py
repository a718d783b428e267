"""The `pairdata` command. Each subcommand imports what it needs, so that --help answers at once."""

import contextlib
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from .arguments import make_parser
from .shared import published, users_module

_ADAPTER_BY_FILE = {
    "transforms*.json": "NerfStudio",
    "scene_meta.json": "WAI",
    "cams/*_cam.txt": "MVSNet",
    "intrinsic/intrinsic_color.txt": "ScanNet",
    "points3D.[bt][ix][nt]": "Colmap",
    "cam/*.npz": "NpzFrames",
}


def _built(args: Any) -> Any:
    """Return the loader or the dataset that the command's SPEC describes."""
    from ..specs import build

    return build(args.spec, _imported(args.modules))


def _imported(modules: Sequence[str]) -> dict[str, Any]:
    """Import the user's modules, and return the public names that they define."""
    names = {}
    for name in modules:
        module = users_module(name)
        for key, value in vars(module).items():
            # What the module merely imported, such as os.system, stays out of reach of a spec.
            own = getattr(value, "__module__", None) or ""
            if not key.startswith("_") and own.split(".")[0] in (module.__name__.split(".")[0], "pairdata"):
                names[key] = value
    return names


def _naming_words(args: Any) -> list[str]:
    """Return the command-line arguments that name the same dataset in another command."""
    words = [args.spec]
    for module in args.modules:
        words += ["--import", module]
    return words


def _viz(args: Any) -> int:
    from ..loading.mix import pairs_of
    from ..specs import build_transform
    from ..viz import command

    if args.transform is not None:
        if args.out and not args.out.lower().endswith(".png"):
            raise ValueError(f"--transform draws a picture: --out must end in .png, got {args.out!r}")
        transform = build_transform(args.transform, _imported(args.modules))
        grid = command.draws(transform, args.spec, args.n or 11, args.seed or 0)
        path = command.write(args.out or "pairdata-transform.png", grid, "")
    else:
        args.spec = args.spec or "DemoImages()"
        built = _built(args)
        index, flag = args.index, "--index"
        if args.pair is not None:
            built = pairs_of(built)
            index, flag = args.pair, "--pair"
        keys = command.choose_keys(built, args.n, index, args.epoch)
        pairs = command.collect(built, keys, args.seed, _naming_words(args), flag)
        path = command.write(args.out or "pairdata-viz.html", pairs, args.spec)
    print(path)
    if args.out is None or args.open:
        command.open_if_there_is_a_display(path)
    return 0


def _info(args: Any) -> int:
    from ..datasets.base import summary_of
    from ..loading.base import is_loader

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*See `pairdata info`")  # The summary below repeats this warning.
        built = _built(args)
        output = published(built.summary() if is_loader(built) else summary_of(built), args.json)
    hint = _adapter_hint(args.spec.strip())
    if hint:
        print(hint, file=output)
    return 0


def _adapter_hint(spec: str) -> str:
    """Return advice if a spec is a bare folder, which is read as single images, and yet describes posed scenes."""
    from ..io.storage.folder import Folder
    from ..io.storage.paths import without_credentials

    folder = Folder(spec)
    if folder.kind("") != "folder":
        return ""
    for pattern, adapter in _ADAPTER_BY_FILE.items():
        found = folder.find(pattern, depth=3)
        if found:
            call = f"{adapter}({without_credentials(spec)!r})"
            return f'A bare folder is read as single images. This one has {found[0]!r}: try pairdata info "{call}"'
    return ""


def _check(args: Any) -> int:
    from ..audit.report import check
    from ..loading.mix import pairs_of
    from ..viz import audited, command

    dataset = pairs_of(_built(args))
    report = check(dataset, args.n, seed=args.seed, workers=args.workers)
    output = published(report, args.json)
    pairs = audited.worst_pairs(dataset, report, 8, args.seed, _naming_words(args))
    path = command.write(args.out or "pairdata-check.html", pairs, f"check {args.spec}", str(report))
    print(f"The worst pairs: {path}", file=output)
    return 0 if report.ok else 1


def _eval(args: Any) -> int:
    from .scoring import score

    score(_built(args), args, _naming_words(args))
    return 0


def _predict(args: Any) -> int:
    from .predicting import write_predictions

    return write_predictions(_built(args), args)


def _bench(args: Any) -> int:
    from ..training.recipes import as_loader
    from .bench import report

    print(report(as_loader(_built(args), crop=192), args.n, args.workers, args.batch_size, args.device))
    return 0


def _cache(args: Any) -> int:
    from ..io.cache.disk import Cache
    from ..loading.fill import fill
    from ..loading.mix import pairs_of

    dataset, cache = pairs_of(_built(args)), Cache(args.folder, args.max_gb)
    failures = fill(dataset, cache, args.workers)
    for failure in failures:
        print(failure, file=sys.stderr)
    read = dataset.npairs - len(failures)
    print(f"{read} of {dataset.npairs} pairs read; {cache.folder} holds {cache.size() / 1e9:.3g} GB")
    return 1 if failures else 0


def _pack(args: Any) -> int:
    from ..packing.run import pack

    options = {name: getattr(args, name) for name in ("max_side", "skip", "on_error", "seed", "workers")}
    try:
        packed = pack(_built(args), args.folder, **options)
    except KeyboardInterrupt:
        print("Stopped. Run the same command to resume.", file=sys.stderr)
        raise
    if os.environ.get("RANK", "0") == "0":
        print(packed.summary())
    return 0


def _label(args: Any) -> int:
    from .labelling import label_videos

    return label_videos(args)


_COMMANDS = {
    "viz": _viz,
    "info": _info,
    "check": _check,
    "eval": _eval,
    "predict": _predict,
    "bench": _bench,
    "cache": _cache,
    "pack": _pack,
    "label": _label,
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line. The status is 0 on success, 1 if the data has a fault, and 2 on an error."""
    args = make_parser().parse_args(argv)
    folder = getattr(args, "cwd", None)
    try:
        with contextlib.chdir(folder) if folder else contextlib.nullcontext():
            return _COMMANDS[args.command](args)
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        if os.environ.get("PAIRDATA_DEBUG"):
            raise
        print(f"pairdata {args.command}: error: {_one_line_message(error)}", file=sys.stderr)
        return 2


def _one_line_message(error: Exception) -> str:
    """Return an error's message on one line. An unexpected kind of error also gets its class name."""
    from ..errors import OutageError
    from ..io.storage.paths import without_credentials

    lines = without_credentials(str(error)).strip().splitlines() or [""]
    if lines[0].startswith("Caught "):  # An error from a worker process has its traceback before its message.
        message = lines[-1]
    else:
        message = " ".join([*lines, *getattr(error, "__notes__", ())])
    expected = ValueError | OSError | TypeError | RuntimeError | ImportError | IndexError | OutageError
    if isinstance(error, expected):
        return message
    return f"{type(error).__name__}: {message} (set PAIRDATA_DEBUG=1 for the traceback)"
