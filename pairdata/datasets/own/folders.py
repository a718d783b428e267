"""A user's own pairs: two folders of aligned images."""

import os
import unicodedata
import warnings
from collections.abc import Iterator

from ...errors import StrPath
from ...io.listing import Folder, existing_folder, image_files
from ...transforms.basics.arguments import Tones
from ..listed import ListedPairs
from ..rows import Row


class PairFolders(ListedPairs):
    """Aligned images in folders `a` and `b`, subfolders included, matched by name whatever their extensions.

    Names that only one folder has are reported in a warning, and listed in `unmatched`.
    """

    def __init__(self, a: StrPath, b: StrPath, *, exif: bool = True, levels: Tones = None) -> None:
        self._folders = [os.path.abspath(existing_folder(folder, "a folder of images").root) for folder in (a, b)]
        self.layout = f"images with the same names in {a} and {b}"
        self.unmatched: list[str] = []
        super().__init__(os.path.commonpath(self._folders), exif=exif, levels=levels)
        if self.unmatched:
            shown = ", ".join(self.unmatched[:5]) + (", ..." if len(self.unmatched) > 5 else "")
            warnings.warn(f"{len(self.unmatched)} unmatched images are left out: {shown}", stacklevel=2)

    def list_pairs(self, folder: Folder) -> Iterator[Row]:
        by_stem: dict[str, tuple[list[str], list[str]]] = {}
        for side, path in enumerate(self._folders):
            for name in image_files(Folder(path), recursive=True):
                by_stem.setdefault(unicodedata.normalize("NFC", os.path.splitext(name)[0]), ([], []))[side].append(name)
        top1, top2 = (os.path.relpath(path, self.root) for path in self._folders)
        for _, (left, right) in sorted(by_stem.items()):
            # Where one stem has several extensions, only whole names can say which belong together.
            matched = [(left[0], right[0])] if len(left) == len(right) == 1 else [(n, n) for n in left if n in right]
            for path, names, used in zip(self._folders, (left, right), (0, 1), strict=True):
                self.unmatched += [os.path.join(path, n) for n in names if all(n != pair[used] for pair in matched)]
            for first, second in matched:
                yield {"img1": f"{top1}/{first}", "img2": f"{top2}/{second}"}
