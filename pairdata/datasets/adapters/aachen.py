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
    """The photographs of the Aachen Day-Night dataset, as single images with no ground truth.

    Use `auto_pairs` or `SyntheticPairDataset` to make pairs from them. No pip extra is needed. The expected layout is:

    ```text
    images_upright/db/<tag>.jpg
    images_upright/query/day/.../<name>.jpg
    images_upright/query/night/.../<name>.jpg
    ```

    Args:
        select: Folder names, separated by spaces. An image is used if one of these folders is on its path. The default
            takes the database images and both kinds of query.
        root: The folder that holds `images_upright`.
        exif: As in `ListedPairs`.
        levels: As in `ListedPairs`.
        lazy: Whether to list the files at first use, and not when the dataset is made.

    Example:
        >>> from pairdata import AachenImages
        >>> night = AachenImages("night", "data/aachen")
        >>> night.get_key(0).startswith("query/night/")
        True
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
        selected = set(self._select)
        names = folder.files("", IMAGE_ENDINGS, recursive=True)
        return [name for name in names if selected.intersection(name.split("/")[:-1])]


class AachenImages_DB(AachenImages):
    """The database photographs of the Aachen Day-Night dataset, as single images with no ground truth.

    This is `AachenImages("db")`. `pairdata.aachen_db_images` is a lazy instance with the default `root`. No pip extra
    is needed. The expected layout is:

    ```text
    images_upright/db/<tag>.jpg
    ```

    Args:
        root: The folder that holds `images_upright`.
        exif: As in `ListedPairs`.
        levels: As in `ListedPairs`.
        lazy: Whether to list the files at first use, and not when the dataset is made.

    Example:
        >>> from pairdata import AachenImages_DB, PairLoader, auto_pairs
        >>> pairs = auto_pairs(AachenImages_DB("data/aachen"))
        >>> PairLoader(pairs, crop=192)[0]["aflow"].shape
        (2, 192, 192)
    """

    def __init__(
        self, root: StrPath = "data/aachen", *, exif: bool = False, levels: IntensityRange = None, lazy: bool = False
    ) -> None:
        super().__init__("db", root, exif=exif, levels=levels, lazy=lazy)


class _Database:
    """Finds the database images by their tags. They lie in `images_upright/db`, next to the folder of pairs."""

    def __init__(self, folder: Folder) -> None:
        self._folder, self._images = folder, AachenImages_DB(os.path.dirname(absolute(folder.root)))
        self._by_tag = {os.path.splitext(os.path.basename(name))[0]: name for name in self._images.imgs}
        # Resolve links first, because '..' after a linked folder would lead elsewhere.
        images = os.path.join(os.path.realpath(self._images.root), self._images.img_dir)
        self._from_folder = os.path.relpath(images, os.path.realpath(folder.root))

    def name_of(self, tag: str, wanted_by: str) -> str:
        if tag not in self._by_tag:
            raise DataError(
                f"{self._folder.path(wanted_by)}: there is no image {tag!r} in {self._images.root}/images_upright/db. "
                "Check that all the database images have been unpacked."
            )
        return f"{self._from_folder}/{self._by_tag[tag]}"


class AachenPairs_StyleTransferDayNight(ListedPairs):
    """Aachen's database photographs, each paired with a night-time version that was made by style transfer.

    The two images of a pair are aligned, so the ground truth is the identity. If their sizes differ, it is the resizing
    of image 1 to image 2. `pairdata.aachen_style_transfer_pairs` is a lazy instance with the default `root`. No pip
    extra is needed. The expected layout is that of R2D2's release:

    ```text
    images_upright/db/<tag>.jpg              image 1
    style_transfer/<tag>.jpg.st_<suffix>     image 2
    ```

    Args:
        root: The folder `style_transfer`. The folder `images_upright` must be next to it.
        exif: As in `ListedPairs`.
        levels: As in `ListedPairs`.
        lazy: Whether to list the files at first use, and not when the dataset is made.

    Example:
        >>> from pairdata import AachenPairs_StyleTransferDayNight, PairLoader
        >>> pairs = AachenPairs_StyleTransferDayNight("data/aachen/style_transfer")
        >>> PairLoader(pairs, crop=192)[0]["aflow"].shape
        (2, 192, 192)
    """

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
        if not names:
            return
        database = _Database(folder)
        for name in names:
            tag = name.partition(".jpg.st_")[0]
            yield {"img1": database.name_of(tag, name), "img2": name}


def _read_flow(path: str) -> np.ndarray:
    """Read a flow PNG. If that fails, read the .flo data in the file of the same name without `.png`."""
    try:
        return read_flow(path, "aachen")
    except DataError:
        fallback = path.removesuffix(".png")
        if not Folder("").kind(fallback):
            raise
        return read_flow(fallback)


class AachenPairs_OpticalFlow(ListedPairs):
    """Pairs of Aachen's database photographs, with precomputed optical flow.

    The ground truth is the flow from image 1 to image 2, with a mask of the pixels where it is valid.
    `pairdata.aachen_flow_pairs` is a lazy instance with the default `root`. No pip extra is needed. The expected layout
    is that of R2D2's release:

    ```text
    images_upright/db/<tag>.jpg
    optical_flow/flow/<tag1>_<tag2>.png      flow in sixteenths of a pixel, as two int16 values in RGBA
    optical_flow/mask/<tag1>_<tag2>.png      non-zero where the flow is valid
    ```

    Args:
        root: The folder `optical_flow`. The folder `images_upright` must be next to it.
        exif: As in `ListedPairs`.
        levels: As in `ListedPairs`.
        lazy: Whether to list the files at first use, and not when the dataset is made.

    Example:
        >>> from pairdata import AachenPairs_OpticalFlow, PairLoader
        >>> sample = PairLoader(AachenPairs_OpticalFlow("data/aachen/optical_flow"), crop=192)[0]
        >>> sample["aflow"].shape, sample["mask"].shape
        ((2, 192, 192), (192, 192))
    """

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
        names = [*folder.find("flow/*_*", depth=1), *folder.find("mask/*_*", depth=1)]
        stems = {os.path.basename(name).removesuffix(".png") for name in names}
        if not stems or not folder.kind("flow") or not folder.kind("mask"):
            return
        database = _Database(folder)
        for stem in sorted(stem for stem in stems if "." not in stem):
            # A missing flow or mask is reported when its pair is read, under the loader's policy for bad files.
            first, _, second = stem.partition("_")
            flow = f"flow/{stem}.png"
            images = {"img1": database.name_of(first, flow), "img2": database.name_of(second, flow)}
            yield {**images, "flow": (flow, _read_flow), "mask": f"mask/{stem}.png"}


aachen_db_images = AachenImages_DB(lazy=True)
aachen_style_transfer_pairs = AachenPairs_StyleTransferDayNight(lazy=True)
aachen_flow_pairs = AachenPairs_OpticalFlow(lazy=True)
