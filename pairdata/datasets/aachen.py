"""Aachen Day-Night, in the layout of R2D2's release."""

import os
from collections.abc import Iterator

from ..errors import DataError, StrPath
from ..files.containers import container_of
from ..files.flow import read_flow
from ..files.images import EXTENSIONS
from ..files.listing import existing_folder, list_files
from ..files.masks import read_mask
from ..lazy import lazy
from ..transforms.matrices import Array
from ..transforms.pixels import Levels
from .images import NamedImages
from .listed import ListedPairs, Row


class AachenImages(NamedImages):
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
        levels: Levels = None,
        lazy: bool = False,
    ) -> None:
        self.root, self._select = os.path.expanduser(root), select.split()
        self._configure(exif, levels)
        if not lazy:
            self.nimg = len(self.imgs)

    def _list(self) -> list[str]:
        folder = existing_folder(os.path.join(self.root, self.img_dir), "Aachen's images, in db/ and query/")
        names = [name for name in list_files(folder, EXTENSIONS, True) if set(name.split("/")[:-1]) & {*self._select}]
        if not names:
            raise DataError(f"{folder}: no images in a folder named {' or '.join(self._select)}")
        return names


class AachenImages_DB(AachenImages):
    """Aachen's database images, `root/images_upright/db`."""

    def __init__(
        self, root: StrPath = "data/aachen", *, exif: bool = False, levels: Levels = None, lazy: bool = False
    ) -> None:
        super().__init__("db", root, exif=exif, levels=levels, lazy=lazy)


class _AachenPairs(ListedPairs):
    def __init__(self, root: StrPath, *, exif: bool, levels: Levels, lazy: bool) -> None:
        self._is_lazy = lazy
        super().__init__(root, exif=exif, levels=levels)

    @lazy
    def _database(self) -> AachenImages:
        return AachenImages_DB(os.path.dirname(os.path.abspath(self.root)))

    @lazy
    def _by_tag(self) -> dict[str, str]:
        return {os.path.splitext(os.path.basename(key))[0]: key for key in self._database.imgs}

    def _image(self, tag: str, wanted_by: str) -> str:
        if tag not in self._by_tag:
            raise DataError(
                f"{self._path(wanted_by)}: there is no image {tag!r} in {self._database.root}/images_upright/db"
            )
        return f"{self._images_from_root}/{self._by_tag[tag]}"

    @lazy
    def _images_from_root(self) -> str:
        # Between real paths, because '..' after a linked folder would lead elsewhere.
        images = os.path.realpath(self._database.root)
        return os.path.relpath(os.path.join(images, self._database.img_dir), os.path.realpath(self.root))


class AachenPairs_StyleTransferDayNight(_AachenPairs):
    """Database images, found beside `root`, paired with their aligned night-time renderings in it."""

    _expected = "files named <tag>.jpg.st_<suffix>"

    def __init__(
        self,
        root: StrPath = "data/aachen/style_transfer",
        *,
        exif: bool = False,
        levels: Levels = None,
        lazy: bool = False,
    ) -> None:
        super().__init__(root, exif=exif, levels=levels, lazy=lazy)

    def _list(self) -> Iterator[Row]:
        for name in list_files(self.root, ("",)):
            tag, separator, _ = name.partition(".jpg.st_")
            if separator:
                yield {"img1": self._image(tag, name), "img2": name}


def _read_flow(path: str) -> Array:
    """A flow PNG, or the .flo stream that may stand in for it."""
    try:
        return read_flow(path, "aachen" if container_of(path) == "png" else None)
    except DataError:
        if not os.path.isfile(stand_in := path.removesuffix(".png")):
            raise
        return read_flow(stand_in)


class AachenPairs_OpticalFlow(_AachenPairs):
    """Pairs of database images, found beside `root`, with the flow and masks in it."""

    _expected = "flow/<tagA>_<tagB>.png and mask/<tagA>_<tagB>.png"
    _readers = {"flow": _read_flow, "mask": read_mask}

    def __init__(
        self,
        root: StrPath = "data/aachen/optical_flow",
        *,
        exif: bool = False,
        levels: Levels = None,
        lazy: bool = False,
    ) -> None:
        super().__init__(root, exif=exif, levels=levels, lazy=lazy)

    def _list(self) -> Iterator[Row]:
        flows, masks = (
            {
                name.removesuffix(".png")
                for name in list_files(existing_folder(self._path(folder), self._expected), ("",))
            }
            for folder in ("flow", "mask")
        )
        for stem in sorted(name for name in flows | masks if "_" in name and "." not in name):
            # A missing flow or mask is reported when its pair is read, under the loader's policy for bad files.
            (first, _, second), flow = stem.partition("_"), f"flow/{stem}.png"
            images = {"img1": self._image(first, flow), "img2": self._image(second, flow)}
            yield {**images, "flow": flow, "mask": f"mask/{stem}.png"}


aachen_db_images = AachenImages_DB(lazy=True)
aachen_style_transfer_pairs = AachenPairs_StyleTransferDayNight(lazy=True)
aachen_flow_pairs = AachenPairs_OpticalFlow(lazy=True)
