"""Sets of single images: a folder, and several sets in a row."""

import os
import re
from collections.abc import Iterable, Iterator
from typing import Any

from ..errors import DataError, StrPath
from ..io.images.decoding import IMAGE_ENDINGS
from ..io.images.listing import image_files
from ..io.notes import Notes
from ..io.storage.folder import Folder, Names, existing_folder
from ..io.storage.paths import replacing
from ..io.text.lines import read_lines
from ..transforms.core.arguments import IntensityRange
from ..transforms.core.plain import lazy
from ..transforms.core.printing import call_text
from .base import Dataset, RoutedImages, checked_images, checked_index, image_count, locate
from .image_options import Bands, note_idle_bands
from .summary import Contents, as_hint, warn_of

_LIST_VERSION = 1
_SAMPLED_IMAGES = 20
_UNLISTABLE = re.compile(r"[\\\n\r\ud800-\udfff]")


class ListedImages(Dataset):
    """Base for a set of image files. A subclass implements `list_images`, and says in `layout` what it expects.

    `exif` turns images upright, and `levels` is (lo, hi) or 'auto'. With `lazy`, the disk is read at first use.
    Set `has_bad_files` if some files are known to be unreadable: a loader then replaces their pairs.
    """

    layout = ""

    def __init__(
        self,
        root: StrPath,
        *,
        exif: bool = True,
        levels: IntensityRange = None,
        lazy: bool = False,
        bands: Bands = None,
    ) -> None:
        self.root = os.path.expanduser(root)
        self._configure(exif, levels, bands)
        if not lazy:
            self.nimg = len(self.imgs)

    def list_images(self, folder: Folder) -> Iterable[str]:
        """Yield the images' names in `folder`, which is `root/img_dir`."""
        raise NotImplementedError(f"{type(self).__name__} must define list_images(folder)")

    @lazy
    def imgs(self) -> Names:
        """The images' paths, relative to `root/img_dir`."""
        folder = existing_folder(os.path.join(self.root, self.img_dir) if self.img_dir else self.root, self.layout)
        if not (names := Names(self.list_images(folder))):
            raise DataError(f"{folder.root}: no images. Expected {self.layout}.{as_hint(folder)}")
        if self._bands is not None:
            note_idle_bands(folder, names[:: len(names) // _SAMPLED_IMAGES + 1])
        self._notes = folder.notes
        warn_of(folder.notes, folder.root)
        return names

    def own_summary(self) -> Contents:
        notes, count = Notes(), len(self.imgs)
        notes.add_rows(getattr(self, "_notes", notes).rows())
        paths = [self.get_filename(i) for i in sorted({0, count // 2, count - 1})]
        self._note_image_options(notes, paths, self._image_options())
        return Contents(notes)

    @lazy
    def nimg(self) -> int:  # type: ignore[override]
        return len(self.imgs)

    def get_key(self, i: int) -> str:
        return self.imgs[checked_index(i, len(self.imgs))]


class ImgFolder(ListedImages):
    """The images in `root`, sorted by name, with extensions in any letter case and without hidden files.

    `imgs` instead lists paths relative to `root`, or names a text file of them, such as `save_list` writes.
    `exif` turns images upright; `levels` is (lo, hi) or 'auto'; `bands` chooses one or three bands of a TIFF.
    """

    def __init__(
        self,
        root: StrPath,
        imgs: Iterable[StrPath] | StrPath | None = None,
        exts: str | Iterable[str] = IMAGE_ENDINGS,
        recursive: bool = False,
        *,
        exif: bool = True,
        levels: IntensityRange = None,
        bands: Bands = None,
    ) -> None:
        self._endings = tuple(
            "." + ext.lower().lstrip(".") for ext in (exts.split() if isinstance(exts, str) else exts)
        )
        self._given, self._is_recursive = imgs, recursive
        self.layout = f"a folder of {' '.join(self._endings)} files"
        if imgs is not None:
            self.layout = f"at least one name in {imgs if isinstance(imgs, str | os.PathLike) else 'imgs'}"
        elif not recursive:
            self.layout += " (recursive=True looks in subfolders)"
        super().__init__(root, exif=exif, levels=levels, bands=bands)
        if self._spec and isinstance(imgs, Iterator):  # It is used up, so the spec gets what it gave.
            self._spec = call_text(type(self).__name__, root, self.imgs, exif=exif, levels=levels, bands=bands)
        self._given = None  # A list of millions of names would be copied into each worker.

    def list_images(self, folder: Folder) -> Iterable[str]:
        if self._given is not None:
            return _read_list(self._given) if isinstance(self._given, str | os.PathLike) else map(str, self._given)
        if not self._is_recursive:
            folder.notes.unused("folder", folder.subfolders(), harmless=["*"])
        if self._endings == IMAGE_ENDINGS:
            return image_files(folder, self._is_recursive)
        return folder.files("", self._endings, self._is_recursive)

    def save_list(self, path: StrPath) -> None:
        """Write the names, one per line. `ImgFolder(root, path)` then starts without walking any directory."""
        with replacing(path) as file:
            file.write(f"# pairdata image list, version {_LIST_VERSION}\n".encode())
            for name in self.imgs:
                if name != name.strip() or _UNLISTABLE.search(name):
                    raise ValueError(f"the name {name!r} cannot be kept in a list: rename the file")
                prefix = "./" if name.startswith("#") else ""  # Or the line would be a comment.
                file.write(f"{prefix}{name}\n".encode())


def _read_list(path: StrPath) -> Iterator[str]:
    return (name.replace("\\", "/").removeprefix("./") for _, name in read_lines(os.path.expanduser(path)))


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

    def member_datasets(self) -> list[Any]:
        return self.datasets
