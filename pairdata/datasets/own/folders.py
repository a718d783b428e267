"""A user's own pairs: two folders of aligned images."""

import os
import unicodedata
from collections.abc import Iterator

from ...errors import StrPath, warn
from ...io.images.listing import image_files
from ...io.storage.folder import Folder, check_folder, existing_folder
from ...io.storage.paths import absolute, under_one_root, without_credentials
from ...transforms.core.arguments import IntensityRange
from ..listed.base import ListedPairs
from ..listed.rows import Row
from ..pairs import Provenance


class PairFolders(ListedPairs):
    """Aligned images in folders `a` and `b`, subfolders included, matched by name whatever their extensions.

    Names that only one folder has are reported in a warning, and listed in `unmatched`.
    """

    def __init__(self, a: StrPath, b: StrPath, *, exif: bool = True, levels: IntensityRange = None) -> None:
        self._folders = [absolute(a), absolute(b)]
        root, names = under_one_root(f"{folder}/*" for folder in self._folders)
        self._tops = [os.path.dirname(name) or "." for name in names]
        for folder in (a, b):  # With no root to list them both, each is listed for itself.
            (check_folder if root else existing_folder)(os.path.expanduser(folder), "a folder of images")
        self.layout = f"images with the same names in {a} and {b}"
        self.unmatched: list[str] = []
        super().__init__(root or ".", exif=exif, levels=levels)
        if self.unmatched:
            shown = ", ".join(self.unmatched[:5]) + (", ..." if len(self.unmatched) > 5 else "")
            warn(f"{len(self.unmatched)} unmatched images are left out: {shown}")

    def provenance(self, i: int) -> Provenance:
        return super().provenance(i)._replace(options={"exif": self.exif})

    def list_pairs(self, folder: Folder) -> Iterator[Row]:
        by_stem: dict[str, tuple[list[str], list[str]]] = {}
        for side, path in enumerate(self._folders):
            for name in image_files(Folder(path), recursive=True):
                by_stem.setdefault(unicodedata.normalize("NFC", os.path.splitext(name)[0]), ([], []))[side].append(name)
        top1, top2 = self._tops
        for _, (left, right) in sorted(by_stem.items()):
            # Where one stem has several extensions, only whole names can say which belong together.
            matched = [(left[0], right[0])] if len(left) == len(right) == 1 else [(n, n) for n in left if n in right]
            for path, names, used in zip(self._folders, (left, right), (0, 1), strict=True):
                self.unmatched += [
                    without_credentials(os.path.join(path, n))
                    for n in names
                    if all(n != pair[used] for pair in matched)
                ]
            for first, second in matched:
                yield {"img1": f"{top1}/{first}", "img2": f"{top2}/{second}"}
