"""Sequences of a planar scene with homographies."""

from collections.abc import Iterator
from typing import Any, Literal, get_args

from ...extend import Folder, IntensityRange, ListedPairs, StrPath, one_of
from .names import first_of, parts

SequenceKind = Literal["all", "illumination", "viewpoint"]

_OVERSIZED = (
    "i_contruction", "i_crownnight", "i_dc", "i_pencils", "i_whitebuilding", "v_artisans", "v_astronautis", "v_talent"
)  # fmt: skip
_PREFIXES = {"all": "", "illumination": "i_", "viewpoint": "v_"}


class HPatches(ListedPairs):
    """The HPatches sequences, or the Oxford affine sequences: image 1 of a sequence is paired with each other image.

    The ground truth is the homography from image 1 to image 2. Occlusions are not marked. No pip extra is needed. The
    expected layout is that of `hpatches-sequences-release` or of the Oxford download:

    ```text
    HPatches                 Oxford
    <sequence>/1.ppm         <sequence>/img1.ppm
    <sequence>/2.ppm         <sequence>/img2.ppm
    <sequence>/H_1_2         <sequence>/H1to2p
    ```

    The images may also be PNG, JPEG or PGM files.

    Args:
        root: As in `ListedPairs`.
        kind: The sequences to use: "all", "illumination" for those named `i_*`, or "viewpoint" for those named `v_*`.
            Oxford's sequences have no such prefix, and need "all".
        skip_large: Whether to leave out the eight largest sequences, as most papers do. This leaves 108 of the 116.
        exif: As in `ListedPairs`.
        levels: As in `ListedPairs`.

    Example:
        >>> from pairdata import HPatches
        >>> pairs = HPatches("hpatches-sequences-release", "viewpoint", skip_large=True)
        >>> img1, img2, meta = pairs.get_pair(0, "homography")
        >>> meta["homography"].shape
        (3, 3)
    """

    layout = "<seq>/1.ppm and <seq>/H_1_2 (hpatches-sequences-release), or <seq>/img1.ppm and <seq>/H1to2p"

    def __init__(
        self,
        root: StrPath,
        kind: SequenceKind = "all",
        skip_large: bool = False,
        *,
        exif: bool = False,
        levels: IntensityRange = None,
    ) -> None:
        self._prefix = _PREFIXES[one_of("kind", kind, get_args(SequenceKind))]
        self._skipped = _OVERSIZED if skip_large else ()
        super().__init__(root, exif=exif, levels=levels)

    def list_pairs(self, folder: Folder) -> Iterator[dict[str, Any]]:
        for matrix in sorted(folder.find_all("H_1_[2-9]") + folder.find_all("H1to[2-9]p")):
            top, name = parts(matrix, 1)
            stem = "" if name.startswith("H_") else "img"
            scene = top[:-1].rpartition("/")[2]
            second = name[4]  # The digit has the same position in H_1_2 and in H1to2p.
            img1, img2 = _image(folder, f"{top}{stem}1"), _image(folder, f"{top}{stem}{second}")
            if scene.startswith(self._prefix) and scene not in self._skipped:
                yield {"img1": img1, "img2": img2, "homography": matrix, "scene": scene}
            else:
                folder.notes.leave_out("pair", matrix, "are excluded by `kind` or `skip_large`", is_expected=True)


def _image(folder: Folder, stem: str) -> str:
    return first_of(folder, *(f"{stem}.{ending}" for ending in ("png", "jpg", "pgm", "ppm")))
