"""Sets of single images: a folder, and several sets in a row."""

import os
import re
from collections.abc import Iterable, Iterator
from typing import Any

from ..errors import DataError, StrPath
from ..files.images import EXTENSIONS
from ..files.listing import Names, existing_folder, list_files, list_images
from ..files.text import numbered_lines
from ..files.writing import replacing
from ..lazy import lazy
from ..transforms.pixels import Levels
from .base import Dataset, RoutedImages, checked_images, checked_index, image_count, locate

_LIST_VERSION = 1
_UNLISTABLE = re.compile(r"[\\\n\r\ud800-\udfff]")


class NamedImages(Dataset):
    """Images whose keys, `imgs`, are listed by `_list` when first needed."""

    def _list(self) -> Iterable[str]:
        raise NotImplementedError

    @lazy
    def imgs(self) -> Names:
        """The images' paths, relative to `root/img_dir`."""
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

    `imgs` instead lists paths relative to `root`, or names a text file of them, such as `save_list` writes.
    `exif` turns images upright; `levels` is (lo, hi) or 'auto'.
    """

    def __init__(
        self,
        root: StrPath,
        imgs: Iterable[StrPath] | StrPath | None = None,
        exts: str | Iterable[str] = EXTENSIONS,
        recursive: bool = False,
        *,
        exif: bool = True,
        levels: Levels = None,
    ) -> None:
        self._configure(exif, levels)
        self.root = existing_folder(root, "a folder of images")
        if imgs is not None:
            self.imgs = Names(_read_list(imgs) if isinstance(imgs, str | os.PathLike) else map(str, imgs))
            self._require_images("at least one name in imgs")
            return
        endings = tuple("." + ext.lower().lstrip(".") for ext in (exts.split() if isinstance(exts, str) else exts))
        self.imgs = Names(
            list_images(self.root, recursive) if endings == EXTENSIONS else list_files(self.root, endings, recursive)
        )
        self._require_images(
            f"{' '.join(endings)} files" + ("" if recursive else " (recursive=True looks in subfolders)")
        )

    def save_list(self, path: StrPath) -> None:
        """Write the names, one per line. `ImgFolder(root, path)` then starts without walking any directory."""
        with replacing(path) as file:
            file.write(f"# pairdata image list, version {_LIST_VERSION}\n".encode())
            for name in self.imgs:
                if name != name.strip() or _UNLISTABLE.search(name):
                    raise ValueError(f"the name {name!r} cannot be kept in a list: rename the file")
                file.write(f"{'./' * name.startswith('#')}{name}\n".encode())


def _read_list(path: StrPath) -> Iterator[str]:
    return (name.replace("\\", "/").removeprefix("./") for _, name in numbered_lines(os.path.expanduser(path)))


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
