"""A user's own pairs: two folders of aligned images."""

import os
import unicodedata
from collections.abc import Iterator

from ...errors import StrPath
from ...io.images.listing import image_files
from ...io.storage.folder import Folder, check_folder, existing_folder
from ...io.storage.paths import absolute, under_one_root, without_credentials
from ..image_options import PairBands, PairLevels
from ..listed.base import ListedPairs
from ..listed.rows import Row
from ..pairs import Provenance


class PairFolders(ListedPairs):
    """Pairs of aligned images from two folders, such as day and night, or RGB and thermal.

    A pixel matches the pixel at the same place in the other image. If the two images differ in size, they are taken to
    show the same field of view. Files are paired by their path within the folder, whatever their extensions:

    ```text
    day/                  night/
        001.jpg               001.png
        park/002.jpg          park/002.jpg
    ```

    Wrap the dataset in `TransformedPairs` to add geometric augmentation.

    Args:
        a: The folder of the first images. It may be in a zip file, or at a URL.
        b: The folder of the second images.
        exif: Whether images are turned upright by their EXIF orientation.
        levels: As in `ListedPairs`.
        bands: As in `ListedPairs`.

    Attributes:
        unmatched: The paths of the images that have no partner in the other folder. They are left out, with a warning.

    Example:
        >>> import shutil
        >>> from pairdata import PairFolders
        >>> copy = shutil.copytree("photos", "retouched")
        >>> pairs = PairFolders("photos", "retouched")
        >>> len(pairs), pairs.unmatched
        (6, [])
    """

    harmless_folders = None

    def __init__(
        self, a: StrPath, b: StrPath, *, exif: bool = True, levels: PairLevels = None, bands: PairBands = None
    ) -> None:
        self._folders = [absolute(a), absolute(b)]
        root, names = under_one_root(f"{folder}/*" for folder in self._folders)
        self._prefixes = [os.path.dirname(name) or "." for name in names]
        for folder in (a, b):
            if root:
                check_folder(os.path.expanduser(folder), "a folder of images")
            else:  # The folders have no common root, so each is listed separately.
                existing_folder(folder, "a folder of images")
        self.layout = f"images with the same names in {a} and {b}"
        self.unmatched: list[str] = []
        super().__init__(root or ".", exif=exif, levels=levels, bands=bands)

    def provenance(self, i: int) -> Provenance:
        return super().provenance(i)._replace(options={"exif": self.exif})

    def list_pairs(self, folder: Folder) -> Iterator[Row]:
        by_stem: dict[str, tuple[list[str], list[str]]] = {}
        for side, path in enumerate(self._folders):
            own = Folder(path)
            own.notes = folder.notes
            for name in image_files(own, recursive=True):
                stem = unicodedata.normalize("NFC", os.path.splitext(name)[0])
                by_stem.setdefault(stem, ([], []))[side].append(name)
        for _, (left, right) in sorted(by_stem.items()):
            if len(left) == len(right) == 1:
                matched = [(left[0], right[0])]
            else:  # Where one stem has several extensions, only whole names can say which belong together.
                matched = [(name, name) for name in left if name in right]
            for side, names in enumerate((left, right)):
                for name in sorted(set(names) - {pair[side] for pair in matched}):
                    self.unmatched.append(without_credentials(os.path.join(self._folders[side], name)))
                    folder.notes.leave_out("image", self.unmatched[-1], "are unmatched")
            for first, second in matched:
                yield {"img1": f"{self._prefixes[0]}/{first}", "img2": f"{self._prefixes[1]}/{second}"}
