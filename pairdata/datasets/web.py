"""The distractor images of Revisiting Oxford and Paris (revisitop1m), as R2D2 uses them."""

import os
from collections.abc import Iterator

from ..errors import DataError, ExpectedDataError, StrPath
from ..files.images import EXTENSIONS
from ..files.listing import existing_folder, list_files
from ..files.text import numbered_lines
from ..transforms.arguments import whole_number
from ..transforms.pixels import Levels
from .images import NamedImages

_EXPECTED = "folders 000 to fff of images"


class RandomWebImages(NamedImages):
    """Groups `start` to `end` (exclusive) of revisitop1m; group i is the four folders 4i to 4i+3, named in hex.

    Some of its files cannot be decoded; a loader replaces their pairs. With `lazy`, the disk is read at first use.
    """

    _bad_file = ExpectedDataError

    def __init__(
        self,
        start: int = 0,
        end: int = 1024,
        root: StrPath = "data/revisitop1m",
        *,
        exif: bool = True,
        levels: Levels = None,
        lazy: bool = False,
    ) -> None:
        self.root = os.path.expanduser(root)
        self._configure(exif, levels)
        self._groups = range(whole_number("start", start), whole_number("end", end, start + 1))
        if not lazy:
            self.nimg = len(self.imgs)

    def _list(self) -> Iterator[str]:
        root, found = existing_folder(self.root, _EXPECTED), False
        prefix = "jpg/" if os.path.isdir(os.path.join(root, "jpg")) else ""
        for group in self._groups[:1024]:
            for name in self._group(root, prefix, group):
                found = True
                yield prefix + name
        if not found:
            raise DataError(
                f"{root}: no images in groups {self._groups.start} to {self._groups.stop}. Expected {_EXPECTED}."
            )

    @staticmethod
    def _group(root: str, prefix: str, group: int) -> list[str]:
        if os.path.isfile(listed := os.path.join(root, f"image_list_{group}.txt")):
            return sorted(f"{name[:3]}/{name}" for _, name in numbered_lines(listed))
        folders = [f"{number:03x}" for number in range(4 * group, 4 * group + 4)]
        present = [(folder, path) for folder in folders if os.path.isdir(path := os.path.join(root, prefix, folder))]
        return [f"{folder}/{name}" for folder, path in present for name in list_files(path, EXTENSIONS)]


web_images = RandomWebImages(0, 52, lazy=True)
