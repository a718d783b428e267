"""Sets of single images: a folder, and several sets in a row."""

import os
from collections.abc import Iterable
from typing import Any

from ..errors import DataError, StrPath
from ..files.images import EXTENSIONS
from ..files.listing import Names, existing_folder, list_files
from ..lazy import lazy
from ..transforms.pixels import Levels
from .base import Dataset, RoutedImages, checked_images, checked_index, image_count, locate


class NamedImages(Dataset):
    """Images whose keys, `imgs`, are listed by `_list` when first needed."""

    def _list(self) -> Iterable[str]:
        raise NotImplementedError

    @lazy
    def imgs(self) -> Names:
        return Names(self._list())

    @lazy
    def nimg(self) -> int:  # type: ignore[override]
        return len(self.imgs)

    def get_key(self, i: int) -> str:
        return self.imgs[checked_index(i, len(self.imgs))]

    def _require_images(self, expected: str) -> None:
        if not self.nimg:
            raise DataError(f"{os.path.join(self.root, self.img_dir)}: no images. Expected {expected}.")


class ImgFolder(NamedImages):
    """The images in `root`, sorted by name, with extensions in any letter case and without hidden files.

    `imgs` lists paths relative to `root` instead. `exif` turns images upright; `levels` is (lo, hi) or 'auto'.
    """

    def __init__(
        self,
        root: StrPath,
        imgs: Iterable[StrPath] | None = None,
        exts: str | Iterable[str] = EXTENSIONS,
        recursive: bool = False,
        *,
        exif: bool = True,
        levels: Levels = None,
    ) -> None:
        self._configure(exif, levels)
        self.root = existing_folder(root, "a folder of images")
        if imgs is not None:
            self.imgs = Names(os.fspath(name) for name in imgs)
            self._require_images("at least one name in imgs")
            return
        endings = tuple("." + ext.lower().lstrip(".") for ext in (exts.split() if isinstance(exts, str) else exts))
        self.imgs = Names(list_files(self.root, endings, recursive))
        self._require_images(
            f"{' '.join(endings)} files" + ("" if recursive else " (recursive=True looks in subfolders)")
        )


class CatDataset(RoutedImages):
    """Several sets of images, one after another."""

    def __init__(self, *datasets: Any) -> None:
        if not datasets:
            raise ValueError("CatDataset needs at least one dataset")
        self.datasets = [checked_images(dataset) for dataset in datasets]

    @lazy
    def nimg(self) -> int:  # type: ignore[override]
        return sum(map(image_count, self.datasets))

    def _route(self, i: int) -> tuple[Any, int]:
        member, j = locate(i, map(image_count, self.datasets))
        return self.datasets[member], j
