"""What `pairdata viz` does: pick pairs, and write them as a page or a picture."""

import os
import shlex
import sys
import webbrowser
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ..datasets.base import checked_index
from ..datasets.synthetic.demo import DemoImages
from ..io.images.file import ImageFile, ImageOptions
from ..io.storage.paths import replacing, without_credentials
from ..loading.base import Loader, stage
from ..loading.recovery import Attempt, with_retries
from ..training.recipes import as_loader
from ..transforms.chain import instanciate_transformation
from ..transforms.rendering.render import render
from ..transforms.rendering.view import View
from .page import Curve, page
from .sheet import contact_sheet, sheet
from .shown import Shown, fitted, from_plan

LONGEST = 640  # Of an uncropped image, which keeps the page small.


def collect(
    built: Any, keys: Sequence[tuple[int, int]], seed: int | None, command: Sequence[str], flag: str = "--index"
) -> list[Shown]:
    """The samples at (epoch, index) keys of a loader or dataset. `command` and `flag` name it and an index to `viz`."""
    loader: Loader = as_loader(built)
    seed = loader.seed or 0 if seed is None else seed
    loader = loader if seed == loader.seed else loader.with_seed(seed)

    pairs = [_shown(loader, epoch, checked_index(index, len(loader))) for epoch, index in keys]
    for pair, (epoch, index) in zip(pairs, keys, strict=True):
        pair.command = viz_command([*command, flag, str(index)], epoch, seed)
    return pairs


def viz_command(words: Sequence[str], epoch: int, seed: int) -> str:
    """It works from any folder, and writes a page of its own: the name differs with all that the command says."""
    words = [*map(without_credentials, words), "--seed", str(seed), *(["--epoch", str(epoch)] if epoch else [])]
    out = f"pairdata-pair-{zlib.crc32(ascii(words).encode()):08x}.html"
    return " ".join(map(_quoted, ["pairdata", "viz", *words, "--cwd", os.getcwd(), "--out", out, "--open"]))


def _shown(loader: Loader, epoch: int, index: int) -> Shown:
    def show(attempt: Attempt) -> Shown:
        plan = stage(loader, "plan")(loader, attempt)
        # A crop is shown as the network gets it. Whole images are for looking at.
        return from_plan(plan, LONGEST if plan.overlap is None else None)

    return with_retries(loader.first_attempt(epoch, index), show)


def _quoted(word: str) -> str:
    """For a shell. Specs are full of single quotes, which are unreadable once escaped."""
    return f'"{word}"' if "'" in word and not set(word) & set('"$`\\!') else shlex.quote(word)


def choose_keys(built: Any, count: int | None, index: int | None, epoch: int) -> list[tuple[int, int]]:
    """From `index` on, or else spread over the dataset. A short one with jitter goes on into later epochs."""
    length = len(as_loader(built))
    if not length:
        raise ValueError(f"{built} has no pairs")
    if index is not None:
        first = checked_index(index, length)
        return [(epoch + k // length, k % length) for k in range(first, first + (count or 1))]
    count = count or (min(16, length) if hasattr(built, "get_pair") else 16)
    if count <= length:
        return [(epoch, k * length // count) for k in range(count)]
    return [(epoch + k // length, k % length) for k in range(count)]


def draws(spec: Any, image: str | None, count: int, seed: int) -> Image.Image:
    """A grid of an image and `count` draws of a transform."""
    transform = instanciate_transformation(spec)
    view = (
        View.of(np.asarray(DemoImages(1).get_image(0)))
        if image is None
        else ImageFile(image, ImageOptions(exif=True)).view()
    )
    views = [view, *(transform.apply(view, np.random.default_rng([seed, k])) for k in range(count))]
    tiles = [
        (f"{'draw ' + str(k) if k else 'input'}, {v.size[0]} x {v.size[1]}", render(fitted(v, LONGEST)))
        for k, v in enumerate(views)
    ]
    return sheet([("" if start else repr(transform), tiles[start : start + 4]) for start in range(0, len(tiles), 4)])


def write(
    path: str, content: Image.Image | Sequence[Shown], heading: str, report: str = "", curve: Curve | None = None
) -> Path:
    """Write a picture, or pairs as a page or a contact sheet as the extension says."""
    with replacing(path) as file:
        if isinstance(content, Image.Image) or path.lower().endswith(".png"):
            (content if isinstance(content, Image.Image) else contact_sheet(content)).save(file, "png")
        else:
            file.write(page(content, without_credentials(heading), report, curve).encode())
    return Path(path).resolve()


def open_if_there_is_a_display(path: Path) -> None:
    has_desktop = sys.platform in ("darwin", "win32") and "SSH_CONNECTION" not in os.environ
    if has_desktop or os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"):
        webbrowser.open(path.as_uri())
