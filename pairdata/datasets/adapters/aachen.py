"""Aachen Day-Night, in the layout of R2D2's release."""

import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from ...extend import (
    IMAGE_ENDINGS,
    DataError,
    Folder,
    IntensityRange,
    ListedImages,
    ListedPairs,
    StrPath,
    absolute,
    read_flow,
)


class AachenImages(ListedImages):
    """The images under `root/images_upright` that have a folder named in `select` on their path.

    With `lazy`, the disk is read at first use.
    """

    img_dir = "images_upright"

    def __init__(
        self,
        select: str = "db day night",
        root: StrPath = "data/aachen",
        *,
        exif: bool = False,
        levels: IntensityRange = None,
        lazy: bool = False,
    ) -> None:
        self._select = select.split()
        self.layout = f"Aachen's images, in db/ and query/, with some in a folder named {' or '.join(self._select)}"
        super().__init__(root, exif=exif, levels=levels, lazy=lazy)

    def list_images(self, folder: Folder) -> list[str]:
        return [name for name in folder.files("", IMAGE_ENDINGS, True) if set(name.split("/")[:-1]) & {*self._select}]


class AachenImages_DB(AachenImages):
    """Aachen's database images, `root/images_upright/db`."""

    def __init__(
        self, root: StrPath = "data/aachen", *, exif: bool = False, levels: IntensityRange = None, lazy: bool = False
    ) -> None:
        super().__init__("db", root, exif=exif, levels=levels, lazy=lazy)


class _Database:
    """The database images beside a folder of pairs, by their tags."""

    def __init__(self, folder: Folder) -> None:
        self._folder, self._images = folder, AachenImages_DB(os.path.dirname(absolute(folder.root)))
        self._by_tag = {os.path.splitext(os.path.basename(name))[0]: name for name in self._images.imgs}
        # Between real paths, because '..' after a linked folder would lead elsewhere.
        images = os.path.join(os.path.realpath(self._images.root), self._images.img_dir)
        self._from_folder = os.path.relpath(images, os.path.realpath(folder.root))

    def name_of(self, tag: str, wanted_by: str) -> str:
        if tag not in self._by_tag:
            raise DataError(
                f"{self._folder.path(wanted_by)}: there is no image {tag!r} in {self._images.root}/images_upright/db"
            )
        return f"{self._from_folder}/{self._by_tag[tag]}"


class AachenPairs_StyleTransferDayNight(ListedPairs):
    """Database images, found beside `root`, paired with their aligned night-time renderings in it."""

    layout = "files named <tag>.jpg.st_<suffix>"

    def __init__(
        self,
        root: StrPath = "data/aachen/style_transfer",
        *,
        exif: bool = False,
        levels: IntensityRange = None,
        lazy: bool = False,
    ) -> None:
        self.is_lazy = lazy
        super().__init__(root, exif=exif, levels=levels)

    def list_pairs(self, folder: Folder) -> Iterator[dict[str, Any]]:
        names = [name for name in folder.files() if ".jpg.st_" in name]
        if names:
            database = _Database(folder)
            yield from ({"img1": database.name_of(name.partition(".jpg.st_")[0], name), "img2": name} for name in names)


def _read_flow(path: str) -> np.ndarray:
    """A flow PNG, or the .flo stream that may stand in for it."""
    try:
        return read_flow(path, "aachen")
    except DataError:
        if not Folder("").kind(stand_in := path.removesuffix(".png")):
            raise
        return read_flow(stand_in)


class AachenPairs_OpticalFlow(ListedPairs):
    """Pairs of database images, found beside `root`, with the flow and masks in it."""

    layout = "flow/<tagA>_<tagB>.png and mask/<tagA>_<tagB>.png"

    def __init__(
        self,
        root: StrPath = "data/aachen/optical_flow",
        *,
        exif: bool = False,
        levels: IntensityRange = None,
        lazy: bool = False,
    ) -> None:
        self.is_lazy = lazy
        super().__init__(root, exif=exif, levels=levels)

    def list_pairs(self, folder: Folder) -> Iterator[dict[str, Any]]:
        stems = {name.removesuffix(".png").partition("/")[2] for name in folder.find("flow/*_*", depth=1)}
        stems |= {name.removesuffix(".png").partition("/")[2] for name in folder.find("mask/*_*", depth=1)}
        if not stems or not folder.kind("flow") or not folder.kind("mask"):
            return
        database = _Database(folder)
        for stem in sorted(stem for stem in stems if "." not in stem):
            # A missing flow or mask is reported when its pair is read, under the loader's policy for bad files.
            (first, _, second), flow = stem.partition("_"), f"flow/{stem}.png"
            images = {"img1": database.name_of(first, flow), "img2": database.name_of(second, flow)}
            yield {**images, "flow": (flow, _read_flow), "mask": f"mask/{stem}.png"}


aachen_db_images = AachenImages_DB(lazy=True)
aachen_style_transfer_pairs = AachenPairs_StyleTransferDayNight(lazy=True)
aachen_flow_pairs = AachenPairs_OpticalFlow(lazy=True)
