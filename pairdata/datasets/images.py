"""Datasets of single images: a folder of files, and a concatenation of datasets."""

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
from .interfaces import ImageSource
from .packed.index import DESCRIPTION
from .summary import Contents, as_hint, warn_of

_LIST_VERSION = 1
_SAMPLED_IMAGES = 20
_UNLISTABLE = re.compile(r"[\\\n\r\ud800-\udfff]")


class ListedImages(Dataset):
    """The base class for an adapter that lists single image files. A subclass defines `list_images`.

    Args:
        root: As in `ListedPairs`.
        exif: Whether images are turned upright by their EXIF orientation.
        levels: As in `ListedPairs`.
        lazy: Whether the files are listed at first use, and not when the dataset is created.
        bands: As in `ListedPairs`.

    Attributes:
        layout: A description of the expected files, for the error that is raised if there are none.
        img_dir: The subfolder of `root` that holds the images. It is empty if they are in `root` itself.
        has_bad_files: Set this if some files are known to be unreadable. A loader then replaces their pairs.

    Example:
        >>> from pairdata.extend import ListedImages
        >>> class Jpegs(ListedImages):
        ...     layout = "a folder of .jpg files"
        ...     def list_images(self, folder):
        ...         return folder.files(endings=(".jpg",))
        >>> Jpegs("photos").get_key(5)
        '5.jpg'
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
        """List the images. A subclass must define this method.

        Args:
            folder: The folder `root/img_dir`.

        Returns:
            The images' paths, relative to `folder`, in the order that the dataset should have.
        """
        raise NotImplementedError(f"{type(self).__name__} must define list_images(folder)")

    @lazy
    def imgs(self) -> Names:
        """The images' paths, relative to `root/img_dir`."""
        folder = existing_folder(os.path.join(self.root, self.img_dir) if self.img_dir else self.root, self.layout)
        names = Names(self.list_images(folder))
        if not names and folder.kind(DESCRIPTION):
            raise DataError(f"{folder.root} is a pack, and not a folder of images. Open it with Packed(folder).")
        if not names:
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
    """The image files in a folder, sorted by name. Hidden files are skipped.

    ```text
    root/
        beach.jpg
        street.PNG
        holiday/         (read only with recursive=True)
            001.webp
    ```

    To train on the images, make pairs of them with `auto_pairs`, `SyntheticPairDataset` or `ParallaxPairs`.

    Args:
        root: As in `ListedPairs`.
        imgs: The images' paths relative to `root`, or a text file with one such path on each line, as `save_list`
            writes it. Their order is kept. With None, the folder is searched.
        exts: The extensions to search for, in any letter case, such as `(".jpg", ".png")` or `"jpg png"`. The default
            covers JPEG, PNG, WebP, TIFF, BMP, PPM, PGM, HEIC and AVIF.
        recursive: Whether subfolders are searched too.
        exif: Whether images are turned upright by their EXIF orientation.
        levels: As in `ListedPairs`.
        bands: As in `ListedPairs`.

    Example:
        >>> from pairdata import ImgFolder, auto_pairs
        >>> images = ImgFolder("photos")
        >>> len(images), images.get_key(0)
        (6, '0.jpg')
        >>> len(auto_pairs(images))
        6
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
        extensions = exts.split() if isinstance(exts, str) else exts
        self._endings = tuple("." + extension.lower().lstrip(".") for extension in extensions)
        self._given, self._is_recursive = imgs, recursive
        self.layout = f"a folder of {' '.join(self._endings)} files"
        if imgs is not None:
            self.layout = f"at least one name in {imgs if isinstance(imgs, str | os.PathLike) else 'imgs'}"
        elif not recursive:
            self.layout += " (recursive=True looks in subfolders)"
        super().__init__(root, exif=exif, levels=levels, bands=bands)
        if self._spec and isinstance(imgs, Iterator):  # The iterator is used up, so the spec lists its names.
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
        """Write the images' names to a text file, so that `ImgFolder(root, path)` starts without searching a folder.

        Args:
            path: The file to write. It gets one name on each line.
        """
        with replacing(path) as file:
            file.write(f"# pairdata image list, version {_LIST_VERSION}\n".encode())
            for name in self.imgs:
                if name != name.strip() or _UNLISTABLE.search(name):
                    raise ValueError(
                        f"the name {name!r} cannot be kept in a list, because it has a backslash, a line break, "
                        "invalid characters or a space at one end: rename the file"
                    )
                prefix = "./" if name.startswith("#") else ""  # Otherwise the line would be read as a comment.
                file.write(f"{prefix}{name}\n".encode())


def _read_list(path: StrPath) -> Iterator[str]:
    return (name.replace("\\", "/").removeprefix("./") for _, name in read_lines(os.path.expanduser(path)))


class CatDataset(RoutedImages):
    """The concatenation of several datasets of images. For datasets of pairs, use `CatPairDataset` or `+`.

    Args:
        *datasets: The datasets, in order. Each needs `get_image`, and `nimg` or a length.

    Example:
        >>> from pairdata import CatDataset, DemoImages, ImgFolder
        >>> images = CatDataset(DemoImages(4), ImgFolder("photos"))
        >>> len(images), images.get_key(4)
        (10, '0.jpg')
    """

    def __init__(self, *datasets: ImageSource) -> None:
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
