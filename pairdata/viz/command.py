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
from tqdm import tqdm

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
from ..truth.views import Views
from .several_views import ShownViews, views_from_plan, views_page, views_sheet
from .sheet import contact_sheet, sheet
from .shown import Shown, fitted, from_plan
from .viewer_page import viewer_page

LONGEST = 640  # An uncropped image is shrunk until no side is longer than this, which keeps the page small.
_DEFAULT_COUNT = 16
_TILES_PER_ROW = 4


def collect(
    built: Any, keys: Sequence[tuple[int, int]], seed: int | None, command: Sequence[str], flag: str = "--index"
) -> list[Any]:
    """Return the samples of a loader or dataset at (epoch, index) keys, ready for the viewer.

    They are `ShownViews` for a multi-view loader, and otherwise `Shown`.

    Each sample gets a shell command that shows it again. In that command, the words of `command` name the loader or
    dataset to `pairdata viz`, and `flag` is the option that takes the index. With no `seed`, the loader's is used.
    """
    loader: Loader = as_loader(built)
    if seed is None:
        seed = loader.seed or 0
    if seed != loader.seed:
        loader = loader.with_seed(seed)

    pairs = []
    # The bar appears only on a terminal, and only once the wait is noticeable.
    for epoch, index in tqdm(keys, "drawing", unit="pair", leave=False, delay=2, disable=None):
        pair = _shown(loader, epoch, checked_index(index, len(loader)))
        pair.command = viz_command([*command, flag, str(index)], epoch, seed)
        pairs.append(pair)
    return pairs


def viz_command(words: Sequence[str], epoch: int, seed: int) -> str:
    """Return a `pairdata viz` command for a shell."""
    arguments = [*words, "--seed", str(seed)]
    if epoch:
        arguments += ["--epoch", str(epoch)]
    return shell_command(["viz", *arguments])


def shell_command(words: Sequence[str]) -> str:
    """Return `pairdata` with these arguments, as a command for a shell.

    The command works from any folder. It writes a page of its own, whose name is a hash of the command's arguments.
    """
    arguments = [without_credentials(word) for word in words]
    checksum = zlib.crc32(ascii(arguments).encode())
    arguments += ["--cwd", os.getcwd(), "--out", f"pairdata-pair-{checksum:08x}.html", "--open"]
    return " ".join(_quoted(word) for word in ["pairdata", *arguments])


def _shown(loader: Loader, epoch: int, index: int) -> Shown | ShownViews:
    """Return one sample for the viewer, under the loader's policy for bad files."""

    def show(attempt: Attempt) -> Shown | ShownViews:
        make_plan = stage(loader, "plan")
        plan = make_plan(loader, attempt)
        if isinstance(plan.views, Views):
            return views_from_plan(plan, plan.views)
        # A crop is shown exactly as the network gets it, whereas whole images may be shrunk.
        is_cropped = plan.overlap is not None
        return from_plan(plan, None if is_cropped else LONGEST)

    return with_retries(loader.first_attempt(epoch, index), show)


def _quoted(word: str) -> str:
    """Quote a word for a shell.

    Specs are full of single quotes, which are unreadable once escaped, so double quotes are used where that is safe.
    """
    is_safe_in_double_quotes = set(word).isdisjoint('"$`\\!')
    if "'" in word and is_safe_in_double_quotes:
        return f'"{word}"'
    return shlex.quote(word)


def choose_keys(built: Any, count: int | None, index: int | None, epoch: int) -> list[tuple[int, int]]:
    """Return `count` (epoch, index) keys, either from `index` onwards or spread over the whole dataset.

    Past the end of a short dataset, the keys go on into later epochs, whose jitter differs.
    """
    length = len(as_loader(built))
    if not length:
        raise ValueError(f"{built} has no pairs")

    def consecutive_keys(first: int, count: int) -> list[tuple[int, int]]:
        return [(epoch + position // length, position % length) for position in range(first, first + count)]

    if index is not None:
        return consecutive_keys(checked_index(index, length), count or 1)
    if not count:
        count = min(_DEFAULT_COUNT, length) if hasattr(built, "get_pair") else _DEFAULT_COUNT
    if count > length:
        return consecutive_keys(0, count)
    return [(epoch, step * length // count) for step in range(count)]


def draws(spec: Any, image: str | None, count: int, seed: int) -> Image.Image:
    """Return a grid that shows an image and `count` random draws of a transform. The default image is a demo."""
    transform = instanciate_transformation(spec)
    if image is None:
        original = View.of(np.asarray(DemoImages(1).get_image(0)))
    else:
        original = ImageFile(image, ImageOptions(exif=True)).view()
    views = {"input": original}
    for draw in range(count):
        views[f"draw {draw + 1}"] = transform.apply(original, np.random.default_rng([seed, draw]))

    tiles = []
    for name, view in views.items():
        width, height = view.size
        tiles.append((f"{name}, {width} x {height}", render(fitted(view, LONGEST))))
    rows = []
    for start in range(0, len(tiles), _TILES_PER_ROW):
        title = repr(transform) if start == 0 else ""
        rows.append((title, tiles[start : start + _TILES_PER_ROW]))
    return sheet(rows)


def write(path: str, content: Image.Image | Sequence[Any], heading: str, report: str = "") -> Path:
    """Write a picture, or the samples from `collect`, and return the absolute path.

    Samples become a contact sheet if the path ends in .png, and otherwise an interactive page.
    """
    if isinstance(content, Image.Image):
        return save(path, content)
    if content and isinstance(content[0], ShownViews):
        return save(
            path, views_sheet(content) if is_picture(path) else views_page(content, without_credentials(heading))
        )
    if is_picture(path):
        return save(path, contact_sheet(content))
    return save(path, viewer_page(content, without_credentials(heading), report))


def is_picture(path: str) -> bool:
    return path.lower().endswith(".png")


def save(path: str, content: Image.Image | str) -> Path:
    """Write a picture or the HTML of a page, and return the absolute path."""
    with replacing(path) as file:
        if isinstance(content, str):
            file.write(content.encode())
        else:
            content.save(file, "png")
    return Path(path).resolve()


def open_if_there_is_a_display(path: Path) -> None:
    """Open a file in the browser, unless the user has no screen on this machine."""
    has_desktop = sys.platform in ("darwin", "win32") and "SSH_CONNECTION" not in os.environ
    if has_desktop or os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"):
        webbrowser.open(path.as_uri())
