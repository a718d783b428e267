"""Sequences of a planar scene with homographies."""

from collections.abc import Iterator
from typing import Any

from ...extend import Folder, IntensityRange, ListedPairs, StrPath, one_of
from .names import first_of, parts

_OVERSIZED = (
    "i_contruction", "i_crownnight", "i_dc", "i_pencils", "i_whitebuilding", "v_artisans", "v_astronautis", "v_talent"
)  # fmt: skip
_PREFIXES = {"all": "", "illumination": "i_", "viewpoint": "v_"}


class HPatches(ListedPairs):
    """HPatches sequences, or Oxford's affine ones: image 1 of each sequence against each of the others.

    `kind` is 'all', 'illumination' or 'viewpoint'. `skip_large` leaves out the eight sequences that most papers do.
    """

    layout = "<seq>/1.ppm and <seq>/H_1_2 (hpatches-sequences-release), or <seq>/img1.ppm and <seq>/H1to2p"

    def __init__(
        self,
        root: StrPath,
        kind: str = "all",
        skip_large: bool = False,
        *,
        exif: bool = False,
        levels: IntensityRange = None,
    ) -> None:
        self._prefix, self._skipped = _PREFIXES[one_of("kind", kind, _PREFIXES)], _OVERSIZED if skip_large else ()
        super().__init__(root, exif=exif, levels=levels)

    def list_pairs(self, folder: Folder) -> Iterator[dict[str, Any]]:
        for matrix in sorted(folder.find_all("H_1_[2-9]") + folder.find_all("H1to[2-9]p")):
            top, name = parts(matrix, 1)
            stem = "" if name.startswith("H_") else "img"
            scene = top[:-1].rpartition("/")[2]
            img1, img2 = (
                first_of(folder, *(f"{top}{stem}{n}.{end}" for end in ("png", "jpg", "pgm", "ppm")))
                for n in ("1", name[4])
            )
            if scene.startswith(self._prefix) and scene not in self._skipped:
                yield {"img1": img1, "img2": img2, "homography": matrix, "scene": scene}
            else:
                folder.notes.leave_out("pair", matrix, "are excluded by `kind` or `skip_large`", is_expected=True)
